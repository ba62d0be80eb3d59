"""What the two ordinal estimators share: the order of labels, and decisions by rank."""

from typing import Any

import numpy as np

from .._data.labels import check_order, ordered_levels, refuse_continuous
from .._data.target import Target
from .._loss.links import LINKS
from .._models.cumulative import Cumulative, spread_cutpoints
from .._utils.checks import check_number, check_option
from .._utils.types import Array, Matrix
from .base import Classifier, Reading


def distribution(reading: Reading) -> Cumulative:
    assert reading.cumulative is not None
    return reading.cumulative


class OrdinalClassifier(Classifier):
    """A cumulative-link classifier."""

    cutpoints: Any
    decision: str
    link: str
    order: Any
    tolerance: int

    def _confidences(self) -> tuple[str, ...]:
        return "probability", "distance"

    def _check_decision_rule(self) -> None:
        super()._check_decision_rule()
        check_option("decision", self.decision, ("mode", "median"))
        check_number("tolerance", self.tolerance, 0, integer=True)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("link", self.link, LINKS)

    def _find_levels(self, seen: Array, declared: Array | None, n_rows: int) -> Array:
        if self.order is None and declared is None:
            refuse_continuous(
                seen,
                n_rows,
                "Use a regressor or bin y; to make each value a level, pass order=np.unique(y).",
            )
        return ordered_levels(seen, declared, self.order)

    def _weight_names(self, levels: Array) -> Array:
        # A meta-estimator may have replaced the labels by codes, but not the keys.
        if self.order is None or not isinstance(self.class_weight, dict):
            return levels
        names = check_order(self.order)
        return names if self.class_weight.keys() <= set(names.tolist()) else levels

    def _keeps_empty_levels(self) -> bool:
        # Fixed cutpoints give every level its interval, whether it occurs or not.
        return not isinstance(self.cutpoints, str)

    def _store_target(self, target: Target) -> None:
        super()._store_target(target)
        self.order_ = target.levels
        self._link = self.link

    def _labels_need_levels(self) -> bool:
        return self.decision == "mode"

    def _labels(self, reading: Reading) -> Array:
        return self.order_[distribution(reading).decide(self.decision)]

    def _log_proba(self, reading: Reading) -> Array:
        return distribution(reading).log_proba()

    def _confidence(self, reading: Reading) -> Array:
        proba = np.exp(self._log_proba(reading))
        errors = distribution(reading).errors(self.decision)
        if self.confidence == "distance":
            return 1 - (proba * errors).sum(axis=1) / (len(self.order_) - 1)
        return (proba * (errors <= self.tolerance)).sum(axis=1)

    def predict_latent(self, X: Matrix) -> Array:
        """Return the latent score, which ``cutpoints_`` cut into labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher scores go with higher labels.
        """
        return self._apply(lambda found: distribution(found).latent, X, by_level=False)

    def predict_scale(self, X: Matrix) -> Array:
        """Return the scale of the noise around the latent score.

        ``P(y <= order_[k]) = F((cutpoints_[k] - latent) / scale)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive numbers; all 1 in a model without scale effects.
        """
        return self._apply(lambda found: distribution(found).scale, X, by_level=False)

    def predict_cumulative_proba(self, X: Matrix) -> Array:
        """Return the probability of each label or a lower one.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes - 1)
            Column k is ``P(y <= order_[k])``.
        """
        return self._apply(
            lambda found: spread_cutpoints(distribution(found).cdf(), self._modelled, 0, 1),
            X,
        )

    def predict_interval(self, X: Matrix, level: float = 0.9) -> Array:
        """Return the central range of labels that has at least this probability.

        The probability is the model's own. For a guarantee that holds even where the
        model is wrong, see :class:`ConformalOrdinalClassifier`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        level : float in (0, 1), default=0.9
            Each tail outside the range has at most half of ``1 - level``.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest label, both included.
        """
        check_number("level", level, 0, 1, closed="neither")

        def ends(reading: Reading) -> Array:
            tails = (1 - level) / 2, (1 + level) / 2
            return self.order_[np.column_stack([distribution(reading).quantile(q) for q in tails])]

        return self._apply(ends, X, by_level=False)
