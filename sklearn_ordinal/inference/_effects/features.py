"""The user's own columns: which are categories, and copies of X in which one is changed."""

import warnings
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from ..._data.cells import Column, as_builtins, read_cells
from ..._data.columns import find_columns
from ..._data.features import Features
from ..._data.matching import KnownValues, convert
from ..._selective.wrapping.nested import transformers
from ..._utils.blocks import dense
from ..._utils.types import Array, Estimator, Matrix, TableLike
from .._fit.columns import design_columns, learnt_levels
from .._fit.record import linear_ordinal
from .._fit.refit import read_design


class Inputs(NamedTuple):
    """X, as a narwhals frame or an array, and the model that takes it."""

    model: Estimator
    table: Any

    @classmethod
    def read(cls, model: Estimator, X: TableLike) -> Self:
        found = Features(X)
        if found.names is not None:
            return cls(model, nw.from_native(found.source, eager_only=True))
        return cls(model, dense(found.source).astype(float if found.numbers.all() else object))

    @property
    def is_frame(self) -> bool:
        return not isinstance(self.table, np.ndarray)

    @property
    def direct(self) -> bool:
        """Tell whether X reaches the linear model as it is."""
        return not transformers(self.model)

    @property
    def native(self) -> TableLike:
        return self.table.to_native() if self.is_frame else self.table

    @property
    def names(self) -> list[str]:
        if self.is_frame and all(isinstance(name, str) for name in self.table.columns):
            return self.table.columns
        return [f"x{j}" for j in range(self.table.shape[1])]

    def find(self, parameter: str, given: object, words: tuple[str | None, ...] = ()) -> list[int]:
        return find_columns(parameter, given, len(self.names), self.names, words=words)

    def design(self) -> Matrix:
        return read_design(self.model, self.native)

    def take(self, rows: Array) -> Self:
        return self._replace(table=self.table[rows])

    def repeat_first(self, count: int) -> Self:
        return self.take(np.zeros(count, dtype=int))

    def column(self, j: int) -> Column:
        """Read a column. Text that is no category of the model may be ISO dates."""
        column = Features(self.native).column(j)
        if column.kind == "text" and self.names[j] not in learnt_levels(self.model):
            with suppress(ValueError):
                return convert(j, column, "time")
        return column

    def as_numbers(self, j: int, values: Iterable[object]) -> list[float]:
        """Return those of a user's values that suit the column, in the units of its numbers."""
        kind, found = self.column(j).kind, []
        for value in values:
            with suppress(ValueError):
                cell = convert(j, read_cells(np.fromiter([value], object), j), kind)
                if kind == "time" and not cell.zoned and (zone := self._zone(j)):
                    # A time without a zone is in the column's.
                    local = self._series(j, cell.cells).dt.replace_time_zone(zone)
                    cell = Features(local.to_frame().to_native()).column(0)
                found += cell.numbers().tolist()
        return [number for number in found if np.isfinite(number)]

    def with_numbers(self, j: int, values: Array) -> Self:
        """Return a copy with the column replaced; the inverse of `Column.numbers`."""
        if (kind := self.column(j).kind) not in ("time", "duration"):
            return self.with_cells(j, values)
        return self.with_times(j, values, kind, self._zone(j))

    def with_times(self, j: int, values: Array, kind: str, zone: str | None) -> Self:
        """Return a copy with a column of times or durations, given in days."""
        ticks = np.round(values * (np.timedelta64(1, "D") / np.timedelta64(1, "us")))
        dtype = "M8[us]" if kind == "time" else "m8[us]"
        times = np.nan_to_num(ticks).astype(np.int64).astype(dtype)
        times[np.isnan(ticks)] = "NaT"
        if not zone:
            return self.with_cells(j, times)
        in_utc = self._series(j, times).dt.replace_time_zone("UTC")
        return self.with_cells(j, in_utc.dt.convert_time_zone(zone))

    def with_levels(self, feature: "Feature", codes: Array) -> Self:
        """Return a copy in which each row has the level of the feature that its code says."""
        if feature.numeric:
            return self.with_numbers(feature.position, np.array(feature.levels)[codes])
        if feature.cells is not None and np.isin(codes, feature.codes).all():
            distinct, first = np.unique(feature.codes, return_index=True)
            cells = feature.cells[first[np.searchsorted(distinct, codes)]]
            return self.with_cells(feature.position, cells)
        levels = np.fromiter(feature.levels, object)
        return self.with_cells(feature.position, levels[codes].tolist())

    def at_each_level(self, feature: "Feature") -> Self:
        """Return the first row, once with each level of the feature."""
        count = len(feature.levels)
        return self.repeat_first(count).with_levels(feature, np.arange(count))

    def with_cells(self, j: int, values: Any) -> Self:
        if self.is_frame:
            column = values if isinstance(values, nw.Series) else self._series(j, values)
            return self._replace(table=self.table.with_columns(column))
        # Rows that lack every category were read as numbers.
        table = self.table.astype(
            self.table.dtype if np.asarray(values).dtype.kind in "biuf" else object
        )
        table[:, j] = values
        return self._replace(table=table)

    def _series(self, j: int, values: Any) -> nw.Series[Any]:
        return nw.new_series(self.table.columns[j], values, backend=self.table.implementation)

    def _zone(self, j: int) -> str | None:
        return getattr(self.table[:, j].dtype, "time_zone", "UTC" * self.column(j).zoned)


