"""The steps of a Pipeline. What skl2onnx converts only in part is written out here."""

from collections import UserList
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.utils import _safe_indexing

from .._data.cells import as_builtins, is_missing
from .._io.storage import Stored
from .._utils.types import Array
from ._encoding import fill_gaps, find_codes
from ._foreign import convert
from ._inputs import Table, read_table


def transform(step: Any, table: Table, rows: dict[str, Array]) -> Table:
    """Apply a fitted transformer. ``rows`` are the graph's inputs for the sample."""
    # imbalanced-learn's samplers act only in fitting.
    if step in (None, "passthrough") or hasattr(step, "fit_resample"):
        return table
    if isinstance(step, FrozenEstimator):
        return transform(step.estimator, table, rows)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            table = transform(inner, table, rows)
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
        return _by_columns(step, table, rows)._replace(X=X)
    if type(step) is SimpleImputer and is_missing(step.missing_values):
        return _impute(step, table)._replace(X=X)
    if isinstance(step, OneHotEncoder | OrdinalEncoder) and step.handle_unknown == "error":
        known = [_codes(step, table, j)[:, 0] >= 0 for j in range(len(step.categories_))]
        table.numbers.graph.conditions += known
    if type(step) is OneHotEncoder:
        return _one_hot(step, table)._replace(X=X)
    return Table(X, convert(step, table, rows, [X])[0], {})


def _by_columns(step: ColumnTransformer, table: Table, rows: dict[str, Array]) -> Table:
    names, width = read_table(table.X).names or [], table.numbers.shape[1]
    numbers, texts = table.numbers[:, :0], dict[int, Any]()
    for name, inner, chosen in step.transformers_:
        place = step.output_indices_[name]
        if place.stop == place.start:
            continue
        # scikit-learn 1.6 wraps the remainder's columns in a list that warns when it is read.
        chosen = chosen.data if isinstance(chosen, UserList) else chosen
        X = _safe_indexing(table.X, chosen, axis=1)
        if names:
            found: Any = [chosen] if np.isscalar(chosen) else read_table(X).names or []
            columns = [names.index(each) if isinstance(each, str) else each for each in found]
        else:
            columns = np.atleast_1d(np.arange(width)[chosen]).tolist()
        part = transform(inner, table.select(X, columns), rows)
        weight = (step.transformer_weights or {}).get(name)
        texts |= {numbers.shape[1] + j: text for j, text in part.texts.items()}
        weighted = part.numbers if weight is None else part.numbers * weight
        numbers = np.column_stack([numbers, weighted])
    return Table(None, numbers, texts)


def _impute(step: SimpleImputer, table: Table) -> Table:
    """Fill gaps. skl2onnx leaves the indicators out, and takes neither text nor float64."""
    kept = [j for j, value in enumerate(step.statistics_) if not is_missing(value)]
    fills = [np.nan if isinstance(value, str) else value for value in step.statistics_]
    gaps, texts = np.isnan(table.numbers), {}
    numbers = np.where(gaps, np.array(fills, dtype=float), table.numbers)
    for j, column in table.texts.items():
        texts[j] = fill_gaps(column, str(step.statistics_[j]))
        gaps[:, [j]] = fill_gaps(column, "") == np.array("", dtype=object)
    filled = Table(None, numbers, texts).select(None, kept)
    marks = gaps[:, step.indicator_.features_ if step.add_indicator else []]
    return filled._replace(numbers=np.column_stack([filled.numbers, marks]))


def _codes(step: Any, table: Table, j: int) -> Any:
    """Return the place of a cell among an encoder's categories, or -1."""
    known = step.categories_[j]
    values = [None if is_missing(v) else b for v, b in zip(known, as_builtins(known), strict=True)]
    return find_codes(table.column(j), values, read_table(table.X).name(j))


def _one_hot(step: OneHotEncoder, table: Table) -> Table:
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
    return Table(None, np.column_stack(parts), {})
