"""Robust scaling of a net's inputs, with soft clipping of wild values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.records import stored_as
from .._utils.types import Array, Matrix

# Scaled values approach this smoothly, and never pass it.
CLIP = 3.0
# Rows that are enough for quartiles.
SAMPLE = 20_000


@stored_as("scaler")
class Scaler(NamedTuple):
    """Each column's median, the inverse of its spread, and if it has over two values.

    A constant column has the factor 0, since the net learns nothing about it. X with
    more than two dimensions counts as one column.
    """

    centre: Array
    factor: Array
    graded: Array

    def __call__(self, X: Matrix) -> Array:
        X = X.toarray() if sparse.issparse(X) else X
        with np.errstate(over="ignore"):
            z = np.clip(np.clip(X - self.centre, -1e300, 1e300) * self.factor, -1e100, 1e100)
        return z / np.sqrt(1 + (z / CLIP) ** 2)

    def completed(self, other: "Scaler") -> "Scaler":
        """Take over the scaling of the columns that have been constant so far."""
        unknown = (self.factor == 0) & (other.factor > 0)
        return self._replace(
            centre=np.where(unknown, other.centre, self.centre),
            factor=np.where(unknown, other.factor, self.factor),
        )


def fit_scaler(X: Matrix, weights: Array | None) -> Scaler:
    """Measure each column."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    centre, factor, graded = zip(
        *(_measure(*column) for column in _columns(X, weights)), strict=True
    )
    return Scaler(np.array(centre), np.array(factor), np.array(graded))


def _columns(X: Matrix, weights: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each column's values with their weights."""
    if sparse.issparse(X):
        X, total = sparse.csc_array(X), weights.sum()
        for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
            values, stored = X.data[start:stop], weights[X.indices[start:stop]]
            if len(values) < len(weights):
                values, stored = (
                    np.append(values, 0),
                    np.append(stored, max(total - stored.sum(), 0)),
                )
            yield values, stored
        return
    size = SAMPLE if X.ndim == 2 else 1 + 10 * SAMPLE // X[0].size
    rows = np.random.default_rng(0).choice(len(X), min(len(X), size), replace=False)
    sample = X[rows]
    if X.ndim > 2:
        yield sample.ravel(), np.repeat(weights[rows], X[0].size)
        return
    for column, sampled in zip(X.T, sample.T, strict=True):
        varies = sampled.min() < sampled.max()
        yield (sampled, weights[rows]) if varies else (column, weights)


def _measure(values: Array, weights: Array) -> tuple[float, float, bool]:
    values = values.astype(float)
    low, centre, high = _quantiles(values, weights, [0.25, 0.5, 0.75])
    if (values == centre).all():
        return centre, 0.0, False
    graded = bool(((values > values.min()) & (values < values.max())).any())
    spread = (high - low) / 1.35  # the standard deviation, if the column is normal
    if not (graded and spread):
        # Indicators and mostly constant columns: the usual departure from the median.
        away = values != centre
        (spread,) = _quantiles(np.abs(values[away] - centre), weights[away], [0.5])
    return centre, 1 / spread, graded


def _quantiles(values: Array, weights: Array, shares: list[float]) -> Array:
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    # The margin settles exact ties the same way however the weights are scaled.
    return values[order[np.searchsorted(reached, np.multiply(shares, reached[-1] * (1 - 1e-9)))]]
