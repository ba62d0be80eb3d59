"""A trained ensemble as plain arrays, and its forward pass in numpy.

Inside a net, arrays are shaped (members, rows, ...). `_neural` holds the same pass in
torch, for training, for a user's module and for a GPU.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.blocks import dense
from .._utils.records import stored_as
from .._utils.types import Array, Matrix
from .layout import Layout
from .monotone import Monotone
from .scaling import Scaler
from .support import Support

Weights = dict[str, Array]
# What was recorded in each epoch of training.
Epochs = list[dict[str, Any]]

# From this number of rows, members are evaluated one at a time. Five members' layers do not fit the
# cache together, and allocating them took a third of the time.
MEMBER_BY_MEMBER = 64


def _affine(weights: Weights, layer: str, x: Array) -> Array:
    """Map (members, rows, n_in) to (members, rows, n_out)."""
    result = x @ weights[f"{layer}.weight"]
    result += weights[f"{layer}.bias"]
    return result


@stored_as("mlp_body")
class MLPBody(NamedTuple):
    """ReLU layers on the inputs, on cosines of the ``graded`` ones, and on a sum of vectors.

    The table of vectors has the shape ``vectors``: one row for each of `Layout.n_vectors`.
    If ``gated``, a learnt positive factor for each input multiplies it and its cosines. A body
    without gates is one of format 1, whose cosines are in float64, which is far slower.
    ``gate_speed`` multiplies the gates' logarithms, so that Adam's steps move them faster.
    """

    n_features: int
    hidden: tuple[int, ...]
    graded: Array
    embedding_size: int
    vectors: tuple[int, int] = (0, 0)
    gated: bool = False
    gate_speed: float = 2.5

    @property
    def sizes(self) -> list[int]:
        """Return the width of the embedded inputs, then of each layer."""
        embedded = self.embedding_size * len(self.graded) + self.vectors[1]
        return [self.n_features + embedded, *self.hidden]

    def features(self, weights: Weights, x: Array, summed: Array | None) -> Array:
        """Map scaled inputs (rows, n_features) to (members, rows, sizes[-1])."""
        gates = np.ones((1, 1, self.n_features))
        if self.gated:
            gates = np.exp(self.gate_speed * weights["body.log_gates"])
        parts = [x * gates]
        if self.embedding_size and len(self.graded):
            columns = np.tile(self.graded, self.embedding_size)
            repeated = np.tile(x[:, self.graded], self.embedding_size)
            angles = repeated * weights["body.periodic.frequency"]
            angles += weights["body.periodic.phase"]
            waves = np.cos(angles.astype(np.float32) if self.gated else angles).astype(float)
            waves *= 2 * weights["body.periodic.gain"] * gates[..., columns]
            parts = [np.broadcast_to(parts[0], (len(waves), *x.shape)), waves]
        x = np.concatenate(parts if summed is None else [*parts, summed], axis=-1)
        for depth in range(len(self.hidden)):
            x = _affine(weights, f"body.layers.{depth}", x)
            np.maximum(x, 0, out=x)
        return x


@stored_as("user_body")
class UserBody(NamedTuple):
    """The trained copies of the user's torch module, and the width of their output."""

    members: list[Any]
    width: int
    takes_integers: bool = False

    @property
    def sizes(self) -> list[int]:
        return [self.width]


@stored_as("softmax_head")
class SoftmaxOutputs(NamedTuple):
    """One score for each class, then the reservation's."""

    n_classes: int


@stored_as("cumulative_head")
class CumulativeOutputs(NamedTuple):
    """The latent score, then optionally the log-scale, then optionally the reservation.

    ``ties`` and ``offset`` are those of the cutpoints' `Structure`. Fixed cutpoints may
    have any units, so the net's latent score counts in ``unit``, from ``origin``.
    """

    link: str
    ties: Array
    offset: Array
    learn_scale: bool
    gambles: bool
    origin: float = 0.0
    unit: float = 1.0


@stored_as("progress")
class Progress(NamedTuple):
    """Where training stopped.

    Attributes
    ----------
    optimizer, schedule, loss, task : fingerprints of the optimizer, of the learning rate
        with its schedulers, of the loss, and of the rows and settings of the last ``fit``.
    groups, schedulers : the optimizer's rates, and each scheduler's state.
    frozen : the names of the weights that callbacks have frozen.
    error : the held-out error of the weights.
    """

    optimizer: str | None = None
    schedule: str | None = None
    loss: str | None = None
    task: str | None = None
    groups: list[dict[str, Any]] | None = None
    schedulers: list[dict[str, Any]] | None = None
    frozen: list[str] | None = None
    error: float | None = None


