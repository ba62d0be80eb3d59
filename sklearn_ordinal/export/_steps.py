"""The steps of a Pipeline. What skl2onnx converts only in part is written out here."""

import warnings
from collections import UserList
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_pandas_dataframe
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils import _safe_indexing

from .._data.cells import as_builtins, is_missing
from .._io.storage import Stored
from .._utils.blocks import dense
from .._utils.types import Array, Estimator, TableLike, is_sparse
from . import _foreign
from ._encoding import find_codes, look_up, matches
from ._inputs import SymbolicTable, finite_numbers, hand_over, read_table
from ._operations import side_by_side, where
from ._probes import NEW_TEXT
from ._quantiles import empirical_cdf, is_empirical_cdf
from ._rounding import Error, computed, dtype_of, require_exact
from ._symbol import Symbol
from ._text import vectorize, weigh

Encoder: TypeAlias = OneHotEncoder | OrdinalEncoder | TargetEncoder
# A transformer among several, with its name and its input.
Branch: TypeAlias = tuple[str, Estimator, SymbolicTable]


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
        return _join(step, table, _by_columns(step, table))._replace(X=X)
    if type(step) is FeatureUnion:
        branches = [
            (name, inner, table) for name, inner in step.transformer_list if inner != "drop"
        ]
        return _join(step, table, branches)._replace(X=X)
    hand_over(step, table)
    error, texts = Error.NONE, dict[int, Symbol]()
    if type(step) is SimpleImputer and is_missing(step.missing_values):
        _, numbers, texts = _impute(step, table)
    elif type(step) in WRITTEN_OUT:
        numbers = WRITTEN_OUT[type(step)](step, table)
        error = Error.FLOAT64 if type(step) in (TfidfTransformer, TfidfVectorizer) else error
    elif scale := _exact_scaling(step, table.X, dtype_of(X)):
        numbers = scale(finite_numbers(step, table, allow_nan=True))
    elif is_empirical_cdf(step, table.X):
        numbers, error = empirical_cdf(step, table)
    else:
        numbers, error = _foreign.transform(step, table)
    return SymbolicTable(X, computed(numbers, table.numbers, X, step, error), texts)


def _join(step: Estimator, table: SymbolicTable, branches: Iterable[Branch]) -> SymbolicTable:
    """Put the results of several transformers side by side."""
    numbers, texts = table.numbers[:, :0], dict[int, Symbol]()
    for name, inner, given in branches:
        X, part, own = transform(inner, given)
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            part = computed(part * weight, part, X, step, Error(dtype_of(X) == np.float32))
        texts |= {numbers.shape[1] + j: text for j, text in own.items()}
        numbers = side_by_side([numbers, part])
    return SymbolicTable(None, numbers, texts)


def _by_columns(step: ColumnTransformer, table: SymbolicTable) -> Iterator[Branch]:
    names, width = read_table(table.X).names or [], table.numbers.shape[1]
    for name, inner, chosen in step.transformers_:
        place = step.output_indices_[name]
        if place.stop == place.start:
            continue
        # scikit-learn 1.6 wraps the remainder's columns in a list that warns when it is read.
        chosen = chosen.data if isinstance(chosen, UserList) else chosen
        X = _safe_indexing(table.X, chosen, axis=1)
        if names:
            found: Any = [chosen] if np.isscalar(chosen) else read_table(X).names
            columns = [names.index(each) if isinstance(each, str) else int(each) for each in found]
        else:
            columns = np.atleast_1d(np.arange(width)[chosen]).tolist()
        yield name, inner, table.select(X, columns)


def _binarize(step: Binarizer, table: SymbolicTable) -> Symbol:
    """Compare with the threshold. skl2onnx counts a value on it as above."""
    require_exact(x := finite_numbers(step, table, allow_nan=False), "Binarizer")
    dtype = np.result_type(dtype_of(step.transform(table.X)), step.threshold, 0.0)
    return (x > np.array(step.threshold, dtype)).astype(float)


def _bin(step: KBinsDiscretizer, table: SymbolicTable) -> Symbol:
    """Count the edges that a value has reached. skl2onnx rounds them to float32."""
    require_exact(x := finite_numbers(step, table, allow_nan=False), "KBinsDiscretizer")
    x, parts = x.astype(step.dtype or float), []
    for j, edges in enumerate(step.bin_edges_):
        place = np.searchsorted(edges[1:-1], x[:, [j]], side="right")
        parts.append(place if step.encode == "ordinal" else place == np.arange(step.n_bins_[j]))
    return side_by_side(parts).astype(float)


def _exact_scaling(step: Estimator, X: TableLike, dtype: DTypeLike) -> Callable[..., Any] | None:
    """Return a function that repeats a scaler's arithmetic in ``dtype``; None for other steps."""
    operations: list[tuple[np.ufunc, Array]]
    if type(step) is MinMaxScaler:
        operations = [(np.multiply, step.scale_), (np.add, step.min_)]
    elif type(step) in (StandardScaler, RobustScaler, MaxAbsScaler):
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        operations = [] if centre is None else [(np.subtract, centre)]
        if step.scale_ is not None and is_sparse(X):
            operations.append((np.multiply, 1 / step.scale_))
        elif step.scale_ is not None:
            operations.append((np.divide, step.scale_))
    else:
        return None

    def scale(held: DTypeLike, x: Any) -> Any:
        for operation, constants in operations:
            x = operation(x, constants.astype(held)).astype(dtype)
        if getattr(step, "clip", False):  # by np.where, since ONNX's Max may drop a NaN
            low, high = np.array(getattr(step, "feature_range", (-1, 1)), dtype)
            x = np.where(x < low, low, np.where(x > high, high, x))
        return x

    # Some versions of scikit-learn round the constants to float32 first, and others do not.
    # So try both, on 100,000 numbers of all sizes.
    width = step.n_features_in_
    sizes = 10 ** np.random.default_rng(0).uniform(-12, 12, (1 + 50_000 // width, width))
    rows = np.vstack([sizes, -sizes]).astype(dtype)
    with warnings.catch_warnings(action="ignore"):  # of the columns' names
        wanted = dense(step.transform(sparse.csr_matrix(rows) if is_sparse(X) else rows.copy()))
    forms = (partial(scale, held) for held in (float, dtype))
    return next((f for f in forms if np.array_equal(f(rows), wanted, equal_nan=True)), None)


def _impute(step: SimpleImputer, table: SymbolicTable) -> SymbolicTable:
    """Fill missing values. skl2onnx leaves the indicators out, and takes no text or float64."""
    kept = [j for j, value in enumerate(step.statistics_) if not is_missing(value)]
    fills = [np.nan if isinstance(value, str) else value for value in step.statistics_]
    missing, texts = np.isnan(finite_numbers(step, table._replace(texts={}), allow_nan=True)), {}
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
        require_exact(column, type(step).__name__)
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
    CountVectorizer: vectorize,
    KBinsDiscretizer: _bin,
    OneHotEncoder: _one_hot,
    OrdinalEncoder: _tabulate,
    TargetEncoder: _tabulate,
    TfidfTransformer: weigh,
    TfidfVectorizer: vectorize,
}
