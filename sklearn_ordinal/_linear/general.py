"""The likelihood with nominal and scale effects, by the chain rule through each row."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import Block, Rows, gram, scale_rows
from .._loss.cumulative import cutpoint_hessian, interval
from .._loss.links import Terms, log1mexp
from .._models.effects import Effects, Specification
from .._optimize.hessian import Hessian
from .._utils.blocks import Sums, add, dense, row_blocks, sum_over
from .._utils.types import Array, Matrix
from .proportional import MAX_DENSE_CUTPOINTS


class RowTerms(NamedTuple):
    """Each row's terms, and the derivatives of its interval's two ends.

    ``upper`` and ``lower`` have the shape (n_rows, n_parameters).
    """

    terms: Terms
    upper: Array
    lower: Array

    def scores(self) -> Array:
        """Return the gradient of each row's loss."""
        return self.terms.lower[:, None] * self.lower - self.terms.upper[:, None] * self.upper


class GeneralSums(NamedTuple):
    """The loss, its gradient and, if wanted, its Hessian."""

    loss: float
    gradient: Array
    hessian: Any = None


def row_terms(
    spec: Specification, effects: Effects, X: Array, y: Array, origin: Array | float = 0.0
) -> RowTerms:
    """Evaluate a dense block. A row whose own two cutpoints cross gets NaN."""
    last = len(effects.cutpoints)
    _, by_upper = spec.boundary(effects, X, np.minimum(y, last - 1), origin)
    _, by_lower = spec.boundary(effects, X, np.maximum(y - 1, 0), origin)
    by_upper[y == last], by_lower[y == 0] = 0, 0
    cutpoints = spec.row_cutpoints(effects, X) if len(spec.nominal) else effects.cutpoints
    ends = interval(cutpoints, y, X @ effects.coef, spec.row_scale(effects, X, origin))
    return RowTerms(spec.link.terms(*ends), by_upper, by_lower)


def _banded(spec: Specification) -> bool:
    """Tell whether the cutpoints are many, and their block of the Hessian is tridiagonal."""
    many = spec.structure.flexible and spec.structure.size > MAX_DENSE_CUTPOINTS
    return many and not len(spec.nominal)


def _ends(
    spec: Specification, effects: Effects, X: Array, y: Array, origin: Array | float = 0.0
) -> tuple[Terms, Matrix, Matrix]:
    """Return `row_terms`, whose derivatives are sparse if the cutpoints are many."""
    if not _banded(spec):
        return row_terms(spec, effects, X, y, origin)
    terms, upper, lower = row_terms(spec.tied(), effects, X, y, origin)
    last = len(effects.cutpoints) - 1
    return terms, spec.untie(upper, np.minimum(y, last)), spec.untie(lower, np.maximum(y - 1, 0))


def row_scores(spec: Specification, effects: Effects, X: Array, y: Array) -> Matrix:
    """Return the gradient of each row's loss; sparse if the cutpoints are many."""
    terms, upper, lower = _ends(spec, effects, X, y)
    return scale_rows(lower, terms.lower) - scale_rows(upper, terms.upper)


class GeneralLikelihood:
    """The mean loss of any `Specification`, as an `Objective`.

    Parameters
    ----------
    origin : where the scale columns give a scale of 1.
    barrier : the weight of a term that keeps every row's cutpoints in order. Without
        it, a level that some group never has lets its cutpoints cross without limit.
    """

    def __init__(self, rows: Rows, spec: Specification, origin: Array, barrier: float) -> None:
        self.rows, self.spec, self.origin, self.barrier = rows, spec, origin, barrier

    def _mean(self, function: Callable[..., Sums], *arguments: Any) -> Sums:
        # No method of self goes to Dask's workers, as it would take the rows along.
        bound = partial(function, self.spec, self.origin, *arguments)
        width = (self.spec.tied() if _banded(self.spec) else self.spec).size
        return self.rows.mean(partial(_in_pieces, bound, 4 * width))

    def gradient(self, x: Array) -> tuple[float, Array]:
        return self._mean(_sums, x, self.barrier, False)[:2]

    def curvature(self, x: Array) -> tuple[float, Array, Hessian]:
        return self._mean(_sums, x, self.barrier, True)

    def moves(self, x: Array, step: Array, by: float) -> bool:
        return bool(self._mean(_count_moved, x, step, by))


def _in_pieces(function: Callable[[Block], Sums], width: int, block: Block) -> Sums:
    """Split a block further, since the derivatives are dense and wider than X."""
    weights = block.row_weights

    def sum_block(rows: slice) -> Sums:
        return function(Block(dense(block.X[rows]), block.y[rows], weights[rows]))

    return sum_over(sum_block, row_blocks(len(block.y), width))


