"""Scaling a net's numbers: by their quartiles with a soft clip, and by their ranks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from .._utils.blocks import dense
from .._utils.records import stored_as
from .._utils.types import Array, Matrix, is_sparse

# Scaled values stay within this bound, so that no outlier dominates a layer's inputs. The soft
# clip and its bound are RealMLP's (Holzmüller et al., 2024).
CLIP = 3.0
# Quantiles come from at most this many rows: a median's rank is then right to about 0.4%.
SAMPLE = 20_000
# A column's ranks are interpolated between these quantiles, from 0.5% to 99.5%. They are evenly
# spaced in normal scores, and so closer in the tails.
LEVELS = ndtr(np.linspace(-2.6, 2.6, 14))


@stored_as("scaler")
class Scaler(NamedTuple):
    """A bounded, non-decreasing map of each column. A missing value counts as the median.

    X with more than two dimensions counts as one column, and has no knots.

    Attributes
    ----------
    centre, factor : the median, and the inverse of the spread. A constant column has the
        factor 0, since the net learns nothing about it.
    graded : whether the column has over two values.
    knots, scores : some quantiles of the standardised column, and their normal scores,
        shaped (n_knots, n_columns). Only ``graded`` columns use them.
    clip : values scaled by the quartiles approach this smoothly, and never pass it.
    rank_share : the ranks' part in a scaled value. They resolve a long tail, which the clip
        flattens.
    """

    centre: Array
    factor: Array
    graded: Array
    knots: Array | None = None
    scores: Array | None = None
    clip: float = CLIP
    rank_share: float = 0.5

    def __call__(self, X: Matrix) -> Array:
        X = dense(X)
        with np.errstate(over="ignore"):
            z = np.clip(np.clip(X - self.centre, -1e300, 1e300) * self.factor, -1e100, 1e100)
        z = np.where(np.isnan(z), 0, z)
        clipped = z / np.sqrt(1 + (z / self.clip) ** 2)
        if self.knots is None or self.scores is None:
            return clipped
        low, high = self.knots[:-1], self.knots[1:]
        slopes = (self.scores[1:] - self.scores[:-1]) / np.maximum(high - low, 1e-100)
        rises = np.maximum(z[:, None], low)
        np.minimum(rises, high, out=rises)
        rises -= low
        rises *= slopes
        ranked = self.scores[0] + rises.sum(axis=1)
        return clipped + self.rank_share * self.graded * (ranked - clipped)

    def completed(self, other: "Scaler") -> "Scaler":
        """Take over the scaling of the columns that have been constant so far."""
        unknown = (self.factor == 0) & (other.factor > 0)
        pairs: Any = zip(self[:5], other[:5], strict=True)
        fields: Any = [None if old is None else np.where(unknown, new, old) for old, new in pairs]
        return Scaler._make([*fields, *self[5:]])


def fit_scaler(X: Matrix, weights: Array | None) -> Scaler:
    """Measure each column."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    measured = [_measure(*column) for column in _columns(X, weights)]
    if not measured:
        return Scaler(np.zeros(0), np.zeros(0), np.zeros(0, dtype=bool))
    fields = [np.array(field).T for field in zip(*measured, strict=True)]
    return Scaler(*fields[: 3 if X.ndim > 2 else None])  # type: ignore[arg-type]


def _columns(X: Matrix, weights: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each column's values with their weights."""
    if is_sparse(X):
        X, total = sparse.csc_array(X), weights.sum()
        for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
            values, stored = X.data[start:stop], weights[X.indices[start:stop]]
            if len(values) < len(weights):
                values = np.append(values, 0)
                stored = np.append(stored, max(total - stored.sum(), 0))
            yield values, stored
        return
    size = SAMPLE if X.ndim == 2 else 1 + 10 * SAMPLE // X[0].size
    rows = np.random.default_rng(0).choice(len(X), min(len(X), size), replace=False)
    sample = X[rows]
    if X.ndim > 2:
        yield sample.ravel(), np.repeat(weights[rows], X[0].size)
        return
    for column, sampled in zip(X.T, sample.T, strict=True):
        varies = np.fmin.reduce(sampled) < np.fmax.reduce(sampled)
        yield (sampled, weights[rows]) if varies else (column, weights)


def _measure(values: Array, weights: Array) -> tuple[float, float, bool, Array, Array]:
    """Return one column's fields of a `Scaler`."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values, weights, flat = values[order].astype(float), weights[order], np.zeros(len(LEVELS))
    if not len(values) or values[0] == values[-1]:
        return values[0] if len(values) else 0.0, 0.0, False, flat, flat
    low, centre, high = _quantiles(values, weights, [0.25, 0.5, 0.75])
    graded = bool(((values > values[0]) & (values < values[-1])).any())
    spread = (high - low) / 1.35  # the standard deviation, if the column is normal
    if not (graded and spread):
        # Indicators and mostly constant columns: the usual departure from the median.
        distances = np.abs(values - centre)
        away = np.argsort(distances)[np.count_nonzero(distances == 0) :]
        (spread,) = _quantiles(distances[away], weights[away], [0.5])
    knots, below = _quantiles(values, weights, LEVELS), np.append(0, np.cumsum(weights))
    # Tied values share their mean rank.
    ranks = below[np.searchsorted(values, knots)] + below[np.searchsorted(values, knots, "right")]
    scores = ndtri(ranks / (2 * below[-1])).clip(-CLIP, CLIP)
    with np.errstate(over="ignore"):
        return centre, 1 / spread, graded, ((knots - centre) / spread).clip(-1e100, 1e100), scores


def _quantiles(ascending: Array, weights: Array, shares: Array | list[float]) -> Array:
    cumulative = np.cumsum(weights)
    # The margin settles exact ties the same way however the weights are scaled.
    return ascending[np.searchsorted(cumulative, np.multiply(shares, cumulative[-1] * (1 - 1e-9)))]
