"""The mixin for ordered labels: their order, and the predictions that depend on it."""

from collections.abc import Callable
from typing import Any

from .._data.labels import ordered_levels, refuse_continuous
from .._models.base import FittedModel
from .._models.kelly import GAMBLER_CONFIDENCES
from .._selective.decisions.readout import Rule, check_confidence
from .._utils.checks import check_number, check_option
from .._utils.types import Array, Matrix
from .base import Recorded


class OrdinalMixin:
    """Makes a `Classifier` of a model whose distributions are `Cumulative`."""

    confidence: str
    costs: Any
    decision: str
    order: Any
    tolerance: int
    _predict: Callable[..., Any]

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

    def _rule(self, model: FittedModel | None) -> Rule:
        """Return the decision rule for a fitted model, or for the one about to be fitted."""
        gambles = getattr(model or self, "payoff", None) is not None
        kinds = "probability", "distance", *(GAMBLER_CONFIDENCES if gambles else ())
        check_confidence(self.confidence, kinds, self.costs)
        check_option("decision", self.decision, ("mode", "median"))
        check_number("tolerance", self.tolerance, 0, integer=True)
        return Rule(self.confidence, self.decision, self.tolerance)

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
        return self._predict(X, "latent")[0]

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
        return self._predict(X, "scale")[0]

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
        return self._predict(X, "cumulative_proba")[0]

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
        return self._predict(X, "interval", level=level)[0]
