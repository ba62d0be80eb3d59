"""Segments: the values of some columns of X, within each of which a promise holds."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.columns import find_columns
from ..._data.features import Features
from ..._utils.messages import listing, warn
from ..._utils.records import stored_as
from ..._utils.types import Array, Matrix
from ...exceptions import CertificationWarning


@stored_as("segments")
class Segments(NamedTuple):
    """The columns, and their distinct values: tuples for several columns, None for a gap."""

    columns: list[str | int]
    values: list[Any]

    def find(self, X: Matrix, consequence: str) -> Array:
        """Return each row's segment. New ones are -1, with a warning of the consequence."""
        values, places = _distinct(X, self.columns)
        # As text too: a batch with only the "2" and "3" of a text column loads as numbers.
        index = {key: i for i, value in enumerate(self.values) for key in (value, _as_text(value))}
        found = [index.get(value, index.get(_as_text(value), -1)) for value in values]
        if new := [value for value, place in zip(values, found, strict=True) if place < 0]:
            warn(
                f"The segments {listing(new)} of {listing(self.columns)} were not seen in "
                f"fitting, so {consequence}. Fit again with rows from them.",
                CertificationWarning,
            )
        return np.array(found)[places]


def fit_segments(X: Matrix, by: Any) -> tuple[Segments, Array]:
    """Return the segments of the columns ``by``, and each row's."""
    table = Features(X)
    # What was given by position is also found in an array.
    named = any(isinstance(column, str) for column in np.ravel(np.array(by, dtype=object)))
    columns = [table.name(j) if named else j for j in _positions(table, by)]
    segments = Segments(columns, sorted(set(_distinct(X, columns)[0]), key=_sort_key))
    return segments, segments.find(X, "")


def rows_by_cell(cells: Array, n_cells: int) -> list[Array]:
    """Return the positions of each cell's rows."""
    ends = np.cumsum(np.bincount(cells, minlength=n_cells))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])


def _distinct(X: Matrix, columns: list[str | int]) -> tuple[list[Any], Array]:
    """Return the segments that occur, and each row's place among them."""
    table = Features(X)
    read = [table.column(j).distinct() for j in _positions(table, columns)]
    places = np.zeros(table.shape[0], dtype=np.int64)
    for values, index in read:
        pairs = places * (len(values) + 1) + index + 1
        _, first, places = np.unique(pairs, return_index=True, return_inverse=True)
    parts = [[values[i] if i >= 0 else None for i in index[first]] for values, index in read]
    return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)), places


def _positions(table: Features, by: object) -> list[int]:
    try:
        return find_columns("by", by, table.shape[1], table.names)
    except ValueError as error:
        error.add_note("Put any transformers inside the wrapper, so that it sees the raw columns.")
        raise


def _as_text(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_text, value))
    return None if value is None else str(value)


def _sort_key(value: Any) -> tuple[Any, ...]:
    """Order numbers, then text, then gaps."""
    parts = value if isinstance(value, tuple) else (value,)
    return tuple((2, 0) if part is None else (isinstance(part, str), part) for part in parts)
