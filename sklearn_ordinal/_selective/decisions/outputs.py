"""Several outputs of any fitted model, from one pass through its transformers."""

import numpy as np

from ..._data.labels import positions, read_labels
from ..._utils.checks import check_number
from ..._utils.types import Array, Estimator, TableLike
from ..wrapping.nested import Wrapper, is_ours, unwrap

DEFAULT_THRESHOLD = 0.5


def predict_outputs(
    model: Estimator,
    X: TableLike,
    *names: str,
    threshold: float | None = None,
    top_probability: bool = False,
) -> tuple[Array, ...]:
    """Return any of "labels", "confidence", "proba", "rejected" and "unfamiliar".

    The outermost of our wrappers answers, and asks what it wraps in the same way. The
    labels never hold a ``reject_label``. With ``top_probability``, another package's model
    is as confident as its likeliest label, whichever it predicts.
    """
    estimator, X = unwrap(model, X, "_predict")
    if isinstance(estimator, Wrapper):
        return estimator._predict(X, *names, threshold=threshold)  # type: ignore[attr-defined]
    # Another package's own rule of rejection may be more than a threshold.
    ours = is_ours(estimator) and not overrides(type(estimator))
    own_rule = not ours and hasattr(estimator, "predict_with_reject")
    sized = "labels" if "labels" in names else "confidence"
    needs = {"unfamiliar": sized, "rejected": "rejected" if own_rule else "confidence"}
    needed = list(dict.fromkeys(needs.get(name, name) for name in names))
    if ours:
        found = dict(zip(needed, estimator._predict(X, *needed), strict=True))
        threshold = estimator.threshold if threshold is None else threshold
    else:
        found = _foreign_outputs(estimator, X, needed, threshold, top_probability)
    if "rejected" in names and not own_rule:
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        found["rejected"] = falls_short(found["confidence"], threshold)
    if "unfamiliar" in names:
        found["unfamiliar"] = np.zeros_like(found[sized], dtype=bool)
    return tuple(found[name] for name in names)


def overrides(kind: type) -> bool:
    """Tell whether a user's subclass of one of our estimators predicts in its own way."""
    methods = "predict", "predict_proba", "predict_confidence", "predict_with_reject"
    package = __name__.partition(".")[0]
    return any(getattr(kind, name).__module__.partition(".")[0] != package for name in methods)


def falls_short(confidence: Array, threshold: float) -> Array:
    """Tell which rows are less confident than a threshold that the user gave."""
    check_number("threshold", threshold, 0, 1)
    return ~(confidence >= threshold)  # NaN is no confidence


def class_positions(labels: Array, classes: Array) -> Array:
    """Return the column of probabilities that belongs to each label."""
    return positions(read_labels(labels)[0], read_labels(classes)[0], "classes_")


def _foreign_outputs(
    estimator: Estimator, X: TableLike, names: list[str], threshold: float | None, top: bool
) -> dict[str, Array]:
    found = {}
    if "confidence" in names and hasattr(estimator, "predict_confidence"):
        found["confidence"] = estimator.predict_confidence(X)
    from_proba = "confidence" in names and "confidence" not in found
    if "proba" in names or from_proba:
        if not hasattr(estimator, "predict_proba"):
            raise TypeError(
                f"{type(estimator).__name__} has no predict_proba, so its confidence is "
                "unknown. Wrap it in sklearn.calibration.CalibratedClassifierCV."
            )
        found["proba"] = estimator.predict_proba(X)
    if "rejected" in names:
        found["labels"], found["rejected"] = estimator.predict_with_reject(X, threshold)
    elif "labels" in names or (from_proba and not top):
        # Not the likeliest class, which SVC or a tuned cut-off need not predict.
        found["labels"] = np.ravel(estimator.predict(X))  # CatBoost gives a column
    if from_proba:
        proba = np.asarray(found["proba"])
        columns = proba.argmax(1) if top else class_positions(found["labels"], estimator.classes_)
        found["confidence"] = np.minimum(proba[np.arange(len(proba)), columns], 1.0, dtype=float)
    return found
