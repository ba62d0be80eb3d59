"""The rule that rejects a row with a cell unlike any in its column's training values.

A number is unfamiliar far beyond its column's range. A new category or a missing value is
unfamiliar where training shows that an ordinary row would hardly ever have one.

The rows are assigned to four blocks in turn, and only each block's minimum and maximum are kept.
Four maxima that lie far apart show a heavy tail. Extremes can also be merged across partitions and
batches.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data.encoding import Encoding
from ..._data.rows import column_ranges
from ..._utils.blocks import BLOCK_SIZE, dense, stack_blocks, threads_if_large
from ..._utils.records import stored_as
from ..._utils.types import Array, Matrix
from ..decisions.outputs import Ground, Outputs, name_columns

# Unless a comment gives a figure, these constants are conventions. More room rejects fewer ordinary
# rows and catches fewer wrong cells. The ``guard`` benchmark measures both on real tables.

# The blocks' extremes cost one pass over the rows, where quantiles would cost a sort.
N_BLOCKS = 4
# To bound the time, a large table is judged by a random sample of its rows: 10,000 of them, or
# as many as hold 2**19 cells if that is more. Of images, 100 are the least.
SAMPLE_ROWS, SAMPLE_CELLS, SAMPLE_IMAGES = 10_000, 2**19, 100
# A number may lie 2 ranges beyond its column's range, and up to 30 times as far under a heavy tail.
# With these, 40 Cauchy and lognormal columns of 3,000 rows reject 0.1% of new rows.
ROOM, TAIL_POWER, MAX_TAIL = 2.0, 1.5, 30.0
# A small sample understates the range, so the room grows by the factor 1 + FEW_ROWS / n_rows.
FEW_ROWS = 40
# A range counts as at least this share of its end's size, so that years and timestamps can go on.
MIN_RANGE = 0.05
# The allowance above a column of row numbers is multiplied by this, so that a model can serve 200
# times as many rows as it was trained on.
COUNTER_ROOM = 100.0
# The shares of ordinary rows that may be rejected for far numbers, for missing values and for new
# categories. The last is the largest because a few typos in training must not switch a check off.
FAR_BUDGET, MISSING_BUDGET, NEW_BUDGET = 0.002, 0.005, 0.02
# To keep FAR_BUDGET, all room is widened by at most this factor, so that some check remains.
MAX_WIDENING = 1e3
# In a small table, up to 20 typos do not switch a check off either, if they are at most 5% of it.
FEW_TYPOS, MAX_TYPO_SHARE = 20, 0.05
# If none of 400 rows is negative, a new one is with a chance of at most 1 in 401. Then -99 or less
# is taken for a missing code, as is usual in surveys.
MIN_ROWS_FOR_SIGN, SENTINEL = 400, -98.0
# Values crowd at a lower bound if the blocks' minima lie within this share of the range.
DENSE_END = 0.03


@stored_as("spread")
class Spread(NamedTuple):
    """Summary statistics of p encoded columns, from which `fit_limits` sets the limits.

    Attributes
    ----------
    extremes : of shape (2, N_BLOCKS, p): each block's largest value, and its negated least.
    n_missing : of shape (p,), the number of NaN.
    counters : of shape (p,), whether the column is a row number.
    counts : by position, how often a column of categories has each code from -1 up.
    """

    n_rows: int
    extremes: Array
    n_missing: Array
    counters: Array
    counts: dict[int, Array]

    def merge(self, other: "Spread") -> "Spread":
        """Return the spread of both sets of rows."""
        return Spread(
            self.n_rows + other.n_rows,
            np.fmax(self.extremes, other.extremes),
            self.n_missing + other.n_missing,
            self.counters | other.counters,
            {j: counts + other.counts[j] for j, counts in self.counts.items()},
        )


@stored_as("limits")
class Limits(NamedTuple):
    """The values that are familiar in each encoded column. More dimensions count as one column.

    Attributes
    ----------
    low, high : the least and the largest; a category's value is its code. NaN is no limit.
    complete : whether a missing value is unfamiliar.
    required : the columns of categories in which a new value is familiar, but no missing one.
    names : the columns' names, or None for their positions.
    """

    low: Array
    high: Array
    complete: Array
    required: list[int]
    names: list[Hashable] | None

    @property
    def ground(self) -> Ground:
        return Ground.UNFAMILIAR

    def _odd(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        far = (values < self.low[columns]) | (values > self.high[columns])
        return far | (np.isnan(values) & self.complete[columns])

    def _odd_cells(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return self._odd(X if X.ndim == 2 else X.reshape(len(X), -1))
        cells = sparse.coo_array(X[:, : len(self.low)])  # less the terms of free text
        # A cell that is not stored is 0, which only some columns exclude.
        nonzero = np.flatnonzero(self._odd(np.zeros(len(self.low))))
        rows, at = np.nonzero(dense(X[:, nonzero]) == 0)
        odd = self._odd(cells.data, cells.col)
        places = np.append(cells.row[odd], rows), np.append(cells.col[odd], nonzero[at])
        return sparse.csr_array((np.ones(len(places[0])), places), shape=cells.shape)

    def rejects(self, outputs: Outputs, X: Matrix) -> Array:
        if type(X) is not np.ndarray or X.size <= BLOCK_SIZE:  # also sparse and symbolic rows
            return self._odd_cells(X).sum(axis=1) > 0

        def of_block(rows: Matrix) -> list[Array]:
            return [np.asarray(self._odd_cells(rows).any(axis=1))]

        with threads_if_large(X.size):  # in blocks, whose masks stay in the cache
            return stack_blocks(of_block, X, X[0].size)[0]

    def columns(self, outputs: Outputs, X: Matrix, rows: Array) -> tuple[list[Hashable], Array]:
        """Return the columns in which any of these rows is unfamiliar, and a (rows, columns) mask.

        A column is given by its name, or in an array by its position. Images have no columns.
        """
        if X.ndim > 2:
            return [], np.zeros((len(rows), 0), dtype=bool)
        cells = self._odd_cells(X[rows])
        odd = np.flatnonzero(cells.sum(axis=0)).tolist()
        return [j if self.names is None else self.names[j] for j in odd], dense(cells[:, odd]) > 0

    def reasons(self, outputs: Outputs, X: Matrix, rows: Array) -> list[str] | str:
        names, mask = self.columns(outputs, X, rows)
        return name_columns(names[j] for j in mask.argmax(axis=1)) if names else "unfamiliar"

    def without(self, columns: Sequence[int]) -> "Limits":
        """Return limits under which any value in these columns is familiar."""
        kept = ~np.isin(np.arange(len(self.low)), columns)
        low, high = np.where(kept, [self.low, self.high], np.nan)
        required = [j for j in self.required if kept[j]]
        return Limits(low, high, self.complete & kept, required, self.names)


def measure_spread(encoding: Encoding, X: Matrix) -> Spread:
    """Summarise encoded rows."""
    n_rows, width = X.shape[0], len(encoding.kinds)
    counts = {
        j: np.bincount(dense(X[:, [j]])[:, 0].astype(np.intp) + 1, minlength=len(values) + 1)
        for j, values in encoding.categories.items()
        if encoding.special[j] == "category"
    }
    size = max(
        SAMPLE_CELLS * n_rows // max(X.size, 1), SAMPLE_ROWS if X.ndim == 2 else SAMPLE_IMAGES
    )
    if n_rows > size:
        X = X[np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))]
    if X.ndim > 2:
        X = X.reshape(-1, 1)
    elif encoding.words:  # the terms of free text follow the columns, and have no limits
        X = X[:, :width]
    lows, highs = _block_ranges(X)
    n_missing = np.zeros(X.shape[1])
    with np.errstate(all="ignore"):
        if np.isnan(X.sum()):
            n_missing = np.ravel((X != X).sum(axis=0)) * (n_rows / X.shape[0])
        counters = _find_counters(X, np.fmax.reduce(highs) - np.fmin.reduce(lows))
    return Spread(n_rows, np.array([highs, -lows]), n_missing, counters, counts)


def _block_ranges(X: Matrix) -> tuple[Array, Array]:
    """Return the minima and the maxima, each (N_BLOCKS, p). Row i is in block i % N_BLOCKS."""
    n_rows, width = X.shape
    if sparse.issparse(X) or n_rows < N_BLOCKS or not width:
        blocks = [column_ranges(X[i % n_rows :: N_BLOCKS]) for i in range(N_BLOCKS)]
        lows, highs = np.stack(blocks, axis=1)
        return lows, highs
    dealt = X[: n_rows // N_BLOCKS * N_BLOCKS].reshape(-1, N_BLOCKS, width)
    # The last four rows, each in its own block, include those that the reshape leaves over.
    last = X[-N_BLOCKS:][np.arange(-n_rows, N_BLOCKS - n_rows) % N_BLOCKS]
    lows, highs = (each(each.reduce(dealt), last, dtype=float) for each in (np.fmin, np.fmax))
    return lows, highs


def _find_counters(X: Matrix, span: Array) -> Array:
    """Mark the columns of whole numbers that never repeat, where measurements would.

    Among n independent draws from a span, at least n**2 / (2 * span) pairs are expected to be
    equal. If that is 10 or more, the chance of none is below 1 in 20,000.
    """
    n_rows = X.shape[0]
    found = (span % 1 == 0) & (span >= n_rows - 1) & (20 * span <= n_rows**2)
    for j in found.nonzero()[0]:
        steps = np.diff(np.sort(dense(X[:, [j]])[:, 0]))
        found[j] = ((steps > 0) & (steps % 1 == 0)).all()
    return found


def fit_limits(encoding: Encoding, spread: Spread) -> Limits:
    """Return limits that few ordinary rows exceed."""
    with np.errstate(all="ignore"):
        low, high = _number_limits(spread, encoding)
    (complete, closed), required = _rarities(spread, encoding), []
    # A new category has the code -1, and a missing one the last code if training had any.
    for j, is_closed in zip(spread.counts, closed, strict=True):
        values = encoding.categories[j]
        low[j] = -0.5 if is_closed else np.nan
        if len(values) and values[-1] is None:
            high[j] = len(values) - 1.5 if complete[j] else np.nan
        elif len(values) and complete[j] and not is_closed:
            required.append(j)
    names: list[Hashable] | None = None if encoding.names is None else [*encoding.names]
    return Limits(low, high, complete, required, names)


def _number_limits(spread: Spread, encoding: Encoding) -> tuple[Array, Array]:
    """Return each column's lower and upper limit: its extremes, with some room beyond them.

    ``outer`` and ``room`` are of shape (2, 2, p). The first axis is the upper end, and then the
    lower end negated. The second is the estimate from all blocks, and then that without the most
    extreme block, which tells by cross-validation whether the room is enough.
    """
    outer = -np.sort(-spread.extremes, axis=1)[:, :2]
    # The range that every block spans is robust to outliers. An end far outside it is a heavy tail.
    inner = np.fmin.reduce(spread.extremes, axis=1, keepdims=True)
    width, size = outer + inner[::-1], np.abs(outer)
    tail = np.fmin(np.fmax(width / (inner + inner[::-1]), 1) ** TAIL_POWER, MAX_TAIL)
    width = np.where(width > 0, np.maximum(width, MIN_RANGE * size), np.maximum(size, 1))
    room = ROOM * (1 + FEW_ROWS / spread.n_rows) * tail * width
    room[0] *= np.where(spread.counters, COUNTER_ROOM, 1)
    # Times go on, and the codes of categories and the lengths of texts are no measurements.
    for j, kind in encoding.special.items():
        room[..., j] *= 1 if kind in ("boolean", "duration") else np.nan
    n_allowed = max(int(FAR_BUDGET * min(spread.n_rows, SAMPLE_ROWS)), 2)
    high, negated = outer[:, 0] + _widen(room, outer, n_allowed)
    if spread.n_rows < MIN_ROWS_FOR_SIGN:
        return -negated, high
    least = -outer[1, 0]
    floor = _floor(least, outer[1, 0] - inner[1, 0], width[0, 0])
    return np.where((least >= 0) & (floor > -negated), floor, -negated), high


def _widen(room: Array, outer: Array, n_allowed: int) -> Array:
    """Return the room at each end, of shape (2, p), beyond which about ``n_allowed`` rows fall."""
    # Where many columns vary in only one block, as the counts of rare words do, those that have
    # not varied yet are likely to be of their kind.
    constant, constant_elsewhere = outer[0] == -outer[1]
    if (rare := constant_elsewhere & ~constant & (room[0, 0] > 0)).sum() > n_allowed:
        usual = np.median(room[:, 0, rare].max(axis=0))
        room = np.where(constant, np.maximum(room, usual), room)
    # Each extreme that passes the limit which the other blocks would set stands for a new row that
    # is rejected. If there are too many, all columns get the factor that takes in the excess.
    beyond = (outer[:, 0] - outer[:, 1]) / room[:, 1]
    beyond = np.sort(beyond[beyond > 1])
    factor = min(beyond[-1 - n_allowed], MAX_WIDENING) if len(beyond) > n_allowed else 1
    return factor * room[:, 0]


def _floor(least: Array, gap: Array, width: Array) -> Array:
    """Return a lower limit that refuses missing codes, for columns that were never negative.

    ``gap`` is the distance between the blocks' minima, and new values may lie 4 gaps lower. A
    column that stays above 0 even then refuses 0. Others refuse -99, unless they may get that far.
    """
    floor = np.where(gap < DENSE_END * width, SENTINEL, np.minimum(SENTINEL, -4 * gap))
    return np.where(least > 4 * gap, least / 10, floor)


def _rarities(spread: Spread, encoding: Encoding) -> tuple[Array, Array]:
    """Mark the columns in which a missing value is unfamiliar, and those in which a new one is.

    The first mask is over all columns, and the second over those of categories. Each column has an
    estimated count of such rows, and the rarest are marked until the budget is spent. Values that
    occur once estimate the chance of a new one (Good, 1953); those that occur twice add a little.
    """
    missing, new, n_rows = spread.n_missing.copy(), [], spread.n_rows
    for j, counts in spread.counts.items():
        if len(values := encoding.categories[j]) and values[-1] is None:
            missing[j] = counts[-1]
        once, twice = np.count_nonzero(counts[1:] == 1), np.count_nonzero(counts == 2)
        new.append(counts[0] + once + twice / 4)  # the first count is of the pooled rare values
    if not (missing.any() or any(new)):
        return np.ones(len(missing), dtype=bool), np.ones(len(new), dtype=bool)
    # Likewise, columns that had one missing value estimate those that will have their first.
    missing[missing == 0] = (missing == 1).sum() / (missing == 0).sum().clip(1)
    budget = max(NEW_BUDGET * n_rows, min(FEW_TYPOS, MAX_TYPO_SHARE * n_rows))
    return _cheapest(missing, MISSING_BUDGET * n_rows), _cheapest(np.array(new), budget)


def _cheapest(costs: Array, budget: float) -> Array:
    """Mark the cheapest entries, as long as their total cost stays within the budget."""
    order, marked = np.argsort(costs, kind="stable"), np.empty(len(costs), dtype=bool)
    marked[order] = np.cumsum(costs[order]) <= budget
    return marked
