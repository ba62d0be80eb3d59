"""The sandwich covariance of a fit with sampling weights or class weights.

A sampling weight or a class weight multiplies a row's score, and so enters the variance
squared. With H the weighted information and s each row's score, the covariance is
``H^-1 (sum of count * weight^2 * s s') H^-1``. Balanced class weights are estimated from the same
rows and fix each label's total, so the scores are centred within each label, as in a stratified
sample.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.rows import Block, column_sums, gram
from .._data.target import Target
from .._loss.cumulative import interval
from .._models.effects import Effects, Specification
from .._models.linear import LinearOrdinalModel
from .._utils.blocks import dense, row_blocks, sum_over
from .._utils.types import Array
from .fit_cumulative import CumulativeFit
from .general import row_terms


class ScoreSums(NamedTuple):
    """Sums of the rows' scores, for P effects and K levels.

    Attributes
    ----------
    products : (P, P), under the squared weights.
    by_level : (2 K, P), under the weights and then under the squared weights.
    squares : (K,), the squared weights themselves.
    """

    products: Array
    by_level: Array
    squares: Array


def class_weighted(target: Target) -> bool:
    """Tell whether class weights make the objective something other than a likelihood."""
    return target.factors is not None and not np.allclose(target.factors[target.modelled], 1)


def reweighted(fitted: LinearOrdinalModel) -> bool:
    """Tell whether a fit's weights are, or may be, anything but counts of rows."""
    return fitted.weight_type != "counts" or class_weighted(fitted.target)


def balanced(target: Target) -> bool:
    """Tell whether the class weights were chosen to give every label the same total."""
    return class_weighted(target) and np.allclose(target.totals, target.totals[0], atol=0)


def sandwich_root(fit: CumulativeFit, target: Target, sampling: bool) -> Array | None:
    """Return a root of the covariance, or None if the fit has no inverse information."""
    rows, spec, effects, root = fit.problem.rows, fit.problem.spec, fit.effects, fit.root
    if root is None:
        return None
    if fit.band is not None:
        # With this many levels the sandwich is dense and far larger than the fit, so it is left to
        # `robust_covariance`.
        return np.full((len(root), 1), np.nan)
    spec, centred, total = spec.free_cutpoints(), root.copy(), target.totals.sum()
    if spec.proportional:
        # Stay with the centred columns, which keeps sparse ones sparse and timestamps exact.
        effects = effects._replace(cutpoints=effects.cutpoints - rows.centre @ effects.coef)
        centred[spec.layout["cutpoints"]] -= rows.centre @ root[spec.layout["coef"]]
    factors = None if sampling or target.factors is None else target.factors[target.modelled]
    sums = rows.mean(partial(_block_sums, spec, effects, rows.centre, factors, total / rows.total))
    meat = total * sums.products
    if balanced(target):
        plain, squared = np.split(total * sums.by_level, 2)
        means = plain / target.totals[:, None]
        meat += gram(means, total * sums.squares) - means.T @ squared - squared.T @ means
    if sampling:
        meat *= rows.shape[0] / (rows.shape[0] - 1)
    spectrum, axes = np.linalg.eigh(centred.T @ meat @ centred)
    return root @ axes * np.sqrt(np.maximum(spectrum, 0))


def _block_sums(
    spec: Specification,
    effects: Effects,
    centre: Array,
    factors: Array | None,
    rescaling: float,
    block: Block,
) -> ScoreSums:
    """Sum over a block, whose weights are counts times the class weights ``factors``.

    If ``factors`` is None they are sampling weights, which ``rescaling`` puts in the fit's unit.
    """
    n_levels, y = len(effects.cutpoints) + 1, block.y
    weights = block.row_weights
    squared = weights * (weights * rescaling if factors is None else factors[y])
    # Multiplying by this sums the rows by level, under the weights and then under their squares.
    members = np.zeros((2 * n_levels, len(y)))
    members[[y, y + n_levels], np.arange(len(y))] = weights, squared

    def sum_block(rows: slice) -> ScoreSums:
        scores = row_terms(spec, effects, dense(block.X[rows]) + centre, y[rows]).scores()
        squares = members[n_levels:, rows].sum(axis=1)
        return ScoreSums(gram(scores, squared[rows]), members[:, rows] @ scores, squares)

    if not spec.proportional:
        return sum_over(sum_block, row_blocks(len(y), 4 * spec.size))
    # The coefficients' scores are the rows of X times a slope, and need not be formed.
    X, at = block.X, np.arange(len(y))
    _, upper, lower = spec.link.gradient(*interval(effects.cutpoints, y, X @ effects.coef))
    slope, by_edge = upper - lower, np.zeros((n_levels + 1, len(y)))
    by_edge[y, at], by_edge[y + 1, at] = lower, -upper
    by_cutpoint = by_edge[1:-1]
    # One product with the scores gives both their sums by level and the cutpoints' products.
    left = np.vstack([members, by_cutpoint * squared])
    by_level, top = np.split(
        np.hstack([left @ by_cutpoint.T, column_sums(X, left * slope)]), [len(members)]
    )
    bottom = np.hstack([top[:, len(top) :].T, gram(X, squared * slope**2)])
    return ScoreSums(np.vstack([top, bottom]), by_level, members[n_levels:].sum(axis=1))
