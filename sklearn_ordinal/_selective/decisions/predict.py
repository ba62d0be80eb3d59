"""The outputs of any fitted model, from one pass through its transformers."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.features import as_given
from ..._data.labels import positions, read_labels
from ..._utils.types import Array, Estimator, TableLike, Unseen
from ..rules.threshold import Threshold
from ..wrapping.nested import Wrapper, is_native, unwrap
from .outputs import Ground, Outputs, Rejection, name_columns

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
    if hasattr(model, "_preview"):  # a controller
        return model._preview(X, threshold)
    unseen: Unseen = {}
    estimator, X = unwrap(model, X, "_outputs", unseen)
    if isinstance(estimator, Wrapper) or is_native(estimator):
        outputs = estimator._outputs(X, proba=proba, threshold=threshold)
    else:
        outputs = _foreign_outputs(estimator, as_given(X), proba, threshold)
    return outputs.judge(map(UnseenLevel._make, unseen.items()), X) if unseen else outputs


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
    classes, own_confidence = (
        np.asarray(estimator.classes_),
        hasattr(estimator, "predict_confidence"),
    )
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
