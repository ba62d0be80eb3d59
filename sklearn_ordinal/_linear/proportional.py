"""The likelihood of the linear cumulative-link model: the fast path."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import _kernel
from .._data.rows import Block, Fused, Rows, column_sums, gram
from .._loss import cumulative
from .._loss.cutpoints import Structure
from .._loss.links import Link, Terms
from .._optimize.hessian import Hessian
from .._utils.blocks import dense
from .._utils.types import Array, Matrix

# Up to this many cutpoints the Hessian is dense, which needs fewer calls; beyond, it is banded,
# which takes linear time. The exact number is a convention.
MAX_DENSE_CUTPOINTS = 64


class ProportionalSums(NamedTuple):
    """The loss and its derivatives, for m cutpoints and p features.

    Attributes
    ----------
    by_cutpoint, by_coef : the gradient; (m,) and (p,).
    band, border, corner : the parts of a `Hessian`, if wanted; (2, m), (m, p) and (p, p).
    """

    loss: float
    by_cutpoint: Array
    by_coef: Array
    band: Any = None
    border: Any = None
    corner: Any = None


class ProportionalLikelihood:
    """The mean of -log(F(t_y - x'b) - F(t_{y-1} - x'b)), as an `Objective`.

    The parameters are the structure's, then b.
    """

    def __init__(self, rows: Rows, link: Link, structure: Structure) -> None:
        self.rows, self.link, self.structure = rows, link, structure
        self._cutpoints, self._coef = slice(structure.size), slice(structure.size, None)

    def _sums(self, x: Array, *, hessian: bool) -> ProportionalSums | None:
        """Return None unless the cutpoints are finite and increasing."""
        cutpoints, coef = self.structure.cutpoints(x[self._cutpoints]), x[self._coef]
        ordered = (cutpoints[1:] > cutpoints[:-1]).all()
        if not (ordered and -np.inf < cutpoints[0] and cutpoints[-1] < np.inf):
            return None
        plain = partial(_block_sums, self.link, cutpoints, coef, hessian)
        if self.link.name not in ("logit", "probit"):
            return self.rows.mean(plain)
        compiled = partial(_compiled_sums, self.link, cutpoints, coef, hessian)
        return self.rows.mean(Fused(plain, compiled))

    def _gradient(self, sums: ProportionalSums) -> Array:
        return np.concatenate([self.structure.gather(sums.by_cutpoint), sums.by_coef])

    def gradient(self, x: Array) -> tuple[float, Array]:
        if (sums := self._sums(x, hessian=False)) is None:
            return np.inf, x
        return sums.loss, self._gradient(sums)

    def curvature(self, x: Array) -> tuple[float, Array, Hessian]:
        if (sums := self._sums(x, hessian=True)) is None:
            return np.inf, x, Hessian.full(np.empty((0, 0)))
        if self.structure.flexible and self.structure.size > MAX_DENSE_CUTPOINTS:
            return sums.loss, self._gradient(sums), Hessian(sums.band, sums.border, sums.corner)
        return sums.loss, self._gradient(sums), Hessian.full(self._dense_hessian(sums))

    def _dense_hessian(self, sums: ProportionalSums) -> Array:
        """Return the Hessian by the structure's parameters and the coefficients."""
        cutpoints, coef = self._cutpoints, self._coef
        # The tridiagonal block times the basis, without forming that block.
        diagonal, subdiagonal = sums.band[0, :, None], sums.band[1, :-1, None]
        product = diagonal * self._basis
        product[1:] += subdiagonal * self._basis[:-1]
        product[:-1] += subdiagonal * self._basis[1:]
        matrix = np.empty((self.structure.size + self.rows.shape[1],) * 2)
        matrix[cutpoints, cutpoints] = self.structure.gather(product)
        matrix[cutpoints, coef] = self.structure.gather(sums.border)
        matrix[coef, cutpoints], matrix[coef, coef] = matrix[cutpoints, coef].T, sums.corner
        return matrix

    @cached_property
    def _basis(self) -> Array:
        """Return the cutpoints' derivatives by the structure's parameters."""
        return self.structure.spread(np.eye(self.structure.size))

    def moves(self, x: Array, step: Array, by: float) -> bool:
        shifts = self.structure.spread(step[self._cutpoints])
        gaps = np.diff(self.structure.cutpoints(x[self._cutpoints]))
        if np.abs(shifts).max() > by or (np.abs(np.diff(shifts)) > by * gaps).any():
            return True
        arguments = step[self._coef], by
        count = Fused(partial(count_moved, *arguments), partial(_compiled_count, *arguments))
        return bool(self.rows.mean(count))


def count_moved(step: Array, by: float, block: Block) -> int:
    """Count the scores that a change of coefficients moves by more than ``by``."""
    return int(np.count_nonzero(np.abs(block.X @ step) > by))


def _compiled_count(step: Array, by: float, block: Block, centre: Array) -> int:
    return _kernel.passes.count_moved(block.X, centre, step, by)


def _compiled_sums(
    link: Link, cutpoints: Array, coef: Array, hessian: bool, block: Block, centre: Array
) -> ProportionalSums:
    X, y, weights = block
    tail = _kernel.normal_tail() if link.name == "probit" else None
    sums = _kernel.passes.cumulative_sums(X, centre, y, weights, cutpoints, coef, tail, hessian)
    return ProportionalSums(*sums)


def _block_sums(
    link: Link, cutpoints: Array, coef: Array, hessian: bool, block: Block
) -> ProportionalSums:
    """Sum the loss and its derivatives over one block."""
    X, y, n_levels = block.X, block.y, len(cutpoints) + 1
    ends = cumulative.interval(cutpoints, y, X @ coef)
    found = [block.weigh(part) for part in (link.terms if hessian else link.gradient)(*ends)]
    log_p, upper, lower = found[:3]
    slopes = cumulative.gradient(y, n_levels, upper, lower)
    sums = ProportionalSums(-log_p.sum(), slopes.cutpoints, column_sums(X, slopes.latent))
    if not hessian:
        return sums
    terms = Terms(*found)
    curvature = terms.curvature_upper + terms.curvature_lower
    if link.log_concave:
        curvature = np.maximum(curvature, 0)  # only rounding takes it below
    return sums._replace(
        band=cumulative.cutpoint_hessian(y, n_levels, terms),
        border=-_by_edge(X, y, terms.curvature_lower, terms.curvature_upper, n_levels)[1:-1],
        corner=gram(X, curvature),
    )


def _by_edge(X: Matrix, y: Array, lower: Array, upper: Array, n_levels: int) -> Array:
    """Add each row of X, with two weights, to the sums of its level's two edges."""
    n_rows = len(y)
    # With few levels, a dense product of mostly zeros costs less than building a sparse matrix.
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
