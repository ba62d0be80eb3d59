"""Metrics of one set of decisions: coverage, error rates, cost, and the report by class."""

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._data.dask import gather
from .._data.labels import check_order, distinct, ordered_levels, positions, read_labels, read_pair
from .._data.weights import row_weights
from .._selective.decisions.costs import read_costs
from .._utils.checks import check_number
from .._utils.messages import warn
from .._utils.table import Table
from .._utils.types import Array, Costs, Label, Order, VectorLike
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


def reject_report(
    y_true: VectorLike,
    y_pred: VectorLike,
    rejected: VectorLike,
    *,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> Table:
    """Return the confusion matrix with a column for rejected rows, and rates by class.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    rejected : array-like of bool of shape (n_samples,)
        True for the rows that are not answered.
    order : array-like, default=None
        The order in which to list the labels.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    Table
        A row for each true label and one for all. The columns are ``"as <label>"`` for
        each answer, ``rejected``, ``coverage``, ``risk`` (the share of the answered
        that are wrong), ``precision`` (the share of that answer that is right) and
        ``miss`` (the share of all, rejected or not, that are answered wrongly).

    Examples
    --------
    >>> from sklearn_ordinal.metrics import reject_report
    >>> print(reject_report(list("aabb"), list("abbb"), [False, False, False, True]))
    Answers to each true label
           as a  as b  rejected  coverage    risk  precision  miss
    a         1     1         0         1     0.5          1   0.5
    b         0     1         1       0.5       0        0.5     0
    (all)     1     2         1      0.75  0.3333     0.6667  0.25
    """
    y_true, y_pred, rejected, sample_weight = gather(y_true, y_pred, rejected, sample_weight)
    truth, guess, weights = read_pair(y_true, y_pred, sample_weight)
    labels = read_labels(y_true)[1] if order is None else check_order(order)
    if labels is None:
        labels = distinct(np.concatenate([truth, guess]))
    answers = np.where(read_mask(rejected, len(truth)), len(labels), positions(guess, labels))
    matrix = np.zeros((len(labels) + 1, len(labels) + 1))
    np.add.at(matrix, (positions(truth, labels), answers), weights)
    right = np.append(np.diag(matrix)[:-1], np.trace(matrix))
    matrix[-1] = matrix.sum(axis=0)
    answered = matrix[:, :-1].sum(axis=1)
    with np.errstate(invalid="ignore"):
        columns = {
            **{f"as {label}": matrix[:, j] for j, label in enumerate(labels)},
            "rejected": matrix[:, -1],
            "coverage": answered / matrix.sum(axis=1),
            "risk": 1 - right / answered,
            "precision": right / np.append(matrix[-1, :-1], answered[-1]),
            "miss": (answered - right) / matrix.sum(axis=1),
        }
    return Table("Answers to each true label", [*labels.tolist(), "(all)"], columns)
