"""The mixin for ordered labels: their order, and the predictions that depend on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._data.labels import ordered_levels, refuse_continuous
from .._models.kelly import GAMBLER_CONFIDENCES
from .._selective.decisions.readout import Readout, Settings
from .._utils.checks import check_number, check_option
from .._utils.types import Array, Matrix
from .base import Recorded


class OrdinalMixin:
    """Makes a `Classifier` of a model whose distributions are `Cumulative`."""

    confidence: str
    decision: str
    order: Any
    tolerance: int
    _predict: Callable[..., Array]

    order_ = Recorded("target.levels")
    cutpoints_ = Recorded("cutpoints")

    def _find_levels(self, seen: Array, declared: Array | None, n_rows: int) -> Array:
        if self.order is None and declared is None:
            refuse_continuous(
                seen,
                n_rows,
                "Use a regressor or bin y; to make each value a level, pass order=np.unique(y).",
            )
        return ordered_levels(seen, declared, self.order)

    def _settings(self, payoff: object, costs: Array | None = None) -> Settings:
        gambler = () if payoff is None else GAMBLER_CONFIDENCES
        check_option("confidence", self.confidence, ("probability", "distance", *gambler, "cost"))
        check_option("decision", self.decision, ("mode", "median"))
        check_number("tolerance", self.tolerance, 0, integer=True)
        return Settings(self.confidence, self.decision, self.tolerance, costs)

    def predict_latent(self, X: Matrix) -> Array:
        """Return the latent score, which ``cutpoints_`` cut into labels.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher scores go with higher labels.
        """
        return self._predict(X, Readout.latent, by_level=False)

    def predict_scale(self, X: Matrix) -> Array:
        """Return the scale of the noise around the latent score.

        ``P(y <= order_[k]) = F((cutpoints_[k] - latent) / scale)``.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive numbers; all 1 in a model without scale effects.
        """
        return self._predict(X, Readout.scale, by_level=False)

    def predict_cumulative_proba(self, X: Matrix) -> Array:
        """Return the probability of each label or a lower one.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes - 1)
            Column k is ``P(y <= order_[k])``.
        """
        return self._predict(X, Readout.cumulative_proba)

    def predict_interval(self, X: Matrix, level: float = 0.9) -> Array:
        """Return the central range of labels that has at least this probability.

        The probability is the model's own. For a guarantee that holds even where the
        model is wrong, see :class:`ConformalOrdinalClassifier`.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        level : float in (0, 1), default=0.9
            Each tail outside the range has at most half of ``1 - level``.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest label, both included.
        """
        check_number("level", level, 0, 1, closed="neither")
        return self._predict(X, partial(Readout.interval, level=level), by_level=False)
