"""The order of a fitted model's labels, whatever it is nested in."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..._data.labels import distinct, ordered_levels, positions, read_labels, tidy_labels
from ..._utils.messages import listing, warn
from ..._utils.types import Array, Estimator, Order, VectorLike
from ...exceptions import LabelOrderWarning
from ..wrapping.nested import final_estimator


def fitted_order(model: Estimator) -> Array | None:
    """Return the label order that a fitted model has learnt, if any."""
    return getattr(final_estimator(model, "order_"), "order_", None)


def model_order(model: Estimator, y: VectorLike, order: Order | None = None) -> Array:
    """Return the order of a fitted model's labels together with those of y."""
    labels, declared = read_labels(tidy_labels(y, model.classes_))
    seen = distinct(np.concatenate([read_labels(model.classes_)[0], distinct(labels)]))
    return agreed_order(seen, declared, order, fitted_order(model))


def agreed_order(
    seen: Array, declared: Array | None, order: Order | None, learnt: Array | None
) -> Array:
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
