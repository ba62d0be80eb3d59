"""Which inputs a net gets from each column of an encoded table. `_neural.layout` fits it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.blocks import dense
from .._utils.records import stored_as
from .._utils.types import Array, Matrix, is_sparse
from .scaling import Scaler
from .timeline import Timeline


@stored_as("layout")
class Layout(NamedTuple):
    """Dense inputs, and rows of a table of learnt vectors, which are summed.

    The dense inputs are, in this order: the numbers, indicators of missing numbers and of
    categories, the cycles' sines and cosines, and an indicator that each date is hidden.

    Attributes
    ----------
    dense, sparse : the positions in X of the ordinary columns, and of those that are
        mostly 0 if there are many such. The other positions count within ``dense``.
    numbers : the columns that are no categories.
    missing : those among them that have an indicator of their missing values.
    indicated, codes : for each category with an indicator, its column and its code.
    timed, periods : for each calendar cycle, its column and its length in days.
    embedded, starts : the columns whose categories have vectors, and the row in the table
        of each one's code -1. The last start is that of the ``sparse`` columns.
    factors : for each of the ``sparse`` columns, what multiplies its entries; 0 if it had none.
    term_sources : for each of the last columns, which are terms, the column of their text.
    timeline : the dates that are not extrapolated, if there are any.
    """

    dense: Array
    sparse: Array
    numbers: Array
    missing: Array
    indicated: Array
    codes: Array
    timed: Array
    periods: Array
    embedded: Array
    starts: Array
    factors: Array
    term_sources: Array = np.zeros(0, dtype=np.intp)
    timeline: Timeline | None = None

    @property
    def n_inputs(self) -> int:
        n_dates = 0 if self.timeline is None else len(self.timeline.columns)
        n_indicators = len(self.missing) + len(self.codes) + n_dates
        return len(self.numbers) + n_indicators + 2 * len(self.periods)

    @property
    def n_vectors(self) -> int:
        return int(self.starts[-1]) + len(self.sparse)

    @property
    def number_columns(self) -> Array:
        """Return the positions in X of the ``numbers``."""
        return self.dense[self.numbers]

    def dense_columns(self, block: Matrix) -> Array:
        """Return the ``dense`` columns as an array."""
        return dense(block[:, self.dense] if len(self.sparse) else block)

    def dates(self, X: Matrix) -> Array:
        """Return the columns of the ``timeline``."""
        assert self.timeline is not None
        return dense(X[:, self.dense[self.numbers[self.timeline.columns]]])

    def inputs(self, block: Matrix, scaler: Scaler | None, hide_below: float = 0.5) -> Array:
        """Return the dense inputs, shaped (rows, n_inputs).

        A date beyond the range stands at its end, or is hidden if it weighs under ``hide_below``.
        """
        X, timeline = self.dense_columns(block), self.timeline
        numbers = X if len(self.numbers) == len(self.dense) else X[:, self.numbers]
        if timeline is not None:
            days = numbers[:, timeline.columns]
            hidden, numbers = timeline.weights(days) < hide_below, numbers.copy()
            numbers[:, timeline.columns] = timeline.clamp(days)
        parts = [np.where(np.isnan(numbers), 0, numbers) if scaler is None else scaler(numbers)]
        if len(self.missing):
            parts.append(np.isnan(X[:, self.missing]))
        if len(self.codes):
            parts.append(X[:, self.indicated] == self.codes)
        if len(self.periods):
            angles = X[:, self.timed] * (2 * np.pi / self.periods)
            parts += [np.where(np.isnan(angles), 0, wave(angles)) for wave in (np.sin, np.cos)]
        if timeline is not None:
            parts[0][:, timeline.columns] = np.where(hidden, 0, parts[0][:, timeline.columns])
            parts.append(hidden)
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
    # A missing value counts as the usual value, 0.
    return np.arcsinh(np.nan_to_num(values).clip(-1e100, 1e100) * factors)
