"""One column of a user's table: what its cells are, as numbers or as distinct values."""

import datetime as dt
from collections import defaultdict
from collections.abc import Hashable, Iterable
from decimal import Decimal
from itertools import compress, count
from numbers import Real
from types import UnionType
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.types import Array, Label

_KINDS = {"b": "boolean", **dict.fromkeys("iuf", "number"), "M": "time", "m": "duration"}
_MICROSECONDS_A_DAY = 86_400e6
# From this number of rows, pandas and polars find a column's distinct strings faster than a Python
# dict does. Their overhead for each call loses below that. The result is the same either way.
MANY_ROWS = 2000


class Column(NamedTuple):
    """A column whose row i holds ``cells[index[i]]``, or is missing where that is -1.

    Attributes
    ----------
    cells : the values, in a numpy dtype that gives their `kind`; objects count as text.
    declared : the categories of a categorical dtype, if it has some order for them.
    categorical : whether the dtype is categorical.
    zoned : whether times had a time zone. They are then in UTC.
    """

    cells: Array
    index: Array  # type: ignore[assignment]
    declared: Array | None = None
    categorical: bool = False
    zoned: bool = False

    @property
    def kind(self) -> str:
        """Return "number", "boolean", "time", "duration", "text" or "empty"."""
        return _KINDS.get(self.cells.dtype.kind, "text") if len(self.cells) else "empty"

    def take(self, rows: Array) -> "Column":
        """Return the rows at these positions, of which -1 gives a missing value."""
        return self._replace(index=np.append(self.index, np.int32(-1))[rows])

    def numbers(self) -> Array:
        """Return floats with NaN where missing: times in days since 1970, durations in days."""
        cells = self.cells
        if cells.dtype.kind in "Mm":
            cells = cells.astype(np.int64) / _MICROSECONDS_A_DAY
        return np.append(cells.astype(float), np.nan)[self.index]

    def distinct(self) -> tuple[list[Label], Array]:
        """Return the distinct values as builtins, and each row's code among them or -1."""
        if self.kind in ("text", "empty"):
            return as_builtins(self.cells), self.index
        cells, inverse = np.unique(self.cells, return_inverse=True)
        return as_builtins(cells), np.append(inverse, -1)[self.index]


def as_builtins(cells: Array) -> list[Label]:
    """Return values as text, booleans, and numbers that are whole where they can be."""
    if cells.dtype.kind in "biuU":
        return cells.tolist()
    if cells.dtype == np.float32:  # so that float32(0.1) is the category 0.1
        cells = cells.astype(str).astype(float)
    return [value if type(value) is str else _builtin(value) for value in cells.tolist()]


def _builtin(value: object) -> Label:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real | Decimal):
        return int(value) if float(value).is_integer() else float(value)  # type: ignore[arg-type]
    return str(value)


def is_missing(value: object) -> bool:
    """Tell whether a value is None, NaN, NaT or pandas.NA, which is neither true nor false."""
    return value is None or str(value != value) != "False"


def declared_categories(series: nw.Series[Any]) -> tuple[Array | None, bool]:
    """Return the categories that a column's dtype lists, and whether it calls them ordered."""
    # polars lists a Categorical's values by where each first occurred, in any column.
    by_chance = series.implementation.is_polars() and series.dtype != nw.Enum
    if by_chance or series.dtype not in (nw.Categorical, nw.Enum):
        return None, False
    if hasattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype"):
        # pandas has no accessor for the categories of an Arrow dictionary.
        series = nw.from_arrow(series.to_frame().to_arrow(), backend="pyarrow")[:, 0]
    return series.cat.get_categories().to_numpy(), nw.is_ordered_categorical(series)


def read_pandas(series: Any, name: Hashable) -> Column:
    """Read a pandas Series. Text and categories skip narwhals, which is slow for a single row."""
    if series.dtype.name == "category":
        index, values = series.array.factorize()
        declared = read_cells(series.dtype.categories.to_numpy(), name).cells
        column = read_cells(np.asarray(values), name).take(index)
        return column._replace(declared=declared, categorical=True)
    if series.dtype != object and series.dtype.type is not str:
        return read_series(nw.from_native(series, series_only=True), name)
    if len(series) < MANY_ROWS or getattr(series.dtype, "storage", "") != "pyarrow":
        return _read_objects(np.asarray(series.array, dtype=object), name)
    index, values = series.array.factorize()
    return _read_objects(np.asarray(values, dtype=object), name).take(index)


