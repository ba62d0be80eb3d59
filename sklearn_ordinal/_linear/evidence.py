"""Choosing a multinomial fit's ridge by empirical Bayes: the evidence of MacKay (1992).

A ridge ``alpha`` on the mean loss of n rows is a normal prior of precision ``n alpha``.
The likeliest precision is the effective number of coefficients over their sum of squares.
That needs only sums over rows, and no folds, so counts act exactly as repeated rows.
"""

from functools import partial

import numpy as np
from scipy.special import softmax

from .._data.rows import Block, Rows
from .._optimize.lbfgs import RESOLUTION
from .._optimize.objective import Controls
from .._utils.types import Array
from .columns import Moments, cell_means, moments
from .gambler import GamblerLoss
from .separation import Solver
from .weight_type import SMALL_COUNT

# These are conventions. The benchmark "linear-gambling" measures them together, not one by one.
# The prior precision from which the fixed-point iteration starts (a standard deviation of 0.7 on
# the logit scale), and a bound on its steps, each of which costs a fit.
FIRST_PRECISION, MAX_UPDATES = 2.0, 8
# Discounts the effective number of coefficients. The Hessian's diagonal ignores correlations
# between the columns, and so overstates it. A larger factor gives a stronger ridge.
DETERMINED = 0.7
# A column's unit is at most this many trimmed standard deviations. A long tail may widen it, but
# one outlier must not shrink the column's effect to nothing.
MAX_WIDENING = 5.0
# The ridge falls as 1 / n. This floor keeps the fit of separable rows finite under huge counts.
MIN_ALPHA = 1e-7


def prior_units(rows: Rows, columns: Moments, trimmed: Array) -> Moments:
    """Return the results of `trimmed_moments` with a typical change in place of each sd.

    That is the variance over the mean absolute deviation: 1.25 sd for a normal column, and
    about half a typical entry for a sparse one. For two values it is their distance. In units
    of sd, the rare categories and words, of which least is known, would be penalised least.
    """
    mean, sd = moments(rows)
    deviation, share = cell_means(rows, _deviations, mean)
    # The Cauchy-Schwarz inequality between these is an equality only for a column of two values.
    binary = deviation**2 > (1 - 1e-6) * 4 * share * (1 - share) * sd**2
    units = (1 + binary) * sd**2 / deviation
    units = np.fmin(units, np.where(trimmed, MAX_WIDENING * columns.sd, np.inf))
    return Moments(columns.mean, np.where(columns.sd > 0, units, 0))


def _deviations(cells: Array, mean: Array) -> list[Array]:
    """Return terms whose means are the mean absolute deviation, and the share on one side.

    The deviations on either side of the mean have equal sums. Taking the side away from 0 leaves
    out the cells that a sparse X does not store.
    """
    outward = np.maximum((cells - mean) * np.copysign(1, mean), 0)
    return [2 * outward, outward > 0]


def sample_size(rows: Rows, counts: bool) -> float:
    """Return the number of observations. ``counts`` says if the weights are frequency weights.

    Weights that are small whole multiples of the least one are counts in that unit, so that scaling
    a frequency table changes nothing. Fractional or sampling weights give Kish's effective size.
    """
    squares, weights, n_rows = rows.mean(_weight_sums)
    lowest = np.flatnonzero(n_rows)[0]
    least = weights[lowest] / n_rows[lowest]
    small = rows.total / least < (1e3 if counts else SMALL_COUNT) * rows.shape[0]
    if small and not rows.mean(partial(_count_fractions, least)):
        return rows.total / least
    if counts and not rows.mean(partial(_count_fractions, 1.0)):
        return rows.total
    return rows.total / squares.sum()


def _weight_sums(block: Block) -> Array:
    """Sum the squared weights, the weights and the rows, for each binary exponent of a weight.

    `Rows` offers sums and no minimum. Among whole multiples of the least weight, only that weight
    itself has the lowest exponent, so it is the mean of the first bin that is not empty.
    """
    weights = block.row_weights
    weights = weights[weights > 0]
    exponents = np.frexp(weights)[1] + 1074  # float64 has exponents from -1073 to 1024
    return np.array([np.bincount(exponents, weights**power, 2100) for power in (2, 1, 0)])


def _count_fractions(unit: float, block: Block) -> int:
    counts = block.row_weights / unit
    return int((np.abs(counts - counts.round()) > 1e-6).sum())


def choose_alpha(
    logistic: GamblerLoss, sd: Array, n_rows: float, solve: Solver, x: Array, controls: Controls
) -> tuple[float, Array]:
    """Return the ridge, and a rough fit near it, by MacKay's fixed-point iteration from x.

    The effective number of coefficients is the sum of h / (h + alpha) over the Hessian's
    eigenvalues h, for which its diagonal stands in. ``sd`` holds the columns' standard deviations.
    """
    n_free = logistic.n_outputs - 1
    variances = (sd[sd > 0] / logistic.columns.sd[sd > 0]) ** 2
    alpha = max(FIRST_PRECISION / n_rows, MIN_ALPHA)
    for _ in range(MAX_UPDATES):
        # A tenth of the ridge's gradient at a coefficient of one prior standard deviation.
        tol = max(0.1 * np.sqrt(alpha / n_rows), RESOLUTION)
        x = solve(x, alpha, controls._replace(tol=tol)).x
        squares = np.square(x.reshape(logistic.n_outputs, -1)[:, 1:]).sum()
        if squares < 1e-16:
            break  # no column tells the classes apart, whatever the ridge
        impurity = logistic.rows.mean(partial(_impurity, *logistic.linear(x)))
        curvatures = variances * impurity / n_free
        before = (curvatures / (curvatures + alpha)).sum()
        precision = DETERMINED * n_free * before / squares
        # On a grid, so that the rounding errors of a rough fit do not reach the result.
        alpha = max(2 ** (np.round(2 * np.log2(precision)) / 2) / n_rows, MIN_ALPHA)
        if abs((curvatures / (curvatures + alpha)).sum() - before) < 0.02 * before:
            break
    return float(alpha), x


def _impurity(coef: Array, intercept: Array, block: Block) -> float:
    """Sum the traces of the rows' Hessians by their scores."""
    shares = softmax(coef @ block.X.T + intercept[:, None], axis=0)
    return block.weigh((shares * (1 - shares)).sum(axis=0)).sum()
