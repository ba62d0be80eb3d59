"""The user's own columns: which are categories, and copies of X in which one is changed."""

import warnings
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.rows import dense
from ..._utils.types import Array, Matrix
from .._fit.columns import leaves
from .._fit.refit import read_design

_MICROSECONDS_A_DAY = 86_400e6


class Inputs(NamedTuple):
    """X, as a narwhals frame or an array, and the model that takes it."""

    model: Any
    table: Any

    @classmethod
    def read(cls, model: Any, X: Any) -> Self:
        if nw.dependencies.is_into_dataframe(X):
            return cls(model, nw.from_native(X, eager_only=True))
        array = np.array(X, dtype=object) if isinstance(X, list) else np.asarray(dense(X))
        if array.ndim != 2:
            raise ValueError(f"X must have rows and columns; got the shape {array.shape}.")
        if all(isinstance(value, int | float) for value in array[:1].ravel().tolist()):
            array = array.astype(float)
        return cls(model, array)

    @property
    def is_frame(self) -> bool:
        return not isinstance(self.table, np.ndarray)

    @property
    def names(self) -> list[str]:
        if self.is_frame and all(isinstance(name, str) for name in self.table.columns):
            return self.table.columns
        return [f"x{j}" for j in range(self.table.shape[1])]

    def design(self) -> Matrix:
        return read_design(self.model, self.table.to_native() if self.is_frame else self.table)

    def take(self, rows: Array) -> Self:
        return self._replace(table=self.table[rows])

    def cells(self, j: int) -> list[Any]:
        """Return a column's values, with None for those that are missing."""
        if not self.is_frame:
            return [None if value != value else value for value in self.table[:, j].tolist()]
        column = self.table[:, j]
        pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
        return [None if missing or value != value else value for value, missing in pairs]

    def numbers(self, j: int) -> Array | None:
        """Return a column as floats, times in days; None if it holds anything else."""
        if self.is_frame and (column := self.table[:, j]).dtype.is_temporal():
            unit = "m8[us]" if column.dtype == nw.Duration else "M8[us]"
            times = column.to_numpy().astype(unit)
            return np.where(np.isnat(times), np.nan, times.astype(np.int64) / _MICROSECONDS_A_DAY)
        if self.is_frame:
            return column.cast(nw.Float64).to_numpy() if column.dtype.is_numeric() else None
        if self.table.dtype.kind == "f":
            return self.table[:, j]
        cells = self.cells(j)
        numeric = all(type(value) in (int, float, type(None)) for value in cells)
        return np.array(cells, dtype=float) if numeric else None

    def holds(self, j: int) -> str:
        """Return what a column without levels holds."""
        if not (self.is_frame and (dtype := self.table[:, j].dtype).is_temporal()):
            return "numbers"
        return "durations" if dtype == nw.Duration else "dates"

    def as_numbers(self, j: int, values: list[Any]) -> list[float]:
        """Return those of a user's values that suit the column, in the units of `numbers`."""
        if (kind := self.holds(j)) == "numbers":
            return [float(value) for value in values if isinstance(value, Real)]
        if kind == "durations":
            spans = [value for value in values if isinstance(value, timedelta | np.timedelta64)]
            return [np.timedelta64(span) / np.timedelta64(1, "D") for span in spans]
        zone, days = getattr(self.table[:, j].dtype, "time_zone", None) or "UTC", []
        for time in filter(None, map(_as_datetime, values)):
            # A time without a zone is in the column's.
            if time.tzinfo is None:
                time = self._series(j, [time]).dt.replace_time_zone(zone).to_list()[0]
            days.append(time.timestamp() / 86_400)
        return days

    def with_numbers(self, j: int, values: Array) -> Self:
        """Return a copy with the column replaced; the inverse of `numbers`."""
        if not (self.is_frame and (dtype := self.table[:, j].dtype).is_temporal()):
            return self._with(j, values)
        ticks = np.round(values * _MICROSECONDS_A_DAY)
        times = np.nan_to_num(ticks).astype(np.int64).astype("m8[us]")
        times[np.isnan(ticks)] = np.timedelta64("NaT", "us")
        column = self._series(j, times if dtype == nw.Duration else np.datetime64(0, "us") + times)
        if zone := getattr(dtype, "time_zone", None):
            column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        return self._replace(table=self.table.with_columns(column))

    def with_levels(self, feature: "Feature", codes: Array) -> Self:
        """Return a copy in which each row has the level of the feature that its code says."""
        if feature.pool is None:
            return self._with(
                feature.position, np.array(feature.levels, dtype=object)[codes].tolist()
            )
        return self._with(feature.position, feature.pool[codes])

    def _series(self, j: int, values: Any) -> Any:
        return nw.new_series(self.table.columns[j], values, backend=self.table.implementation)

    def _with(self, j: int, values: Any) -> Self:
        if self.is_frame:
            column = values if isinstance(values, nw.Series) else self._series(j, values)
            return self._replace(table=self.table.with_columns(column))
        table = self.table.copy()
        table[:, j] = values
        return self._replace(table=table)


def _as_datetime(value: Any) -> datetime | None:
    if isinstance(value, np.datetime64):
        return value.astype("M8[us]").item()
    try:
        return datetime.fromisoformat(str(value)) if isinstance(value, str | date) else None
    except ValueError:
        return None


