"""The random effects' conditional precision, H = I + S Z' W Z S, factorised by its structure.

Z holds each row's group indicators, S each effect's standard deviation, and W each row's
Hessian weight. A row is in one group of a grouping, so a grouping's own block of H is
diagonal, and the largest is eliminated at no cost. If it is nested in all the others, what
remains has the same form, with its groups as the rows. Otherwise the Schur complement is
factorised as a dense matrix.
"""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg, sparse

from .._data.rows import dense, scale_rows
from .._utils.blocks import row_blocks
from .._utils.checks import check_size
from .._utils.types import Array

# Above this share of filled cells, BLAS on all of them beats a sparse product.
DENSE_SHARE = 0.1


class Inverse(NamedTuple):
    """The parts of the inverse of H that the likelihood's gradient needs.

    Attributes
    ----------
    variances : (n_effects,), its diagonal.
    covariances : (n_groupings, n_rows), between each row's effect in a grouping and the
        row's latent score.
    """

    variances: Array
    covariances: Array


class Precision(Protocol):
    """A factorisation of H."""

    log_det: float

    def solve(self, right: Array) -> Array:
        """Return the inverse of H times a vector."""

    def inverse(self) -> Inverse:
        """Return some entries of the inverse of H."""


class Groups:
    """The matrix Z. The effects of all groupings stand in one vector.

    Parameters
    ----------
    codes : (n_groupings, n_rows), each row's group. Every code up to the largest occurs,
        and the groupings with more groups come first.
    """

    def __init__(self, codes: Array) -> None:
        self.codes = codes
        self.sizes = codes.max(axis=1, initial=-1) + 1
        self.n_effects = int(self.sizes.sum())
        self.index = codes + (np.cumsum(self.sizes) - self.sizes)[:, None]

    def spread(self, sd: Array, effects: Array) -> Array:
        """Return Z S effects: each row's random part."""
        return sd @ effects[self.index]

    def gather(self, sd: Array, values: Array) -> Array:
        """Return S Z' values."""
        return np.bincount(self.index.ravel(), np.outer(sd, values).ravel(), self.n_effects)

    def split(self, effects: Array) -> list[Array]:
        """Return each grouping's part of a vector."""
        return np.split(effects, np.cumsum(self.sizes))[:-1]

    def factorise(self, sd: Array, weights: Array) -> Precision:
        """Factorise H. Raises LinAlgError unless it is positive definite."""
        if not len(sd):
            return _Empty(len(weights))
        totals = np.bincount(self.codes[0], weights)
        pivots = 1 + sd[0] ** 2 * totals
        if not pivots.min() > 0:
            raise linalg.LinAlgError("A group's precision is not positive.")
        if self.parents is not None:
            return _Nested(self.codes[0], self.parents, sd, totals, pivots)
        return _Crossed(self.cells, sd, weights, pivots)

    @cached_property
    def parents(self) -> "Groups | None":
        """Return the other groups of each of the first grouping's, if it is nested in them."""
        parents = np.zeros((len(self.codes) - 1, self.sizes[0]), dtype=np.intp)
        parents[:, self.codes[0]] = self.codes[1:]
        nested = np.array_equal(parents[:, self.codes[0]], self.codes[1:])
        return Groups(parents) if nested else None

    @property
    def n_crossed(self) -> int:
        """Count the effects in the part of H that is factorised as a dense matrix."""
        if not self.n_effects:
            return 0
        return self.cells.others.n_effects if self.parents is None else self.parents.n_crossed

    @cached_property
    def cells(self) -> "_Cells":
        return _Cells(self.codes[0], Groups(self.codes[1:]))


class _Empty:
    log_det = 0.0

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def solve(self, right: Array) -> Array:
        return right

    def inverse(self) -> Inverse:
        return Inverse(np.empty(0), np.empty((0, self.n_rows)))


