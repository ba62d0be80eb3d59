"""From labels to ranks, and to each row's loss."""

import numpy as np

from .._data.dask import gather
from .._data.labels import (
    as_numbers,
    check_order,
    distinct,
    ordered_levels,
    positions,
    read_labels,
    read_pair,
)
from .._utils.checks import check_number, check_option
from .._utils.messages import listing
from .._utils.types import Array, Order, VectorLike


def metric_order(y_true: VectorLike, seen: Array, order: Order | None) -> Array:
    """Return ``order``, or else that of an ordered dtype, or else that of the labels ``seen``."""
    if order is not None:
        return check_order(order)
    return ordered_levels(seen, read_labels(y_true)[1], None)


def _refuse_gaps(levels: Array) -> None:
    """Raise for numbers that are unevenly spaced or over 1 apart, so that ranks are unknown."""
    numbers = as_numbers(levels)
    steps = np.diff([] if numbers is None else numbers)
    # The tolerance allows for fractional labels, such as 0.1 and 0.2, that were held in float32.
    if len(steps) and not np.allclose(steps, min(steps.min(), 1), rtol=1e-4):
        raise ValueError(
            f"Levels may be missing between the labels {listing(levels)}, so their distances in "
            "ranks are unknown. Pass order=[...] with every level, such as the model's order_."
        )


def read_ranks(
    y_true: VectorLike, y_pred: VectorLike, sample_weight: VectorLike | None, order: Order | None
) -> tuple[Array, Array, Array, int]:
    """Return true and predicted ranks, the weights, and the number of levels."""
    y_true, y_pred, sample_weight = gather(y_true, y_pred, sample_weight)
    truth, guess, weights = read_pair(y_true, y_pred, sample_weight)
    levels = metric_order(y_true, distinct(np.concatenate([truth, guess])), order)
    if order is None and read_labels(y_true)[1] is None:
        _refuse_gaps(levels)
    return positions(truth, levels), positions(guess, levels), weights, len(levels)


def row_losses(
    y_true: VectorLike,
    y_pred: VectorLike,
    sample_weight: VectorLike | None,
    loss: str,
    tolerance: int,
    order: Order | None,
) -> tuple[Array, Array]:
    """Return each row's loss and weight."""
    check_option("loss", loss, ("zero_one", "absolute"))
    check_number("tolerance", tolerance, 0, integer=True)
    if loss == "zero_one" and not tolerance:
        truth, guess, weights = read_pair(*gather(y_true, y_pred, sample_weight))
        return (truth != guess).astype(float), weights
    truth, guess, weights, _ = read_ranks(y_true, y_pred, sample_weight, order)
    excess = np.maximum(np.abs(truth - guess) - tolerance, 0)
    return (excess if loss == "absolute" else excess > 0).astype(float), weights


def read_mask(rejected: VectorLike, n_rows: int | None = None) -> Array:
    """Return the mask of rejected rows; confidences or labels in its place are an error."""
    mask = np.asarray(rejected)
    if mask.ndim != 1 or not np.isin(mask, (0, 1)).all() or n_rows not in (None, len(mask)):
        raise ValueError(
            "rejected must hold one boolean for each row, as predict_with_reject gives; "
            f"got shape {mask.shape} and dtype {mask.dtype}."
        )
    return mask.astype(bool)
