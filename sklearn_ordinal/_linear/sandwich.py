"""The covariance of a fit with class weights.

A class weight is no count of rows: it multiplies a row's score, and so enters the variance
squared. With H the weighted information and s each row's score, the covariance is
``H^-1 (sum of count * factor^2 * s s') H^-1``. Weights that were chosen to balance the
labels at hand also fix each label's total, which takes its mean out of the scores.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import Block, Rows, column_sums, dense, gram
from .._data.target import Target
from .._loss.cumulative import interval
from .._models.effects import Effects, Specification
from .._utils.blocks import row_blocks, sum_over
from .._utils.types import Array
from .general import row_terms


class ScoreSums(NamedTuple):
    """For P effects and K levels: the scores' products (P, P), and their sums (K, P)."""

    products: Array
    by_level: Array


def class_weighted(target: Target) -> bool:
    """Tell whether class weights make the objective something other than a likelihood."""
    return target.factors is not None and not np.allclose(target.factors[target.modelled], 1)


def balanced(target: Target) -> bool:
    """Tell whether the class weights were chosen to give every label the same total."""
    return class_weighted(target) and np.allclose(target.totals, target.totals[0], atol=0)


def sandwich_root(
    rows: Rows, target: Target, spec: Specification, effects: Effects, root: Array
) -> Array:
    """Return a root of the covariance, given one of the inverse information."""
    assert target.factors is not None
    spec, factors, centred = spec.free_cutpoints(), target.factors[target.modelled], root.copy()
    if spec.proportional:
        # Stay with the centred columns, which keeps sparse ones sparse and timestamps exact.
        effects = effects._replace(cutpoints=effects.cutpoints - rows.centre @ effects.coef)
        centred[spec.layout["cutpoints"]] -= rows.centre @ root[spec.layout["coef"]]
    sums = rows.mean(partial(_block_sums, spec, effects, rows.centre, factors))
    meat = rows.total * sums.products
    if balanced(target):
        meat -= gram(rows.total * sums.by_level, factors / target.totals)
    spectrum, axes = np.linalg.eigh(centred.T @ meat @ centred)
    return root @ axes * np.sqrt(np.maximum(spectrum, 0))


def _block_sums(
    spec: Specification, effects: Effects, centre: Array, factors: Array, block: Block
) -> ScoreSums:
    weights = block.weigh(np.ones(len(block.y)))
    if spec.proportional:
        return _proportional_sums(spec, effects, factors, block, weights)

    def piece(rows: slice) -> ScoreSums:
        X, y = block.X[rows], block.y[rows]
        scores = row_terms(spec, effects, dense(X) + centre, y).scores()
        members = sparse.csr_array((weights[rows], (y, np.arange(len(y)))), (len(factors), len(y)))
        return ScoreSums(gram(scores, weights[rows] * factors[y]), members @ scores)

    return sum_over(piece, row_blocks(len(block.y), 4 * spec.size))


def _proportional_sums(
    spec: Specification, effects: Effects, factors: Array, block: Block, weights: Array
) -> ScoreSums:
    """Sum without forming the coefficients' scores, which are the rows of X times a slope."""
    X, y, at = block.X, block.y, np.arange(len(block.y))
    _, upper, lower = spec.link.gradient(*interval(effects.cutpoints, y, X @ effects.coef))
    slope, squared = upper - lower, weights * factors[y]
    by_edge, members = np.zeros((len(factors) + 1, len(y))), np.zeros((len(factors), len(y)))
    by_edge[y, at], by_edge[y + 1, at], members[y, at] = lower, -upper, weights
    by_cutpoint = by_edge[1:-1]
    left = np.vstack([members, by_cutpoint * squared])
    by_level, top = np.split(
        np.hstack([left @ by_cutpoint.T, column_sums(X, left * slope)]), [len(factors)]
    )
    bottom = np.hstack([top[:, len(top) :].T, gram(X, squared * slope**2)])
    return ScoreSums(np.vstack([top, bottom]), by_level)
