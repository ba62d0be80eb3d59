"""What all four estimators share: reading labels, and predicting block by block."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .._data.dask import gather, is_dask, map_partitions
from .._data.features import check_features
from .._data.labels import accuracy, distinct, positions, read_labels
from .._data.target import Target, class_factors, weigh_levels
from .._data.weights import check_weights
from .._io.storage import Stored
from .._models.cumulative import Cumulative
from .._models.kelly import Bets
from .._selective.reject import Decisions, decide
from .._utils.blocks import stack_blocks
from .._utils.checks import check_number, check_option
from .._utils.types import Array, Matrix

# For models with an output or a dense block for each class.
MAX_CLASSES = 2000


class Reading(NamedTuple):
    """What a model says of a block of rows: an ordinal distribution, bets, or both."""

    cumulative: Cumulative | None = None
    bets: Bets | None = None


class Classifier(ClassifierMixin, Stored):
    """A classifier that can say how confident it is."""

    class_weight: Any
    confidence: str
    threshold: float
    verbose: int
    warm_start: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What a kind of label supplies.

    def _find_levels(self, seen: Array, declared: Array | None, n_rows: int) -> Array:
        raise NotImplementedError

    def _confidences(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _labels(self, reading: Reading) -> Array:
        raise NotImplementedError

    def _log_proba(self, reading: Reading) -> Array:
        """Return one column for each modelled level."""
        raise NotImplementedError

    def _confidence(self, reading: Reading) -> Array:
        raise NotImplementedError

    # What a kind of model supplies.

    def _reader(self) -> tuple[Callable[[Matrix], Reading], int]:
        """Return the function that reads a block, and its numbers for each row."""
        raise NotImplementedError

    # Fitting.

    def _check_decision_rule(self) -> None:
        """Check the parameters that may also be set after fitting."""
        check_number("threshold", self.threshold, 0, 1)
        check_option("confidence", self.confidence, self._confidences())

    def _check_parameters(self) -> None:
        self._check_decision_rule()
        check_option("warm_start", self.warm_start, (False, True))
        check_number("verbose", self.verbose, 0, integer=True)

    def _check_features(self, X: Matrix, *, reset: bool) -> Matrix:
        return check_features(self, X, reset=reset)

    def _weight_names(self, levels: Array) -> Array:
        """Return the keys under which ``class_weight`` knows the levels."""
        return levels

    def _keeps_empty_levels(self) -> bool:
        return False

    def _weigh(self, levels: Array, totals: Array, *, keep_empty: bool = False) -> Target:
        factors = class_factors(self.class_weight, self._weight_names(levels), totals)
        keep_empty = keep_empty or self._keeps_empty_levels()
        return weigh_levels(levels, totals, factors, keep_empty=keep_empty)

    def _read_target(
        self, X: Matrix, y: Any, sample_weight: Any, levels: Array | None = None
    ) -> tuple[Array, Array, Array | None, Array]:
        """Return the levels, and the rows' ranks and weights, and each level's weight."""
        y, declared = read_labels(y)
        check_consistent_length(X, y)
        weights = check_weights(sample_weight, len(y))
        if levels is None:
            levels = self._find_levels(distinct(y), declared, len(y))
        ranks = positions(y, levels, "classes")
        return levels, ranks, weights, np.bincount(ranks, weights, len(levels))

    def _store_target(self, target: Target) -> None:
        self.classes_ = np.sort(target.levels)
        self._levels, self._modelled = target.levels, target.modelled

    def _has_target(self, target: Target) -> bool:
        """Tell whether the last fit had the same levels."""
        return (
            hasattr(self, "_levels")
            and np.array_equal(self._levels, target.levels)
            and np.array_equal(self._modelled, target.modelled)
        )

    # Predicting.

    def _apply(
        self, function: Callable[[Reading], Array], X: Matrix, *, by_level: bool = True
    ) -> Array:
        """Compute something from each block's reading."""
        check_is_fitted(self)
        self._check_decision_rule()
        if is_dask(X):
            return map_partitions(partial(self._apply, function, by_level=by_level), X)
        X = self._check_features(X, reset=False)
        read, width = self._reader()
        width += 4 * len(self._levels) if by_level else 0
        return stack_blocks(lambda block: function(read(block)), X, width)

    def _by_class(self) -> Callable[[Array, float], Array]:
        """Return a function that moves modelled levels into the columns of classes_."""
        check_is_fitted(self)
        columns = np.argsort(np.argsort(self._levels))[self._modelled]

        def place(values: Array, fill: float) -> Array:
            placed = np.full((len(values), len(self._levels)), fill)
            placed[:, columns] = values
            return placed

        return place

    def predict(self, X: Matrix) -> Array:
        """Predict a label for every row; this method never abstains.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        return self._apply(self._labels, X, by_level=self._labels_need_levels())

    def _labels_need_levels(self) -> bool:
        return True

    def predict_proba(self, X: Matrix) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``, which is sorted; rows sum to 1.
        """
        place = self._by_class()
        return self._apply(lambda found: place(np.exp(self._log_proba(found)), 0.0), X)

    def predict_log_proba(self, X: Matrix) -> Array:
        """Predict log-probabilities, which stay finite where probabilities underflow.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        place = self._by_class()
        return self._apply(lambda found: place(self._log_proba(found), -np.inf), X)

    def predict_confidence(self, X: Matrix) -> Array:
        """Return the confidence in each prediction, of the kind set by ``confidence``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values in [0, 1].
        """
        return self._apply(lambda found: np.clip(self._confidence(found), 0, 1), X)

    def predict_with_reject(self, X: Matrix, threshold: float | None = None) -> Decisions:
        """Predict labels, and mark the rows whose confidence is below a threshold.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        threshold : float in [0, 1], default=None
            None takes the constructor's ``threshold``.

        Returns
        -------
        Decisions
            The named tuple ``(labels, rejected)``.
        """
        threshold = self.threshold if threshold is None else threshold
        return decide(self.predict(X), self.predict_confidence(X), threshold)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of ``predict``, also for labels such as 3.5.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        float
            The share of rows predicted exactly.
        """
        return accuracy(*gather(y, self.predict(X), sample_weight))


def refuse_many_classes(levels: Array) -> None:
    """Raise at once for a target that looks like an ID column."""
    if len(levels) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(levels):,} distinct labels, and this estimator takes at most "
            f"{MAX_CLASSES:,}. If y is an ID column, pass the real target; otherwise "
            "merge labels. LinearOrdinalLogitClassifier takes any number of levels."
        )
