"""The random effects' conditional precision H, factorised by its structure.

A row has a few effects, one for each *term*: a grouping's intercept, or one of its slopes.
H is the identity plus, for each row, a small *local* matrix among that row's effects.

A row is in one group of a grouping, so a grouping's own part of H is block-diagonal, and the
largest is eliminated at no cost. If it is nested in all the others, what remains has the same
form, with its groups as the rows. Otherwise the Schur complement is factorised as a dense matrix.

Stacks of small matrices have the stack on their last axis.
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, sparse

from .._utils.blocks import dense, row_blocks
from .._utils.checks import check_size
from .._utils.types import Array, Matrix

# From this density on, the crossing of two groupings is held as a dense matrix, since BLAS is far
# quicker for each entry than a sparse product. The switch is a convention, and affects only speed.
DENSE_SHARE = 0.1


class Precision(Protocol):
    """A factorisation of H. ``log_pivots`` has one for each effect, and sums to log det(H)."""

    log_pivots: Array

    def solve(self, right: Array) -> Array:
        """Return the inverse of H times a vector."""

    def inverse(self) -> Array:
        """Return the inverse of H among each row's effects: (n_terms, n_terms, n_rows)."""


class Groups:
    """Which effects each row has. They stand in one vector, term after term.

    Parameters
    ----------
    codes : (n_groupings, n_rows), each row's group. Every code up to the largest occurs,
        and the groupings with more groups come first.
    widths : (n_groupings,), the number of each grouping's terms.
    """

    def __init__(self, codes: Array, widths: Array) -> None:
        self.codes, self.widths = codes, widths
        self.sizes = codes.max(axis=1, initial=-1) + 1
        by_term = np.repeat(self.sizes, widths)
        self.n_effects = int(by_term.sum())
        self.index = np.repeat(codes, widths, axis=0) + (np.cumsum(by_term) - by_term)[:, None]

    def gather(self, values: Array) -> Array:
        """Sum values of the shape (n_terms, n_rows) for each effect."""
        return np.bincount(self.index.ravel(), values.ravel(), self.n_effects)

    def factorise(self, local: Array) -> Precision:
        """Factorise H, given the rows' matrices. Raises LinAlgError unless it is definite."""
        if not len(local):
            return _Empty(local)
        if self.parents is not None:
            return _Nested(self.codes[0], self.parents, local)
        return _Crossed(self.cells, local)

    @cached_property
    def parents(self) -> "Groups | None":
        """Return the other groups of each of the first grouping's, if it is nested in them."""
        parents = np.zeros((len(self.codes) - 1, self.sizes[0]), dtype=np.intp)
        parents[:, self.codes[0]] = self.codes[1:]
        nested = np.array_equal(parents[:, self.codes[0]], self.codes[1:])
        return Groups(parents, self.widths[1:]) if nested else None

    @property
    def n_crossed(self) -> int:
        """Count the effects in the part of H that is factorised as a dense matrix."""
        if not self.n_effects:
            return 0
        return self.cells.others.n_effects if self.parents is None else self.parents.n_crossed

    @cached_property
    def cells(self) -> "_Cells":
        return _Cells(self.codes[0], Groups(self.codes[1:], self.widths[1:]))


def sum_by(codes: Array, values: Array) -> Array:
    """Sum along the last axis, for each code."""
    sums = [np.bincount(codes, row) for row in values.reshape(-1, len(codes))]
    return np.reshape(sums, (*values.shape[:-1], -1))


def product(left: Array, right: Array) -> Array:
    """Multiply a stack of matrices by one of matrices or of vectors."""
    return np.einsum("ijn,j...n->i...n", left, right)


def _invert(sums: Array) -> tuple[Array, Array]:
    """Return the inverse of I + each matrix, by sweeping, and the logarithms of the pivots."""
    swept, pivots = sums + np.eye(len(sums))[:, :, None], np.empty(sums.shape[1:])
    for j in range(len(sums)):
        pivots[j] = swept[j, j]
        if not pivots[j].min() > 0:
            raise linalg.LinAlgError("A group's precision is not positive.")
        row = swept[j] / pivots[j]
        swept -= swept[:, j, None] * row
        swept[j], swept[:, j], swept[j, j] = row, row, -1 / pivots[j]
    return -swept, np.log(pivots)


def _split(effects: Array, blocks: Array) -> tuple[Array, Array]:
    """Return the first grouping's effects, shaped to multiply its blocks, and the others."""
    return effects[: blocks[0].size].reshape(blocks[0].shape), effects[blocks[0].size :]


def _symmetric(own: Array, border: Array, corner: Array) -> Array:
    return np.vstack([np.hstack([own, border]), np.hstack([border.swapaxes(0, 1), corner])])


class _Empty:
    log_pivots = np.zeros(0)

    def __init__(self, local: Array) -> None:
        self.local = local

    def solve(self, right: Array) -> Array:
        return right

    def inverse(self) -> Array:
        return self.local


