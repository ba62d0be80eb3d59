"""The mixin for unordered labels, on which the estimator gambles."""

from collections.abc import Callable

import numpy as np

from .._data.labels import refuse_continuous
from .._data.target import refuse_many_classes
from .._models.kelly import GAMBLER_CONFIDENCES
from .._selective.decisions.readout import Readout, Settings
from .._utils.checks import check_option
from .._utils.types import Array, TableLike
from .base import Recorded


class GamblingMixin:
    """Makes a `Classifier` of a model whose distributions are `Bets`."""

    confidence: str
    _predict: Callable[..., Array]

    payoff_ = Recorded("payoff")

    def _find_levels(
        self, seen: Array, declared: Array | None, n_rows: int, rows: object
    ) -> tuple[Array, bool]:
        if declared is None:
            refuse_continuous(seen, n_rows, "Use a regressor, or bin y into classes.")
        levels = seen if declared is None else np.sort(declared)
        refuse_many_classes(levels)
        return levels, True

    def _may_be_misordered(self, y: object, target: object) -> bool:
        return False

    def _settings(self, payoff: object, costs: Array | None = None) -> Settings:
        check_option("confidence", self.confidence, ("probability", *GAMBLER_CONFIDENCES, "cost"))
        return Settings(self.confidence, costs=costs)

    def predict_bets(self, X: TableLike) -> Array:
        """Return the gambler's bet on each class, and the share held back.

        Bets are not probabilities, even when renormalised; ``predict_proba`` gives the
        probabilities under which they are the best bets.

        Parameters
        ----------
        X : {data frame, array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes + 1)
            Columns follow ``classes_``, with the reservation last; rows sum to 1.
        """
        return self._predict(X, Readout.bets)
