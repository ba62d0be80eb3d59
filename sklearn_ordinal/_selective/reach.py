"""Reaching the estimator inside pipelines, searches and frozen models."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._data.labels import check_order, distinct, ordered_levels, positions, read_labels
from .._utils.types import Array, Matrix


def _layers(model: Any) -> Iterator[Any]:
    """Yield the model, then each estimator that it wraps, from the outside in."""
    yield model
    if isinstance(model, FrozenEstimator):
        yield from _layers(model.estimator)
    elif isinstance(model, Pipeline):
        yield from _layers(model[-1])
    elif hasattr(model, "best_estimator_"):
        yield from _layers(model.best_estimator_)
    elif hasattr(model, "cv_results_"):
        raise ValueError("This search kept no model. Fit it with refit=True.")


def final_estimator(model: Any) -> Any:
    """Return the estimator at the heart of pipelines, searches and frozen models."""
    *_, final = _layers(model)
    return final


def transformers(model: Any) -> list[Pipeline]:
    """Return what stands between the model's input and its final estimator."""
    return [
        layer[:-1] for layer in _layers(model) if isinstance(layer, Pipeline) and len(layer) > 1
    ]


def reach(model: Any, X: Matrix) -> tuple[Any, Matrix]:
    """Return the final estimator of a fitted model, and X as it arrives there."""
    check_is_fitted(model)
    for steps in transformers(model):
        # One by one: a slice that ends in a stateless step would count as unfitted.
        for _, step in steps.steps:
            if step not in (None, "passthrough"):
                X = step.transform(X)
    return final_estimator(model), X


def fitted_order(model: Any) -> Array | None:
    """Return the label order that a fitted model has learnt, if any."""
    return getattr(final_estimator(model), "order_", None)


def model_order(model: Any, y: Any, order: Any = None) -> Array:
    """Return the order of a fitted model's labels together with those of y."""
    labels, declared = read_labels(y)
    seen = distinct(np.concatenate([read_labels(model.classes_)[0], distinct(labels)]))
    learnt = fitted_order(model)
    if order is not None:
        return check_order(order)
    if learnt is not None and set(seen.tolist()) <= set(learnt.tolist()):
        return learnt
    # The model's rows lacked a label, or it is from another package.
    found = ordered_levels(seen, declared, None)
    if learnt is not None and (np.diff(positions(learnt, found)) < 0).any():
        positions(seen, learnt)  # raises, naming the labels that have no rank
    return found


def proba_in_order(model: Any, proba: Array, order: Array) -> Array:
    """Return the model's probabilities from the lowest label up, 0 for those never learnt."""
    placed = np.zeros((len(proba), len(order)))
    placed[:, positions(read_labels(model.classes_)[0], order)] = proba
    return placed
