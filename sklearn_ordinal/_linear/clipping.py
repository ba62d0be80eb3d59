"""Winsorising gross outliers, such as 999999 for a missing value.

A misclassified row's loss grows linearly with its score, so one such value could pull its column's
coefficient to 0. Once clipped, it is still extreme enough to decide its own row's prediction.
"""

from functools import partial

import numpy as np

from .._data.rows import Block, Rows, column_sums
from .._utils.types import Array, is_sparse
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
