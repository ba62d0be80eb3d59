"""The columns of X that take part in imputation: to a matrix of cells, and back."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.encoding import Encoding
from ..._data.features import Features
from ..._data.profile import fit_encoding
from ..._utils.messages import listing
from ..._utils.records import stored_as
from ..._utils.types import Array, Estimator
from .._effects.features import Inputs, describe
from .._fit.columns import learnt_levels
from .._fit.record import encode, linear_ordinal

# A column with more categories than this is neither imputed nor used to impute, as its multinomial
# model is refitted in every sweep. The lower limit is for text that the model has not learnt as
# categories: it may be prose or IDs, which must not be stored. Both limits are conventions.
MAX_CATEGORIES, MAX_UNLEARNT = 200, 20


@stored_as("imputed_columns")
class ImputedColumns(NamedTuple):
    """The numbers and categories that a model uses: their positions in X, and their encoding."""

    positions: list[int]
    encoding: Encoding

    def read(self, inputs: Inputs) -> "Incomplete":
        """Find these columns in X. For a formula, a frame may lack the others."""
        table, names, positions = Features(inputs.native), self.encoding.names, self.positions
        if names is not None and table.names is not None:
            if lacking := [name for name in names if name not in table.names]:
                raise ValueError(f"X lacks the columns {listing(lacking)}, which the model needs.")
            positions = list(map(table.names.index, names))
        table, marked = table.select(positions), list(self.encoding.categories)
        cells = self.encoding.mark_missing(table, self.encoding.transform(table), marked)
        return Incomplete(inputs, positions, self.encoding, cells.astype(float))


class Incomplete(NamedTuple):
    """An X with gaps, and the positions and the encoding of its `ImputedColumns`.

    ``observed`` has their cells as floats: NaN if missing, and -1 for a category that is new.
    """

    inputs: Inputs
    positions: list[int]
    encoding: Encoding
    observed: Array

    def fill(self, cells: Array, rows: Array | None = None) -> Inputs:
        """Return X, or some of its rows, with the gaps filled from ``cells``."""
        inputs, positions, encoding, observed = self
        rows = np.arange(len(observed)) if rows is None else rows
        found = inputs.take(rows)
        for k in np.flatnonzero(np.isnan(observed[rows]).any(axis=0)).tolist():
            j, gaps, kind = positions[k], np.isnan(observed[rows, k]), encoding.kinds[k]
            if kind == "number":
                found = found.with_cells(j, cells[:, k])
                continue
            known, first = np.unique(observed[:, k], return_index=True)
            if np.isin(cells[gaps, k], known).all():
                # Copied from rows that have the value, which keeps the column's dtype.
                donors = rows.copy()
                donors[gaps] = first[np.searchsorted(known, cells[gaps, k])]
                found = found.with_cells(j, inputs.table[:, j][donors])
            elif kind == "category":
                values, index = Features(inputs.native).column(j).distinct()
                texts = np.array([*values, None], dtype=object)[index[rows]]
                texts[gaps] = encoding.categories[k][cells[gaps, k].astype(int)]
                found = found.with_cells(j, texts.tolist())
            elif kind == "boolean":
                found = found.with_cells(j, cells[:, k] == 1)
            else:
                found = found.with_times(j, cells[:, k], kind, "UTC" * (k in encoding.zoned))
        return found


def find_imputed_columns(
    given: Inputs, fit: Callable[[Inputs], Estimator], rng: np.random.Generator
) -> tuple[ImputedColumns, Array]:
    """Return the columns that an estimator uses, and their cells with the gaps filled at random.

    Only a fit shows which those are, and whether each is a number or a category.
    """
    filled, table, incomplete, empty = given, Features(given.native), [], []
    for j in range(table.shape[1]):
        with suppress(TypeError):  # cells such as lists are left to the estimator
            gaps, donors = table.column(j).index < 0, np.arange(table.shape[0])
            if gaps.all():
                empty.append(table.name(j))
            elif gaps.any():
                donors[gaps] = rng.choice(donors[~gaps], gaps.sum())
                filled = filled.with_cells(j, given.table[:, j][donors])
                incomplete.append(j)
    with warnings.catch_warnings(action="ignore"):  # the real fits will warn
        try:
            filled = filled._replace(model=fit(filled))
        except ValueError as error:
            if not (empty and "NaN" in str(error)):
                raise
            raise ValueError(
                f"The columns {listing(empty)} have no values to impute from. Drop them."
            ) from error
        columns = _find_used(given, filled, incomplete)
    return columns, columns.read(filled).observed


def _find_used(given: Inputs, filled: Inputs, incomplete: list[int]) -> ImputedColumns:
    """Find the columns that a model of the filled rows uses, other than to name groups."""
    model = filled.model
    base, learnt = encode(model, filled.native), learnt_levels(model)
    groups, positions, categorical = linear_ordinal(model).encoding.kinds == "group", [], []
    flat = filled.repeat_first(base.shape[0])
    for j, name in enumerate(filled.names):
        other = (given if j in incomplete else flat).table[:, j]
        # A model that fails on the gaps uses the column. A vectorizer calls a method of each cell.
        with suppress(ValueError, TypeError, AttributeError):
            moved = encode(model, filled.with_cells(j, other).native) != base
            if not np.ravel(moved.sum(axis=0))[~groups].any():
                continue
        if j in incomplete and len(filled.column(j).distinct()[0]) == 1:
            raise ValueError(
                f"The column {name!r} has gaps and a single value, which would fill them all. If a "
                "gap means another value, such as no, write that in. Otherwise drop the column."
            )
        count = len(describe(filled, j).levels)
        if count <= (MAX_CATEGORIES if name in learnt else MAX_UNLEARNT):
            positions.append(j)
            categorical.append(count > 2 or name in learnt)
        elif j in incomplete:
            raise ValueError(
                f"The column {name!r} has gaps, and its {count:,} values are too many to impute as "
                "categories. Merge rare ones, fill those gaps yourself, or drop the rows."
            )
    encoding = Encoding(None, (0,))
    if positions:
        encoding = fit_encoding(Features(filled.native).select(positions), np.array(categorical))[0]
    return ImputedColumns(positions, replace(encoding, strict=False))