def _count_moved(
    spec: Specification, origin: Array, x: Array, step: Array, by: float, block: Block
) -> int:
    _, upper, lower = _ends(spec, spec.effects(x), block.X, block.y, origin)
    moved = np.maximum(np.abs(upper @ step), np.abs(lower @ step))
    by_scale = spec.scale_design(block.X, origin) @ spec.split(step).scale
    moved = np.maximum(moved, np.abs(by_scale))
    return int(np.count_nonzero(moved > by))


def _sums(
    spec: Specification, origin: Array, x: Array, barrier: float, hessian: bool, block: Block
) -> GeneralSums:
    """Sum the loss and its derivatives over a dense block."""
    own = spec.tied() if _banded(spec) else spec
    terms, upper, lower = row_terms(own, spec.effects(x), block.X, block.y, origin)
    terms = Terms(*map(block.weigh, terms))
    scores = (rows := RowTerms(terms, upper, lower)).scores()
    sums = GeneralSums(-terms.log_p.sum(), scores.sum(axis=0))
    if hessian:
        matrix = gram(upper, terms.curvature_upper) + gram(lower, terms.curvature_lower)
        matrix += gram(upper - lower, terms.cross)
        # An end z is linear in all but the scale effects s: d2z / (ds_j d any) = -x_j dz / d any.
        scale = own.layout["scale"]
        mixed = spec.scale_design(block.X, origin).T @ scores
        matrix[scale] -= mixed
        matrix[: scale.start, scale] -= mixed[:, : scale.start].T
        sums = sums._replace(hessian=Hessian.full(matrix))
    if barrier and len(spec.nominal):
        return add(
            sums, _barrier_sums(spec, x, block._replace(weights=barrier * block.row_weights))
        )
    return _untied(spec, sums, rows, origin, block) if _banded(spec) else sums


def _untied(
    spec: Specification, tied: GeneralSums, rows: RowTerms, origin: Array, block: Block
) -> GeneralSums:
    """Turn the sums of `Specification.tied`, which has one shift, into those for each cutpoint.

    The first column of the ends' derivatives is that by the shift. Summing it by level gives the
    cutpoints' gradient and banded Hessian, with no array of rows by cutpoints.
    """
    (terms, upper, lower), y, n_levels = rows, block.y, spec.structure.size + 1
    members = sparse.csc_array((np.ones(len(y)), y, np.arange(len(y) + 1)), (n_levels, len(y)))
    inverse = np.maximum(upper[:, 0], lower[:, 0])  # of each row's scale

    def by_cutpoint(at_upper: Array, at_lower: Array) -> Array:
        above, below = members @ (upper[:, :1] * at_upper), members @ (lower[:, :1] * at_lower)
        return above[:-1] + below[1:]

    slopes = -terms.upper[:, None], terms.lower[:, None]
    gradient = np.append(by_cutpoint(*slopes), tied.gradient[1:])
    if tied.hessian is None:
        return tied._replace(gradient=gradient)
    scales, cross = np.zeros_like(upper), terms.cross[:, None] * (upper - lower)
    scales[:, spec.tied().layout["scale"]] = spec.scale_design(block.X, origin)
    border = by_cutpoint(
        terms.curvature_upper[:, None] * upper + cross - slopes[0] * scales,
        terms.curvature_lower[:, None] * lower - cross - slopes[1] * scales,
    )
    band = cutpoint_hessian(y, n_levels, Terms(*(each * inverse**2 for each in terms)))
    hessian = Hessian(band, border[:, 1:], tied.hessian.corner[1:, 1:])
    return GeneralSums(tied.loss, gradient, hessian)


def _barrier_sums(spec: Specification, x: Array, block: Block) -> GeneralSums:
    """Sum the barrier -log(1 - exp(-gap)) over each row's gaps between cutpoints."""
    by_gap = np.diff(spec.structure.spread(np.eye(spec.structure.size)), axis=0)
    signed = np.column_stack([np.ones(len(block.y)), -block.X[:, spec.nominal]])
    places = spec.split(np.arange(spec.size))
    own = np.append(places.cutpoints, places.nominal.T)
    gaps = by_gap @ (signed @ x[own].reshape(signed.shape[1], -1)).T
    slope = 1 / np.expm1(gaps)
    gradient, hessian = np.zeros(spec.size), np.zeros((spec.size, spec.size))
    gradient[own] = -((block.weigh(slope) @ signed).T @ by_gap).ravel()
    for row, curvature in zip(by_gap, block.weigh(slope * (1 + slope)), strict=True):
        hessian[np.ix_(own, own)] += np.kron(gram(signed, curvature), np.outer(row, row))
    return GeneralSums(-block.weigh(log1mexp(gaps)).sum(), gradient, Hessian.full(hessian))
