"""Which rows each member holds out for early stopping, with none of their group in its training."""

import numpy as np

from .._data.copies import MIN_PATTERNS, find_duplicates, leading_columns
from .._utils.types import Array, Matrix

Rows = tuple[Matrix, Array, Array | None]

# Below this share of distinct rows in some class, duplicates mislead early stopping. A
# bootstrap sample has 63%. Real tables with fewer duplicates have them among new rows too.
MIN_DISTINCT = 0.75
# A row that occurs over 10 times as often as the average one also recurs among new rows, and is not
# treated as a duplicate. The factor is a convention, far beyond a bootstrap sample's counts.
POPULAR = 10
# A table of at most this number of rows is sorted, so that the fit does not depend on their order.
# The limit is a convention: the fewer the rows, the more it matters which are held out.
TINY = 64


def merge_duplicates(data: Rows, groups: Array | None) -> tuple[Rows, Array | None]:
    """Return the rows and their groups, which are their duplicates unless the user gave any.

    Duplicates that also share their label become one row with their total weight.
    """
    X, y, weights = data
    # A few rows that are each repeated a few times must train as their weights would.
    min_patterns = min(MIN_PATTERNS, 1 + len(y) // 10)
    if groups is None and (pattern := find_duplicates(X, y, min_patterns)) is not None:
        counts, totals = np.bincount(pattern), np.bincount(y)
        popular = (counts > POPULAR * counts.mean())[pattern]
        pattern = np.where(popular, len(y) + np.arange(len(y)), pattern)
        _, first, merged = np.unique(
            pattern * len(totals) + y, return_index=True, return_inverse=True
        )
        n_distinct = np.bincount(y, 1 / np.bincount(pattern)[pattern])  # in each class
        if (n_distinct < MIN_DISTINCT * totals).any():
            rows, weights = np.sort(first), np.bincount(merged, weights)[np.argsort(first)]
            X, y, groups = X[rows], y[rows], pattern[rows]
    if len(y) > TINY:
        return (X, y, weights), groups
    order = np.lexsort([*leading_columns(X).T[::-1], y])
    weights = np.ones(len(y)) if weights is None else weights[order]
    return (X[order], y[order], weights), None if groups is None else groups[order]


def hold_out(
    y: Array, n_members: int, fraction: float, rng: np.random.Generator, groups: Array | None = None
) -> tuple[Array, Array]:
    """Return each member's training and held-out rows, as two matrices.

    Each member holds out another stratified share, so every row trains some member.
    """
    if groups is not None and len(np.unique(groups)) < len(y):
        # A group counts as its rarest class, so that some group of a rare class always trains.
        rows = np.argsort(np.bincount(y)[y], kind="stable")
        names, first = np.unique(groups[rows], return_index=True)
        trained, unseen = (
            [rng.permutation(np.flatnonzero(np.isin(groups, names[own]))) for own in part]
            for part in hold_out(y[rows[first]], n_members, fraction, rng)
        )
        # Members take their steps together, so one with fewer rows repeats some.
        return _pad(trained), _pad(unseen)
    shuffled = rng.permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    # One row of each class stays in training for all, even if it is the only one.
    first = np.diff(y[by_class], prepend=-1) != 0
    kept, spare = by_class[first], by_class[~first]
    size = min(int(np.ceil(fraction * len(y) - 1e-9)), len(spare))
    if not size:
        return np.tile(by_class, (n_members, 1)), np.empty((n_members, 0), dtype=np.intp)
    # Systematic sampling of rows that are sorted by class, from another start for each member.
    stride = len(spare) / size
    starts = np.arange(n_members)[:, None] * max(stride / n_members, 1) % stride
    held = (starts + stride * np.arange(size)).astype(np.intp)
    return np.array([np.append(kept, np.delete(spare, at)) for at in held]), spare[held]


def _pad(parts: list[Array]) -> Array:
    return np.array([np.resize(part, max(map(len, parts))) for part in parts])