@stored_as("network")
@dataclass(frozen=True, eq=False, kw_only=True)
class Network:
    """An ensemble, with what its training needs to continue.

    Attributes
    ----------
    layout : None if the inputs are the columns themselves.
    scaler : for the layout's numbers.
    decoys : whether the net has a last output that tells decoys from real rows.
    support : the range check of a net with decoys from before format 4, or None.
    monotone : None unless some inputs have monotone effects.
    weights : by their names in the torch module, less those of a `UserBody`.
    recipe : the estimator's parameters that shaped it.
    fingerprints : those of the parameters that a recipe cannot hold, such as ``module``.
    optimizer : the optimizer's state after ``partial_fit``.
    vector_scale : multiplies the vectors. Without it, Adam would move a rare category's as fast
        as any weight, and overfit.
    decoy_slope : how steeply the log-odds that a row is unfamiliar rise with its decoy score.
        They are far below 0 where decoys look like real rows, as with independent columns.
    """

    n_members: int
    scaler: Scaler | None
    body: MLPBody | UserBody
    head: SoftmaxOutputs | CumulativeOutputs
    weights: Weights
    seed: int
    recipe: dict[str, Any]
    layout: Layout | None = None
    decoys: bool = False
    support: Support | None = None
    monotone: Monotone | None = None
    fingerprints: dict[str, str] | None = None
    optimizer: dict[int, dict[str, Array]] | None = None
    progress: Progress = Progress()  # noqa: RUF009
    vector_scale: float = 0.25
    decoy_slope: float = 3.0

    @cached_property
    def _doubles(self) -> Weights:
        # In float32, a row's result would vary with the batch that it comes in.
        return {name: np.asarray(value, dtype=float) for name, value in self.weights.items()}

    @property
    def takes_integers(self) -> bool:
        return isinstance(self.body, UserBody) and self.body.takes_integers

    def inputs(self, block: Matrix, hide_below: float = 0.5) -> Array:
        """Return the body's dense inputs; see `Layout.inputs`."""
        if self.layout is not None:
            x = self.layout.inputs(block, self.scaler, hide_below)
        else:
            x = dense(block).astype(float) if self.scaler is None else self.scaler(block)
        if self.takes_integers and len(fractions := x[x != np.floor(x)]):
            raise ValueError(
                f"The module takes integers, but would get {fractions[0]}. Pass whole numbers, "
                "and leave decoy_weight at 'auto'."
            )
        return x

    def vector_weights(self, block: Matrix) -> sparse.csr_array | None:
        """Return each row's weights on the table of vectors, if there is one."""
        if self.layout is None or not self.layout.n_vectors:
            return None
        slots = self.layout.slots(block)
        parts = np.ones(slots.size), slots.ravel(), slots.shape[1] * np.arange(len(slots) + 1)
        categories = sparse.csr_array(parts, shape=(len(slots), self.layout.starts[-1]))
        both = sparse.hstack([categories, self.layout.entries(block)], format="csr")
        return self.vector_scale * both

    def _summed_vectors(self, block: Matrix) -> Array | None:
        """Return `vector_weights` times the table, shaped (members, rows, width)."""
        if self.layout is None or not self.layout.n_vectors:
            return None
        table = self._doubles["body.vectors.weight"]
        slots, start = self.layout.slots(block), self.layout.starts[-1]
        summed = np.asarray(table[:, :start], like=slots)[:, slots].sum(axis=2)
        if len(self.layout.sparse):
            entries = self.layout.entries(block)
            summed = summed + np.stack([entries @ own[start:] for own in table])
        return self.vector_scale * summed

    def _features(self, x: Array, summed: Array | None) -> Array:
        assert isinstance(self.body, MLPBody)
        if not isinstance(x, np.ndarray) or len(x) < MEMBER_BY_MEMBER:
            return self.body.features(self._doubles, x, summed)
        found = []
        for own in (slice(i, i + 1) for i in range(self.n_members)):
            weights = {k: v[own] for k, v in self._doubles.items() if k.startswith("body.")}
            found.append(self.body.features(weights, x, None if summed is None else summed[own]))
        return np.concatenate(found)

    def outputs(self, block: Matrix, hide_below: float = 0.5) -> Array:
        """Return the built-in body's raw outputs, shaped (members, rows, outputs)."""
        x, monotone = self.inputs(block, hide_below), self.monotone
        summed = self._summed_vectors(block)
        features = self._features(monotone.free(x) if monotone else x, summed)
        outputs = _affine(self._doubles, "output", features)
        if monotone is None:
            return outputs
        latent = outputs[..., :1] + monotone.term(self._doubles, x, features)[..., None]
        return np.concatenate([latent, outputs[..., 1:]], axis=-1)

    def unfamiliar(self, decoy_scores: Array, block: Matrix) -> Array:
        """Return the log-odds that each row is unlike the training rows."""
        learnt = self.decoy_slope * (decoy_scores.mean(axis=0) - self._doubles["decoy_threshold"])
        if self.support is None:
            return learnt
        return np.logaddexp(learnt, self.support.log_odds(block))
