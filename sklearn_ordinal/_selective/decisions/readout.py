"""From a block's distributions to labels, confidences and whatever else is asked."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.target import Target
from ..._models.base import Distribution
from ..._models.cumulative import Cumulative, spread_cutpoints
from ..._models.kelly import GAMBLER_CONFIDENCES, Bets, OrdinalBets
from ..._utils.types import Array
from .costs import least_cost


class Settings(NamedTuple):
    """The parameters that choose the label and its confidence. They may change after fitting.

    ``costs`` is (true, predicted) over all levels, and takes the place of ``decision``.
    ``kappa_cuts`` are the fitted model's.
    """

    confidence: str
    decision: str = "mode"
    tolerance: int = 0
    costs: Array | None = None
    kappa_cuts: Array | None = None


def rank_confidence(
    proba: Array, distances: Array, kind: str, tolerance: int, n_levels: int
) -> Array:
    """Return the confidence of a kind, given each level's distance from the predicted one."""
    if kind == "distance":
        return (1 - (proba * distances).sum(axis=1) / (n_levels - 1)).clip(0, 1)
    return (proba * (distances <= tolerance)).sum(axis=1).clip(0, 1)


@dataclass
class Readout:
    """What can be read from a block's distributions. Each result has the rows first."""

    target: Target
    distribution: Distribution
    settings: Settings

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
        assert self.settings.costs is not None
        return least_cost(self._proba, self.settings.costs[self.target.modelled])

    @cached_property
    def _ranks(self) -> Array:
        """Return the position of each predicted label among the levels."""
        if self.settings.costs is not None:
            return self._least_cost[0]
        if self.settings.decision == "median":
            return self._cumulative.quantile(0.5)
        if self.settings.decision == "kappa":
            if self.settings.kappa_cuts is None:
                raise ValueError(
                    "decision='kappa' learns its cuts from the training rows, and this model was "
                    "fitted with another decision. Call fit again."
                )
            places = np.searchsorted(self.settings.kappa_cuts, self.mean_rank())
            return np.asarray(self.target.ranks, like=places)[places]
        # Probabilities rise with the bets, which are cheaper.
        gambler = isinstance(self.distribution, Bets)
        scores = self._bets.log_shares if gambler else self._log_proba
        return np.asarray(self.target.ranks, like=scores)[scores.argmax(axis=1)]

    def labels(self) -> Array:
        return np.asarray(self.target.levels, like=self._ranks)[self._ranks]

    def codes(self) -> Array:
        """Return the position of each predicted label among the sorted labels."""
        return np.asarray(self.target.levels.argsort().argsort(), like=self._ranks)[self._ranks]

    def confidence(self) -> Array:
        kind = self.settings.confidence
        if kind in GAMBLER_CONFIDENCES:
            return self._bets.confidence(kind).clip(0, 1)
        if kind == "cost":
            return self._least_cost[1].clip(0, 1)
        distances = np.abs(self.target.ranks - self._ranks[:, None])
        n_levels = len(self.target.levels)
        return rank_confidence(self._proba, distances, kind, self.settings.tolerance, n_levels)

    def proba(self) -> Array:
        return self.target.by_class(self._proba, 0.0)

    def log_proba(self) -> Array:
        return self.target.by_class(self._log_proba, -np.inf)

    def bets(self) -> Array:
        bets = self._bets
        return np.column_stack([self.target.by_class(bets.bets(), 0.0), bets.reservation()])

    def latent(self) -> Array:
        return self._cumulative.latent

    def mean(self, values: Array) -> Array:
        """Return the expectation of ``values``, which has an entry for each level."""
        values = values[self.target.modelled]
        return values[-1] - self._cumulative.cdf() @ np.diff(values)

    def mean_rank(self) -> Array:
        return self.mean(np.arange(len(self.target.levels), dtype=float))

    def scale(self) -> Array:
        return self._cumulative.scale

    def cumulative_proba(self) -> Array:
        return spread_cutpoints(self._cumulative.cdf(), self.target.modelled, 0, 1)

    def interval(self, level: float) -> Array:
        tails = (1 - level) / 2, (1 + level) / 2
        return self.target.levels[np.column_stack([self._cumulative.quantile(q) for q in tails])]
