"""Choosing a net's inputs for a table."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._data.encoding import Encoding
from .._data.profile import MOSTLY_POOLED
from .._models.layout import Layout
from .._utils.blocks import dense as as_array
from .._utils.blocks import row_blocks
from .._utils.messages import listing, warn
from .._utils.types import Array, Matrix
from ..exceptions import FeatureWarning
from .dates import fit_timeline

# A category in this share of the rows gets an indicator. Rarer ones get vectors, which
# start at 0 and so stay small where there are few rows to learn them from. The share is a
# convention, which bounds a column's indicators at 100.
COMMON = 0.01
# Columns with under 10% of nonzero entries get vectors too, which is quicker if there are over 256.
SPARSE_SHARE, MIN_SPARSE = 0.1, 256
# A term in n rows has the factor sqrt(n / 25), up to the second number. With equal factors, a
# net learns the rare terms by heart before it has learnt the common ones, or the other columns.
TERM_ROWS, MAX_TERM_FACTOR = 25, 4
# The calendar cycles, in days: the day, the week and the year.
PERIODS = (1.0, 7.0, 365.2425)


def fit_layout(
    encoding: Encoding, X: Matrix, signs: Array, *, built_in: bool, online: bool
) -> Layout:
    """Return the layout. A user's module gets dense inputs alone.

    A column with a monotone sign is dense, and a date with one is a plain number.
    With ``online``, X is only the first batch, so there is room for what it lacks.
    """
    n_rows, n_terms = X.shape[0], len(encoding.term_sources)
    kinds, signs = np.append(encoding.kinds, ["term"] * n_terms), np.pad(signs, (0, n_terms))
    n_entries, n_missing = _by_column(X, lambda part: part != 0), _by_column(X, lambda p: p != p)
    # The thin columns get vectors in place of dense inputs.
    thin = (n_entries < SPARSE_SHARE * n_rows) & (n_missing == 0) & (kinds != "category")
    thin &= (signs == 0) & (kinds != "term")
    thin = built_in & ((thin & (thin.sum() > MIN_SPARSE)) | (kinds == "term"))
    dense = np.flatnonzero(~thin)
    indicators, cycles, embedded, sizes = [], [], [], [0]
    for at, j in enumerate(dense.tolist()):
        if kinds[j] == "time" and not signs[j]:
            cycles += [(at, period) for period in _periods(_column(X, j), online=online)]
        elif kinds[j] == "category":
            size = len(encoding.categories[j]) + 1
            counts = np.bincount(_column(X, j).astype(np.intp) + 1, minlength=size)
            # In a whole table, a value that no row has, or that all have, says nothing.
            useful = (online and size > 1) | ((counts > 0) & (counts < n_rows))
            common = useful & ((counts >= COMMON * n_rows) | (not built_in))
            indicators += [(at, code - 1) for code in np.flatnonzero(common).tolist()]
            if (useful & ~common).any():
                embedded.append(at)
                sizes.append(size)
    numbers = np.flatnonzero(kinds[dense] != "category")
    indicated, codes = np.array(indicators, dtype=np.intp).reshape(-1, 2).T
    timed, periods = np.array(cycles).reshape(-1, 2).T
    dates = np.flatnonzero(((kinds == "time") & (signs == 0))[dense[numbers]] & built_in)
    timeline = fit_timeline(dates, as_array(X[:, dense[numbers[dates]]])) if len(dates) else None
    # A term that a first batch lacks may yet be common.
    of_terms = np.sqrt(n_entries[thin] / TERM_ROWS).clip(float(online), MAX_TERM_FACTOR)
    factors = np.where(kinds[thin] == "term", of_terms, entry_factors(X, np.flatnonzero(thin)))
    return Layout(
        dense=dense,
        sparse=np.flatnonzero(thin),
        numbers=numbers,
        missing=numbers[(n_missing[dense[numbers]] > 0) | (online and built_in)],
        indicated=indicated,
        codes=codes,
        timed=timed.astype(np.intp),
        periods=periods,
        embedded=np.array(embedded, dtype=np.intp),
        starts=np.cumsum(sizes),
        factors=factors,
        term_sources=encoding.term_sources,
        timeline=timeline,
    )


def entry_factors(X: Matrix, columns: Array) -> Array:
    """Return the inverse of each column's geometric mean entry, or 0 if it has none."""
    entries = sparse.coo_array(X[:, columns], dtype=float)
    kept = np.abs(entries.data) > 0
    where, logs = entries.col[kept], np.log(np.abs(entries.data[kept]))
    counts, sums = (np.bincount(where, each, len(columns)) for each in (None, logs))
    return np.where(counts > 0, np.exp(-sums / np.maximum(counts, 1)), 0)


def _periods(days: Array, *, online: bool) -> list[float]:
    """Return the cycles that the times cover, and within which they vary."""
    days = days[~np.isnan(days)]
    return [
        period
        for period in (PERIODS if len(days) else ())
        if (online or np.ptp(days) >= period) and np.ptp(np.cos(2 * np.pi * days / period)) > 1e-6
    ]


def _column(X: Matrix, j: int) -> Array:
    return as_array(X[:, [j]])[:, 0]


def _by_column(X: Matrix, test: Callable[[Matrix], Matrix]) -> Array:
    """Count the cells of each column that pass the test."""
    blocks = row_blocks(X.shape[0], X.size / X.shape[0])
    return np.asarray(sum(test(X[rows]).sum(axis=0) for rows in blocks))


def warn_of_unused(encoding: Encoding, matrix: Matrix, *, online: bool) -> None:
    """Name the columns of a table from which a net can learn nothing."""
    # Arrays of pixels or counts have constant columns as a matter of course.
    named = range(len(encoding.kinds)) if encoding.names else {*encoding.special, *encoding.empty}
    matrix = as_array(matrix[:, : len(encoding.kinds)]) if encoding.words else matrix
    unused: dict[str, list[str | int]] = {}
    for j in sorted(named):
        if reason := _why_unused(encoding, matrix, j, online=online):
            unused.setdefault(reason, []).append(encoding.name(j))
    for reason, names in unused.items():
        warn(f"The net leaves the columns {listing(names, 50)} unused: {reason}.", FeatureWarning)


def _why_unused(encoding: Encoding, matrix: Matrix, j: int, *, online: bool) -> str:
    cells = _column(matrix, j)
    if j in encoding.categories:
        values = encoding.categories[j].tolist()
        cells = np.where(cells == values.index(None), np.nan, cells) if None in values else cells
    present = cells[~np.isnan(cells)]
    if j in encoding.categories and np.sum(present < 0) > MOSTLY_POOLED * len(present):
        return (
            "their values hardly ever repeat. Drop them if they are IDs, or list them in "
            "text_features if they are words"
        )
    # Later batches may vary a column, but cannot add to its categories.
    if online and (j not in encoding.categories or len(encoding.categories[j]) > 1):
        return ""
    if not len(present):
        return "they are empty. Drop them"
    if j in encoding.words:
        has_terms = len(encoding.words[j].hashes)
        return "" if has_terms else "no word is in two of their texts. Drop them"
    constant = len(present) == len(cells) and present.min() == present.max()
    return "they are constant. Drop them" if constant else ""
