"""The order of a fitted model's labels, whatever it is nested in."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..._data.labels import distinct, ordered_levels, positions, read_labels, tidy_labels
from ..._data.target import unknown_direction
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator, Order, VectorLike
from ..wrapping.nested import final_estimator, is_ours


def fitted_order(model: Estimator) -> Array | None:
    """Return the order of a fitted model's labels, if it or an estimator inside it knows one."""
    final = final_estimator(model, "order_")
    if hasattr(final, "order_") or is_ours(final):
        return getattr(final, "order_", None)
    # Voting, stacking, bagging and calibration fit their members on codes. The words are only
    # in the members' parameters.
    orders = sorted(_inner_orders(final), key=len, reverse=True)
    if not orders:
        return None
    for other in orders[1:]:
        _refuse_disagreement(orders[0], other, "One member", "another")
    return ordered_levels(distinct(read_labels(final.classes_)[0]), None, orders[0])


def _inner_orders(model: Estimator) -> Iterator[Any]:
    """Yield the order of each of our estimators among a meta-estimator's parameters."""
    for part in model.get_params().values() if hasattr(model, "get_params") else ():
        if isinstance(part, FrozenEstimator):
            order = fitted_order(part)
        else:
            order = getattr(part, "order", None) if is_ours(part) else None
        if order is not None:
            yield order


def refuse_codes(model: Estimator, what: str) -> None:
    """Raise if y was read as an encoder's codes, and reading it as ranks gives another order."""
    final, levels = final_estimator(model, "order_"), fitted_order(model)
    if levels is None or levels.dtype.kind not in "iuf" or np.array_equal(levels, np.sort(levels)):
        return
    for order in (getattr(final, "order", None), *_inner_orders(final)):
        if order is not None and not set(levels.tolist()) <= set(order):
            raise ValueError(f"{what} {unknown_direction(levels)}")


def model_order(model: Estimator, y: VectorLike, order: Order | None = None) -> Array:
    """Return the order of a fitted model's labels together with those of y."""
    labels, declared = read_labels(tidy_labels(y, model.classes_))
    if getattr(final_estimator(model, "order_"), "order", None) is not None:
        declared = None  # the parameter outranks the dtype, as it did in fit
    return agreed_order(all_labels(model.classes_, labels), declared, order, fitted_order(model))


def agreed_order(
    seen: Array, declared: Array | None, order: Order | None, learnt: Array | None
) -> Array:
    """Return the levels by ``order``, or else by what a model has learnt, or else by y."""
    if learnt is None:
        return ordered_levels(seen, declared, order)
    if order is None and set(seen.tolist()) <= set(learnt.tolist()):
        if declared is not None:
            _refuse_disagreement(declared, learnt, "The dtype of y", "the estimator")
        return learnt
    # Without ``order``, the model's rows lacked a label, and y must say where it belongs.
    found = ordered_levels(seen, declared, order)
    if order is None and _disagree(found, learnt):
        positions(seen, learnt)  # raises, naming the labels that have no rank
    _refuse_disagreement(found, learnt, "The argument", "the estimator")
    return found


def _disagree(first: Any, second: Any) -> bool:
    ranks = {level: rank for rank, level in enumerate(first)}
    return any(a > b for a, b in pairwise(ranks[level] for level in second if level in ranks))


def _refuse_disagreement(first: Any, second: Any, one: str, other: str) -> None:
    if _disagree(first, second):
        raise ValueError(
            f"{one} gives the order {listing(first)}, but {other} has {listing(second)}. "
            "Fit each estimator with the order that is meant, and pass no other."
        )


def all_labels(classes: Any, labels: Array) -> Array:
    """Return the sorted union of a model's ``classes_`` and the labels of some rows."""
    return distinct(np.concatenate([read_labels(classes)[0], distinct(labels)]))


def class_ranks(classes: Any, levels: Array) -> Array:
    """Return the position of each of a model's ``classes_`` among the ordered levels."""
    return positions(read_labels(classes)[0], levels)


def spread_proba(proba: Array, classes: Any, levels: Array) -> Array:
    """Move probabilities of these classes into the columns of the levels; others get 0."""
    placed = np.zeros((len(proba), len(levels)), dtype=proba.dtype)
    placed[:, class_ranks(classes, levels)] = proba
    return placed
