"""From confidence to a decision, also through pipelines and searches."""

from typing import Any

import numpy as np

from ..._utils.messages import listing
from ..._utils.types import Array, Estimator, TableLike
from .outputs import Decisions
from .predict import predict_outputs


def check_marker(marker: Any, classes: Array) -> None:
    """Raise unless ``reject_label`` can be told from every label."""
    if np.ndim(marker) or marker in set(classes.tolist()):
        raise ValueError(
            f"reject_label must be None or one value that is not among the labels, "
            f"{listing(classes)}; got {marker!r}."
        )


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
    return predict_outputs(model, X, threshold=0).confidence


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
    return predict_outputs(model, X, threshold=threshold).decisions


def predict_unfamiliar(model: Estimator, X: TableLike) -> Array:
    """Tell which rows a model rejects for being unlike its training rows.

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
        All False for another package's classifier unless one of this package's wrappers holds it.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_ordinal import TunedRejectClassifier, predict_unfamiliar
    >>> X, y = make_classification(2000, random_state=0)
    >>> model = TunedRejectClassifier(LogisticRegression(), random_state=0)
    >>> predict_unfamiliar(model.fit(X, y), [X[0], 100 * X[0]])
    array([False,  True])
    """
    return predict_outputs(model, X, threshold=0).unfamiliar
