"""The columns' moments and outliers, and which columns are aliased (collinear)."""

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
# has as much variance as all of them; but at no fewer and no more than these.
SPAN = 10, 30
# Below this, an eigenvalue of the columns' correlations is rounding error.
ALIASED = 1e-13


class Moments(NamedTuple):
    """Weighted mean and standard deviation of the centred columns."""

    mean: Array
    sd: Array


class PowerSums(NamedTuple):
    """Each column's weighted sum, and that of its squares."""

    first: Array
    second: Array


class TrimmedSums(NamedTuple):
    """For each column: sums without its outliers, their weight, and its non-zeros' weight."""

    powers: PowerSums
    outlying: Array
    filled: Array


class GramSums(NamedTuple):
    """The weighted sums of the columns, and of their products."""

    first: Array
    products: Array


def _power_sums(block: Block, X: Matrix) -> PowerSums:
    weights = block.row_weights
    squares = _with_entries(X, _entries(X) ** 2)
    return PowerSums(column_sums(X, weights), column_sums(squares, weights))


def _entries(X: Matrix) -> Array:
    return X.data if is_sparse(X) else X


def _with_entries(X: Matrix, entries: Array) -> Matrix:
    if is_sparse(X):
        return sparse.csr_array((entries, X.indices, X.indptr), shape=X.shape)
    return entries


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


def _moment_sums(block: Block) -> PowerSums:
    return _power_sums(block, block.X)


def moments(rows: Rows) -> Moments:
    """Return the moments of all rows."""
    return _to_moments(*rows.mean(_moment_sums))


def _outlying_entries(about: Moments, X: Matrix) -> Array:
    mean, sd = (m[X.indices] if is_sparse(X) else m for m in about)
    return (np.abs(_entries(X) - mean) > OUTLYING * sd) & (_entries(X) != 0)


def _trimmed_sums(about: Moments, block: Block) -> TrimmedSums:
    X, outlying = block.X, _outlying_entries(about, block.X)
    weights = block.row_weights
    return TrimmedSums(
        _power_sums(block, _with_entries(X, np.where(outlying, 0, _entries(X)))),
        column_sums(_with_entries(X, outlying), weights),
        column_sums(_with_entries(X, _entries(X) != 0), weights),
    )


def trimmed_moments(rows: Rows) -> tuple[Moments, Array]:
    """Return moments that a few outliers do not distort, and where that mattered."""
    result = moments(rows)
    trimmed = np.zeros(rows.shape[1], dtype=bool)
    for _ in range(4):  # a large sentinel can hide a smaller one
        (first, second), outlying, filled = rows.mean(partial(_trimmed_sums, result))
        rest = _to_moments(first / (1 - outlying), second / (1 - outlying))
        # The few non-zero entries of a rare indicator are all far out, and all real.
        better = (rest.sd > 0) & (rest.sd < result.sd / 2) & (outlying < filled / 10)
        if not better.any():
            break
        result = Moments(*np.where(better, rest, result))
        trimmed |= better
    return result, trimmed


def _zero_outlying_rows(about: Moments, block: Block) -> Block:
    kept = 1.0 * (_with_entries(block.X, _outlying_entries(about, block.X)).sum(axis=1) == 0)
    # X is zeroed too, since no weight cancels an infinite loss.
    return Block(scale_rows(block.X, kept), block.y, block.weigh(kept))


def without_outliers(rows: Rows) -> Rows | None:
    """Return the rows less those that dominate a column, or None if none does."""
    (mean, sd), trimmed = trimmed_moments(rows)
    if not trimmed.any():
        return None
    about = Moments(mean, np.where(trimmed, sd, np.inf))
    return MappedRows(rows, partial(_zero_outlying_rows, about))


def find_limits(rows: Rows, columns: Moments, trimmed: Array) -> Array | None:
    """Return the centred columns' lower and upper limits, or None if no cell needs one.

    The other arguments are the results of `trimmed_moments`.
    """
    if not trimmed.any():
        return None
    reach = np.clip(rows.shape[0] ** 0.5, *SPAN) * np.where(trimmed, columns.sd, np.inf)
    spans = np.array([-reach, reach])
    needed = rows.mean(partial(_count_clipped, columns.mean + spans)) > 0
    return columns.mean + spans * np.where(needed, 1, np.inf) if needed.any() else None


def clip_block(limits: Array, block: Block) -> Block:
    """Return a block whose cells are within the limits."""
    if not is_sparse(block.X):
        return block._replace(X=np.clip(block.X, *limits))
    X = block.X.copy()
    X.data = X.data.clip(*limits[:, X.indices])
    return block._replace(X=X)


def _count_clipped(limits: Array, block: Block) -> Array:
    return column_sums(clip_block(limits, block).X != block.X, block.row_weights)


def _gram_sums(block: Block) -> GramSums:
    weights = block.row_weights
    return GramSums(column_sums(block.X, weights), gram(block.X, block.weights))


def find_aliased(rows: Rows, orders: list[Array]) -> list[Array]:
    """For each list of columns, mark those that a constant and earlier ones determine."""
    # Columns that are independent in some rows are independent in all. Rare indicators
    # need the larger sample to show it.
    tried = 0
    for sample in filter(None, map(rows.sample, (1, rows.shape[1]))):
        if sample.shape[0] > tried:
            found, tried = _aliased_in(sample, orders), sample.shape[0]
            if not any(aliased.any() for aliased in found):
                return found
    return _aliased_in(rows, orders)


def _aliased_in(rows: Rows, orders: list[Array]) -> list[Array]:
    first, second = rows.mean(_gram_sums)
    _check_range(first, second.diagonal())
    matrix = np.empty((len(first) + 1,) * 2)
    matrix[0, 0], matrix[0, 1:], matrix[1:, 0], matrix[1:, 1:] = 1, first, first, second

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
    """Tell at once whether `null_space` would find nothing: its basis is the root's inverse."""
    root, failed = lapack.dpotrf(matrix, lower=True)
    return not failed and ALIASED * (lapack.dtrtri(root, lower=True)[0] ** 2).sum() < 1
