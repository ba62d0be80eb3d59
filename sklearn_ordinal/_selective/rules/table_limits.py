"""`Limits` on the user's own table, for a model that does not check the rows itself."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.encoding import Encoding
from ..._data.features import Features
from ..._data.matching import holds_dates
from ..._data.profile import is_prose
from ..._utils.blocks import dense
from ..._utils.records import stored_as
from ..._utils.types import Array, Estimator, Matrix, TableLike
from ..decisions.outputs import Ground, Outputs
from ..wrapping.schema import used_columns
from .limits import Limits, fit_limits, measure_spread


@stored_as("table_limits")
class TableLimits(NamedTuple):
    """Limits on some columns. Their text must match exactly, as another package's model needs.

    Attributes
    ----------
    positions : those of the columns in fit, or None for all. A frame is read by name.
    encoding, limits : of those columns alone. Their text is hashed, or not kept at all.
    """

    positions: list[int] | None
    encoding: Encoding
    limits: Limits

    @property
    def ground(self) -> Ground:
        return Ground.UNFAMILIAR

    def _cells(self, X: TableLike) -> Matrix:
        return self.encoding.cells(self.encoding.select(X, self.positions))

    def rejects(self, outputs: Outputs, X: TableLike) -> Array:
        return self.limits.rejects(outputs, self._cells(X))

    def columns(self, outputs: Outputs, X: TableLike, rows: Array) -> tuple[list[Hashable], Array]:
        """As `Limits.columns`, in the user's own table."""
        return self.limits.columns(outputs, self._cells(X), rows)

    def without_texts(self) -> "TableLimits":
        """Return a rule that rejects the same rows, but stores none of the training texts.

        A column that accepts new values needs none of its own: only a missing value matters.
        """
        encoding, limits, high = self.encoding, self.limits, self.limits.high.copy()
        # With None as its only category, a missing value has the code 0, and any other -1.
        free = [j for j in encoding.categories if np.isnan(limits.low[j])]
        high[free] = np.where(limits.complete[free], -0.5, np.nan)
        categories = encoding.categories | {j: np.array([None]) for j in free}
        encoding = replace(encoding, categories=categories).hashed(categories)
        return self._replace(encoding=encoding, limits=limits._replace(high=high, required=[]))

    def reasons(self, outputs: Outputs, X: TableLike, rows: Array) -> list[str] | str:
        return self.limits.reasons(outputs, self._cells(X), rows)


def fit_table_limits(
    table: Features, model: Estimator, unchecked: Sequence[int], groups: Array | None
) -> TableLimits | None:
    """Return limits on the numbers and categories that the fitted model reads, if there are any."""
    kinds = {}
    for j in used_columns(table, model, unchecked):
        with suppress(TypeError, ValueError):  # cells such as lists are the model's own business
            kinds[j] = _kind(table, j)
    if not (columns := [j for j, kind in kinds.items() if kind]):
        return None
    categories, prose = {}, []
    for at, j in enumerate(columns):
        if kinds[j] == "category":
            values, index = table.column(j).distinct()
            if table.column(j).kind == "text":
                values = [*dict.fromkeys(map(str, values))]
                prose += [at] * is_prose(values)
            categories[at] = np.array(values + [None] * bool(index.min() < 0), dtype=object)
    names = table.names and [table.names[j] for j in columns]
    special = dict.fromkeys(categories, "category")
    encoding = Encoding(names, (len(columns),), special, categories, strict=False, exact=True)
    chosen = None if len(columns) == table.shape[1] and names is None else columns
    cells = encoding.cells(encoding.select(table, chosen))
    spread = measure_spread(encoding, cells)
    if groups is not None:
        for at, counts in spread.counts.items():
            counts[0] += _rows_new_with_their_group(dense(cells[:, [at]])[:, 0], groups)
    limits = fit_limits(encoding, spread)
    limits.low[prose] = np.nan  # new texts are usual, even if raters repeat them all
    limits = limits._replace(names=[*map(table.name, columns)] if chosen else None)
    return TableLimits(chosen, encoding, limits).without_texts()


def _rows_new_with_their_group(codes: Array, groups: Array) -> int:
    """Count the rows whose category recurs, but only within one group. All groups weigh the same.

    For rows of new groups, these estimate the chance of a new category as single values do.
    """
    _, first, codes, counts = np.unique(
        codes, return_index=True, return_inverse=True, return_counts=True
    )
    lone = (counts > 1) & (np.bincount(codes, groups != groups[first][codes]) == 0)
    return round(len(codes) * np.average(lone[codes], weights=1 / np.bincount(groups)[groups]))


def _kind(table: Features, j: int) -> str:
    """Return "number", "category", or "" for a column that goes unchecked, as dates do."""
    if table.numbers[j]:
        return "number"
    column = table.column(j)
    if column.kind == "text" and holds_dates(column):
        return ""
    if column.kind == "text" or (column.categorical and column.kind != "empty"):
        return "category"
    return "number" if column.kind in ("number", "boolean") else ""
