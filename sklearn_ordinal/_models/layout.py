"""Which inputs a net gets from each column of an encoded table. `_neural.layout` fits it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.records import stored_as
from .._utils.types import Array, Matrix, is_sparse
from .scaling import Scaler


@stored_as("layout")
class Layout(NamedTuple):
    """Dense inputs, and rows of a table of learnt vectors, which are summed.

    The dense inputs are the numbers, the gaps' indicators, the categories' indicators,
    and the cycles' sines and cosines, in that order.

    Attributes
    ----------
    dense, sparse : the positions in X of the ordinary columns, and of those that are
        mostly 0 if there are many such. The other positions count within ``dense``.
    numbers : the columns that are no categories.
    gaps : those among them that have an indicator of their gaps.
    indicated, codes : for each category with an indicator, its column and its code.
    timed, periods : for each calendar cycle, its column and its length in days.
    embedded, starts : the columns whose categories have vectors, and the row in the table
        of each one's code -1. The last start is that of the ``sparse`` columns.
    factors : for each of the ``sparse`` columns, what multiplies its entries; 0 if it had none.
    term_sources : for each of the last columns, which are terms, the column of their text.
    """

    dense: Array
    sparse: Array
    numbers: Array
    gaps: Array
    indicated: Array
    codes: Array
    timed: Array
    periods: Array
    embedded: Array
    starts: Array
    factors: Array
    term_sources: Array = np.zeros(0, dtype=np.intp)

    @property
    def n_inputs(self) -> int:
        return len(self.numbers) + len(self.gaps) + len(self.codes) + 2 * len(self.periods)

    @property
    def n_vectors(self) -> int:
        return int(self.starts[-1]) + len(self.sparse)

    def dense_columns(self, block: Matrix) -> Array:
        """Return the ``dense`` columns as an array."""
        block = block[:, self.dense] if len(self.sparse) else block
        return block.toarray() if is_sparse(block) else block

    def inputs(self, block: Matrix, scaler: Scaler | None) -> Array:
        """Return the dense inputs, shaped (rows, n_inputs)."""
        X = self.dense_columns(block)
        numbers = X if len(self.numbers) == len(self.dense) else X[:, self.numbers]
        parts = [np.where(np.isnan(numbers), 0, numbers) if scaler is None else scaler(numbers)]
        if len(self.gaps):
            parts.append(np.isnan(X[:, self.gaps]))
        if len(self.codes):
            parts.append(X[:, self.indicated] == self.codes)
        if len(self.periods):
            angles = X[:, self.timed] * (2 * np.pi / self.periods)
            parts += [np.where(np.isnan(angles), 0, wave(angles)) for wave in (np.sin, np.cos)]
        return np.concatenate([part.astype(float) for part in parts], axis=1)

    def slots(self, block: Matrix) -> Array:
        """Return the table's row for each ``embedded`` cell, shaped (rows, n_embedded)."""
        return self.dense_columns(block)[:, self.embedded].astype(np.intp) + (self.starts[:-1] + 1)

    def entries(self, block: Matrix) -> Matrix:
        """Return the weights of the ``sparse`` columns' vectors, as (rows, n_sparse) in CSR."""
        if not (is_sparse(block) or isinstance(block, np.ndarray)):  # a row being exported
            return _squash(block[:, self.sparse], self.factors)
        entries = sparse.csr_array(block[:, self.sparse], dtype=float)
        entries.data = _squash(entries.data, self.factors[entries.indices])
        return entries


def _squash(values: Array, factors: Array) -> Array:
    # A gap counts as the usual value, 0.
    return np.arcsinh(np.nan_to_num(values).clip(-1e100, 1e100) * factors)
