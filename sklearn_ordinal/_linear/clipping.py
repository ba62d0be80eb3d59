"""Winsorising gross outliers, such as 999999 for a missing value.

A misclassified row's loss grows linearly with its score, so one such value could pull its column's
coefficient to 0. Once clipped, it is still extreme enough to decide its own row's prediction.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._data.rows import Block, Rows, column_sums
from .._utils.blocks import Sums
from .._utils.types import Array, Matrix, is_sparse
from .columns import Moments

# A cell is clipped at sqrt(n_rows) standard deviations of the column's other cells, where it alone
# has as much variance as all of them; but at no fewer and no more than these.
SPAN = 10, 30


def find_limits(rows: Rows, columns: Moments, trimmed: Array) -> Array | None:
    """Return the centred columns' lower and upper limits, or None if no cell needs one.

    The other arguments are the results of `trimmed_moments`.
    """
    if not trimmed.any():
        return None
    spans = (
        np.array([[-1], [1]])
        * np.clip(rows.shape[0] ** 0.5, *SPAN)
        * np.where(trimmed, columns.sd, np.inf)
    )
    needed = rows.mean(partial(_count_clipped, columns.mean + spans)) > 0
    return columns.mean + spans * np.where(needed, 1, np.inf) if needed.any() else None


def _clip(limits: Array, X: Matrix) -> Matrix:
    if not is_sparse(X):
        return np.clip(X, *limits)
    X = X.copy()
    X.data = X.data.clip(*limits[:, X.indices])
    return X


def _count_clipped(limits: Array, block: Block) -> Array:
    return column_sums(_clip(limits, block.X) != block.X, block.weigh(np.ones(len(block.y))))


class ClippedRows(Rows):
    """Rows whose cells are kept within limits."""

    def __init__(self, rows: Rows, limits: Array) -> None:
        self.shape, self.total, self.centre = rows.shape, rows.total, rows.centre
        self._rows, self._limits = rows, limits

    def mean(self, function: Callable[[Block], Sums]) -> Sums:
        return self._rows.mean(partial(_on_clipped, self._limits, function))


def _on_clipped(limits: Array, function: Callable[[Block], Sums], block: Block) -> Sums:
    return function(block._replace(X=_clip(limits, block.X)))
