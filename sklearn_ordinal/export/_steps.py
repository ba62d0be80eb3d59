"""The steps of a Pipeline, and classifiers of other packages, through skl2onnx.

Steps are converted one by one. Each can then stay in float64 if onnxruntime allows, and one
whose conversion gives other values than it does itself is refused by its name.
"""

from collections import UserList
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from .._data.cells import is_missing
from .._utils.extras import require
from .._utils.types import Array
from ._encoding import fill_gaps
from ._graph import OPSETS, run
from ._inputs import Table, read_table
from ._symbol import Symbol

# For one step's values, which may have been computed in float32.
STEP_TOLERANCE = 1e-4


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
    X = step.transform(table.X)
    if type(step) is FunctionTransformer and step.func is None:
        return table._replace(X=X)
    if type(step) is ColumnTransformer:
        return _by_columns(step, table, rows)._replace(X=X)
    if type(step) is SimpleImputer and is_missing(step.missing_values):
        return _impute(step, table)._replace(X=X)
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


def convert(step: Any, table: Table, rows: dict[str, Array], wanted: list[Any]) -> list[Any]:
    """Return the outputs of skl2onnx's form of an estimator, which must give those ``wanted``."""
    wanted = [each.toarray() if sparse.issparse(each) else np.asarray(each) for each in wanted]
    require("skl2onnx", "onnx")
    for dtype in (np.float64, np.float32):
        try:
            outputs = _include(step, table, dtype, wanted)
            found = run(table.numbers.graph.model({str(id(o)): o for o in outputs}), rows)
        except Exception as error:  # skl2onnx and onnxruntime have no narrower class
            cause: Exception | None = error
            continue
        if all(map(_agree, found, wanted)):
            return outputs
        cause = None
    reason = f"fails on it ({str(cause).strip():.200})" if cause else "changes its results on X"
    raise ValueError(
        f"{type(step).__name__} cannot be exported, since skl2onnx {reason}. Use another, or "
        "apply it before the ONNX model and export only the steps that follow."
    ) from cause


def _agree(found: Array, wanted: Array) -> bool:
    if wanted.dtype.kind not in "biuf":
        return np.array_equal(found, wanted)
    return found.shape == wanted.shape and np.allclose(
        found, wanted, rtol=STEP_TOLERANCE, atol=STEP_TOLERANCE, equal_nan=True
    )


def _include(step: Any, table: Table, dtype: Any, wanted: list[Array]) -> list[Any]:
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    graph, width = table.numbers.graph, table.numbers.shape[1]
    columns = [_spell_gaps(step, table, j) for j in range(width)] if table.texts else []
    parts: Any = (
        [np.column_stack(columns)] if len(table.texts) == width else columns or [table.numbers]
    )
    names, types = [], list[Any]()
    for part in parts:
        name, kind = part.tensor(part.shape[1:]), StringTensorType
        if part.dtype != object:
            name = graph.node("Cast", name, to=graph.type_code(dtype))
            kind = DoubleTensorType if dtype is np.float64 else FloatTensorType
        names.append(name)
        types.append((f"x{len(types)}", kind([None, part.shape[1]])))
    options = {id(step): {"zipmap": False}} if len(wanted) > 1 else None
    model = convert_sklearn(step, initial_types=types, options=options, target_opset=OPSETS)
    outputs = []
    for name, values in zip(graph.include(model, names), wanted, strict=True):
        held = object if values.ndim == 1 and values.dtype.kind not in "biuf" else float
        name = graph.node("Cast", name, to=graph.type_code(held))
        name = graph.node("Reshape", name, graph.constant([-1, *values.shape[1:]], np.int64))
        outputs.append(Symbol.of(graph, name, values.shape[1:], held, (1, *values.shape[1:])))
    return outputs


def _spell_gaps(step: Any, table: Table, j: int) -> Any:
    """Return a column with its gaps as skl2onnx spells those among an encoder's categories."""
    known = step.categories_[j].tolist() if hasattr(step, "categories_") else []
    gaps = [value for value in known if is_missing(value)]
    if gaps and j in table.texts:
        return fill_gaps(table.texts[j], str(gaps[0]), [v for v in known if isinstance(v, str)])
    return table.column(j)