class Feature(NamedTuple):
    """One of the user's columns.

    Attributes
    ----------
    levels : those of a category or indicator, the reference first; none for a number.
        The missing value is the level None, if the model has learnt it as one.
    codes : (n_rows,), the position of each row of X among the levels, or -1.
    cells : the column of X, from which levels are copied so that they keep its dtype.
    numeric : whether the levels are values chosen for a number, in the units of `Column.numbers`.
    """

    name: str
    position: int
    levels: tuple[Hashable, ...] = ()
    codes: Array = np.arange(0)
    cells: Any = None
    numeric: bool = False

    def select(self, chosen: Iterable[int]) -> Self:
        """Return the feature with some of its levels, given by position."""
        chosen, places = list(dict.fromkeys(chosen)), np.full(len(self.levels) + 1, -1)
        places[chosen] = range(len(chosen))
        return self._replace(levels=tuple(self.levels[k] for k in chosen), codes=places[self.codes])


def describe(inputs: Inputs, j: int, *, two_values_are_levels: bool = False) -> Feature:
    """Decide whether a column is a number or has levels, as the model treats it."""
    name, column = inputs.names[j], inputs.column(j)
    known = learnt_levels(inputs.model).get(name)
    if known is None and column.kind in ("number", "time", "duration") and not column.categorical:
        numbers = column.numbers()
        distinct = np.unique(numbers[~np.isnan(numbers)])
        pair = two_values_are_levels and len(distinct) == 2
        if column.kind == "number" and set(distinct) <= {0, 1} and _had_only(inputs, j, 0, 1):
            known = [0, 1]
        elif not ((pair and _had_only(inputs, j, *distinct)) or _jumps(inputs, j, numbers)):
            return Feature(name, j)
    if known is None and column.kind == "boolean":
        known = [False, True]
    feature = Feature(name, j, cells=inputs.table[:, j])
    codes = level_codes(name, known or [], column)
    # An earlier step may have renamed the values before they were learnt.
    if known is None or (len(column.cells) and (codes[column.index >= 0] < 0).all()):
        values, codes = column.distinct()
        declared = [] if column.declared is None else as_builtins(column.declared)
        places = {value: place for place, value in enumerate(declared)}
        keys = [(places.get(value, 0), isinstance(value, str), value) for value in values]
        order = sorted(range(len(values)), key=keys.__getitem__)
        return feature._replace(levels=tuple(values), codes=codes).select(order)
    # Put the reference first: the one level whose dummy columns are all 0. A formula can set it.
    feature, every = feature._replace(levels=tuple(known), codes=codes), np.arange(len(known))
    coded = inputs.at_each_level(feature).design() != 0
    sizes = np.ravel(coded[:, np.flatnonzero(coded.sum(axis=0) < len(known))].sum(axis=1))
    return feature.select([*every[sizes == 0], *every]) if (sizes == 0).sum() == 1 else feature


