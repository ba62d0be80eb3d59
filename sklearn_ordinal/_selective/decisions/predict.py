"""Labels, confidences and rejections of any fitted model, from one pass through its steps."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.features import as_given
from ..._data.labels import positions, read_labels
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator, TableLike, Unseen
from ..rules.threshold import Threshold
from ..wrapping.nested import Wrapper, is_native, unwrap
from .outputs import Decisions, Ground, Outputs, Rejection, name_columns

# For another package's classifier: an answer must be at least as likely right as wrong.
DEFAULT_THRESHOLD = 0.5


class UnseenLevel(NamedTuple):
    """The rule that rejects the rows for which a formula had no level of some column."""

    column: str
    rows: Array

    @property
    def ground(self) -> Ground:
        return Ground.UNFAMILIAR

    def rejects(self, outputs: Outputs, X: object) -> Array:
        return self.rows

    def reasons(self, outputs: Outputs, X: object, rows: Array) -> str:
        return name_columns([self.column])[0]


def predict_outputs(
    model: Estimator,
    X: TableLike,
    *,
    proba: bool = False,
    threshold: float | None = None,
) -> Outputs:
    """Return a model's labels, confidences and rejections, and with ``proba`` probabilities.

    The outermost of our wrappers computes them, and calls this function on what it wraps.
    """
    if hasattr(model, "_preview"):  # a controller, which decides by its own thresholds
        return model._preview(X, threshold)
    unseen: Unseen = {}
    estimator, X = unwrap(model, X, "_outputs", unseen)
    if isinstance(estimator, Wrapper) or is_native(estimator):
        outputs = estimator._outputs(X, proba=proba, threshold=threshold)
    else:
        outputs = _foreign_outputs(estimator, as_given(X), proba, threshold)
    return reject_unseen(outputs, unseen)


def reject_unseen(outputs: Outputs, unseen: Unseen) -> Outputs:
    """Reject the rows in which a formula met a new level on their way to the estimator."""
    return outputs.judge(map(UnseenLevel._make, unseen.items()), None) if unseen else outputs


def predict_labels(model: Estimator, X: TableLike, unseen: Unseen | None = None) -> Array:
    """Return the labels alone, which need no probabilities and never hold a ``reject_label``."""
    estimator, X = unwrap(model, X, "_outputs", unseen)
    if isinstance(estimator, Wrapper):
        return estimator._labels(X)
    if is_native(estimator):
        return estimator.predict(X)
    return np.ravel(estimator.predict(as_given(X)))  # CatBoost gives a column


def predict_proba(model: Estimator, X: TableLike, unseen: Unseen | None = None) -> Array:
    """Return the probabilities alone."""
    estimator, X = unwrap(model, X, "_outputs", unseen)
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(
            f"{type(estimator).__name__} has no predict_proba, so its confidence is "
            "unknown. Wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    return estimator.predict_proba(X if is_native(estimator) else as_given(X))


def class_positions(labels: Array, classes: Array) -> Array:
    """Return the column of probabilities that belongs to each label."""
    return positions(read_labels(labels)[0], read_labels(classes)[0], "classes_")


def _foreign_outputs(
    estimator: Estimator, X: Any, needs_proba: bool, threshold: float | None
) -> Outputs:
    """Ask another package's classifier, which may have its own confidence or rejection."""
    classes = np.asarray(estimator.classes_)
    own_confidence = hasattr(estimator, "predict_confidence")
    proba = np.asarray(predict_proba(estimator, X)) if needs_proba or not own_confidence else None
    if hasattr(estimator, "predict_with_reject"):
        labels, rejected = estimator.predict_with_reject(X, threshold)
    else:
        # Not the likeliest class, which SVC or a tuned cut-off need not predict.
        labels, rejected = np.ravel(estimator.predict(X)), None
    codes = class_positions(labels, classes)
    if own_confidence or proba is None:
        confidence = estimator.predict_confidence(X)
    else:
        confidence = np.minimum(proba[np.arange(len(proba)), codes], 1.0, dtype=float)
    outputs = Outputs(classes, codes, confidence, proba)
    if rejected is not None:
        return outputs.add(Rejection(Ground.CONFIDENCE, rejected))
    return outputs.judge(
        [Threshold.given(DEFAULT_THRESHOLD if threshold is None else threshold)], X
    )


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
