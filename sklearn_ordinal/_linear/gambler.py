"""The gambler's loss on a linear model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _kernel
from .._data.rows import Block, Fused, Rows, column_sums
from .._loss.gambler import Gambler, GamblerTerms
from .._optimize.hessian import Hessian
from .._utils.blocks import dense, row_blocks
from .._utils.types import Array
from .columns import Moments
from .proportional import count_moved


class GamblerSums(NamedTuple):
    """The loss and its derivatives, for m outputs and p features.

    Attributes
    ----------
    by_intercept, by_coef : the gradient for the centred columns; (m,) and (m, p).
    hessian : that for the standardised columns, if wanted; m (p + 1) on each side.
    """

    loss: float
    by_intercept: Array
    by_coef: Array
    hessian: Array | None = None


@dataclass(frozen=True)
class GamblerLoss:
    """The mean of a `Gambler`'s loss, as an `Objective`.

    The parameters are, for each output, an intercept and standardised coefficients.
    """

    rows: Rows
    columns: Moments
    n_outputs: int
    gambler: Gambler

    @property
    def _units(self) -> Array:
        sd = self.columns.sd
        return np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)

    def linear(self, x: Array) -> tuple[Array, Array]:
        """Return coefficients and intercepts for the centred columns."""
        table = x.reshape(self.n_outputs, -1)
        coef = table[:, 1:] * self._units
        return coef, table[:, 0] - coef @ self.columns.mean

    def standardised(self, coef: Array, intercept: Array) -> Array:
        """Invert `linear`."""
        at_mean = intercept + coef @ self.columns.mean
        return np.column_stack([at_mean, coef * self.columns.sd]).ravel()

    def _sums(self, x: Array, *standard: Array) -> GamblerSums:
        arguments = self.gambler, *self.linear(x), standard
        plain, compiled = partial(_block_sums, *arguments), partial(_compiled_sums, *arguments)
        return self.rows.mean(Fused(plain, compiled))

    def _gradient(self, sums: GamblerSums) -> Array:
        by_coef = (sums.by_coef - np.outer(sums.by_intercept, self.columns.mean)) * self._units
        return np.column_stack([sums.by_intercept, by_coef]).ravel()

    def gradient(self, x: Array) -> tuple[float, Array]:
        sums = self._sums(x)
        return sums.loss, self._gradient(sums)

    def curvature(self, x: Array) -> tuple[float, Array, Hessian]:
        sums = self._sums(x, self.columns.mean, self._units)
        assert sums.hessian is not None
        return sums.loss, self._gradient(sums), Hessian.full(sums.hessian)

    def moves(self, x: Array, step: Array, by: float) -> bool:
        coef, intercept = self.linear(step)
        if np.abs(intercept).max() > by:
            return True
        return bool(self.rows.mean(partial(count_moved, coef.T, by)))


def _compiled_sums(
    gambler: Gambler,
    coef: Array,
    intercept: Array,
    standard: tuple[Array, ...],
    block: Block,
    centre: Array,
) -> GamblerSums:
    """Compute `_block_sums` by the kernel, which puts the intercept last and scales no column."""
    (X, y, weights), mean = block, standard[0] if standard else np.zeros(len(centre))
    table = np.column_stack([coef, intercept + coef @ mean])
    loss, gradient, blocks = _kernel.passes.gambler_sums(
        X, centre + mean, y, weights, table, *gambler, bool(standard)
    )
    by_intercept = gradient[:, -1]
    sums = GamblerSums(loss, by_intercept, gradient[:, :-1] + np.outer(by_intercept, mean))
    if not standard:
        return sums
    units, below = np.append(1, standard[1]), np.tril_indices(len(coef), -1)
    blocks = np.roll(blocks, 1, axis=(2, 3)) * np.outer(units, units)
    blocks[below[::-1]] = blocks[below]
    return sums._replace(hessian=blocks.swapaxes(1, 2).reshape(table.size, table.size))


def _block_sums(
    gambler: Gambler, coef: Array, intercept: Array, standard: tuple[Array, ...], block: Block
) -> GamblerSums:
    """Sum over one block. ``standard`` is empty, or asks for the Hessian too.

    It then holds the columns' means, and the factors that standardise them.
    """
    scores = np.ascontiguousarray(coef @ block.X.T) + intercept[:, None]
    terms = gambler.terms(scores, block.y)
    by_score = block.weigh(gambler.gradient(terms, block.y))
    sums = GamblerSums(
        block.weigh(terms.loss).sum(), by_score.sum(axis=1), column_sums(block.X, by_score)
    )
    if not standard:
        return sums
    mean, units = standard
    size = len(coef) * (len(mean) + 1)
    weights, hessian = block.row_weights, np.zeros((size, size))
    for rows in row_blocks(len(weights), size):
        Z = np.column_stack([np.ones_like(weights[rows]), (dense(block.X[rows]) - mean) * units])
        second = gambler.hessian(GamblerTerms(*(part[..., rows] for part in terms)), block.y[rows])
        hessian += _hessian(Z, (part * weights[rows] for part in second), len(coef))
    return sums._replace(hessian=hessian)


def _hessian(Z: Array, second: Iterable[Array], n_outputs: int) -> Array:
    """Sum, over rows, the Kronecker products of the scores' Hessian with z z'."""
    n_rows, width = Z.shape
    columns = np.ascontiguousarray(Z.T)
    hessian = np.empty((n_outputs, width, n_outputs, width))
    for j, weights in enumerate(second):
        scaled = (weights[:, None] * columns).reshape(-1, n_rows)
        hessian[: j + 1, :, j] = (scaled @ Z).reshape(j + 1, width, width)
        hessian[j, :, :j] = hessian[:j, :, j].swapaxes(0, 1)
    return hessian.reshape(n_outputs * width, -1)