class _Nested:
    """H, where each group of the first grouping lies within one group of every other."""

    def __init__(self, first: Array, parents: Groups, local: Array) -> None:
        self.first, self.parents = first, parents
        sums, q = sum_by(first, local), len(local) - len(parents.index)
        self.own, log_pivots = _invert(sums[:q, :q])
        # How far a group's effects fall when one of its parents' rises by 1.
        self.lift = product(self.own, sums[:q, q:])
        self.rest = parents.factorise(sums[q:, q:] - product(sums[q:, :q], self.lift))
        self.log_pivots = np.append(log_pivots, self.rest.log_pivots)

    def solve(self, right: Array) -> Array:
        own, others = _split(right, self.own)
        passed_on = self.parents.gather(product(self.lift.swapaxes(0, 1), own))
        others = self.rest.solve(others - passed_on)
        own = product(self.own, own) - product(self.lift, others[self.parents.index])
        return np.append(own, others)

    def inverse(self) -> Array:
        corner = self.rest.inverse()
        border = -product(self.lift, corner)
        own = self.own - product(border, self.lift.swapaxes(0, 1))
        return _symmetric(own, border, corner).take(self.first, axis=2)


class _Cells:
    """The pairs that occur of a group in the first grouping and an effect of another.

    Attributes
    ----------
    rows, columns : (n_cells,), the group and the effect, sorted.
    of_row : (n_other_terms, n_rows), the cells that each row of the table is in.
    """

    def __init__(self, first: Array, others: Groups) -> None:
        self.first, self.others = first, others
        self.shape = (int(first.max()) + 1, others.n_effects)
        check_size(
            4.0 * others.n_effects**2,
            f"Crossing the largest grouping with {others.n_effects:,} other effects",
            "Use fewer groupings, or merge rare groups.",
        )
        cells, of_row = np.unique(first * others.n_effects + others.index, return_inverse=True)
        self.of_row = of_row.reshape(others.index.shape)
        self.rows, self.columns = np.divmod(cells, others.n_effects)
        self.starts = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))
        # Where each entry of the rows' local matrices lies in the others' dense one.
        self.in_corner = others.index[:, None] * others.n_effects + others.index

    def matrix(self, values: Array) -> Matrix:
        """Return the matrix that has one value in each cell."""
        if len(values) < DENSE_SHARE * self.shape[0] * self.shape[1]:
            return sparse.csr_array((values, self.columns, self.starts), shape=self.shape)
        matrix = np.zeros(self.shape)
        matrix[self.rows, self.columns] = values
        return matrix


class _Crossed:
    """H = [[D, B], [B', C]], through lift = D^-1 B and the Schur complement C - B' lift."""

    def __init__(self, cells: _Cells, local: Array) -> None:
        self.cells, q, size = cells, len(local) - len(cells.of_row), cells.shape[1]
        self.own, log_pivots = _invert(sum_by(cells.first, local[:q, :q]))
        border = sum_by(cells.of_row.ravel(), local[:q, q:].reshape(q, -1))
        self.lift_cells = product(self.own.take(cells.rows, axis=2), border)
        self.lifts = [cells.matrix(values) for values in self.lift_cells]  # one for each term
        schur = np.bincount(cells.in_corner.ravel(), local[q:, q:].ravel(), size**2)
        schur = schur.reshape(size, size)
        for lift, values in zip(self.lifts, border, strict=True):
            schur -= dense(lift.T @ cells.matrix(values))
        schur[np.diag_indices(size)] += 1
        self.root = linalg.cholesky(schur.T, lower=True, overwrite_a=True, check_finite=False)
        self.log_pivots = np.append(log_pivots, 2 * np.log(np.diag(self.root)))

    def solve(self, right: Array) -> Array:
        own, others = _split(right, self.own)
        passed_on = sum(part @ lift for part, lift in zip(own, self.lifts, strict=True))
        others = linalg.cho_solve((self.root, True), others - passed_on, check_finite=False)
        return np.append(product(self.own, own) - [lift @ others for lift in self.lifts], others)

    def inverse(self) -> Array:
        cells = self.cells
        corner = linalg.lapack.dpotri(self.root, lower=True)[0]
        corner = np.ascontiguousarray(corner + np.tril(corner, -1).T)
        # The inverse's border, -lift @ corner, is dense, but is needed only in the cells.
        border = np.empty_like(self.lift_cells)
        for block in row_blocks(*cells.shape):
            held = slice(cells.starts[block.start], cells.starts[block.stop])
            at = cells.rows[held] - block.start, cells.columns[held]
            border[:, held] = [-(lift[block] @ corner)[at] for lift in self.lifts]
        own = self.own - sum_by(cells.rows, border[:, None] * self.lift_cells)
        return _symmetric(
            own.take(cells.first, axis=2), border[:, cells.of_row], corner.take(cells.in_corner)
        )
