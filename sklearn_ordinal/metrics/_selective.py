"""The risk-coverage curve, and its summaries.

Rows of equal confidence enter together, so their order never matters. Within such a tie
the accumulated loss is linear in the coverage, as if the tie were broken at random.
"""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from .._data.dask import gather
from .._utils.checks import check_number
from .._utils.types import Array, Order, VectorLike
from ._losses import row_losses


def accumulate(losses: Array, weights: Array, confidence: VectorLike) -> tuple[Array, Array, Array]:
    """Return coverage, generalised risk (loss over total weight) and each distinct confidence."""
    scores = column_or_1d(
        check_array(confidence, ensure_2d=False, dtype=np.float64, input_name="confidence")
    )
    check_consistent_length(losses, scores)
    counted = weights > 0
    negated, tie = np.unique(-scores[counted], return_inverse=True)
    covered = np.cumsum(np.bincount(tie, weights[counted]))
    lost = np.cumsum(np.bincount(tie, (weights * losses)[counted]))
    return covered / covered[-1], lost / covered[-1], -negated


def _curve(
    y_true: VectorLike,
    y_pred: VectorLike,
    confidence: VectorLike,
    sample_weight: VectorLike | None,
    *how: Any,
) -> tuple[Array, Array, Array]:
    y_true, y_pred, confidence, sample_weight = gather(y_true, y_pred, confidence, sample_weight)
    return accumulate(*row_losses(y_true, y_pred, sample_weight, *how), confidence)


def area(covered: Array, lost: Array) -> float:
    """Integrate the selective risk, lost / covered, exactly.

    Between two points lost = a + b * covered, so the integral is a * log(ratio) + b * width.
    The second terms, with the stretch before the first point, sum to ``lost[-1]``.
    """
    widths = np.diff(covered)
    slopes = np.divide(np.diff(lost), widths, out=np.zeros_like(widths), where=widths > 0)
    return float(lost[-1] + (lost[:-1] - slopes * covered[:-1]) @ np.log1p(widths / covered[:-1]))


def risk_coverage_curve(
    y_true: VectorLike,
    y_pred: VectorLike,
    confidence: VectorLike,
    *,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> tuple[Array, Array, Array]:
    """Return coverage and selective risk at every threshold.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    confidence : array-like of shape (n_samples,)
        Rows are answered from the most confident down.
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
    coverage, risk, thresholds : ndarray of shape (n_thresholds,)
        For answering the rows with ``confidence >= thresholds[i]``; coverage increases.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import risk_coverage_curve
    >>> risk_coverage_curve([0, 1, 1, 0], [0, 1, 1, 1], [0.9, 0.8, 0.7, 0.6])[1]
    array([0.  , 0.  , 0.  , 0.25])
    """
    covered, lost, thresholds = _curve(
        y_true, y_pred, confidence, sample_weight, loss, tolerance, order
    )
    return covered, lost / covered, thresholds


def aurc(
    y_true: VectorLike,
    y_pred: VectorLike,
    confidence: VectorLike,
    *,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the area under the risk-coverage curve.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    confidence : array-like of shape (n_samples,)
        Rows are answered from the most confident down.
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
        The selective risk averaged over coverages from 0 to 1; 0 is best.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import aurc
    >>> round(aurc([0, 1, 1, 0], [0, 1, 1, 1], [0.9, 0.8, 0.7, 0.6]), 4)
    0.0342
    """
    covered, lost, _ = _curve(y_true, y_pred, confidence, sample_weight, loss, tolerance, order)
    return area(covered, lost)


def augrc(
    y_true: VectorLike,
    y_pred: VectorLike,
    confidence: VectorLike,
    *,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the area under the generalised risk-coverage curve.

    The generalised risk is the loss on answered rows as a share of all rows. Unlike
    :func:`aurc`, this area is not dominated by a few confident errors.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    confidence : array-like of shape (n_samples,)
        Rows are answered from the most confident down.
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
        0 is best.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import augrc
    >>> augrc([0, 1, 1, 0], [0, 1, 1, 1], [0.9, 0.8, 0.7, 0.6])
    0.03125
    """
    covered, lost, _ = _curve(y_true, y_pred, confidence, sample_weight, loss, tolerance, order)
    return float(np.trapezoid(np.append(0, lost), np.append(0, covered)))


def risk_at_coverage(
    y_true: VectorLike,
    y_pred: VectorLike,
    confidence: VectorLike,
    *,
    coverage: float,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the selective risk when exactly this share of the rows is answered.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    confidence : array-like of shape (n_samples,)
        Rows are answered from the most confident down.
    coverage : float in [0, 1]
        At 0, the result is the risk of the most confident rows.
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
        0 is best.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import risk_at_coverage
    >>> risk_at_coverage([0, 1, 1, 0], [0, 1, 1, 1], [0.9, 0.8, 0.7, 0.6], coverage=0.75)
    0.0
    """
    check_number("coverage", coverage, 0, 1)
    covered, lost, _ = _curve(y_true, y_pred, confidence, sample_weight, loss, tolerance, order)
    coverage = max(coverage, covered[0])
    return float(np.interp(coverage, covered, lost) / coverage)


def coverage_at_risk(
    y_true: VectorLike,
    y_pred: VectorLike,
    confidence: VectorLike,
    *,
    risk: float,
    loss: str = "zero_one",
    tolerance: int = 0,
    order: Order | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """Return the most coverage that a threshold reaches on these rows within a risk.

    This compares models; it promises nothing for new rows, as
    :class:`~sklearn_ordinal.TunedRejectClassifier` does.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    confidence : array-like of shape (n_samples,)
        Rows are answered from the most confident down.
    risk : float
        The highest selective risk allowed.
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
        0 if no threshold keeps to the risk.

    Examples
    --------
    >>> from sklearn_ordinal.metrics import coverage_at_risk
    >>> coverage_at_risk([0, 1, 1, 0], [0, 1, 1, 1], [0.9, 0.8, 0.7, 0.6], risk=0.1)
    0.75
    """
    check_number("risk", risk, 0)
    covered, lost, _ = _curve(y_true, y_pred, confidence, sample_weight, loss, tolerance, order)
    # The slack covers the rounding of the sums, so that 1 error in 10 meets a risk of 0.1.
    return float(covered[lost <= risk * covered * (1 + 1e-12)].max(initial=0))
