"""The cost of predictions, by a table of costs."""

import numpy as np

from .._data.dask import gather
from .._data.labels import distinct, ordered_levels, positions, read_labels, read_pair
from .._selective.decisions.costs import read_costs
from .._utils.checks import check_number
from .._utils.types import Costs, Order, VectorLike
from ._losses import read_mask


def mean_cost(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    costs: Costs,
    rejected: VectorLike | None = None,
    review_cost: float | None = None,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the mean cost of predictions, and of reviewing those that are rejected.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    costs : array-like or pandas DataFrame of shape (n_classes, n_classes)
        A row for each true label, and a column for each predicted one. An array follows
        ``order``; a frame is read by its labels.
    rejected : array-like of bool of shape (n_samples,), default=None
        True for the rows that are not answered.
    review_cost : float, default=None
        What each of those costs instead.
    order : array-like, default=None
        The labels along an array's axes. None takes the order of an ordered dtype, or else
        sorts the labels that occur.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        0 is best.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import mean_cost
    >>> mean_cost([0, 1, 1, 1], [0, 0, 1, 1], costs=[[0, 1], [3, 0]])
    0.75
    """
    y_true, y_pred, rejected, sample_weight = gather(y_true, y_pred, rejected, sample_weight)
    truth, guess, weights = read_pair(y_true, y_pred, sample_weight)
    levels = distinct(np.concatenate([truth, guess]))
    if order is not None or not hasattr(costs, "loc"):
        levels = ordered_levels(levels, read_labels(y_true)[1], order)
    losses = read_costs(costs, levels)[positions(truth, levels), positions(guess, levels)]
    if (rejected is None) != (review_cost is None):
        raise ValueError("Pass rejected and review_cost together, or neither of them.")
    if review_cost is not None:
        check_number("review_cost", review_cost, 0)
        losses = np.where(read_mask(rejected, len(losses)), review_cost, losses)
    return float(np.average(losses, weights=weights))
