"""The columns' moments and outliers, and which columns are aliased (collinear)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._data.rows import Block, MappedRows, Rows, column_sums, gram, scale_rows
from .._utils.messages import listing
from .._utils.types import Array, Matrix, is_sparse

# An entry this many standard deviations from its column's mean may be a code such as 999999.
# Under one in a million normal values is that far out.
OUTLYING = 5.0
# A cell is clipped at sqrt(n_rows) standard deviations of the column's other cells, where it alone
# has as much variance as all of them. The bounds on that number are conventions: the lower spares
# the long tails of small tables, and the upper limits one cell's leverage in large ones.
SPAN = 10, 30
# Below this, an eigenvalue of the columns' correlations is rounding error. It is 450 times
# float64's precision, which leaves room for the errors of long sums.
ALIASED = 1e-13


class Moments(NamedTuple):
    """Weighted mean and standard deviation of the centred columns."""

    mean: Array
    sd: Array


def cell_means(rows: Rows, function: Callable[..., Sequence[Array]], *by_column: Array) -> Array:
    """Return the weighted column means of each array that ``function(cells, *by_column)`` gives.

    The function works cell by cell. In sparse X it sees only the stored cells, so it should give
    0 for a cell that is 0.
    """
    return rows.mean(partial(_cell_sums, function, by_column))


def _cell_sums(
    function: Callable[..., Sequence[Array]], by_column: Sequence[Array], block: Block
) -> Array:
    X, weights = block.X, block.row_weights
    parts = function(*_cells(X, by_column))
    return np.array([column_sums(_with_cells(X, part), weights) for part in parts])


def _cells(X: Matrix, by_column: Sequence[Array]) -> list[Array]:
    """Return the stored cells, and the columns' values in a shape that broadcasts with them."""
    return [X.data, *(each[X.indices] for each in by_column)] if is_sparse(X) else [X, *by_column]


def _with_cells(X: Matrix, cells: Array) -> Matrix:
    return sparse.csr_array((cells, X.indices, X.indptr), shape=X.shape) if is_sparse(X) else cells


def _to_moments(first: Array, second: Array) -> Moments:
    _check_range(first, second)
    variance = second - first**2
    return Moments(first, np.sqrt(np.where(variance > ALIASED * second, variance, 0)))


def _check_range(first: Array, second: Array) -> None:
    extreme = ~(second < 1e290) | ((second < 1e-290) & (first != 0))
    if extreme.any():
        raise ValueError(
            f"The columns {listing(np.flatnonzero(extreme))} of X are too large or too "
            "small to square in floating point. Rescale them to within 1e-140 to 1e140."
        )


def moments(rows: Rows) -> Moments:
    """Return the moments of all rows."""
    return _to_moments(*cell_means(rows, _powers))


def _powers(cells: Array) -> list[Array]:
    return [cells, cells**2]


def trimmed_moments(rows: Rows) -> tuple[Moments, Array]:
    """Return moments that a few outliers do not distort, and a mask of the trimmed columns.

    A column is trimmed if leaving out its outliers more than halves its standard deviation.
    """
    result = moments(rows)
    trimmed = np.zeros(rows.shape[1], dtype=bool)
    for _ in range(4):  # a large sentinel can hide a smaller one
        first, second, outlying, nonzero = cell_means(rows, _trimmed_terms, *result)
        rest = _to_moments(first / (1 - outlying), second / (1 - outlying))
        # The few non-zero entries of a rare indicator are all far out, and all real.
        better = (rest.sd > 0) & (rest.sd < result.sd / 2) & (outlying < nonzero / 10)
        if not better.any():
            break
        result = Moments(*np.where(better, rest, result))
        trimmed |= better
    return result, trimmed


def _trimmed_terms(cells: Array, mean: Array, sd: Array) -> list[Array]:
    outlying = _is_outlying(cells, mean, sd)
    return [*_powers(np.where(outlying, 0, cells)), outlying, cells != 0]


def _is_outlying(cells: Array, mean: Array, sd: Array) -> Array:
    return (np.abs(cells - mean) > OUTLYING * sd) & (cells != 0)


def without_outliers(rows: Rows) -> Rows | None:
    """Return the rows less those that dominate a column, or None if none does."""
    (mean, sd), trimmed = trimmed_moments(rows)
    if not trimmed.any():
        return None
    about = Moments(mean, np.where(trimmed, sd, np.inf))
    return MappedRows(rows, partial(_zero_outlying_rows, about))


