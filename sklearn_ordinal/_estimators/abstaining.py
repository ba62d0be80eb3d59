"""What the estimators that gamble share: bets, and decisions among unordered labels."""

from typing import Any

import numpy as np

from .._data.labels import refuse_continuous, warn_of_lookalikes
from .._data.target import Target
from .._models.kelly import GAMBLER_CONFIDENCES, Bets, resolve_payoff
from .._utils.checks import check_number
from .._utils.types import Array, Matrix
from .base import Classifier, Reading, refuse_many_classes


def bets(reading: Reading) -> Bets:
    assert reading.bets is not None
    return reading.bets


def bet_table(estimator: Classifier, X: Matrix) -> Array:
    """Return the bets in the columns of ``classes_``, then the reservation."""
    place = estimator._by_class()

    def table(reading: Reading) -> Array:
        return np.column_stack([place(bets(reading).bets(), 0.0), bets(reading).reservation()])

    return estimator._apply(table, X)


class GamblingClassifier(Classifier):
    """A classifier of unordered labels, trained on the gambler's loss."""

    likelihood_weight: float
    payoff: Any

    def _confidences(self) -> tuple[str, ...]:
        return "probability", *GAMBLER_CONFIDENCES

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("likelihood_weight", self.likelihood_weight, 0)

    def _find_levels(self, seen: Array, declared: Array | None, n_rows: int) -> Array:
        if declared is None:
            refuse_continuous(seen, n_rows, "Use a regressor, or bin y into classes.")
        levels = seen if declared is None else np.sort(declared)
        refuse_many_classes(levels)
        warn_of_lookalikes(levels)
        return levels

    def _store_target(self, target: Target) -> None:
        super()._store_target(target)
        self.payoff_ = resolve_payoff(self.payoff, len(target.totals))
        self._likelihood_weight = float(self.likelihood_weight)

    def _labels(self, reading: Reading) -> Array:
        return self._levels[self._modelled][bets(reading).log_shares.argmax(axis=1)]

    def _log_proba(self, reading: Reading) -> Array:
        return bets(reading).log_proba(self._likelihood_weight)

    def _confidence(self, reading: Reading) -> Array:
        if self.confidence == "probability":
            return np.exp(self._log_proba(reading).max(axis=1))
        return bets(reading).confidence(self.confidence)

    def predict_bets(self, X: Matrix) -> Array:
        """Return the gambler's bet on each class, and the share held back.

        Bets are not probabilities, even when renormalised; ``predict_proba`` gives the
        probabilities under which they are the best bets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes + 1)
            Columns follow ``classes_``, with the reservation last; rows sum to 1.
        """
        return bet_table(self, X)
