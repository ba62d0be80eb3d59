"""From a block's distributions to labels, confidences and whatever else is asked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._data.target import Target
from ..._models.base import Distribution, FittedModel
from ..._models.cumulative import Cumulative, spread_cutpoints
from ..._models.kelly import GAMBLER_CONFIDENCES, Bets, OrdinalBets
from ..._utils.blocks import stack_blocks
from ..._utils.checks import check_option
from ..._utils.types import Array, Matrix
from .costs import least_cost


class Rule(NamedTuple):
    """The parameters that may change after fitting, and the level of an interval.

    ``costs`` is (true, predicted) over all levels, and takes the place of ``decision``.
    """

    confidence: str
    decision: str = "mode"
    tolerance: int = 0
    costs: Array | None = None
    level: float = 0.9

    def needs_levels(self, output: str) -> bool:
        """Tell whether an output needs an array over all levels, which may be very many."""
        if output == "labels":
            return self.decision == "mode" or self.costs is not None
        return output not in ("latent", "scale", "interval")


def check_confidence(confidence: Any, kinds: tuple[str, ...], costs: Any) -> None:
    """Raise unless the parameter is one of the model's kinds, or "cost" with costs."""
    check_option("confidence", confidence, (*kinds, "cost"))
    if confidence == "cost" and costs is None:
        raise ValueError("confidence='cost' needs costs. Set them, or choose another confidence.")


def rank_confidence(
    proba: Array, distances: Array, kind: str, tolerance: int, n_levels: int
) -> Array:
    """Return the "probability" or "distance" confidence, given each level's from the answer."""
    if kind == "distance":
        return (1 - (proba * distances).sum(axis=1) / (n_levels - 1)).clip(0, 1)
    return (proba * (distances <= tolerance)).sum(axis=1).clip(0, 1)


@dataclass
class Outputs:
    """The outputs of one evaluation. Each public method is one, with the rows first."""

    target: Target
    distribution: Distribution
    rule: Rule

    @property
    def _cumulative(self) -> Cumulative:
        assert isinstance(self.distribution, Cumulative)
        return self.distribution

    @property
    def _bets(self) -> Bets:
        if isinstance(self.distribution, OrdinalBets):
            return self.distribution.as_bets()
        assert isinstance(self.distribution, Bets)
        return self.distribution

    @cached_property
    def _log_proba(self) -> Array:
        return self.distribution.log_proba()

    @cached_property
    def _proba(self) -> Array:
        return np.exp(self._log_proba)

    @cached_property
    def _least_cost(self) -> tuple[Array, Array]:
        assert self.rule.costs is not None
        return least_cost(self._proba, self.rule.costs[self.target.modelled])

    @cached_property
    def _ranks(self) -> Array:
        """Return the position of each predicted label among the levels."""
        if self.rule.costs is not None:
            return self._least_cost[0]
        if self.rule.decision == "median":
            return self._cumulative.quantile(0.5)
        # Probabilities rise with the bets, which are cheaper.
        gambler = isinstance(self.distribution, Bets)
        scores = self._bets.log_shares if gambler else self._log_proba
        return np.asarray(self.target.ranks, like=scores)[scores.argmax(axis=1)]

    def labels(self) -> Array:
        return np.asarray(self.target.levels, like=self._ranks)[self._ranks]

    def confidence(self) -> Array:
        kind = self.rule.confidence
        if kind in GAMBLER_CONFIDENCES:
            return self._bets.confidence(kind).clip(0, 1)
        if kind == "cost":
            return self._least_cost[1].clip(0, 1)
        distances = np.abs(self.target.ranks - self._ranks[:, None])
        n_levels = len(self.target.levels)
        return rank_confidence(self._proba, distances, kind, self.rule.tolerance, n_levels)

    def proba(self) -> Array:
        return self.target.by_class(self._proba, 0.0)

    def log_proba(self) -> Array:
        return self.target.by_class(self._log_proba, -np.inf)

    def bets(self) -> Array:
        bets = self._bets
        return np.column_stack([self.target.by_class(bets.bets(), 0.0), bets.reservation()])

    def latent(self) -> Array:
        return self._cumulative.latent

    def scale(self) -> Array:
        return self._cumulative.scale

    def cumulative_proba(self) -> Array:
        return spread_cutpoints(self._cumulative.cdf(), self.target.modelled, 0, 1)

    def interval(self) -> Array:
        tails = (1 - self.rule.level) / 2, (1 + self.rule.level) / 2
        return self.target.levels[np.column_stack([self._cumulative.quantile(q) for q in tails])]


def evaluate(
    model: FittedModel,
    distribution: Callable[[Matrix], Distribution],
    matrix: Matrix,
    rule: Rule,
    names: tuple[str, ...],
) -> list[Array]:
    """Compute the named `Outputs` block by block."""

    def on_block(block: Matrix) -> list[Array]:
        outputs = Outputs(model.target, distribution(block), rule)
        return [getattr(outputs, name)() for name in names]

    by_level = 4 * len(model.target.levels) if any(map(rule.needs_levels, names)) else 0
    return stack_blocks(on_block, matrix, model.row_size + by_level)
