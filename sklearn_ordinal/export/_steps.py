"""The steps of a Pipeline. What skl2onnx converts only in part is written out here."""

import warnings
from collections import UserList
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_pandas_dataframe
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    TargetEncoder,
)
from sklearn.utils import _safe_indexing

from .._data.cells import as_builtins, is_missing
from .._io.storage import Stored
from .._utils.types import Estimator
from . import _foreign
from ._encoding import find_codes, look_up, matches
from ._inputs import SymbolicTable, read_table
from ._operations import side_by_side, where
from ._probes import NEW_TEXT
from ._symbol import Symbol

Encoder: TypeAlias = OneHotEncoder | OrdinalEncoder | TargetEncoder


def transform(step: Estimator, table: SymbolicTable) -> SymbolicTable:
    """Apply a fitted transformer."""
    # imbalanced-learn's samplers act only in fitting.
    if step in (None, "passthrough") or hasattr(step, "fit_resample"):
        return table
    if isinstance(step, FrozenEstimator):
        return transform(step.estimator, table)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            table = transform(inner, table)
        return table
    if isinstance(step, Stored):
        raise ValueError(
            f"{type(step).__name__} cannot be exported. Apply it before the ONNX model, and "
            "export only the steps that follow."
        )
    X = step.transform(table.X)
    if type(step) is FunctionTransformer and step.func is None:
        return table._replace(X=X)
    if type(step) is ColumnTransformer:
        return _by_columns(step, table)._replace(X=X)
    # Other packages match no value across types, so onnx_inputs must not for these columns.
    for j in range(table.numbers.shape[1]) if table.numbers.graph.columns else ():
        table.numbers.graph.columns.pop(table.column(j).cells.item(), None)
    if type(step) is SimpleImputer and is_missing(step.missing_values):
        return _impute(step, table)._replace(X=X)
    return SymbolicTable(X, WRITTEN_OUT.get(type(step), _foreign.transform)(step, table), {})


def _by_columns(step: ColumnTransformer, table: SymbolicTable) -> SymbolicTable:
    names, width = read_table(table.X).names or [], table.numbers.shape[1]
    numbers, texts = table.numbers[:, :0], dict[int, Symbol]()
    for name, inner, chosen in step.transformers_:
        place = step.output_indices_[name]
        if place.stop == place.start:
            continue
        # scikit-learn 1.6 wraps the remainder's columns in a list that warns when it is read.
        chosen = chosen.data if isinstance(chosen, UserList) else chosen
        X = _safe_indexing(table.X, chosen, axis=1)
        if names:
            found = (
                [chosen]
                if isinstance(chosen, str | int | np.integer)
                else read_table(X).names or []
            )
            columns = [names.index(each) if isinstance(each, str) else int(each) for each in found]
        else:
            columns = np.atleast_1d(np.arange(width)[chosen]).tolist()
        part = transform(inner, table.select(X, columns))
        weight = (step.transformer_weights or {}).get(name)
        texts |= {numbers.shape[1] + j: text for j, text in part.texts.items()}
        weighted = part.numbers if weight is None else part.numbers * weight
        numbers = side_by_side([numbers, weighted])
    return SymbolicTable(None, numbers, texts)


def _finite(table: SymbolicTable, allow_nan: bool) -> Symbol:
    """Return the numbers, and reject the rows for which scikit-learn raises."""
    usable = ~np.isinf(table.numbers) if allow_nan else np.isfinite(table.numbers)
    table.numbers.graph.conditions.append(usable.all(axis=1))
    return table.numbers


def _binarize(step: Binarizer, table: SymbolicTable) -> Symbol:
    """Compare with the threshold. skl2onnx counts a value on it as above."""
    single = read_table(table.X).matrix().dtype == np.float32
    threshold = np.float32(step.threshold) if single else step.threshold
    return (_finite(table, allow_nan=False) > threshold).astype(float)


def _bin(step: KBinsDiscretizer, table: SymbolicTable) -> Symbol:
    """Count the edges that a value has reached. skl2onnx rounds them to float32."""
    x, parts = _finite(table, allow_nan=False), []
    for j, edges in enumerate(step.bin_edges_):
        place = np.searchsorted(edges[1:-1], x[:, [j]], side="right")
        parts.append(place if step.encode == "ordinal" else place == np.arange(step.n_bins_[j]))
    return side_by_side(parts).astype(float)


def _scale(step: MaxAbsScaler, table: SymbolicTable) -> Symbol:
    """Divide by the largest magnitudes. skl2onnx does not clip."""
    scaled = _finite(table, allow_nan=True) / step.scale_
    return (
        where(abs(scaled) > 1, np.sign(scaled), scaled) if getattr(step, "clip", False) else scaled
    )


