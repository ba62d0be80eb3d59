"""Which rows each member holds out, with no copy of them left in its training."""

import numpy as np

from .._data.copies import MAX_CHANCE, leading_columns, row_hashes, twins_by_chance
from .._utils.types import Array, Matrix

Rows = tuple[Matrix, Array, Array | None]

# Below this share of distinct rows in some class, copies mislead early stopping. A
# bootstrap sample has 63%. Real tables with fewer copies have them among new rows too.
MIN_DISTINCT = 0.75
# After resampling or a join, counts of copies vary at most as geometric ones, by m (m - 1) for a
# mean of m. From this many times that, a few rows are common, and will be among new rows too.
MAX_DISPERSION = 2
# Up to this many rows are sorted, so that their order does not matter.
TINY = 64


def merge_copies(X: Matrix, y: Array, weights: Array | None) -> Rows:
    """Return the rows with copies merged into weights, unless they repeat by chance.

    Rows that repeat by chance are separate observations, and new rows will repeat them too.
    """
    _, first, group, counts = np.unique(
        row_hashes(X), return_index=True, return_inverse=True, return_counts=True
    )
    totals = np.bincount(y)
    distinct, squares = (np.bincount(y[first], counts**k, len(totals)) for k in (0, 2))
    mean, square = np.array([totals, squares]) / np.maximum(distinct, 1)
    even = square - mean**2 < MAX_DISPERSION * mean * (mean - 1)
    if (even & (distinct < MIN_DISTINCT * totals)).any():
        disputed = len(np.unique(group[y != y[first][group]]))
        if disputed < 0.2 * np.count_nonzero(counts > 1) and twins_by_chance(X, first) < MAX_CHANCE:
            _, first, group = np.unique(
                group * len(totals) + y, return_index=True, return_inverse=True
            )
            order = np.argsort(first)
            X, y, weights = X[first[order]], y[first[order]], np.bincount(group, weights)[order]
    if len(y) > TINY:
        return X, y, weights
    order = np.lexsort([*leading_columns(X).T[::-1], y])
    return X[order], y[order], np.ones(len(y)) if weights is None else weights[order]


def hold_out(
    y: Array, n_members: int, fraction: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each member's training and held-out rows, as two matrices.

    Each member holds out another stratified share, so every row trains some member.
    """
    shuffled = rng.permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    # One row of each class stays in training for all, even if it is the only one.
    first = np.diff(y[by_class], prepend=-1) != 0
    kept, spare = by_class[first], by_class[~first]
    size = min(int(np.ceil(fraction * len(y) - 1e-9)), len(spare))
    if not size:
        return np.tile(by_class, (n_members, 1)), np.empty((n_members, 0), dtype=np.intp)
    stride = len(spare) / size
    starts = np.arange(n_members)[:, None] * max(stride / n_members, 1) % stride
    held = (starts + stride * np.arange(size)).astype(np.intp)
    return np.array([np.append(kept, np.delete(spare, at)) for at in held]), spare[held]
