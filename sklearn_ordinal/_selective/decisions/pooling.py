"""A wrapper's own decision from probabilities: one model's, or the mean of several folds'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data.labels import positions, read_labels
from ..._models.kelly import GAMBLER_CONFIDENCES
from ..._utils.records import stored_as
from ..._utils.types import Array, Costs, Estimator
from ..wrapping.nested import Wrapper, final_estimator, is_native
from .costs import least_cost, read_costs
from .readout import Settings, rank_confidence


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
    ours = is_native(final) and not isinstance(final, Wrapper)
    own = final._fitted_settings() if ours else Settings("probability")
    kind = own.confidence if ours or not hasattr(final, "predict_confidence") else "own"
    if costs is not None:
        kind = "cost" if by_cost or kind == "cost" else "probability"
    elif tolerance and kind == "kelly":  # another estimate of the same probability
        kind = "probability"
    widens = (
        tolerance and kind == "probability" and (kind, tolerance) != (own.confidence, own.tolerance)
    )
    if len(estimators) == 1 and costs is None and not widens:
        return None
    ranks, overrules = positions(read_labels(classes)[0], levels), costs is not None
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
