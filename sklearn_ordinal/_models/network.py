"""A trained ensemble as plain arrays, and its forward pass in numpy.

Inside a net, arrays are shaped (members, rows, ...). `_neural` holds the same pass in
torch, for training, for a user's module and for a GPU.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.records import stored_as
from .._utils.types import Array, Matrix
from .scaling import Scaler

Weights = dict[str, Array]


def _affine(weights: Weights, layer: str, x: Array) -> Array:
    """Map (members, rows, n_in) to (members, rows, n_out)."""
    result = x @ weights[f"{layer}.weight"]
    result += weights[f"{layer}.bias"]
    return result


@stored_as("mlp_body")
class MLPBody(NamedTuple):
    """ReLU layers on the inputs, and on cosines of the ``graded`` ones."""

    n_features: int
    hidden: tuple[int, ...]
    graded: Array
    embedding_size: int

    @property
    def sizes(self) -> list[int]:
        """Return the width of the embedded inputs, then of each layer."""
        return [self.n_features + self.embedding_size * len(self.graded), *self.hidden]

    def features(self, weights: Weights, x: Array) -> Array:
        """Map scaled inputs (rows, n_features) to (members, rows, sizes[-1])."""
        if self.embedding_size and len(self.graded):
            waves = np.tile(x[:, self.graded], self.embedding_size)
            waves = waves * weights["body.periodic.frequency"] + weights["body.periodic.phase"]
            waves = np.cos(waves, out=waves) * (2 * weights["body.periodic.gain"])
            x = np.concatenate([np.broadcast_to(x, (len(waves), *x.shape)), waves], axis=-1)
        for depth in range(len(self.hidden)):
            x = _affine(weights, f"body.layers.{depth}", x)
            np.maximum(x, 0, out=x)
        return x


@stored_as("user_body")
class UserBody(NamedTuple):
    """The trained copies of the user's torch module, and the width of their output."""

    members: list[Any]
    width: int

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

    ``ties`` and ``offset`` are those of the cutpoints' `Structure`.
    """

    link: str
    ties: Array
    offset: Array
    learn_scale: bool
    gambles: bool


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
    weights : by their names in the torch module, less those of a `UserBody`.
    recipe : the estimator's parameters that shaped it.
    fingerprints : those of the parameters that a recipe cannot hold, such as ``module``.
    optimizer : the optimizer's state after ``partial_fit``.
    """

    n_members: int
    scaler: Scaler | None
    body: MLPBody | UserBody
    head: SoftmaxOutputs | CumulativeOutputs
    weights: Weights
    seed: int
    recipe: dict[str, Any]
    fingerprints: dict[str, str] | None = None
    optimizer: dict[Any, Any] | None = None
    progress: Progress = Progress()  # noqa: RUF009

    @cached_property
    def _doubles(self) -> Weights:
        # In float32, a row's result would vary with the batch that it comes in.
        return {name: np.asarray(value, dtype=float) for name, value in self.weights.items()}

    def inputs(self, block: Matrix) -> Array:
        """Return a block of rows as the body takes them."""
        if self.scaler is not None:
            return self.scaler(block)
        return np.array(block.toarray() if sparse.issparse(block) else block, dtype=float)

    def outputs(self, block: Matrix) -> Array:
        """Return the built-in body's raw outputs, shaped (members, rows, outputs)."""
        assert isinstance(self.body, MLPBody)
        features = self.body.features(self._doubles, self.inputs(block))
        return _affine(self._doubles, "output", features)