def read_series(series: nw.Series[Any], name: Hashable) -> Column:
    """Read a column of a frame."""
    dtype = series.dtype
    if dtype == nw.String and len(series) >= MANY_ROWS and series.implementation.is_polars():
        texts = series.drop_nulls().unique(maintain_order=True).to_list()
        places = series.replace_strict(texts, range(len(texts))).cast(nw.Int32)
        return _read_objects(np.array(texts, object), name).take(places.fill_null(-1).to_numpy())
    try:
        declared, _ = declared_categories(series)
        # Without its nulls, a column converts to its own dtype, and large integers stay exact.
        # Text needs no such care, and Arrow cannot filter its string views.
        missing = np.zeros(len(series), bool) if dtype == nw.String else series.is_null().to_numpy()
        values = (series.drop_nulls() if missing.any() else series).to_numpy()
    except Exception as error:  # each library has its own, and none names the column
        raise _unreadable(name, f"the type {dtype}, which cannot be read") from error
    if dtype.is_nested() or len(values) != np.count_nonzero(~missing):
        raise _unreadable(name, f"the type {dtype}")
    column, index = read_cells(values, name), np.full(len(series), -1, dtype=np.int32)
    index[~missing] = column.index
    return Column(
        column.cells,
        index,
        None if declared is None else read_cells(declared, name).cells,
        dtype in (nw.Categorical, nw.Enum),
        column.zoned or getattr(dtype, "time_zone", None) is not None,
    )


def _unreadable(name: Hashable, what: str) -> TypeError:
    return TypeError(
        "Each cell of the X argument must be a string, a number or a date, but the column "
        f"{name!r} has {what}. Flatten, convert or drop that column."
    )


def read_cells(values: Array, name: Hashable) -> Column:
    """Read a 1-D array of any dtype."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and the column {name!r} has some.")
    if values.dtype.kind not in _KINDS:
        return _read_objects(values.astype(str) if values.dtype.kind == "S" else values, name)
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    present = values == values
    return Column(values[present], _places(present))


def _places(present: Array) -> Array:
    """Number the entries that are present from 0, and give the missing ones -1."""
    return np.where(present, np.cumsum(present, dtype=np.int32) - 1, -1)


def _read_objects(values: Array, name: Hashable) -> Column:
    """Factorize the objects in one pass, and then check the types of the distinct ones alone."""
    places: dict[Hashable, int] = defaultdict(count().__next__)
    try:
        index = np.fromiter(map(places.__getitem__, values.tolist()), np.int32, len(values))
    except TypeError as error:
        raise _unreadable(name, f"an {error}") from None
    # Some readers of CSV files load an empty cell as empty text, and others as missing.
    present = np.array(
        [bool(v.strip()) if isinstance(v, str) else not is_missing(v) for v in places], dtype=bool
    )
    cells = list(compress(places, present))
    if len(cells) == len(places) and set(map(type, cells)) == {str}:
        return Column(np.array(cells, dtype=object), index)
    unboxed = _unbox(cells)
    zoned = unboxed.dtype.kind == "M" and all_zoned(name, (getattr(t, "tzinfo", 0) for t in cells))
    return Column(unboxed, _places(present)[index], zoned=zoned)


def all_zoned(name: Hashable, zones: Iterable[object]) -> bool:
    """Tell whether a column's times have a time zone. Raise if only some of them do."""
    found = set(map(bool, zones))
    if len(found) > 1:
        raise ValueError(
            f"The column {name!r} mixes times that have a time zone with times that have none, "
            "within X or between fit and now. Give the local times their zone, for instance "
            "with .dt.tz_localize."
        )
    return True in found


def _unbox(cells: list[Any]) -> Array:
    """Return objects that are all of one kind in that kind's dtype, with times in UTC."""
    types = set(map(type, cells))

    def all_are(kind: type | UnionType) -> bool:
        return all(issubclass(each, kind) for each in types)

    if all_are(dt.timedelta | np.timedelta64):
        return np.array(cells, dtype="m8[us]")
    if all_are(Real | Decimal | np.bool_):
        # A database gives long codes as Decimal, and integers keep them apart.
        numbers = np.array([_builtin(cell) for cell in cells] if Decimal in types else cells)
        numbers = numbers.astype(float) if numbers.dtype == object else numbers
        if numbers.dtype.kind != "f" or len(np.unique(numbers)) == len(cells) or float in types:
            return numbers
        return np.array([str(cell) for cell in cells], object)  # too long for 64 bits
    if all_are(dt.time):
        return _unbox([dt.datetime.combine(dt.date.min, t, None) - dt.datetime.min for t in cells])
    if all(hasattr(each, "start_time") for each in types):  # pandas' periods
        return _unbox([period.start_time for period in cells])
    if all_are(dt.date | np.datetime64):
        naive = [
            t.astimezone(dt.UTC).replace(tzinfo=None) if getattr(t, "tzinfo", None) else t
            for t in cells
        ]
        return np.array(naive, dtype="M8[us]")
    return np.fromiter(cells, dtype=object, count=len(cells))
