"""Split-conformal intervals over ordered labels."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.labels import positions, read_labels
from .._selective.reach import proba_in_order
from .._utils.checks import check_number
from .._utils.messages import warn
from .._utils.types import Array, Matrix
from ..exceptions import CertificationWarning
from .held_out import HeldOutClassifier


class ConformalOrdinalClassifier(HeldOutClassifier):
    """Predicts ranges of ordered labels that cover the truth at a guaranteed rate.

    A range runs from the lowest to the highest label that is likely enough, and always
    holds the predicted one. Held-out rows decide what is enough. The rate holds on
    average over rows that are exchangeable with those, however wrong the model is; it
    does not hold for each row or each label.

    Parameters
    ----------
    estimator : classifier
        Any with ``predict_proba``, or a Pipeline or search that ends in one. A
        ``FrozenEstimator`` is not fitted, and all rows then calibrate.
    cv : float or splitter, default=0.25
        The share of rows to hold out, or a splitter whose last split is used.
    order : array-like, default=None
        The labels from lowest to highest, if the estimator does not know them.
    random_state : int, RandomState instance or None, default=None
        Seeds the split.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator.
    classes_ : ndarray of shape (n_classes,)
        The estimator's labels.
    order_ : ndarray of shape (n_classes,)
        The labels from lowest to highest.
    conformity_scores_ : ndarray of shape (n_held_out,)
        Sorted. For each row, the highest bar on probability whose range holds the truth.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import ConformalOrdinalClassifier, LinearOrdinalLogitClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = 1 + np.digitize(4 * X[:, 0] + rng.logistic(size=2000), [-4, -1.5, 1.5, 4])
    >>> model = ConformalOrdinalClassifier(LinearOrdinalLogitClassifier(), random_state=0)
    >>> model.fit(X, y).predict_interval([[0.35], [3]], level=0.9)
    array([[3, 4],
           [5, 5]])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 0.25,
        order: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.order = order
        self.random_state = random_state

    def _conformity(self, X: Matrix) -> Array:
        """Return each label's conformity, which falls away on both sides of the prediction."""
        proba = proba_in_order(self.estimator_, self.estimator_.predict_proba(X), self.order_)
        proba[np.arange(len(proba)), positions(self.predict(X), self.order_)] = np.inf
        from_below = np.maximum.accumulate(proba, axis=1)
        from_above = np.maximum.accumulate(proba[:, ::-1], axis=1)[:, ::-1]
        return np.minimum(from_below, from_above)

    def _calibrate(self, X: Matrix, y: Any) -> None:
        self.order_ = self._find_order(y)
        ranks = positions(read_labels(y)[0], self.order_)
        self.conformity_scores_ = np.sort(self._conformity(X)[np.arange(len(ranks)), ranks])

    def predict_interval(self, X: Matrix, level: float = 0.9) -> Array:
        """Return a range of labels for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        level : float in (0, 1), default=0.9
            The least share of new rows whose range holds the truth.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest label, both included.
        """
        check_is_fitted(self)
        check_number("level", level, 0, 1, closed="neither")
        n_rows = len(self.conformity_scores_)
        covered = math.ceil(level * (n_rows + 1) - 1e-9)
        if covered > n_rows:
            warn(
                f"level={level} needs at least {math.ceil(level / (1 - level) - 1e-9)} "
                f"held-out rows, and there were {n_rows}, so every range spans all labels. "
                "Hold out more rows or lower the level.",
                CertificationWarning,
            )
        least = self.conformity_scores_[-covered] if covered <= n_rows else -np.inf
        inside = self._conformity(X) >= least
        lowest = inside.argmax(axis=1)
        return self.order_[np.column_stack([lowest, lowest + inside.sum(axis=1) - 1])]
