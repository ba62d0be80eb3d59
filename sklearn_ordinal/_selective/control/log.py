"""The log of decisions: its columns, what a store must do, and the store that lives in memory."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, Self, TypeAlias

import numpy as np

from ..._utils.types import Array
from .entries import REJECTION, UNASKED, WAITING, is_audited
from .policy import Policy

# A row for each decision, and no features. Labels and ids are builtins.
COLUMNS = {
    "position": np.int64,
    "id": object,
    "time": np.int64,  # in microseconds since 1970, UTC
    "model": object,
    "label": object,
    "confidence": np.float64,
    "threshold": np.float64,
    "reason": object,
    "lane": np.int8,
    "wrong": np.int8,  # 0 or 1, `WAITING` or `CANCELLED`
    "truth": object,
    "entries": object,  # their bytes, if a label was asked for
}
Rows: TypeAlias = dict[str, Array]
# Memory keeps the latest 50,000 audited rows, as many rejected ones, and as many other answers.
# It is a convention: the log's size against how late a label may come.
N_KEPT = 50_000


class KnownIdError(RuntimeError):
    """The log has one of these ids already."""


def no_rows() -> Rows:
    return {name: np.zeros(0, dtype) for name, dtype in COLUMNS.items()}


def take_rows(rows: Rows, chosen: Array | slice) -> Rows:
    return {name: column[chosen] for name, column in rows.items()}


class Store(Protocol):
    """Holds the log and the policy. All else is called within `session`.

    Attributes
    ----------
    policy : the current one. A writer assigns the next.
    has_dropped : whether any row has left the log.
    address : the database's URL, or None in memory.
    """

    policy: Policy
    has_dropped: bool
    address: str | None

    def session(self, *, write: bool) -> AbstractContextManager[Self]:
        """Shut out other writers. What a writer has done is lasting once the block ends."""

    def append(self, rows: Rows) -> None:
        """Add decisions, or raise `KnownIdError`."""

    def find(self, ids: list[Hashable]) -> Rows:
        """Return the rows of those distinct ids that it has, in any order."""

    def relabel(self, rows: Rows) -> None:
        """Overwrite ``wrong`` and ``truth``."""

    def latest(self, n_rows: int | None) -> Rows:
        """Return the latest rows, or all, oldest first."""

    def waiting(self, lane: int, n_rows: int | None) -> list[Hashable]:
        """Return the ids of the oldest rows that wait for a label in this lane."""

    def drop(self, before: int) -> int:
        """Drop some rows from before a time that wait for no label, and count them."""


class MemoryStore:
    """A store for one process, whose size is bounded."""

    n_kept = N_KEPT
    address: str | None = None

    def __init__(self, policy: Policy, rows: Rows, has_dropped: bool = False) -> None:
        self.policy, self.has_dropped, self._lock = policy, has_dropped, threading.RLock()
        self._fill(rows, 0)

    def _fill(self, rows: Rows, room: int) -> None:
        self._size = len(rows["id"])
        self._columns = {name: np.resize(rows[name], self._size + room) for name in COLUMNS}
        self._slots = dict(zip(rows["id"].tolist(), range(self._size), strict=True))

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Self]:
        with self._lock:
            yield self

    def append(self, rows: Rows) -> None:
        ids, n_new = rows["id"].tolist(), len(rows["id"])
        if not self._slots.keys().isdisjoint(ids):
            raise KnownIdError
        if self._size + n_new > len(self._columns["id"]):
            self._keep(self.kept(), n_new + max(min(self._size, self.n_kept), 1000))
        for name, column in self._columns.items():
            column[self._size : self._size + n_new] = rows[name]
        self._slots.update(zip(ids, range(self._size, self._size + n_new), strict=True))
        self._size += n_new

    def kept(self) -> Array:
        """Mark the rows that it keeps for certain. They include the last four large batches."""
        rows = self.latest(None)
        kept = rows["position"] >= self.policy.n_rows - 4 * self.policy.batch
        lane = rows["lane"]
        for kind in is_audited(lane), lane == REJECTION, lane == UNASKED:
            kept[np.flatnonzero(kind)[-self.n_kept :]] = True
        return kept

    def _keep(self, kept: Array, room: int) -> None:
        self.has_dropped |= not kept.all()
        self._fill(take_rows(self.latest(None), kept), room)

    def find(self, ids: list[Hashable]) -> Rows:
        slots = [slot for slot in map(self._slots.get, ids) if slot is not None]
        return take_rows(self._columns, np.array(slots, dtype=np.intp))

    def relabel(self, rows: Rows) -> None:
        slots = self._columns["position"][: self._size].searchsorted(rows["position"])
        for name in "wrong", "truth":
            self._columns[name][slots] = rows[name]

    def latest(self, n_rows: int | None) -> Rows:
        first = 0 if n_rows is None else max(self._size - n_rows, 0)
        return take_rows(self._columns, slice(first, self._size))

    def waiting(self, lane: int, n_rows: int | None) -> list[Hashable]:
        rows = self.latest(None)
        slots = np.flatnonzero((rows["wrong"] == WAITING) & (rows["lane"] == lane))
        return rows["id"][slots[:n_rows]].tolist()

    def drop(self, before: int) -> int:
        rows = self.latest(None)
        kept = (rows["time"] >= before) | (rows["wrong"] == WAITING) & (rows["lane"] != UNASKED)
        self._keep(kept, 0)
        return int(np.count_nonzero(~kept))
