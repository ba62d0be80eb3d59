"""Which rows belong together: the groups that a user names, and duplicates.

Equal rows are expected in a table with few covariate patterns, such as a designed experiment, and
there they are independent observations. Elsewhere, rows that agree in more columns than chance
explains are duplicates, whatever their labels. Duplicates may be copies of one observation (from a
join, oversampling or several raters), or "traffic": independent draws of a popular item.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import special

from .._utils.blocks import dense, row_blocks
from .._utils.types import Array, Matrix, VectorLike, is_sparse
from .features import Features, read_if_table
from .labels import distinct, positions, read_labels

# With at most this number of distinct rows, equal rows are expected, and are not duplicates. It is
# a convention: a higher one misses more duplicates, and a lower one misreads small experiments.
MIN_PATTERNS = 30
# The same holds if the distinct rows make up this share of all combinations of the columns' values.
# Census and survey tables of categories fill 0.07 to 0.9; tables of measurements with duplicates,
# less than 1e-9.
MIN_FILLED = 0.05
# Equal rows look like copies if their labels differ less than this share as often as any two rows'.
# That allows for a join in which 1 or 2% of the labels were changed, and for items equal by chance.
MAX_CONFLICTS = 0.2
# So do independent rows whose label follows a rule. With fewer distinct rows than this, about the
# number of groups that a promise needs, those could certify nothing as duplicates.
ENOUGH_ITEMS = 300
# The number of rows by which a column is judged. A share then has a standard error of at most 1.1%.
SAMPLE = 2000
# The number of training rows whose hashes a model keeps. That detects an overlap of about 4%.
N_REMEMBERED = 256


def read_groups(groups: VectorLike | None, n_rows: int) -> Array | None:
    """Number the groups from 0. With several columns, each combination of values is a group."""
    if groups is None:
        return None
    columns = [groups]
    if isinstance(table := read_if_table(groups), Features):
        columns = [np.asarray(table.select([j]).source)[:, 0] for j in range(table.shape[1])]
    elif np.iterable(groups) and isinstance(next(iter(groups), None), list | tuple):
        columns = list(map(list, zip(*groups, strict=True)))
    codes = np.zeros(n_rows, dtype=np.int64)
    for values in (read_labels(column, "groups", keys=True)[0] for column in columns):
        if len(values) != n_rows:
            raise ValueError(
                f"groups has {len(values):,} entries for {n_rows:,} rows. Pass one a row."
            )
        codes = codes * n_rows + positions(values, distinct(values))
        codes = np.unique(codes, return_inverse=True)[1]
    return codes


def find_duplicates(X: object, y: Array, min_patterns: int = MIN_PATTERNS) -> Array | None:
    """Return a code for each row that its duplicates share, or None if there are none.

    The labels can only speak for duplicates, which is the safe reading of equal rows.
    """
    if (cells := _comparable(X)) is None:
        return None
    # A shortcut: the first column alone often proves that all rows differ.
    for part in (cells[:, :1], cells):
        if np.diff(np.sort(hashes := row_hashes(part))).all():
            return None
    _, first, pattern, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    # Independent draws give counts whose variance is at least their mean less 1. Counts that are
    # much more even are a join or a panel of raters, unless they fill a whole factorial design.
    even = 2 * counts.var() < counts.mean() - 1
    # Copies share their label. They do no harm only if nearly every possible row has occurred.
    copied = len(first) >= ENOUGH_ITEMS and _share_labels(y, first[pattern], counts[pattern])
    least = 0.9 if copied else 0.5 if even else MIN_FILLED
    return None if _has_few_patterns(cells[first], least, min_patterns) else pattern


def _share_labels(y: Array, first: Array, sizes: Array) -> bool:
    """Tell whether repeated rows nearly always have the label of the ``first`` that they equal.

    The larger ``sizes`` of sets of equal rows are left out, as those may hold several items.
    """
    repeats = np.flatnonzero(first != np.arange(len(y)))
    repeats = repeats[sizes[repeats] <= np.quantile(sizes[repeats], 0.25)]
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return bool(np.mean(y[repeats] != y[first[repeats]]) < MAX_CONFLICTS * (1 - shares @ shares))


def may_be_tabulated(X: object) -> bool:
    """Tell whether X is like a table of counts, which lists patterns, often once for each label.

    That is so if over a quarter of its rows repeat another, or if it has few covariate patterns.
    """
    if (cells := _comparable(X)) is None:
        return False
    first = np.unique(row_hashes(cells), return_index=True)[1]
    return len(first) < 0.75 * cells.shape[0] or _has_few_patterns(cells[first], MIN_FILLED)


def _comparable(X: Any) -> Matrix | None:
    """Return X as numbers to compare rows by, without ID columns, in which copies differ."""
    if not isinstance(X, Features):
        with suppress(ValueError, TypeError):  # documents, images, or rows in lists
            rows = X if is_sparse(X) else np.asarray(X, dtype=getattr(X, "dtype", object))
            return _comparable(Features(rows.reshape(rows.shape[0], -1)))
        return None
    if X.numbers.all():
        matrix = X.matrix()
        if is_sparse(matrix):
            return matrix
        whole = np.flatnonzero((matrix[:SAMPLE] == np.floor(matrix[:SAMPLE])).all(axis=0))
        ids = [j for j in whole if _is_id(matrix[:, j])]
        return None if len(ids) == X.shape[1] else np.delete(matrix, ids, 1) if ids else matrix
    columns = []
    for j in range(X.shape[1]):
        with suppress(TypeError, ValueError):  # cells such as lists
            column = X.column(j)
            if not _is_id(cells := column.index if column.kind == "text" else column.numbers()):
                # `_has_few_patterns` reads consecutive codes as a closed set of levels. Sentences
                # are no such set, so the sine spreads their codes out like measurements.
                spaces = [str(text).count(" ") for text in column.cells[:100]]
                columns.append(
                    np.sin(cells) if column.kind == "text" and np.mean(spaces) > 2 else cells
                )
    return np.column_stack(columns) if columns else None


def _is_id(values: Array) -> bool:
    """Tell whether these are whole numbers that all differ. The first few often settle it."""
    return all(
        (v == np.floor(v)).all() and len(np.unique(v)) == len(v) for v in (values[:SAMPLE], values)
    )


def _has_few_patterns(rows: Matrix, least: float, min_patterns: int = MIN_PATTERNS) -> bool:
    """Tell whether equal rows would arise by chance if the columns were independent.

    The expected number of rows that equal a given one estimates the share of all possible patterns
    that occur. It is the number of ``rows``, which are distinct, times each column's chance that
    two rows agree (Simpson's index). The answer is yes if that reaches ``least``.
    """
    filled = float(rows.shape[0])
    if filled <= min_patterns or (is_sparse(rows) and rows.shape[1] > SAMPLE):
        return filled <= min_patterns
    for column in _variables(leading_columns(rows[:SAMPLE], SAMPLE)):
        values, counts = np.unique(column, return_counts=True)
        agree = counts @ (counts - 1.0) / (len(column) * (len(column) - 1))
        # For values on a grid, such as ages, that chance is at least 1 over the grid's size,
        # even if no two of the distinct rows agree.
        steps = np.diff(values[np.isfinite(values)].astype(float))
        filled *= float(max(agree, steps.min() / (steps.sum() + steps.min()) if len(steps) else 0))
        if filled < least:
            return False
    return True


def _variables(matrix: Array) -> Iterator[Array]:
    """Yield the columns, but one column of codes for each one-hot encoded category.

    Its indicators, which may be scaled, stand together and exclude each other. Taken as
    independent, they would agree far more often than the category does.
    """
    codes = np.zeros(len(matrix))
    for column in matrix.T:
        on = column == column.max()
        if not (on | (column == column.min())).all():
            yield column
        elif not on.all():
            if codes[on].any():
                yield codes
                codes = np.zeros(len(matrix))
            codes[on] = codes.max() + 1
    yield codes


def leading_columns(X: Matrix, n_columns: int = 64) -> Array:
    """Return the first columns that are not all 0, as an array."""
    X = X if X.ndim == 2 else X.reshape(len(X), -1)
    return dense(X[:, np.flatnonzero((X != 0).sum(axis=0))[:n_columns]])


def row_hashes(X: Matrix, dtype: type = np.float64) -> Array:
    """Return a 64-bit hash of each row, rounded to ``dtype``, alike for sparse and dense X.

    It is a sum over the cells, each times its column's key, in which a 0 adds nothing.
    """
    width = int(np.prod(X.shape[1:]))
    keys = _mix(np.arange(1, width + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15) | 1

    def mixed(values: Array) -> Array:
        with np.errstate(over="ignore"):  # adding 0 turns -0 into 0, in a copy
            return _mix(np.add(values.astype(dtype, copy=False), 0, dtype=float).view(np.uint64))

    if is_sparse(X):
        sums = np.append(np.uint64(0), np.cumsum(mixed(X.data) * keys[X.indices]))
        return np.diff(sums[X.indptr])
    blocks = row_blocks(len(X), 16 * width)
    return np.concatenate([mixed(X[rows].reshape(-1, width)) @ keys for rows in blocks])


def _mix(bits: Array) -> Array:
    """Spread the high bits, which alone differ between small whole numbers, in place."""
    bits ^= bits >> 32
    bits *= 0x9E3779B97F4A7C15
    bits ^= bits >> 29
    return bits


def remember_rows(X: Matrix) -> Array:
    """Return the hashes of some evenly spaced rows, by which `were_seen` recognises the table.

    They are rounded to float32, since a transformer's last bits depend on the batch.
    """
    rows = np.linspace(0, X.shape[0] - 1, min(X.shape[0], N_REMEMBERED)).astype(np.intp)
    return row_hashes(X[rows], np.float32) if X.shape[1] else rows[:0]


def were_seen(X: Matrix, remembered: Array) -> bool:
    """Tell whether these rows are the remembered table, or clearly overlap it.

    If both tables are separate samples of one population, a remembered row is as likely to occur
    in X as one of X's rows is to occur among its others. So duplicates alone give no alarm.
    """
    if len(np.unique(remembered)) <= MIN_PATTERNS:
        return False
    hashes, counts = np.unique(row_hashes(X, np.float32), return_counts=True)
    n_found, n_rows = np.isin(remembered, hashes).sum(), counts.sum()
    # A binomial test. Its null rate is the share of X's rows that have a duplicate in X, plus three
    # standard errors, plus 0.5% for stray rows that both tables have.
    usual = counts[counts > 1].sum() / n_rows
    usual = min(usual + 3 * np.sqrt(2 * (usual + 1 / n_rows) / n_rows) + 0.005, 1)
    chance = special.bdtrc(n_found - 1, len(remembered), usual)
    return chance < 1e-5 or np.array_equal(remember_rows(X), remembered)
