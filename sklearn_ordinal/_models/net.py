"""The fitted nets: from the members' raw outputs to one distribution."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._loss.cumulative import MAX_LOG_SCALE
from .._loss.links import LINKS
from .._utils.records import stored_as
from .._utils.types import Array, Columns, Matrix, Seed
from .base import Distribution, FittedModel
from .cumulative import Cumulative, model_cutpoints, pool
from .kelly import Bets, OrdinalBets, mean_bets, softmax_bets
from .network import CumulativeOutputs, Network


class NetParameters:
    """The parameters that the two nets share, as their fitter reads them from the estimator."""

    batch_size: int | str
    callbacks: Sequence[object] | None
    decoy_weight: float | str
    device: object
    dropout: float | str
    early_stopping: bool
    embedding_size: int | str
    hard_mining: float
    hidden_layer_sizes: int | Sequence[int] | str
    likelihood_weight: float
    lr: float
    max_epochs: int | str
    module: Callable[..., object] | None
    module_params: Mapping[str, object] | None
    n_iter_no_change: int
    n_members: int
    optimizer: Callable[..., object] | None
    payoff: float | str | None
    random_state: Seed
    scale_inputs: bool
    text_features: Columns | None
    validation_fraction: float
    verbose: int
    warm_start: bool
    warmup_epochs: int
    weight_decay: float


@dataclass(frozen=True, eq=False, kw_only=True)
class NetModel(FittedModel):
    """A model whose distributions come from a `Network`."""

    network: Network
    payoff: float | None

    @property
    def row_size(self) -> int:
        layout = self.network.layout
        width = math.prod(self.encoding.row_shape) if layout is None else len(layout.dense)
        widest = max(width if layout is None else 3 * width, *self.network.body.sizes)
        return self.network.n_members * max(widest, len(self.target.totals))

    def distribution(
        self, block: Matrix, forward: Callable[..., Array] | None = None
    ) -> Distribution:
        """Evaluate some rows. ``forward`` stands in for `Network.outputs`, as torch may."""
        forward, layout = forward or self.network.outputs, self.network.layout
        if layout is None or layout.timeline is None:
            return self.from_outputs(forward(block), block)
        outputs = forward(block, hide_below=0)
        weights = layout.timeline.weights(layout.dates(block)).min(axis=1)
        if not isinstance(weights, np.ndarray) or weights.min() < 1:  # or a row being exported
            outputs = outputs + (1 - weights[:, None]) * (forward(block, hide_below=1) - outputs)
        return self.from_outputs(outputs, block)

    def from_outputs(self, outputs: Array, block: Matrix | None = None) -> Distribution:
        """Read raw outputs of shape (members, rows, outputs), from numpy or torch.

        Without their block of rows, they are the head's alone, and no row is unfamiliar.
        """
        if not np.isfinite(outputs).all():
            raise ValueError(
                "The net's output is NaN or infinite for some rows. Fit with "
                "scale_inputs=True, or look for an overflow in your module."
            )
        unfamiliar = None
        if block is not None and self.network.decoys:
            unfamiliar = self.network.unfamiliar(outputs[..., -1], block)
            outputs = outputs[..., :-1]
        return self._pool(outputs, float(self.network.weights["temperature"]), unfamiliar)

    def _pool(self, outputs: Array, temperature: float, unfamiliar: Array | None) -> Distribution:
        raise NotImplementedError


@stored_as("gambler_net")
@dataclass(frozen=True, eq=False, kw_only=True)
class GamblerNetModel(NetModel):
    """Members whose bets are averaged; in format 1, their scores before the softmax."""

    payoff: float
    likelihood_weight: float
    averages_scores: bool = True

    def _pool(self, outputs: Array, temperature: float, unfamiliar: Array | None) -> Bets:
        scores = (outputs.mean(axis=0)[None] if self.averages_scores else outputs) / temperature
        rows = scores.reshape(-1, scores.shape[-1])
        members = softmax_bets(rows, self.payoff, self.likelihood_weight)
        return mean_bets(members, len(scores), unfamiliar)


@stored_as("ordinal_net")
@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalNetModel(NetModel):
    """Members that share ``cutpoints``, one between each two declared levels."""

    cutpoints: Array
    max_log_scale: float = MAX_LOG_SCALE

    @property
    def _head(self) -> CumulativeOutputs:
        assert isinstance(self.network.head, CumulativeOutputs)
        return self.network.head

    @property
    def link(self) -> str:
        return self._head.link

    def _pool(self, outputs: Array, temperature: float, unfamiliar: Array | None) -> Cumulative:
        link, head = LINKS[self.link], self._head
        if head.learn_scale:
            log_scales = outputs[..., 1] + math.log(temperature)
            scales = np.exp(np.clip(log_scales, -self.max_log_scale, self.max_log_scale))
            # Disagreement varies with the constrained columns, and would undo their signs.
            widen = self.network.monotone is None
            latent, scale = pool(link, outputs[..., 0], scales, widen=widen)
            scale = head.unit * scale
        else:
            # The scale stays 1, so the temperature divides the cutpoints and the latent score.
            latent = outputs[..., 0].mean(axis=0) / temperature
            scale = np.ones_like(latent)
        latent = head.origin + head.unit * latent
        cutpoints = self.cutpoints[model_cutpoints(self.target.modelled)]
        parts = link, cutpoints, self.target.ranks, latent, scale
        if self.payoff is None:
            return Cumulative(*parts)
        return OrdinalBets(*parts, outputs[..., -1].mean(axis=0), self.payoff, unfamiliar)
