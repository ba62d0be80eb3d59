"""The range check with which nets before format 4 flatten their probabilities for far rows.

It is kept so that those nets predict as they did. Newer models have `Limits`.
"""

from typing import NamedTuple

import numpy as np

from .._utils.records import stored_as
from .._utils.types import Array, Matrix, is_sparse


@stored_as("support")
class Support(NamedTuple):
    """What the training rows spanned. X of more dimensions counts as flattened.

    Attributes
    ----------
    centre : the middle of each column's range.
    factor : the inverse of the range's width; 0 for categories and times, which have none.
    categorical : the positions of the columns of categories.
    most_blank : the largest share of a row's cells that were missing or rare categories.
    low, high, n_rows : the extremes and the number of rows.
    far : the distance beyond a column's range, in widths of that range, at which a row is as
        likely unfamiliar as not.
    blank : likewise, the share that a row lacks of the cells that training rows had.
    """

    centre: Array
    factor: Array
    categorical: Array
    most_blank: float
    low: Array
    high: Array
    n_rows: int
    far: float = 3.0
    blank: float = 0.6

    def log_odds(self, block: Matrix) -> Array:
        """Return the log-odds that each row is unfamiliar; minus infinity within the range."""
        if is_sparse(block) and block.shape[1] > len(self.centre):
            block = block[:, : len(self.centre)].toarray()  # less the terms of free text
        beyond = np.maximum(self._farthest(block) - 0.5, 0) / self.far
        blank = _blank_share(block, self.categorical) - self.most_blank
        blank = np.maximum(blank, 0) / max(1 - self.most_blank, 1e-9) / self.blank
        with np.errstate(divide="ignore"):
            return np.log(np.minimum(beyond, 1e6) ** 4 + blank**12)

    def _farthest(self, block: Matrix) -> Array:
        """Return each row's largest distance from a column's centre, in ranges."""
        if not is_sparse(block):
            return self._distances(_flat(block), slice(None)).max(axis=1)
        # A cell that is not stored is far only in a column that was never near 0.
        offset = np.flatnonzero(np.abs(self.centre) * self.factor > 0.5)
        farthest = self._distances(block[:, offset].toarray(), offset).max(axis=1, initial=0)
        rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
        np.maximum.at(farthest, rows, self._distances(block.data, block.indices))
        return farthest

    def _distances(self, values: Array, columns: Array | slice) -> Array:
        distances = np.abs(values - self.centre[columns]) * self.factor[columns]
        return np.where(np.isnan(distances), 0, distances)


def _blank_share(block: Matrix, categorical: Array) -> Array:
    """Return the share of each row's cells that are missing, or rare or unseen categories."""
    block = _flat(block)
    count = (block != block).sum(axis=1)
    if len(categorical):
        count = count + (block[:, categorical] < 0).sum(axis=1)
    return count / block.shape[1]


def _flat(block: Matrix) -> Matrix:
    return block if block.ndim == 2 else block.reshape(len(block), -1)
