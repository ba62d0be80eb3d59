"""The likelihood of the linear cumulative-link model: the fast path."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Block, Rows, column_sums, dense, gram
from .._loss.cutpoints import Structure
from .._loss.links import Link
from .._optimize.hessian import Hessian
from .._utils.types import Array

# Up to this many cutpoints, a dense Hessian is as quick as a banded one.
MAX_DENSE_CUTPOINTS = 64


class ProportionalLikelihood:
    """The mean of -log(F(t_y - x'b) - F(t_{y-1} - x'b)), as an `Objective`.

    The parameters are the structure's, then b.
    """

    def __init__(self, rows: Rows, link: Link, structure: Structure) -> None:
        self.rows, self.link, self.structure = rows, link, structure

    def _sums(self, x: Array, *, hessian: bool) -> list[Any] | None:
        cutpoints = self.structure.cutpoints(x[: self.structure.size])
        edges = np.concatenate([[-np.inf], cutpoints, [np.inf]])
        widths = edges[1:] - edges[:-1]
        if not widths.min() > 0:
            return None
        coef = x[self.structure.size :]
        return self.rows.mean(partial(_block_sums, self.link, edges, widths, coef, hessian))

    def gradient(self, x: Array) -> tuple[float, Array]:
        if (sums := self._sums(x, hessian=False)) is None:
            return np.inf, x
        loss, by_cutpoint, by_coef = sums
        return loss, np.concatenate([self.structure.gather(by_cutpoint), by_coef])

    def curvature(self, x: Array) -> tuple[float, Array, Hessian]:
        if (sums := self._sums(x, hessian=True)) is None:
            return np.inf, x, Hessian.full(np.empty((0, 0)))
        loss, by_cutpoint, by_coef, band, border, corner = sums
        gradient = np.concatenate([self.structure.gather(by_cutpoint), by_coef])
        if self.structure.flexible and self.structure.size > MAX_DENSE_CUTPOINTS:
            return loss, gradient, Hessian(band, border, corner)
        size = self.structure.size
        basis = self.structure.spread(np.eye(size))
        product = band[0, :, None] * basis
        product[1:] += band[1, :-1, None] * basis[:-1]
        product[:-1] += band[1, :-1, None] * basis[1:]
        matrix = np.empty((len(x), len(x)))
        matrix[:size] = self.structure.gather(np.hstack([product, border]))
        matrix[size:, :size], matrix[size:, size:] = matrix[:size, size:].T, corner
        return loss, gradient, Hessian.full(matrix)

    def moves(self, x: Array, step: Array, by: float) -> bool:
        size = self.structure.size
        shifts = self.structure.spread(step[:size])
        gaps = np.diff(self.structure.cutpoints(x[:size]))
        if np.abs(shifts).max() > by or (np.abs(np.diff(shifts)) > by * gaps).any():
            return True
        return bool(self.rows.mean(partial(count_moved, step[size:], by))[0])


def count_moved(step: Array, by: float, block: Block) -> list[Any]:
    """Count the scores that a change of coefficients moves by more than ``by``."""
    return [np.count_nonzero(np.abs(block.X @ step) > by)]


def _block_sums(
    link: Link, edges: Array, widths: Array, coef: Array, hessian: bool, block: Block
) -> list[Any]:
    X, y, n_levels = block.X, block.y, len(widths)
    latent = X @ coef
    interval = edges[1:][y] - latent, edges[y] - latent, widths[y]
    terms = link.terms(*interval) if hessian else link.gradient(*interval)
    log_p, upper, lower, *second = map(block.weigh, terms)

    def by_level(values: Array) -> Array:
        return np.bincount(y, values, n_levels)

    # A cutpoint is the upper end of one level and the lower end of the next.
    sums = [
        -log_p.sum(),
        by_level(lower)[1:] - by_level(upper)[:-1],
        column_sums(X, upper - lower),
    ]
    if not hessian:
        return sums
    bend_upper, bend_lower, cross = second
    crossed = by_level(cross)
    diagonal = (by_level(bend_upper) + crossed)[:-1] + (by_level(bend_lower) + crossed)[1:]
    border = _by_edge(X, y, bend_lower, bend_upper, n_levels)[1:-1]
    bend = bend_upper + bend_lower
    if link.log_concave:
        bend = np.maximum(bend, 0)  # only rounding takes it below
    return [*sums, np.array([diagonal, -crossed[1:]]), -border, gram(X, bend)]


def _by_edge(X: Any, y: Array, lower: Array, upper: Array, n_levels: int) -> Array:
    """Add each row of X, with two weights, to the sums of its level's two edges."""
    n_rows = len(y)
    if n_levels <= 16 and not sparse.issparse(X):
        weights = np.zeros((n_levels + 1) * n_rows)
        at = y * n_rows + np.arange(n_rows)
        weights[at], weights[at + n_rows] = lower, upper
        return column_sums(X, weights.reshape(-1, n_rows))
    entries = np.column_stack([lower, upper]).ravel()
    edges = np.column_stack([y, y + 1]).ravel()
    starts = np.arange(0, 2 * n_rows + 1, 2)
    shape = (n_levels + 1, n_rows)
    return dense(sparse.csc_array((entries, edges, starts), shape=shape) @ X)
