"""From probabilities to labels and confidences: for one model, or pooled by a wrapper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.target import Target
from ..._models.base import Distribution
from ..._models.cumulative import Cumulative, spread_cutpoints
from ..._models.kelly import GAMBLER_CONFIDENCES, Bets, OrdinalBets
from ..._utils.records import stored_as
from ..._utils.types import Array, Costs, Estimator
from ..wrapping.nested import final_estimator, is_native, is_own_model
from .costs import least_cost, read_costs
from .order import class_ranks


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


@stored_as("probability_rule")
class ProbabilityRule(NamedTuple):
    """How probabilities give labels and confidences.

    Arrays follow ``classes_``, and labels are positions in it.

    Attributes
    ----------
    ranks, n_levels : each class's place in the order of the labels, and that order's length.
    confidence : as on the estimators, or "own" to average the models' own confidences.
    decision, tolerance, costs : as on the estimators.
    overrules : whether the costs are the wrapper's. If not, a label that all models predict is
        kept, since it may come from a tuned cut-off of theirs.
    median : whether to take the median of the models' confidences in place of the mean. Its
        distribution is nearly that of one model's confidence, on which a coverage was calibrated.
    """

    ranks: Array
    n_levels: int
    confidence: str
    decision: str
    tolerance: int
    costs: Array | None
    overrules: bool
    median: bool

    def pool(
        self, labels: Sequence[Array], probas: Sequence[Array], confidences: Sequence[Array]
    ) -> tuple[Array, Array, Array]:
        """Return label, probabilities and confidence. ``confidences`` are read if "own"."""
        proba = np.stack(probas).mean(axis=0)
        label = self._choose(proba, labels)
        if not self.overrules:
            agreed = sum(1 * (each == labels[0]) for each in labels) == len(labels)
            label = np.where(agreed, labels[0], label)
        if self.confidence == "own":
            each = [np.where(a == label, b, 0.0) for a, b in zip(labels, confidences, strict=True)]
        else:
            each = [self._confidence(own, label) for own in probas]
        pooled = np.median(np.stack(each), axis=0) if self.median else np.stack(each).mean(axis=0)
        return label, proba, pooled.clip(0, 1)

    def _choose(self, proba: Array, labels: Sequence[Array]) -> Array:
        if self.costs is not None:
            return least_cost(proba, self.costs)[0]
        if self.decision == "mode":
            return proba.argmax(axis=1)
        rising = np.argsort(self.ranks)
        if self.decision == "kappa":
            # Each model has cuts of its own, so their labels vote. The first breaks ties.
            votes = np.stack([*labels, *labels[: 1 - len(labels) % 2]])
            below = np.median(np.asarray(rising.argsort(), like=votes)[votes], axis=0).astype(int)
        else:
            below = (proba[:, rising[:-1]].cumsum(axis=1) < 0.5).sum(axis=1)
        return np.asarray(rising, like=below)[below]

    def _confidence(self, proba: Array, label: Array) -> Array:
        if self.confidence == "cost" and self.costs is not None:
            shares = np.asarray(self.costs.T / self.costs.max(), like=label)
            return 1 - (proba * shares[label]).sum(axis=1)
        distances = np.abs(self.ranks - np.asarray(self.ranks, like=label)[label][:, None])
        return rank_confidence(proba, distances, self.confidence, self.tolerance, self.n_levels)


def fit_probability_rule(
    estimators: list[Estimator],
    classes: Array,
    levels: Array,
    *,
    tolerance: int = 0,
    costs: Costs | None = None,
    by_cost: bool = False,
    median: bool = False,
) -> ProbabilityRule | None:
    """Return the estimator's own rule as a wrapper amends it, or None if that changes nothing.

    The wrapper's ``costs`` choose the label, and with ``by_cost`` give the confidence.
    """
    final = final_estimator(estimators[0], "predict_confidence")
    ours = is_own_model(final) and is_native(final)
    own = final._fitted_settings() if ours else Settings("probability")
    kind = own.confidence if ours or not hasattr(final, "predict_confidence") else "own"
    if costs is not None:
        kind = "cost" if by_cost or kind == "cost" else "probability"
    elif tolerance and kind == "kelly":  # another estimate of the same probability
        kind = "probability"
    # With a tolerance, the confidence is the probability of the labels within it.
    as_own = (kind, tolerance) == (own.confidence, own.tolerance)
    widens = tolerance and kind == "probability" and not as_own
    if len(estimators) == 1 and costs is None and not widens:
        return None
    ranks, overrules = class_ranks(classes, levels), costs is not None
    if ours and not overrules and len(estimators) > 1:
        costs = final.costs
    return ProbabilityRule(
        ranks,
        len(levels),
        "own" if kind in GAMBLER_CONFIDENCES else kind,
        own.decision,
        tolerance or own.tolerance,
        None if costs is None else read_costs(costs, levels)[np.ix_(ranks, ranks)],
        overrules,
        median,
    )
