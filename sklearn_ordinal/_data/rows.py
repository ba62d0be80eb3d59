"""Training rows, seen only through sums over their blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple

import numpy as np
from scipy import sparse

from .. import _kernel
from .._utils.blocks import Sums, dense, divide, row_blocks, sum_over
from .._utils.types import Array, Matrix, is_sparse

# The most cells that are read to find the columns with few values. A convention: it bounds the
# time, and a sample may miss a rare value.
EXAMINED_CELLS = 2**17


class Block(NamedTuple):
    """Some rows: centred float64 features, level codes, and weights or None."""

    X: Matrix
    y: Array
    weights: Array | None

    @property
    def row_weights(self) -> Array:
        """Return the weights as floats, or ones if there are none."""
        return self.weigh(np.ones(len(self.y)))

    def weigh(self, values: Array) -> Array:
        """Multiply by the weights, along the last axis."""
        return values if self.weights is None else values * self.weights


@dataclass(frozen=True)
class Fused(Generic[Sums]):
    """A function of a block that has a compiled shortcut.

    ``compiled`` takes a block as it is stored, and the centre. It converts the rows as it
    reads them, which saves a copy.
    """

    plain: Callable[[Block], Sums]
    compiled: Callable[[Block, Array], Sums]

    def __call__(self, block: Block) -> Sums:
        return self.plain(block)


class Rows:
    """A table that solvers can sum over, wherever it is stored.

    Attributes
    ----------
    shape : rows and features.
    total : the sum of the weights.
    centre : what is subtracted from each column before a function sees it.
    """

    shape: tuple[int, int]
    total: float
    centre: Array

    def mean(self, function: Callable[[Block], Sums]) -> Sums:
        """Sum the function's results over all blocks, and divide by the weight."""
        raise NotImplementedError

    def sample(self, n_parameters: int) -> "Rows | None":
        """Return enough random rows to start a fit, or None if that saves nothing."""
        return None

    def few_values(self) -> dict[int, Array] | None:
        """Return the values of each column that has at most three, or None if unknown."""
        return None