class _Nested:
    """H, where each group of the first grouping lies within one group of every other."""

    def __init__(
        self, first: Array, parents: Groups, sd: Array, totals: Array, pivots: Array
    ) -> None:
        self.first, self.parents, self.sd, self.pivots = first, parents, sd, pivots
        # How far a group's effect falls when its parents' random part rises by 1.
        self.lift = sd[0] * totals / pivots
        self.rest = parents.factorise(sd[1:], totals / pivots)
        self.log_det = float(np.log(pivots).sum() + self.rest.log_det)

    def solve(self, right: Array) -> Array:
        own, others = right[: len(self.pivots)], right[len(self.pivots) :]
        others = self.rest.solve(others - self.parents.gather(self.sd[1:], self.lift * own))
        own = own / self.pivots - self.lift * self.parents.spread(self.sd[1:], others)
        return np.concatenate([own, others])

    def inverse(self) -> Inverse:
        variances, covariances = self.rest.inverse()
        inherited = self.sd[1:] @ covariances  # the variance of the parents' random part
        by_group = np.vstack([self.sd[0] - self.lift * inherited, covariances]) / self.pivots
        own = 1 / self.pivots + self.lift**2 * inherited
        return Inverse(np.concatenate([own, variances]), by_group[:, self.first])


class _Cells:
    """The pairs that occur of a group in the first grouping and a group in another.

    Attributes
    ----------
    rows, columns : (n_cells,), the two groups, sorted.
    of_row : (n_other_groupings, n_rows), the cells that each row of the table is in.
    """

    def __init__(self, first: Array, others: Groups) -> None:
        self.first, self.others = first, others
        self.shape = (int(first.max()) + 1, others.n_effects)
        check_size(
            4.0 * others.n_effects**2,
            f"Crossing the largest grouping with {others.n_effects:,} other groups",
            "Use fewer groupings, or merge rare groups.",
        )
        cells, of_row = np.unique(first * others.n_effects + others.index, return_inverse=True)
        self.of_row = of_row.reshape(others.index.shape)
        self.rows, self.columns = np.divmod(cells, others.n_effects)
        self.starts = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))

    def matrix(self, values: Array) -> Array | sparse.csr_array:
        """Return the matrix that has one value in each cell."""
        if len(values) < DENSE_SHARE * self.shape[0] * self.shape[1]:
            return sparse.csr_array((values, self.columns, self.starts), shape=self.shape)
        matrix = np.zeros(self.shape)
        matrix[self.rows, self.columns] = values
        return matrix


class _Crossed:
    """H = [[D, D lift], [lift' D, C]], through the Schur complement C - lift' D lift."""

    def __init__(self, cells: _Cells, sd: Array, weights: Array, pivots: Array) -> None:
        self.cells, self.sd, self.pivots = cells, sd, pivots
        border = np.bincount(cells.of_row.ravel(), np.outer(sd[0] * sd[1:], weights).ravel())
        self.lift_cells = border / pivots[cells.rows]
        self.lift = cells.matrix(self.lift_cells)
        schur = dense(self.lift.T @ scale_rows(self.lift, -pivots))
        index = cells.others.index
        for a, b in zip(*np.tril_indices(len(index)), strict=True):
            np.add.at(schur, (index[a], index[b]), sd[1 + a] * sd[1 + b] * weights)
        schur[np.diag_indices_from(schur)] += 1
        self.root = linalg.cholesky(schur, lower=True, overwrite_a=True, check_finite=False)
        self.log_det = float(np.log(pivots).sum() + 2 * np.log(np.diag(self.root)).sum())

    def solve(self, right: Array) -> Array:
        own, others = right[: len(self.pivots)], right[len(self.pivots) :]
        others = linalg.cho_solve((self.root, True), others - own @ self.lift, check_finite=False)
        return np.concatenate([own / self.pivots - self.lift @ others, others])

    def inverse(self) -> Inverse:
        cells, index = self.cells, self.cells.others.index
        corner = linalg.lapack.dpotri(self.root, lower=True)[0]
        corner = np.ascontiguousarray(corner + np.tril(corner, -1).T)
        # The inverse's border, -lift @ corner, is dense, but is needed only in the cells.
        border = np.empty(len(cells.rows))
        for block in row_blocks(*cells.shape):
            held = slice(cells.starts[block.start], cells.starts[block.stop])
            product = self.lift[block] @ corner
            border[held] = -product[cells.rows[held] - block.start, cells.columns[held]]
        own = 1 / self.pivots - np.bincount(cells.rows, border * self.lift_cells)
        with_first = np.vstack([own[cells.first], border[cells.of_row]])
        with_others = [
            self.sd[0] * by_first + self.sd[1:] @ corner[effects, index]
            for effects, by_first in zip(index, with_first[1:], strict=True)
        ]
        covariances = np.vstack([self.sd @ with_first, *with_others])
        return Inverse(np.concatenate([own, np.diag(corner)]), covariances)
