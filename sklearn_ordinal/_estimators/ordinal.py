"""The mixin for ordered labels: their order, and the predictions that depend on it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._data.labels import level_values, refuse_continuous
from .._data.order import MAX_LEVELS, Labelled, find_levels
from .._data.target import Target, unknown_direction
from .._models.kelly import GAMBLER_CONFIDENCES
from .._selective.decisions.readout import Readout, Settings
from .._utils.checks import check_number, check_option
from .._utils.types import Array, TableLike, VectorLike
from .base import Recorded


class OrdinalMixin:
    """Makes a `Classifier` of a model whose distributions are `Cumulative`."""

    confidence: str
    class_weight: Any
    costs: Any
    cutpoints: Any
    decision: str
    link: str
    order: Any
    tolerance: int
    _predict: Callable[..., Array]

    _target = Recorded("target")
    order_ = Recorded("target.levels")
    cutpoints_ = Recorded("cutpoints", signed=True)

    def _find_levels(
        self, seen: Array, declared: Array | None, n_rows: int, rows: Labelled | None
    ) -> tuple[Array, bool]:
        if self.order is None and declared is None:
            remedy = (
                "Use a regressor or bin y; to make each value a level, pass order=np.unique(y)."
            )
            refuse_continuous(seen, n_rows, remedy)
        levels, directed = find_levels(seen, declared, self.order, rows)
        # The data can reveal any misreading of codes except an exact reversal of the order.
        if not directed and (signed := self._signed_parameters()):
            present = levels[np.isin(levels, seen)]
            if self.order is None or (np.diff(present.astype(int)) < 0).all():
                raise ValueError(f"{signed[0]} {unknown_direction(levels)}")
        return levels, directed

    def _signed_parameters(self) -> list[str]:
        """Return the parameters whose meaning would change if the order were reversed."""
        coded = self.order is not None  # y holds codes, so a label may refer to either end
        signed = {
            f"link={self.link!r}": self.link in ("cloglog", "loglog"),
            "An array of cutpoints": not isinstance(self.cutpoints, str),
            "monotonic_cst": getattr(self, "monotonic_cst", None) is not None,
            "offset": getattr(self, "offset", None) is not None,
            "costs": self.costs is not None and (coded or not hasattr(self.costs, "loc")),
            "class_weight": coded and isinstance(self.class_weight, Mapping),
        }
        return [name for name, is_signed in signed.items() if is_signed]

    def _may_be_misordered(self, y: VectorLike, target: Target) -> bool:
        """Tell whether the order rests on integers alone, which may be mere codes."""
        integers = self.order is None and target.levels.dtype.kind in "iuf"
        declared = getattr(getattr(y, "dtype", None), "ordered", False)
        return integers and 2 < len(target.totals) <= MAX_LEVELS and not declared

    def _settings(self, payoff: object, costs: Array | None = None) -> Settings:
        gambler = () if payoff is None else GAMBLER_CONFIDENCES
        check_option("confidence", self.confidence, ("probability", "distance", *gambler, "cost"))
        check_option("decision", self.decision, ("mode", "median", "kappa"))
        check_number("tolerance", self.tolerance, 0, integer=True)
        return Settings(self.confidence, self.decision, self.tolerance, costs)

    def predict_latent(self, X: TableLike) -> Array:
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
        self._target.check_signs("The latent score")
        return self._predict(X, Readout.latent, by_level=False)

    def predict_mean(self, X: TableLike) -> Array:
        """Return the expected label, or the expected rank if the labels are not numbers.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            In the labels' units. Ranks are positions in ``order_``, from 0.
        """
        self._target.check_direction("The mean")
        return self._predict(X, partial(Readout.mean, values=level_values(self.order_)))

    def predict_scale(self, X: TableLike) -> Array:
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

    def predict_cumulative_proba(self, X: TableLike) -> Array:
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
        self._target.check_signs("A cumulative probability")
        return self._predict(X, Readout.cumulative_proba)

    def predict_interval(self, X: TableLike, level: float = 0.9) -> Array:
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
        if self.order is not None:  # a range of strings is right in either direction
            self._target.check_signs("A range of codes")
        return self._predict(X, partial(Readout.interval, level=level), by_level=False)
