"""Telling copies of a row from rows that are equal by chance.

In a table of few patterns, equal rows are natural and independent. Copies, as a join or an
oversampling makes them, share their label, and match in columns where chance would not.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from .._utils.blocks import row_blocks
from .._utils.types import Array, Matrix, is_sparse
from .features import Features
from .rows import dense

# Copies are told where so few of the repeated rows have several labels, among so many patterns.
MAX_DISPUTED, MIN_PATTERNS = 0.02, 30
# And where a row would expect so few twins by chance.
MAX_CHANCE = 0.1


def find_copies(X: object, codes: Array) -> Array | None:
    """Number the distinct rows from 0 if some have copies. ``codes`` number their labels."""
    if (cells := _comparable(X)) is None:
        return None
    _, first, pattern, counts = np.unique(
        row_hashes(cells), return_index=True, return_inverse=True, return_counts=True
    )
    if not MIN_PATTERNS < len(first) < len(codes):
        return None
    disputed = len(np.unique(pattern[codes != codes[first][pattern]]))
    if disputed > MAX_DISPUTED * np.count_nonzero(counts > 1):
        return None
    return pattern if twins_by_chance(cells, first) < MAX_CHANCE else None


def _comparable(X: Any) -> Matrix | None:
    """Return numbers that are equal where cells are, less any ID that each copy has got."""
    if not isinstance(X, Features):
        with suppress(ValueError, TypeError):  # documents, images, or rows in lists
            return _comparable(
                Features(np.asarray(X, dtype=getattr(X, "dtype", object)).reshape(len(X), -1))
            )
        return None
    if X.numbers.all() and (is_sparse(X.source) or X.shape[1] > 1000):
        return X.matrix()
    columns = []
    for j in range(X.shape[1]):
        with suppress(TypeError, ValueError):  # cells such as lists
            column = X.column(j)
            cells = column.index + 0.0 if column.kind == "text" else column.numbers()
            if (cells != np.floor(cells)).any() or len(np.unique(cells)) < len(cells):
                columns.append(cells)
    return np.column_stack(columns) if columns else None


def row_hashes(X: Matrix) -> Array:
    """Return an integer for each row, the same whether X is sparse or dense."""
    width = int(np.prod(X.shape[1:]))
    keys = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) * 2 + 1

    def mixed(values: Array) -> Array:
        bits = (np.nan_to_num(values.astype(float), nan=-np.pi) + 0.0).view(np.uint64)
        bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15
        return bits ^ (bits >> 29)

    if is_sparse(X):
        sums = np.append(np.uint64(0), np.cumsum(mixed(X.data) * keys[X.indices]))
        return np.diff(sums[X.indptr])
    blocks = row_blocks(len(X), 4 * width)
    return np.concatenate([mixed(X[rows].reshape(-1, width)) @ keys for rows in blocks])


def leading_columns(X: Matrix, n_columns: int = 64) -> Array:
    """Return the first columns that are not all 0, as an array."""
    X = X if X.ndim == 2 else X.reshape(len(X), -1)
    return dense(X[:, np.flatnonzero((X != 0).sum(axis=0))[:n_columns]])


def twins_by_chance(X: Matrix, rows: Array) -> float:
    """Return how many of these distinct rows would equal one, if columns were independent."""
    sample = X[rows[:: max(len(rows) // 2000, 1)]]
    if is_sparse(X) and X.shape[1] > 2000:
        return 0.0
    n_rows, twins = sample.shape[0], float(len(rows))
    for column in leading_columns(sample, 2000).T:
        counts = np.unique(column, return_counts=True)[1]
        twins *= float(counts @ (counts - 1.0)) / max(n_rows * (n_rows - 1), 1)
    return twins
