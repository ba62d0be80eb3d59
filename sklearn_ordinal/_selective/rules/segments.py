"""Segments: the values of some columns of X, within each of which a promise holds."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.columns import find_columns
from ..._data.features import Features
from ..._data.matching import KnownValues
from ..._utils.records import stored_as
from ..._utils.types import Array, Columns, TableLike


@stored_as("segments")
class Segments(NamedTuple):
    """Some columns, and their distinct values.

    Attributes
    ----------
    columns : their names, or the positions by which they were given.
    values : tuples for several columns. None is the missing value.
    names : their names in a frame, in which a position may have moved.
    """

    columns: list[str | int]
    values: list[Any]
    names: list[str] | None = None

    def positions(self, table: Features) -> list[int]:
        return _positions(table, (table.names and self.names) or self.columns)

    def read(self, X: TableLike) -> tuple[list[Any], Array]:
        """Return the segments that occur in X, and each row's position among them.

        A value that was seen in fitting is spelt as it was then. New ones are included.
        """
        table = Features(X)
        positions = self.positions(table)
        occurring, first, places = _distinct(table, positions)
        fitted = zip(*self.values, strict=True) if len(positions) > 1 else [self.values]
        columns = []
        for j, old, new in zip(positions, fitted, occurring, strict=True):
            known = KnownValues(table.name(j), dict.fromkeys(old))
            pairs = zip(known.find(table.column(j))[0][first].tolist(), new, strict=True)
            columns.append([known.values[code] if code >= 0 else value for code, value in pairs])
        index: dict[Any, int] = {}  # two spellings of one value become one segment
        merged = np.array([index.setdefault(value, len(index)) for value in _join(columns)])
        return list(index), merged[places]

    def find(self, X: TableLike) -> Array:
        """Return each row's position in ``values``, or -1 for a new segment."""
        values, places = self.read(X)
        index = {value: i for i, value in enumerate(self.values)}
        return np.array([index.get(value, -1) for value in values])[places]


def fit_segments(X: TableLike, by: Columns) -> Segments:
    """Return the segments of the columns ``by``."""
    table = Features(X)
    positions = _positions(table, by)
    names = table.names and [table.names[j] for j in positions]
    # What was given by position is also found in an array.
    named = any(isinstance(column, str) for column in np.ravel(np.array(by, dtype=object)))
    values = sorted(set(_join(_distinct(table, positions)[0])), key=_sort_key)
    return Segments([table.name(j) if named else j for j in positions], values, names)


def _distinct(table: Features, positions: list[int]) -> tuple[list[Any], Array, Array]:
    """Find the combinations of values that occur in these columns.

    Return their values column by column, the first row of each, and each row's place among them.
    """
    read = [table.column(j).distinct() for j in positions]
    places = np.zeros(table.shape[0], dtype=np.int64)
    for values, index in read:
        pairs = places * (len(values) + 1) + index + 1
        _, first, places = np.unique(pairs, return_index=True, return_inverse=True)
    parts = [[values[i] if i >= 0 else None for i in index[first]] for values, index in read]
    return parts, first, places


def _join(columns: list[list[Any]]) -> list[Any]:
    """Return the segments as the user sees them: values for one column, tuples for several."""
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _positions(table: Features, by: object) -> list[int]:
    try:
        return find_columns("by", by, table.shape[1], table.names)
    except ValueError as error:
        error.add_note("Put any transformers inside the wrapper, so that it sees the raw columns.")
        raise


def _sort_key(value: Any) -> tuple[Any, ...]:
    """Order numbers, then text, then missing values."""
    parts = value if isinstance(value, tuple) else (value,)
    return tuple((2, 0) if part is None else (isinstance(part, str), part) for part in parts)
