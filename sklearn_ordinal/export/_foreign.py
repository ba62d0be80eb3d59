"""Transformers and classifiers of other packages, through skl2onnx.

They are converted one by one. Each can then stay in float64 if onnxruntime allows, and one
whose conversion gives other values than it does itself is refused by its name.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from .._data.cells import is_missing
from .._utils.extras import require
from .._utils.types import Array
from ._encoding import fill_gaps
from ._graph import OPSETS, run
from ._inputs import Table
from ._symbol import Symbol

# For one step's values, which may have been computed in float32.
STEP_TOLERANCE = 1e-4


def convert(step: Any, table: Table, rows: dict[str, Array], wanted: list[Any]) -> list[Any]:
    """Return the outputs of skl2onnx's form of an estimator, which must give those ``wanted``."""
    wanted = [each.toarray() if sparse.issparse(each) else np.asarray(each) for each in wanted]
    require("skl2onnx", "onnx")
    # scikit-learn raises for what a converted tree or bin would take in silence.
    composite = any("__" in name for name in step.get_params())
    takes_gaps = composite or get_tags(step).input_tags.allow_nan
    usable = ~np.isinf(table.numbers) if takes_gaps else np.isfinite(table.numbers)
    table.numbers.graph.conditions.append(usable.all(axis=1))
    table = table._replace(numbers=np.where(usable, table.numbers, 0.0))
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
    reason = f"fails on it ({cause!r:.200})" if cause else "changes its results on X"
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
