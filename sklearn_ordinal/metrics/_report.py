"""The per-class report, since an overall error rate hides a minority class."""

import numpy as np

from .._data.dask import gather
from .._data.labels import check_order, distinct, positions, read_labels, read_pair
from .._utils.table import Table
from .._utils.types import Order, VectorLike
from ._losses import read_mask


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
