"""Sandwich and cluster-robust covariances."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_consistent_length

from .._data.labels import distinct, positions, read_labels
from .._data.rows import dense, gram
from .._linear.general import row_terms
from .._utils.blocks import row_blocks
from .._utils.types import Array
from ._covariance import masked, raw_covariance
from ._fitted import linear_ordinal
from ._rows import training_rows


def robust_covariance(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None
) -> Array:
    """Return a covariance that holds when the model is wrong or rows are clustered.

    Without groups this is R's ``sandwich::sandwich``; with them ``sandwich::vcovCL``,
    whose correction ``G / (G - 1)`` for G clusters it shares. Weights count as
    frequencies.

    Parameters
    ----------
    model : estimator
        A fitted linear ordinal model, or a Pipeline or search that ends in one.
    X, y : array-like
        The rows that it was fitted on.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.
    groups : array-like of shape (n_samples,), default=None
        Each row's cluster. Rows of different clusters must be independent.

    Returns
    -------
    ndarray
        Laid out as ``covariance_``. Pass it as ``covariance=`` to :func:`summary`,
        :func:`probability_bands` or :func:`marginal_effects`.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import robust_covariance
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> model = LinearOrdinalLogitClassifier().fit(X, y)
    >>> robust = robust_covariance(model, X, y, groups=[1, 1, 2, 2, 3, 3])
    >>> model.summary(covariance=robust)["std_error"].shape
    (3,)
    """
    fitted = linear_ordinal(model)
    bread = raw_covariance(fitted)
    form, effects = (
        fitted.form(free_cutpoints=True),
        fitted.effects(),
    )
    rows, kept = training_rows(model, X, y, sample_weight)
    weights = rows.weigh(np.ones(len(kept)))
    members = None if groups is None else _members(groups, y, kept, weights)

    total: Any = 0
    for part in row_blocks(len(kept), 4 * form.size):
        with np.errstate(all="ignore"):
            scores = row_terms(
                form, effects, dense(rows.X[part]).astype(float), rows.y[part]
            ).scores()
        # Before squaring, so that a column far from 0 cancels only once.
        influence = scores @ bread
        total += gram(influence, weights[part]) if members is None else members[:, part] @ influence
    if members is not None:
        total = total.T @ total * len(total) / (len(total) - 1)
    return masked(fitted, total)


def _members(groups: Any, y: Any, kept: Array, weights: Array) -> Any:
    """Return the matrix that sums weighted rows by cluster."""
    check_consistent_length(groups, y)
    groups = read_labels(groups, "groups")[0][kept]
    clusters = distinct(groups)
    if len(clusters) < 2:
        raise ValueError("groups has one cluster; cluster-robust errors need at least two.")
    return sparse.csc_array((weights, (positions(groups, clusters), np.arange(len(kept)))))
