"""From confidence to a decision, also through pipelines and searches."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.dask import gather
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator, TableLike
from .outputs import falls_short, predict_outputs


class Decisions(NamedTuple):
    """Predicted labels, and which of them should go unanswered.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The labels of ``predict``, for every row.
    rejected : ndarray of bool of shape (n_samples,)
        True where the confidence is below the threshold, or the row is unfamiliar.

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


def check_marker(marker: Any, classes: Array) -> None:
    """Raise unless ``reject_label`` can be told from every label."""
    if np.ndim(marker) or marker in set(classes.tolist()):
        raise ValueError(
            f"reject_label must be None or one value that is not among the labels, "
            f"{listing(classes)}; got {marker!r}."
        )


def decide(labels: Array, confidence: Array, threshold: float) -> Decisions:
    """Reject the rows whose confidence is below the threshold."""
    return Decisions(labels, falls_short(confidence, threshold))


def predict_confidence(model: Estimator, X: TableLike) -> Array:
    """Return a model's confidence in each of its predictions.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers. A classifier from another
        package is as confident as its probability of the label that it predicts.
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
    return predict_outputs(model, X, "confidence")[0]


def predict_with_reject(
    model: Estimator, X: TableLike, threshold: float | None = None
) -> Decisions:
    """Predict labels, and mark those that the model is not confident of.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.
    threshold : float in [0, 1], default=None
        Rows less confident than this are rejected. None takes the outermost tuned
        threshold, or the estimator's own, or 0.5 for a classifier from another package.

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
    return Decisions(*predict_outputs(model, X, "labels", "rejected", threshold=threshold))


def predict_unfamiliar(model: Estimator, X: TableLike) -> Array:
    """Tell which rows a model's novelty guard turns away.

    Parameters
    ----------
    model : estimator
        A fitted classifier, in any nesting of ``Pipeline``, ``*SearchCV``,
        ``FrozenEstimator`` and this package's wrappers.
    X : array-like of shape (n_samples, n_features)
        The rows, as the outermost model takes them.

    Returns
    -------
    ndarray of bool of shape (n_samples,)
        All False unless a :class:`TunedRejectClassifier` in it has ``novelty``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_ordinal import TunedRejectClassifier, predict_unfamiliar
    >>> X, y = make_classification(2000, random_state=0)
    >>> model = TunedRejectClassifier(LogisticRegression(), novelty="auto", random_state=0)
    >>> predict_unfamiliar(model.fit(X, y), [X[0], 100 * X[0]])
    array([False,  True])
    """
    return predict_outputs(model, X, "unfamiliar")[0]