def _zero_outlying_rows(about: Moments, block: Block) -> Block:
    kept = 1.0 * (_with_cells(block.X, _is_outlying(*_cells(block.X, about))).sum(axis=1) == 0)
    # X is zeroed too, since no weight cancels an infinite loss.
    return Block(scale_rows(block.X, kept), block.y, block.weigh(kept))


def winsorise(rows: Rows, columns: Moments, trimmed: Array) -> tuple[Rows, Array | None]:
    """Clip gross outliers, such as 999999 for a missing value, given `trimmed_moments`.

    A misclassified row's loss grows linearly with its score, so one such value could pull its
    column's coefficient to 0. Once clipped, it is still extreme enough to decide its own row's
    prediction. Returns the rows and the limits in X's units, (2, p), or None if no cell needs one.
    """
    if not trimmed.any():
        return rows, None
    reach = np.clip(rows.shape[0] ** 0.5, *SPAN) * np.where(trimmed, columns.sd, np.inf)
    spans = np.array([-reach, reach])
    needed = cell_means(rows, _beyond, *(columns.mean + spans)).any(axis=0)
    if not needed.any():
        return rows, None
    limits = columns.mean + spans * np.where(needed, 1, np.inf)
    return MappedRows(rows, partial(_clip_block, *limits)), limits + rows.centre


def _beyond(cells: Array, lower: Array, upper: Array) -> list[Array]:
    return [cells < lower, cells > upper]


def _clip_block(lower: Array, upper: Array, block: Block) -> Block:
    cells, lower, upper = _cells(block.X, [lower, upper])
    return block._replace(X=_with_cells(block.X, cells.clip(lower, upper)))


def find_aliased(rows: Rows, orders: list[Array]) -> list[Array]:
    """For each list of columns, mark the linear combinations of a constant and earlier ones."""
    # Columns that are independent in some rows are independent in all. Rare indicators
    # need the larger sample to show it.
    tried = 0
    for sample in filter(None, map(rows.sample, (1, rows.shape[1]))):
        if sample.shape[0] > tried:
            found, tried = _aliased_in(sample, orders), sample.shape[0]
            if not any(aliased.any() for aliased in found):
                return found
    return _aliased_in(rows, orders)


def _gram_with_constant(block: Block) -> Array:
    """Return the weighted inner products of a column of ones and the columns of X."""
    weights = block.row_weights
    matrix = np.empty((block.X.shape[1] + 1,) * 2)
    matrix[0, 0], matrix[1:, 1:] = weights.sum(), gram(block.X, block.weights)
    matrix[0, 1:] = matrix[1:, 0] = column_sums(block.X, weights)
    return matrix


def _aliased_in(rows: Rows, orders: list[Array]) -> list[Array]:
    matrix = rows.mean(_gram_with_constant)
    _check_range(matrix[0, 1:], matrix.diagonal()[1:])

    def aliased(order: Array) -> Array:
        index = np.concatenate([[0], order + 1])
        products = matrix.take(index, 0).take(index, 1)
        return null_space(products, np.sqrt(products.diagonal()))[0][1:]

    return [aliased(order) if len(order) else np.zeros(0, dtype=bool) for order in orders]


def null_space(products: Array, norms: Array) -> tuple[Array, Array]:
    """Find the columns that earlier ones determine, given all their inner products.

    Returns a mask of them, and for each the combination of columns that vanishes, as a
    column of an array. What is small beside a column's ``norms`` counts as zero.
    """
    size, norms = len(products), np.where(norms > 0, norms, 1)
    matrix = products / norms / norms[:, None]
    if size and _independent(matrix):
        return np.zeros(size, dtype=bool), np.zeros((size, 0))
    # Gram-Schmidt: the rows of basis give orthonormal combinations of the columns.
    basis, vanishing = np.zeros((size, size)), np.eye(size)
    dependent = np.zeros(size, dtype=bool)
    for j in range(size):
        overlap = basis[:j, :j] @ matrix[j, :j]
        combination = overlap @ basis[:j, :j]
        residual = matrix[j, j] - overlap @ overlap
        vanishing[j, :j] = -combination
        # The rounding error of the residual grows with the combination's size.
        dependent[j] = residual <= ALIASED * (1 + combination @ combination)
        if not dependent[j]:
            basis[j] = vanishing[j] / np.sqrt(residual)
    return dependent, (vanishing * norms[:, None] / norms)[dependent].T


def _independent(matrix: Array) -> bool:
    """Tell by one Cholesky factorisation that `null_space` would find nothing.

    Its Gram-Schmidt basis is the inverse of that factor, and is large only near a dependence.
    """
    root, failed = lapack.dpotrf(matrix, lower=True)
    return not failed and ALIASED * (lapack.dtrtri(root, lower=True)[0] ** 2).sum() < 1
