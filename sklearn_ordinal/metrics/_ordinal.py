"""Metrics for ordered labels. Distances are in ranks, whatever the labels' values."""

from typing import Any

import numpy as np
from sklearn.metrics import mean_absolute_error
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from .._data.dask import gather
from .._data.labels import check_order, distinct, own_order, positions, read_labels, tidy_labels
from .._data.weights import row_weights
from .._utils.checks import check_option
from .._utils.types import Array, Order, VectorLike
from ._losses import metric_order, read_ranks, row_losses


def mean_absolute_rank_error(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    order: Order | None = None,
    average: str = "micro",
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the mean number of ranks between truth and prediction.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    order : array-like, default=None
        All levels from lowest to highest, for instance a model's ``order_``. None takes
        the order of an ordered dtype, or of numbers with no level missing between them.
    average : {"micro", "macro"}, default="micro"
        Average over rows, or give each true label that occurs an equal say.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        0 is best.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import mean_absolute_rank_error
    >>> mean_absolute_rank_error(["S", "L"], ["L", "L"], order=["S", "M", "L"])
    1.0
    """
    check_option("average", average, ("micro", "macro"))
    truth, guess, weights, _ = read_ranks(y_true, y_pred, sample_weight, order)
    if average == "macro":
        totals = np.bincount(truth, weights)
        weights = weights / np.where(totals > 0, totals, 1)[truth]
    return float(mean_absolute_error(truth, guess, sample_weight=weights))


def accuracy_within(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    tolerance: int = 1,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the share of predictions that are at most some ranks off.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    tolerance : int, default=1
        The ranks of error that count as right.
    order : array-like, default=None
        All levels from lowest to highest, for instance a model's ``order_``. None takes
        the order of an ordered dtype, or of numbers with no level missing between them.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        1 is best.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import accuracy_within
    >>> accuracy_within([1, 2, 3, 4], [2, 2, 3, 1])
    0.75
    """
    losses, weights = row_losses(y_true, y_pred, sample_weight, "zero_one", tolerance, order)
    return float(np.average(1 - losses, weights=weights))


def quadratic_kappa(
    y_true: VectorLike,
    y_pred: VectorLike,
    *,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return Cohen's kappa, with disagreements weighted by the squared rank error.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    order : array-like, default=None
        All levels from lowest to highest, for instance a model's ``order_``. None takes
        the order of an ordered dtype, or of numbers with no level missing between them.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        1 is best, and 0 is chance. It is 1 where all labels are one and the same.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import quadratic_kappa
    >>> round(quadratic_kappa([1, 2, 3, 3], [1, 2, 3, 2]), 3)
    0.8
    """
    truth, guess, weights, _ = read_ranks(y_true, y_pred, sample_weight, order)
    if np.ptp(np.append(truth[weights > 0], guess[weights > 0])) == 0:
        return 1.0  # NaN would make a search pick its first candidate
    # The squared distance of independent ranks needs only their moments, not a K x K table.
    ranks = np.array([truth, guess], dtype=float)
    means = np.average(ranks, axis=1, weights=weights)
    variances = np.average((ranks - means[:, None]) ** 2, axis=1, weights=weights)
    by_chance = variances.sum() + (means[0] - means[1]) ** 2
    return float(1 - np.average((ranks[0] - ranks[1]) ** 2, weights=weights) / by_chance)


def concordance_index(
    y_true: VectorLike,
    y_score: VectorLike,
    *,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the C-index: how often the higher of two labels has the higher score.

    Pairs with equal labels are left out, and equal scores count as half. For two classes this
    is the area under the ROC curve. Somers' D is ``2 * C - 1``.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_score : array-like of shape (n_samples,)
        Numbers that should rise with the label, as from ``predict_latent``.
    order : array-like, default=None
        All levels from lowest to highest. None takes the order of an ordered dtype, or of numbers.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights. A pair weighs the product of its rows'.

    Returns
    -------
    float
        1 is best, and 0.5 is chance, as it is where all labels are equal.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import concordance_index
    >>> concordance_index([1, 2, 2, 3], [0.1, 0.4, 0.9, 0.8])
    0.8
    """
    y_true, y_score, sample_weight = gather(y_true, y_score, sample_weight)
    labels, declared = read_labels(tidy_labels(y_true, order))
    scores = column_or_1d(check_array(y_score, ensure_2d=False, input_name="y_score"))
    check_consistent_length(labels, scores)
    levels = declared if order is None else check_order(order)
    if levels is None and (levels := own_order(distinct(labels))) is None:
        raise ValueError("Words have no order. Pass order=[...], from lowest to highest.")
    ranks, weights = positions(labels, levels), row_weights(sample_weight, len(labels))
    totals = np.bincount(ranks, weights)
    pairs = totals[1:] @ totals.cumsum()[:-1]
    return float(_concordant(ranks, scores, weights) / pairs) if pairs else 0.5


def _concordant(ranks: Array, scores: Array, weights: Array) -> float:
    """Return the weight of the concordant pairs, in O(n log n) for each bit of the ranks.

    A pair is counted at the highest bit in which its ranks differ. Among rows that share all
    higher bits, that is the count behind a ROC curve.
    """
    n, places, total = len(ranks), np.unique(scores, return_inverse=True)[1], 0.0
    for bit in range(int(ranks.max()).bit_length()):
        group, is_high = np.divmod(ranks.astype(np.int64) >> bit, 2)
        keys, at = np.unique(group * n + places, return_inverse=True)
        low, high = np.bincount(at, weights * (1 - is_high)), np.bincount(at, weights * is_high)
        below = low.cumsum() - low
        total += high @ (below - below[np.searchsorted(keys, keys // n * n)] + low / 2)
    return total


def ranked_probability_score(
    y_true: VectorLike,
    y_proba: Any,
    *,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the squared error of cumulative probabilities, averaged over cutpoints.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_proba : array-like of shape (n_samples, n_classes)
        As ``predict_proba`` gives it: the columns follow the sorted labels.
    order : array-like, default=None
        All levels from lowest to highest, for instance a model's ``order_``. None takes
        the order of an ordered dtype, or of numbers with no level missing between them.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        From 0, the best, to 1.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import ranked_probability_score
    >>> ranked_probability_score([1], [[0.5, 0.5, 0.0]], order=[1, 2, 3])
    0.125
    """
    y_true, y_proba, sample_weight = gather(y_true, y_proba, sample_weight)
    cdf, at_or_below, _ = cumulative_events(y_true, y_proba, order)
    errors = ((cdf - at_or_below) ** 2).mean(axis=1)
    return float(np.average(errors, weights=row_weights(sample_weight, len(errors))))


def cumulative_events(
    y_true: VectorLike, y_proba: Any, order: Order | None
) -> tuple[Array, Array, Array]:
    """Return P(y <= level) and whether it was so, both (n_rows, n_levels - 1), and the levels."""
    truth, _ = read_labels(tidy_labels(y_true, order))
    proba = check_array(y_proba, input_name="y_proba", ensure_min_features=2)
    check_consistent_length(truth, proba)
    levels = metric_order(y_true, distinct(truth), order)
    if proba.shape[1] != len(levels):
        raise ValueError(
            f"y_proba has {proba.shape[1]} columns, but there are {len(levels)} levels. "
            "Pass order=model.order_."
        )
    # The tolerance allows for a sum of many probabilities in float32.
    if proba.min() < 0 or not np.allclose(proba.sum(axis=1), 1, atol=1e-4):
        raise ValueError(
            "The rows of y_proba must be probabilities that sum to 1, as predict_proba gives."
        )
    cdf = np.cumsum(proba[:, np.argsort(np.argsort(levels))], axis=1)[:, :-1]
    return cdf, positions(truth, levels)[:, None] <= np.arange(cdf.shape[1]), levels
