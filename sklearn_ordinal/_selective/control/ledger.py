"""The rows whose labels were asked for, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array

# What is kept of a row: its answer's code, its `forecast.score`, and the error that was forecast
# for it, which is NaN if it was rejected. ``error`` is 0 or 1, or one of the two marks below.
FIELDS = {
    "id": np.int64,
    "code": np.int32,
    "score": np.float32,
    "forecast": np.float32,
    "error": np.int8,
}
WAITING, OVERDUE = -1, -2


@stored_as("ledger")
@dataclass(eq=False)
class Ledger:
    """The latest rows in the order of their ids: at least ``n_kept``, and all of the last batch."""

    n_kept: int
    columns: dict[str, Array]
    size: int = 0

    @classmethod
    def empty(cls, n_kept: int) -> "Ledger":
        return cls(n_kept, {name: np.zeros(2 * n_kept, dtype) for name, dtype in FIELDS.items()})

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][: self.size]

    def n_to_forget(self, n_new: int) -> int:
        """Count the oldest rows that must go before so many new ones are added."""
        return max(self.size - self.n_kept, 0) if self.size + n_new > len(self.columns["id"]) else 0

    def append(self, rows: Array, **values: Array) -> None:
        """Add the rows at these positions of each field's values."""
        if not len(rows):
            return
        if self.size + len(rows) > len(self.columns["id"]):
            first = self.n_to_forget(len(rows))
            room = max(2 * self.n_kept, self.size - first + len(rows))
            self.columns = {name: np.resize(self[name][first:], room) for name in FIELDS}
            self.size -= first
        new = slice(self.size, self.size + len(rows))
        for name, column in self.columns.items():
            column[new] = values[name][rows] if name in values else WAITING
        self.size = new.stop

    def find(self, ids: Array) -> tuple[Array, Array]:
        """Return which of these ids it has, and their positions."""
        at = np.searchsorted(self["id"], ids)
        found = np.flatnonzero(at < self.size)
        found = found[self["id"][at[found]] == ids[found]]
        return found, at[found]
