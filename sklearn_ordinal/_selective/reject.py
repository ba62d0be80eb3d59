"""From confidence to a decision, also through pipelines and searches."""

from typing import Any, NamedTuple

import numpy as np

from .._data.dask import gather
from .._utils.checks import check_number
from .._utils.types import Array, Matrix
from .reach import reach

DEFAULT_THRESHOLD = 0.5


class Decisions(NamedTuple):
    """Predicted labels, and which of them should go unanswered.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The labels of ``predict``, for every row.
    rejected : ndarray of bool of shape (n_samples,)
        True where the confidence is below the threshold.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import Decisions
    >>> decisions = Decisions(np.array(["no", "yes"]), np.array([False, True]))
    >>> decisions.filled("ask a person").tolist()
    ['no', 'ask a person']
    """

    labels: Array
    rejected: Array

    def filled(self, value: Any) -> Array:
        """Return the labels with a marker in the rejected places.

        Parameters
        ----------
        value : object
            The marker, for instance ``None``, ``-1`` or ``"review"``.

        Returns
        -------
        ndarray of shape (n_samples,)
            In a dtype that holds labels and marker unchanged.
        """
        labels, rejected, marker = map(np.asarray, [*gather(*self), value])
        kinds = {labels.dtype.kind, marker.dtype.kind}
        dtype = np.dtype(object)
        if len(kinds) == 1 or kinds <= set("iuf"):
            common = np.result_type(labels, marker)
            # Large integers do not survive in floats.
            if all(
                (a.astype(common).astype(a.dtype) == a).all()
                for a in (labels, marker)
                if a.dtype.kind in "iu"
            ):
                dtype = common
        result = labels.astype(dtype)
        result[rejected] = value
        return result


def decide(labels: Array, confidence: Array, threshold: float) -> Decisions:
    """Reject the rows whose confidence is below the threshold."""
    check_number("threshold", threshold, 0, 1)
    return Decisions(labels, ~(confidence >= threshold))  # NaN is no confidence


def predict_confidence(model: Any, X: Matrix) -> Array:
    """Return a model's confidence in each of its predictions.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV`` and
        ``FrozenEstimator``. A classifier from another package is as confident as its
        top probability.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.

    Returns
    -------
    ndarray of shape (n_samples,)
        Values in [0, 1].

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import predict_confidence
    >>> model = DummyClassifier().fit([[0]] * 4, ["a", "a", "a", "b"])
    >>> predict_confidence(model, [[0]])
    array([0.75])
    """
    final, X = reach(model, X)
    if hasattr(final, "predict_confidence"):
        return final.predict_confidence(X)
    if not hasattr(final, "predict_proba"):
        raise TypeError(
            f"{type(final).__name__} has no predict_proba, so its confidence is "
            "unknown. Wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    return np.minimum(final.predict_proba(X).max(axis=1), 1.0, dtype=float)


def predict_with_reject(model: Any, X: Matrix, threshold: float | None = None) -> Decisions:
    """Predict labels, and mark those that the model is not confident of.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV`` and
        ``FrozenEstimator``.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.
    threshold : float in [0, 1], default=None
        Rows less confident than this are rejected. None takes the estimator's own
        threshold, or 0.5 for a classifier from another package.

    Returns
    -------
    Decisions
        The named tuple ``(labels, rejected)``.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn_ordinal import predict_with_reject
    >>> model = DummyClassifier().fit([[0]] * 4, ["a", "a", "a", "b"])
    >>> predict_with_reject(model, [[0]], threshold=0.9).rejected
    array([ True])
    """
    final, X = reach(model, X)
    if hasattr(final, "predict_with_reject"):
        return final.predict_with_reject(X, threshold)
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    return decide(final.predict(X), predict_confidence(final, X), threshold)
