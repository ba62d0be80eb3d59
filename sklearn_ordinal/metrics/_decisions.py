"""Rates of one set of decisions: how many rows are answered, and how many wrongly."""

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._data.dask import gather
from .._data.labels import read_labels, read_pair
from .._data.weights import row_weights
from .._utils.messages import warn
from .._utils.types import Array, Label, Order, VectorLike
from ._losses import read_mask, row_losses


def coverage_score(rejected: VectorLike, *, sample_weight: VectorLike | None = None) -> float:
    """Return the share of rows that are answered.

    Parameters
    ----------
    rejected : array-like of bool of shape (n_samples,)
        True for the rows that are not answered.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import coverage_score
    >>> coverage_score([False, False, False, True])
    0.75
    """
    rejected, sample_weight = gather(rejected, sample_weight)
    mask = read_mask(rejected)
    return float(np.average(~mask, weights=row_weights(sample_weight, len(mask))))


def selective_risk(
    y_true: VectorLike,
    y_pred: VectorLike,
    rejected: VectorLike,
    *,
    label: Label | None = None,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the mean loss on the rows that are answered.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    rejected : array-like of bool of shape (n_samples,)
        True for the rows that are not answered.
    label : scalar, default=None
        Count only the answers of this label. The result is then one minus its precision.
    loss : {"zero_one", "absolute"}, default="zero_one"
        Count errors, or add up their sizes in ranks.
    tolerance : int, default=0
        The ranks of error that are forgiven.
    order : array-like, default=None
        All levels from lowest to highest, where the loss needs ranks.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        NaN, with a warning, if there is no such answer.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import selective_risk
    >>> selective_risk([0, 1, 1], [0, 0, 0], [False, False, True])
    0.5
    """
    y_true, y_pred, rejected, sample_weight = gather(y_true, y_pred, rejected, sample_weight)
    losses, weights = row_losses(y_true, y_pred, sample_weight, loss, tolerance, order)
    weights = weights * ~read_mask(rejected, len(losses))
    if label is None:
        return _mean(losses, weights, "Every row is rejected", "Lower the threshold")
    weights = weights * _equal(y_pred, label)
    return _mean(losses, weights, f"No row is answered with {label!r}", "Check the label")


def miss_rate(
    y_true: VectorLike,
    y_pred: VectorLike,
    rejected: VectorLike,
    *,
    label: Label,
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the share of a class's rows that are answered wrongly; a rejected one is no miss.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    rejected : array-like of bool of shape (n_samples,)
        True for the rows that are not answered.
    label : scalar
        The class.
    tolerance : int, default=0
        The ranks of error that are forgiven.
    order : array-like, default=None
        All levels from lowest to highest, for ``tolerance``.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        NaN, with a warning, if no row is of that class.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import miss_rate
    >>> miss_rate([1, 1, 1, 1], [1, 1, 0, 0], [False, False, False, True], label=1)
    0.25
    """
    y_true, y_pred, rejected, sample_weight = gather(y_true, y_pred, rejected, sample_weight)
    errors, weights = row_losses(y_true, y_pred, sample_weight, "zero_one", tolerance, order)
    misses, weights = errors * ~read_mask(rejected, len(errors)), weights * _equal(y_true, label)
    return _mean(misses, weights, f"No true label is {label!r}", "Check the label")


def _equal(y: VectorLike, label: Label) -> Array:
    values = read_labels(y)[0]
    values, wanted, _ = read_pair(values, np.repeat(read_labels([label])[0], len(values)), None)
    return values == wanted


def _mean(losses: Array, weights: Array, cause: str, remedy: str) -> float:
    if weights.any():
        return float(np.average(losses, weights=weights))
    warn(
        f"{cause}, so the rate is undefined and NaN is returned. {remedy}.", UndefinedMetricWarning
    )
    return np.nan