class ArrayRows(Rows):
    """Rows in memory. Dense X is converted a block at a time, never copied whole."""

    def __init__(
        self, X: Matrix, y: Array, weights: Array | None, centre: Array | None = None
    ) -> None:
        self.shape = X.shape
        self.total = float(len(y) if weights is None else weights.sum())
        self.centre = find_centre(X) if centre is None else np.array(centre, dtype=float)
        self._all = Block(X, np.ascontiguousarray(y, dtype=np.intp), weights)
        self._n_levels = int(y.max()) + 1
        width = X.nnz / len(y) if is_sparse(X) else X.shape[1]
        # A block's sums grow with the levels, so they must not outnumber its rows.
        slices = row_blocks(len(y), width, at_least=self._n_levels // 2)
        self._blocks = [self._take(rows) for rows in slices]
        if is_sparse(X):
            self._blocks = [b._replace(X=_shift(b.X, self.centre)) for b in self._blocks]
        self._convert = not is_sparse(X) and (X.dtype != np.float64 or self.centre.any())

    def _take(self, rows: slice | Array) -> Block:
        X, y, weights = self._all
        return Block(_take_rows(X, rows), y[rows], None if weights is None else weights[rows])

    def _apply(self, function: Callable[[Block], Sums], block: Block) -> Sums:
        X, y, weights = block
        if isinstance(function, Fused) and _kernel.reads(X):
            return function.compiled(block, self.centre)
        if self._convert:
            X = X - self.centre if self.centre.any() else X.astype(np.float64)
        return function(Block(X, y, weights))

    def whole(self) -> Block:
        """Return all rows as one block, for a loss that is no sum over rows."""
        X, y, weights = self._all
        X = _shift(X, self.centre) if is_sparse(X) else X - self.centre
        return Block(X, y, weights)

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        """Sum the function's results over all blocks."""
        return sum_over(partial(self._apply, function), self._blocks)

    def mean(self, function: Callable[[Block], Sums]) -> Sums:
        return divide(self.sum(function), self.total)

    def sample(self, n_parameters: int) -> "ArrayRows | None":
        n_rows = self.shape[0]
        # A larger sample costs more, and a smaller one leaves more passes over all rows. The factor
        # and the floor are conventions, which change the time of a fit and not its result.
        size = max(int(7 * np.sqrt(n_rows * n_parameters)), 4000)
        if 3 * size > n_rows:
            return None
        # Random, as files are often sorted. The optimum does not depend on the draw.
        rows = np.random.default_rng(0).choice(n_rows, size, replace=False, shuffle=False)
        block = self._take(np.sort(rows))
        if not np.bincount(block.y, minlength=self._n_levels).all():
            return None
        return ArrayRows(*block, centre=self.centre)

    def few_values(self) -> dict[int, Array]:
        # The first rows rule out most columns. A large table is then judged by a sample.
        X, rows = self._all.X, np.arange(self.shape[0])
        first = np.sort(dense(X[:16]), axis=0)
        if not len(columns := ((first[1:] != first[:-1]).sum(axis=0) < 3).nonzero()[0]):
            return {}
        if len(rows) > (most := max(EXAMINED_CELLS // len(columns), 1000)):
            rows = np.random.default_rng(0).choice(len(rows), most, replace=False)
        values = map(np.unique, dense(X[np.ix_(rows, columns)]).T)
        return {int(j): own for j, own in zip(columns, values, strict=True) if len(own) <= 3}


class MappedRows(Rows):
    """Rows whose blocks pass through ``change`` before they are summed."""

    def __init__(self, rows: Rows, change: Callable[[Block], Block]) -> None:
        self.shape, self.total, self.centre = rows.shape, rows.total, rows.centre
        self._rows, self._change = rows, change

    def mean(self, function: Callable[[Block], Sums]) -> Sums:
        return self._rows.mean(partial(_on_changed, self._change, function))


def _on_changed(
    change: Callable[[Block], Block], function: Callable[[Block], Sums], block: Block
) -> Sums:
    return function(change(block))


def find_centre(X: Matrix) -> Array:
    """Return the median of the columns that lie far from 0, and 0 for the others.

    Newton's method needs centring only against cancellation, as in timestamps. Leaving
    the rest alone saves a copy of each block, and keeps sparse columns sparse.
    """
    probe = X[:: max(X.shape[0] // 64, 1)]
    columns = np.arange(X.shape[1])
    if is_sparse(probe):
        filled = np.bincount(probe.indices, minlength=X.shape[1])
        columns = columns[2 * filled >= probe.shape[0]]
        probe = probe[:, columns].toarray()
    probe = np.sort(probe, axis=0).astype(float, copy=False)
    # A column is far from 0 if its median is over 8 times the range of its central 7/8.
    edge = len(probe) // 16
    median, spread = probe[len(probe) // 2], probe[-1 - edge] - probe[edge]
    centre = np.zeros(X.shape[1])
    centre[columns] = np.where(np.abs(median) > 8 * spread, median, 0)
    return centre


def _take_rows(X: Matrix, rows: slice | Array) -> Matrix:
    if isinstance(rows, slice) or is_sparse(X) or not X.flags.forc:
        return X[rows]
    # Quicker than indexing, but only along the layout: otherwise it first copies X.
    return X.take(rows, axis=0) if X.flags.c_contiguous else X.T.take(rows, axis=1).T


def _shift(X: Matrix, centre: Array) -> Matrix:
    if not centre.any():
        return X
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    return X - ones @ sparse.csr_array(centre[None])


def column_ranges(X: Matrix) -> tuple[Array, Array]:
    """Return each column's least and largest value, or NaN. More dimensions count as flattened."""
    if is_sparse(X):
        return X.nanmin(axis=0).toarray().ravel(), X.nanmax(axis=0).toarray().ravel()
    flat = X.reshape(len(X), -1)
    return np.fmin.reduce(flat).astype(float), np.fmax.reduce(flat).astype(float)


def scale_rows(X: Matrix, factors: Array) -> Matrix:
    """Multiply each row by its factor."""
    if is_sparse(X):
        data = X.data * np.repeat(factors, np.diff(X.indptr))
        return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
    return X * factors[:, None]


def column_sums(X: Matrix, weights: Array) -> Array:
    """Return ``weights @ X``.

    That operator keeps the GIL when its result is small, so threads would take turns.
    ``dot`` releases it, but would copy a strided block first.
    """
    return np.dot(weights, X) if isinstance(X, np.ndarray) and X.flags.forc else weights @ X


def gram(X: Matrix, weights: Array | None) -> Array:
    """Return X' diag(weights) X."""
    if _kernel.reads(X):
        return _kernel.passes.gram(X, np.zeros(X.shape[1]), weights)
    if weights is None:
        return dense(X.T @ X)
    if is_sparse(X) or not weights.min() >= 0:
        return dense(X.T @ scale_rows(X, weights))
    root = scale_rows(X, np.sqrt(weights))
    return root.T @ root  # numpy sees the symmetry, and does half the work