def _impute(step: SimpleImputer, table: SymbolicTable) -> SymbolicTable:
    """Fill missing values. skl2onnx leaves the indicators out, and takes no text or float64."""
    kept = [j for j, value in enumerate(step.statistics_) if not is_missing(value)]
    fills = [np.nan if isinstance(value, str) else value for value in step.statistics_]
    missing, texts = np.isnan(_finite(table, allow_nan=True)), {}
    numbers = where(missing, np.array(fills, dtype=float), table.numbers)
    # In polars and Arrow a missing text is None, which an imputer of NaN lets through.
    nones = is_into_dataframe(table.X) and not is_pandas_dataframe(table.X)
    fills_text = not (nones and isinstance(step.missing_values, float))
    for j, column in table.texts.items():
        missing[:, [j]] = matches(column, "|".join(column.graph.missing_texts)) & fills_text
        texts[j] = where(missing[:, [j]], np.array(str(step.statistics_[j]), object), column)
        column.graph.unfilled[texts[j].cells.item()] = column
    filled = SymbolicTable(None, numbers, texts).select(None, kept)
    marks = missing[:, step.indicator_.features_ if step.add_indicator else []]
    return filled._replace(numbers=side_by_side([filled.numbers, marks]))


def _codes(step: Encoder, table: SymbolicTable, j: int) -> Symbol:
    """Return the place of a cell among an encoder's categories, or -1."""
    known, column, name = step.categories_[j], table.column(j), read_table(table.X).name(j)
    values = [None if is_missing(value) else value for value in known.tolist()]
    if values.count(None) > 1:
        raise ValueError(
            f"{type(step).__name__} cannot be exported, since it tells None from NaN in the "
            f"column {name!r}. Use one of them for all missing values, and fit again."
        )
    if j in table.texts:
        places = {str(v): i for i, v in enumerate(as_builtins(known)) if values[i] is not None}
        spellings = column.graph.missing_texts if None in values else ()
        if spellings:  # so no imputer before it took them for missing
            column = column.graph.unfilled.get(column.cells.item(), column)
        codes = look_up(column, {text: values.index(None) for text in spellings} | places)
    else:
        codes = find_codes(column, values, name, exact=True)
        column.graph.conditions.append(~np.isinf(column[:, 0]))
    if getattr(step, "handle_unknown", None) == "error":
        column.graph.conditions.append(codes[:, 0] >= 0)
    return codes


def _tabulate(step: OrdinalEncoder | TargetEncoder, table: SymbolicTable) -> Symbol:
    """Look up what the encoder gives for each category, and in the last row for a new one."""
    width = len(step.categories_)
    cells = np.empty((1 + max(map(len, step.categories_)), width), dtype=object)
    for j, known in enumerate(step.categories_):
        new = NEW_TEXT if j in table.texts else np.finfo(float).max
        cells[:, j] = known[0] if getattr(step, "handle_unknown", None) == "error" else new
        cells[: len(known), j] = known
    with warnings.catch_warnings(action="ignore"):  # of the columns' names
        values = np.asarray(step.transform(cells), dtype=float).reshape(len(cells), width, -1)
    codes = [_codes(step, table, j)[:, 0] for j in range(width)]
    return side_by_side([np.asarray(values[:, j], like=c)[c] for j, c in enumerate(codes)])


def _one_hot(step: OneHotEncoder, table: SymbolicTable) -> Symbol:
    """Make indicators. skl2onnx truncates numbers, and lacks infrequent categories."""
    parts, pooled = [], getattr(step, "infrequent_categories_", [None] * len(step.categories_))
    for j, (known, few) in enumerate(zip(step.categories_, pooled, strict=True)):
        rare = set(map(str, () if few is None else few))
        frequent = np.array([str(value) not in rare for value in known])
        count = frequent.sum()
        # The indicator of each category, and last that of an unknown one.
        unknown = count if rare and step.handle_unknown != "ignore" else -1
        places = np.append(np.where(frequent, np.cumsum(frequent) - 1, count), unknown)
        kept = np.arange(count + bool(rare))
        if step.drop_idx_ is not None and step.drop_idx_[j] is not None:
            kept = np.delete(kept, places[step.drop_idx_[j]])
        codes = _codes(step, table, j)
        parts.append((np.asarray(places, like=codes)[codes] == kept).astype(float))
    return side_by_side(parts)


# By exact type, since a subclass may transform in its own way.
WRITTEN_OUT: dict[type, Callable[..., Symbol]] = {
    Binarizer: _binarize,
    KBinsDiscretizer: _bin,
    MaxAbsScaler: _scale,
    OneHotEncoder: _one_hot,
    OrdinalEncoder: _tabulate,
    TargetEncoder: _tabulate,
}
