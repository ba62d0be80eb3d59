"""Reaching the estimator inside pipelines, searches, frozen models and our wrappers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._data.labels import distinct, ordered_levels, positions, read_labels
from ..._utils.messages import listing, warn
from ..._utils.types import Array, Matrix
from ...exceptions import CertificationWarning, LabelOrderWarning


class Wrapper:
    """A meta-estimator of this package, which hands its X unchanged to ``estimator_``."""

    estimator_: Any


def is_ours(estimator: Any) -> bool:
    """Tell whether an estimator's ``_predict`` gives several outputs of one evaluation."""
    own = hasattr(estimator, "_predict") and hasattr(estimator, "predict_with_reject")
    return own or isinstance(estimator, Wrapper)


def _content(model: Any) -> Any:
    """Return the estimator to which a container leaves its decisions, or None."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, Pipeline):
        return model[-1]
    if "params" in getattr(model, "cv_results_", ()) and not hasattr(model, "best_estimator_"):
        raise ValueError("This search kept no model. Fit it with refit=True.")
    return getattr(model, "best_estimator_", None)


def layers(model: Any) -> Iterator[Any]:
    """Yield the model, then each estimator that it wraps, from the outside in."""
    while model is not None:
        yield model
        model = vars(model).get("estimator_") if isinstance(model, Wrapper) else _content(model)


def final_estimator(model: Any, having: str | None = None) -> Any:
    """Return the innermost estimator, or the outermost wrapper that has this attribute."""
    for layer in layers(model):
        if having and isinstance(layer, Wrapper) and hasattr(layer, having):
            break
    return layer


def transformers(model: Any) -> list[Pipeline]:
    """Return what stands between the model's input and its final estimator."""
    return [layer[:-1] for layer in layers(model) if isinstance(layer, Pipeline) and len(layer) > 1]


def reach(model: Any, X: Matrix, having: str | None = None) -> tuple[Any, Matrix]:
    """Return `final_estimator` of a fitted model, and X as it arrives there."""
    check_is_fitted(model)
    final, sampler = final_estimator(model, having), None
    for layer in layers(model):
        if layer is final:
            break
        # One by one: a slice that ends in a stateless step would count as unfitted.
        for _, step in layer.steps[:-1] if isinstance(layer, Pipeline) else ():
            if hasattr(step, "fit_resample"):  # imbalanced-learn's act only in fitting
                sampler = step
            elif step not in (None, "passthrough"):
                X = step.transform(X)
    if sampler is not None and isinstance(final, Wrapper):
        warn(
            f"{type(sampler).__name__} resampled the rows on which {type(final).__name__} "
            "was calibrated, so its promise does not hold for new rows. Put the whole "
            f"Pipeline inside {type(final).__name__}.",
            CertificationWarning,
        )
    return final, X


def fitted_order(model: Any) -> Array | None:
    """Return the label order that a fitted model has learnt, if any."""
    return getattr(final_estimator(model, "order_"), "order_", None)


def model_order(model: Any, y: Any, order: Any = None) -> Array:
    """Return the order of a fitted model's labels together with those of y."""
    labels, declared = read_labels(y)
    seen = distinct(np.concatenate([read_labels(model.classes_)[0], distinct(labels)]))
    return agreed_order(seen, declared, order, fitted_order(model))


def agreed_order(seen: Array, declared: Array | None, order: Any, learnt: Array | None) -> Array:
    """Return the levels by ``order``, or else by what a model has learnt, or else by y."""
    if learnt is None:
        return ordered_levels(seen, declared, order)
    if order is None and set(seen.tolist()) <= set(learnt.tolist()):
        found, other, source = learnt, declared, "the dtype of y"
    else:
        # Without ``order``, the model's rows lacked a label.
        found, other, source = ordered_levels(seen, declared, order), learnt, "the estimator"
    ranks = {level: rank for rank, level in enumerate(found.tolist())}
    shared = [] if other is None else [ranks[level] for level in other.tolist() if level in ranks]
    if other is not None and any(low > high for low, high in pairwise(shared)):
        if order is None and other is learnt:
            positions(seen, learnt)  # raises, naming the labels that have no rank
        warn(
            f"The order {listing(found)} is used, but {source} has {listing(other)}. "
            "Fit the estimator with the order that is meant, and pass no other.",
            LabelOrderWarning,
        )
    return found


def spread_proba(proba: Array, classes: Any, levels: Array) -> Array:
    """Move probabilities of these classes into the columns of the levels; others get 0."""
    placed = np.zeros((len(proba), len(levels)), dtype=proba.dtype)
    placed[:, positions(read_labels(classes)[0], levels)] = proba
    return placed