class Feature(NamedTuple):
    """One of the user's columns.

    Attributes
    ----------
    levels : those of a category or indicator, the reference first; None for a number.
        A gap is the level None, if the model has learnt it as one.
    pool : the levels as cells of X, with its dtype, if X has them all.
    numeric : whether the levels are values chosen for a number, in the units of `Inputs.numbers`.
    """

    name: str
    position: int
    levels: list[Any] | None = None
    pool: Any = None
    numeric: bool = False


def describe(inputs: Inputs, j: int, *, two_values_are_levels: bool = False) -> Feature:
    """Decide whether a column is a number or has levels, as the model treats it."""
    name, numbers = inputs.names[j], inputs.numbers(j)
    known = _learnt_levels(inputs.model, name)
    if numbers is not None and known is None:
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if np.isin(distinct, (0, 1)).all() and len(numbers) > 1:
            known = [0, 1]
        elif not (len(distinct) == 2 and two_values_are_levels) and not _jumps(inputs, j, numbers):
            return Feature(name, j)
    first: dict[Any, int] = {}
    for row, value in enumerate(inputs.cells(j)):
        first.setdefault(value, row)
    present = [value for value in first if value is not None]
    # An earlier step may have renamed the values before they were learnt.
    if known is None or (present and set(present).isdisjoint(known)):
        return with_pool(inputs, Feature(name, j, _own_levels(inputs, j, present)), first)
    # The reference is the one level that has no column, wherever a formula's contrasts put it.
    each = inputs.take(np.zeros(len(known), dtype=int))
    feature = with_pool(inputs, Feature(name, j, known), first)
    coded = each.with_levels(feature, np.arange(len(known))).design() != 0
    sizes = np.ravel(coded[:, np.flatnonzero(coded.sum(axis=0) < len(known))].sum(axis=1))
    if len(blank := np.flatnonzero(sizes == 0)) == 1:
        known.insert(0, known.pop(blank[0]))
    return with_pool(inputs, Feature(name, j, known), first)


def level_name(level: Any) -> str:
    """Return a level as tables show it."""
    if level is None:
        return "(missing)"
    return f"{level:.6g}" if isinstance(level, float) else str(level)


def with_pool(inputs: Inputs, feature: Feature, first: dict[Any, int] | None = None) -> Feature:
    """Find a cell of X for each level, given the first row of each value."""
    if first is None:
        first = {value: row for row, value in enumerate(inputs.cells(feature.position))}
    if not all(level in first for level in feature.levels or ()):
        return feature._replace(pool=None)
    rows = np.array([first[level] for level in feature.levels or ()], dtype=int)
    return feature._replace(pool=inputs.table[:, feature.position][rows])


def _own_levels(inputs: Inputs, j: int, present: list[Any]) -> list[Any]:
    if present and all(isinstance(value, bool) for value in present):
        return [False, True]
    if inputs.is_frame and inputs.table[:, j].dtype in (nw.Categorical, nw.Enum):
        declared = inputs.table[:, j].cat.get_categories().to_list()
        return [level for level in declared if level in set(present)]
    return sorted(present, key=lambda value: (isinstance(value, str), value))


def _learnt_levels(model: Any, name: str) -> list[Any] | None:
    """Return the categories of the first step that has learnt some for a column."""
    for step in leaves(model):
        names, learnt = (
            list(getattr(step, "feature_names_in_", ())),
            getattr(step, "categories_", {}),
        )
        if not isinstance(learnt, dict):  # scikit-learn's encoders
            learnt = dict(zip(names, learnt, strict=False))
        if learnt.get(name) is None:
            continue
        levels = np.asarray(learnt[name], dtype=object).tolist()
        dropped = getattr(step, "drop_idx_", None)
        if dropped is not None and (reference := dropped[names.index(name)]) is not None:
            levels.insert(0, levels.pop(reference))
        return list(dict.fromkeys(level if level == level else None for level in levels))
    return None


def nudges(numbers: Array) -> tuple[Array, Array]:
    """Return values just below and just above each, for a central difference.

    They stay within the range, beyond which a logarithm or a spline may not be defined.
    """
    low, high, spread = (float(f(numbers)) for f in (np.nanmin, np.nanmax, np.nanstd))
    if low == high:
        spread = abs(low) or 1.0
        low, high = -np.inf, np.inf
    step = np.maximum(
        1e-5 * np.clip(np.abs(numbers), 1e-3 * spread, spread), 1e-13 * np.abs(numbers)
    )
    return np.maximum(numbers - step, low), np.minimum(numbers + step, high)


def _jumps(inputs: Inputs, j: int, numbers: Array) -> bool:
    """Tell whether the model reads a column's numbers as the names of categories.

    Then any value that is slightly off is refused, or is as unknown as any other.
    """
    rows = np.unique(numbers, return_index=True)[1]
    if len(rows) > 1000:
        return False
    sample, values = inputs.take(rows), numbers[rows]
    step = 1e-6 * (np.nanstd(values) or 1.0) * np.where(values == np.nanmax(values), -1, 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            here, near, far = (
                dense(sample.with_numbers(j, values + k * step).design()) for k in range(3)
            )
    except ValueError:
        return True
    moved = (here != near).any(axis=1)
    return bool(moved.mean() >= 0.5 and (near == far).all())


def used_columns(inputs: Inputs, design: Matrix) -> Sequence[int]:
    """Return the columns of X whose values make a difference to the design."""

    def matters(j: int) -> bool:
        column = inputs.table[:, j]
        flat = inputs._with(j, column[np.zeros(len(column), dtype=int)])
        return bool(abs(flat.design() - design).sum())

    with warnings.catch_warnings(action="ignore"):
        return [j for j in range(len(inputs.names)) if matters(j)]
