"""A history as a backtest replays it: the order of its rows, and when their labels come."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_consistent_length

from ..._data.cells import Column, read_cells
from ..._data.features import Features, read_if_table
from ..._data.matching import parse, parse_column
from ..._utils.checks import check_number
from ..._utils.types import Array, TableLike

# A backtest holds a few hundred bytes for each row that it replays.
MAX_REPLAYED = 20_000_000


def _read_times(times: Any, name: Any) -> Column:
    column = times if isinstance(times, Column) else read_cells(np.ravel(np.asarray(times)), name)
    # One cell tells, so that a column of free text is not parsed.
    is_dated = column.kind == "text" and not isinstance(parse(column.cells[0]), str)
    return parse_column(name, column) if is_dated else column


def time_order(X: TableLike, times: Any) -> tuple[Array, Array | None]:
    """Return the rows' positions, oldest first, and their times in days if those are dates."""
    table = read_if_table(X)
    names = table.names or [] if isinstance(table, Features) else []
    if times is None:
        others = {name: table.column(j) for j, name in enumerate(names) if not table.numbers[j]}
        for name, cells in (others | {"index": getattr(X, "index", []) if names else []}).items():
            column = _read_times(cells, name)
            if column.kind == "time" and (np.diff(column.numbers()[column.index >= 0]) < 0).any():
                raise ValueError(
                    f"The dates in {name!r} are out of order, and a shuffled history hides all "
                    "drift. Pass times, as a column's name or the dates. If the rows are "
                    "already in the order of their arrival, pass times=range(len(X))."
                )
        return np.arange(X.shape[0] if hasattr(X, "shape") else len(X)), None  # type: ignore[arg-type]
    if isinstance(times, str) and times not in names:
        raise ValueError(f"X has no column {times!r}. Pass a column's name, or the times.")
    column = _read_times(
        table.column(names.index(times)) if isinstance(times, str) else times, "times"
    )
    check_consistent_length(X, column.index)
    if column.kind == "text" or (column.index < 0).any():
        raise ValueError(
            "times must hold a date or a number for every row. Convert text that is no ISO date "
            "with pandas.to_datetime, and drop the rows that have no time."
        )
    order = np.argsort(column.cells[column.index], kind="stable")
    return order, column.numbers() if column.kind == "time" else None


def repeat_by_weight(rows: Array, weights: Array) -> tuple[Array, float]:
    """Repeat each row as often as it occurs in the population; also return one row's weight.

    Fractions add up from row to row. Weights with a mean below 1 are scaled up to that.
    """
    unit = min(weights.mean(), 1.0)
    if not 0 < weights.sum() <= MAX_REPLAYED * unit:
        raise ValueError(
            f"A backtest replays each row as often as its weight says, from 1 to {MAX_REPLAYED:,} "
            f"rows in all; the weights add up to {weights.sum():,.0f}. Scale them."
        )
    ends = np.floor(weights.cumsum() / unit + 0.5).astype(np.intp)
    return rows.repeat(np.diff(ends, prepend=0)), unit


def first_chances(delay: Any, n_rows: int, rows: Array, days: Array | None) -> Array:
    """Return the first place in the replay at which each of its rows can have a label."""
    column = read_cells(np.ravel(np.asarray(delay)), "delay")
    delays = column.numbers()
    if (
        column.kind not in ("number", "duration", "empty")
        or len(delays) not in (1, n_rows)
        or (delays < 0).any()
    ):
        raise ValueError(
            "delay must be a number of rows or a duration such as timedelta(days=3), from 0: one "
            "for all rows, or one for each."
        )
    delays, following = np.broadcast_to(delays, n_rows)[rows], np.arange(len(rows)) + 1
    if column.kind != "duration":
        return following + delays
    need_dates("A delay that is a duration", days)
    assert days is not None
    return np.maximum(following, days.searchsorted(days + delays - 1e-9))  # a day's rounding error


def need_dates(what: str, days: Array | None) -> None:
    if days is None:
        raise ValueError(f"{what} needs the rows' dates. Pass them as times.")


class Reviewers(NamedTuple):
    """The people who label rows, and the rows that wait for them, in the order of the queue.

    Attributes
    ----------
    ready : for each row, `first_chances`.
    budget : for each place in the replay, the labels that could have been made up to then.
    """

    ready: Array
    budget: Array | None
    waiting: Array = np.zeros((2, 0), dtype=np.intp)
    place: int = 0

    @classmethod
    def of(cls, ready: Array, capacity: float | None, days: Array | None) -> "Reviewers":
        if capacity is None:
            return cls(ready, None)
        check_number("capacity", capacity, 0, closed="right")
        need_dates("capacity", days)
        assert days is not None
        return cls(ready, np.floor(capacity * (days - days[0])))

    def ask(self, rows: Array, rejected: Array, audited: Array) -> "Reviewers":
        new = np.array([rows, rejected * (2 - audited)])[:, rejected | audited]
        waiting = np.hstack([self.waiting, new])
        return self._replace(waiting=waiting[:, waiting[1].argsort(kind="stable")])

    def work(self, place: int) -> tuple["Reviewers", Array]:
        """Return the rows that have been labelled since the last call. Idle time is lost."""
        done = self.ready[self.waiting[0]] <= place
        if self.budget is not None:
            done &= done.cumsum() <= self.budget[place] - self.budget[self.place]
        return self._replace(waiting=self.waiting[:, ~done], place=place), self.waiting[0, done]
