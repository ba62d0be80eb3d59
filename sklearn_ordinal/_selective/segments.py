"""Segments: the values of some columns of X, within each of which a promise holds."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._data.features import Features
from .._utils.messages import listing, warn
from .._utils.records import stored_as
from .._utils.types import Array, Matrix
from ..exceptions import CertificationWarning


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
    columns = list(by) if np.ndim(by) == 1 else [by]
    if not columns or not all(
        isinstance(column, str | Integral) and not isinstance(column, bool) for column in columns
    ):
        raise ValueError(
            f"by must be None, a column's name or position, or a list of those; got {by!r:.200}."
        )
    columns = [str(column) if isinstance(column, str) else int(column) for column in columns]
    segments = Segments(columns, sorted(set(_distinct(X, columns)[0]), key=_sort_key))
    return segments, segments.find(X, "")


def rows_by_cell(cells: Array, n_cells: int) -> list[Array]:
    """Return the positions of each cell's rows."""
    ends = np.cumsum(np.bincount(cells, minlength=n_cells))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])


def _distinct(X: Matrix, columns: list[str | int]) -> tuple[list[Any], Array]:
    """Return the segments that occur, and each row's place among them."""
    table = Features(X)
    read = [table.column(_position(table, column)).distinct() for column in columns]
    places = np.zeros(table.shape[0], dtype=np.int64)
    for values, index in read:
        pairs = places * (len(values) + 1) + index + 1
        _, first, places = np.unique(pairs, return_index=True, return_inverse=True)
    parts = [[values[i] if i >= 0 else None for i in index[first]] for values, index in read]
    return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)), places


def _position(table: Features, column: str | int) -> int:
    width = table.shape[1]
    if isinstance(column, int) and -width <= column < width:
        return column % width
    if isinstance(column, str) and column in (table.names or ()):
        return (table.names or []).index(column)
    raise ValueError(
        f"by must be among the columns of X, {listing(table.names or range(width))}; got "
        f"{column!r}. Put any transformers inside the wrapper, so that it sees the raw columns."
    )


def _as_text(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_text, value))
    return None if value is None else str(value)


def _sort_key(value: Any) -> tuple[Any, ...]:
    """Order numbers, then text, then gaps."""
    parts = value if isinstance(value, tuple) else (value,)
    return tuple((2, 0) if part is None else (isinstance(part, str), part) for part in parts)