def level_codes(name: str, levels: Iterable[Hashable], column: Column) -> Array:
    """Return each row's position among the levels, or -1."""
    try:
        return KnownValues(name, levels).find(column)[0]
    except ValueError:
        return np.full(len(column.index), -1)


def level_name(level: object) -> str:
    """Return a level as tables show it."""
    if level is None:
        return "(missing)"
    return f"{level:.6g}" if isinstance(level, float) else str(level)


def _design_at(inputs: Inputs, j: int, values: Array) -> Array | None:
    """Return the design with these numbers in a column, or None if the model refuses them."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        return dense(inputs.with_numbers(j, values).design())
    return None


def _had_only(inputs: Inputs, j: int, low: float, high: float) -> bool:
    """Tell whether a numeric column that has two values in X was also binary in the fit.

    The model keeps the values of its design columns that had few. So look at the design columns
    that depend on column j alone. It was binary if one of them held nothing but the images of
    ``low`` and ``high``, and of a missing value that a step imputes. Without such a column, or
    without kept values, X is trusted unless it has a single row.
    """
    seen, columns = linear_ordinal(inputs.model).few_values, design_columns(inputs.model)
    design = _design_at(inputs.repeat_first(3), j, np.array([low, high, (low + high) / 2]))
    if design is None:
        return False
    smooth = np.flatnonzero((design[2] != design[:2]).all(axis=0))
    alone = [k for k in smooth.tolist() if len(columns[k].factors or ()) <= 1]
    if seen is None or not alone:
        return inputs.table.shape[0] > 1
    imputed = _design_at(inputs.repeat_first(1), j, np.array([np.nan]))
    allowed = design[:2] if imputed is None else np.vstack([design[:2], imputed])
    close = (np.isclose(seen[k][:, None], allowed[:, k], 1e-6, 1e-9) for k in alone if k in seen)
    return any(each.any(axis=1).all() for each in close)


def _jumps(inputs: Inputs, j: int, numbers: Array) -> bool:
    """Tell whether the model reads a column's numbers as the names of categories.

    It does if it refuses slightly changed values, or encodes them all alike, as unknown. To bound
    the cost, a column of over 1,000 distinct values is taken for a number without this probe.
    """
    if inputs.direct or len(rows := np.unique(numbers, return_index=True)[1]) > 1000:
        return False
    sample, values = inputs.take(rows), numbers[rows]
    step = 1e-6 * (np.nanstd(values) or 1.0) * np.where(values == np.nanmax(values), -1, 1)
    here, near, far = (_design_at(sample, j, values + k * step) for k in range(3))
    if here is None or near is None or far is None:
        return True
    return bool((here != near).any(axis=1).mean() >= 0.5 and (near == far).all())


def used_columns(inputs: Inputs) -> dict[int, Array]:
    """Map each column of X that the model uses to the design columns that depend on it."""
    design, columns = inputs.design(), range(len(inputs.names))
    return {j: own for j in columns if len(own := affected_columns(inputs, design, j))}


def affected_columns(inputs: Inputs, design: Matrix, j: int) -> Array:
    """Return the columns of the inputs' ``design`` that change if column j of X is constant."""
    with warnings.catch_warnings(action="ignore"):
        flat = inputs.with_cells(j, inputs.repeat_first(design.shape[0]).table[:, j])
        return np.flatnonzero(abs(flat.design() - design).sum(axis=0))
