"""A user's table as the graph's inputs: their declaration, and their values for some rows."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import _safe_indexing

from .._data.cells import all_zoned
from .._data.encoding import Encoding
from .._data.features import Features
from .._data.matching import KnownValues, convert
from .._utils.blocks import dense
from .._utils.messages import listing
from .._utils.types import Array, Estimator, TableLike, is_sparse
from ._graph import Graph
from ._rounding import dtype_of
from ._symbol import Symbol

if TYPE_CHECKING:
    from onnx import ModelProto

OUTPUTS = "label", "probabilities", "confidence", "rejected"
# The graph's metadata that `input_arrays` reads. A graph of an earlier release may lack some.
NOTES = "categories", "missing_text", "narrow", "precision_decides", "zoned"
# Beyond this, float64 cannot tell whole numbers apart.
MAX_WHOLE = 2**53

# How each input's description begins.
_MEANINGS = {
    "number": "number",
    "boolean": "0 or 1",
    "time": "days since 1970-01-01 UTC",
    "local time": "days since 1970-01-01, on the clock of the fit's times, which had no zone",
    "duration": "days",
    "text": "text",
}
_KINDS = {meaning: kind.removeprefix("local ") for kind, meaning in _MEANINGS.items()}


class SymbolicTable(NamedTuple):
    """One symbolic row of a table.

    Attributes
    ----------
    X : the sample rows, as they are at this point of a Pipeline.
    numbers : (1, n_columns), with zeros in the place of text.
    texts : by position, a (1, 1) symbol for each column of text.
    """

    X: TableLike
    numbers: Symbol
    texts: dict[int, Symbol]

    def column(self, j: int) -> Symbol:
        return self.texts[j] if j in self.texts else self.numbers[:, [j]]

    def select(self, X: TableLike, columns: list[int]) -> "SymbolicTable":
        """Return these columns, whose sample rows are X."""
        texts = {i: self.texts[j] for i, j in enumerate(columns) if j in self.texts}
        return SymbolicTable(X, self.numbers[:, columns], texts)


def hand_over(step: Estimator, table: SymbolicTable) -> None:
    """Record that another package's step reads these columns, and refuse dates among them."""
    graph = table.numbers.graph
    for j in range(table.numbers.shape[1]) if graph.columns else ():
        # To other packages, 1 and "1" differ. So onnx_inputs must no longer convert this column.
        if (name := graph.columns.pop(table.column(j).cells.item(), None)) in graph.zoned:
            raise ValueError(
                f"{type(step).__name__} cannot be exported, since it reads the times in {name!r} "
                "in a unit of its own. Convert them to numbers, and fit again."
            )


def finite_numbers(step: Estimator, table: SymbolicTable, *, allow_nan: bool) -> Symbol:
    """Return the numbers that a step takes, and reject the rows for which scikit-learn raises."""
    if table.texts:
        raise ValueError(
            f"{type(step).__name__} cannot be exported with an X that has its numbers as text. "
            "Convert them with pandas.to_numeric."
        )
    usable = ~np.isinf(table.numbers) if allow_nan else np.isfinite(table.numbers)
    table.numbers.graph.conditions.append(usable.all(axis=1))
    return table.numbers


def is_flat(X: Any) -> bool:
    """Tell whether X is a flat list of documents."""
    return isinstance(X[0], str) if isinstance(X, list) and X else np.ndim(X) == 1


def read_table(X: TableLike) -> Features:
    """Read X, taking a flat list of documents as one column."""
    return Features(np.array(X, dtype=object)[:, None] if is_flat(X) else X)


def read_text(table: Features, j: int, missing: str) -> Array:
    """Return a column as text, in which missing values are spelt as given."""
    found, index = table.column(j).distinct()
    text = np.array([*map(str, found), missing], dtype=object)[index]
    if (index < 0).any() and not is_sparse(table.source):
        # Blank text is missing to our models, but not to scikit-learn's.
        cells = np.asarray(_safe_indexing(table.source, j, axis=1), dtype=object)
        for i in np.flatnonzero(index < 0):
            if isinstance(cells[i], str):
                text[i] = " " if cells[i] == missing else cells[i]
    return text


def declare_inputs(graph: Graph, X: TableLike, encoding: Encoding | None) -> SymbolicTable:
    """Give the graph one input for an array of numbers, or else one for each column.

    ``encoding`` is that of an estimator which takes X as it is, and knows it better than a
    few rows do.
    """
    table = read_table(X)
    width = table.shape[1]
    categories = {} if encoding is None else encoding.categories
    as_text = {j for j, values in categories.items() if any(map(needs_text, values))}
    if table.names is None and table.numbers.all() and not as_text:
        return SymbolicTable(X, _number_input(graph, "X", table.source.dtype, width, "number"), {})
    names = table.names or [f"x{j}" for j in range(width)]
    if bad := [name for name in names if not name or name in OUTPUTS or names.count(name) > 1]:
        raise ValueError(
            f"The columns {listing(bad)} cannot be named in ONNX, where each input needs a name "
            f"that no other input and none of the outputs {list(OUTPUTS)} has. Rename them, and "
            "fit again."
        )
    numbers, texts = Symbol.constant(graph, np.zeros((1, width))), {}
    for j, name in enumerate(names):
        column = table.column(j)
        kind = column.kind
        if len(categories.get(j, ())):
            kind = "text" if j in as_text else "number"
        elif encoding is not None and j not in categories:
            kind = encoding.kinds[j]
        elif kind == "empty" and not table.numbers[j]:
            kind = "text"
        if kind in ("time", "duration"):
            zoned = column.zoned if encoding is None else j in encoding.zoned
            graph.zoned[name] = zoned if kind == "time" else None
            kind = "local time" if graph.zoned[name] is False else kind
        if kind == "text":
            meaning = f"{_MEANINGS[kind]}; {graph.missing_texts[0]!r} if missing"
            texts[j] = Symbol.input(graph, name, object, 1, meaning)
        else:
            numbers[:, [j]] = _number_input(graph, name, column.cells.dtype, 1, kind)
        graph.columns[(texts[j] if j in texts else numbers[:, j]).cells.item()] = name
    return SymbolicTable(X, numbers, texts)


def needs_text(category: object) -> bool:
    """Tell whether a category is one that no float can stand for."""
    return isinstance(category, str) or (isinstance(category, int) and abs(category) > MAX_WHOLE)


def _number_input(graph: Graph, name: str, dtype: DTypeLike, width: int, kind: str) -> Symbol:
    meaning = f"{_MEANINGS.get(kind, 'number')}; NaN if missing"
    return Symbol.input(graph, name, np.float32 if dtype == np.float32 else float, width, meaning)


def narrow_columns(X: TableLike) -> list[str]:
    """Return a frame's columns beside which scikit-learn still computes in float32.

    They are those of float32, booleans and short integers, unless their dtype is a nullable one.
    """
    table = read_table(X)
    if table.names is None:
        return []
    numeric = sorted({*np.flatnonzero(table.numbers).tolist(), *table.booleans})
    own = table.source.dtypes if hasattr(table.source, "iloc") else None
    dtypes = {j: table.column(j).cells.dtype if own is None else own.iloc[j] for j in numeric}
    return [
        table.names[j]
        for j, dtype in dtypes.items()
        if isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)
    ]


def input_arrays(exported: "ModelProto", X: TableLike) -> dict[str, Array]:
    """Return the rows of X as the values of a graph's inputs."""
    table, inputs = read_table(X), exported.graph.input
    names, types = [each.name for each in inputs], [each.type.tensor_type for each in inputs]
    widths = [each.shape.dim[1].dim_value for each in types]
    by_name = table.names is not None and (len(names) > 1 or widths == [1])
    if sum(widths) != table.shape[1] or (by_name and table.names != names):
        raise ValueError(
            f"X has the columns {listing(table.names or range(table.shape[1]))}, but the ONNX "
            f"model takes {sum(widths)}, as {listing(names)}. Pass the columns that to_onnx got."
        )
    dtypes = [{1: np.float32, 11: np.float64}.get(each.elem_type, object) for each in types]
    notes = {
        each.key: json.loads(each.value) for each in exported.metadata_props if each.key in NOTES
    }
    categories, zoned = notes.get("categories", {}), notes.get("zoned", {})
    missing, values = notes.get("missing_text", ""), {}

    def check_precision(name: str, found: np.dtype[np.generic], wanted: type) -> None:
        if notes.get("precision_decides") and (found == np.float32) != (wanted == np.float32):
            raise ValueError(
                f"The ONNX model takes {name!r} in {np.dtype(wanted)}, but it is in {found}, in "
                "which Python puts some rows on the other side of an edge or a split. Convert "
                "it, or export again with an X of the types that you serve."
            )

    if widths != [1] * len(names):
        check_precision(names[0], dtype_of(table.source), dtypes[0])
        return {names[0]: np.ascontiguousarray(dense(table.matrix()), dtype=dtypes[0])}
    for j, (each, dtype) in enumerate(zip(inputs, dtypes, strict=True)):
        kind = _KINDS[each.doc_string.partition(";")[0]]
        if each.name in categories:
            known = KnownValues(each.name, categories[each.name])
            column = _as_in_fit(table, j, known, missing if kind == "text" else None)
        elif kind != "text":
            found = convert(each.name, table.column(j), kind)
            if found.kind == "time" and each.name in zoned:
                all_zoned(each.name, [found.zoned, zoned[each.name]])
            elif found.kind == "number":
                check_precision(each.name, found.cells.dtype, dtype)
            column = found.numbers()
        elif table.column(j).kind in ("text", "empty") or "categories" not in notes:
            column = read_text(table, j, missing)
        else:
            raise ValueError(
                f"The column {each.name!r} had text values in fit, but now it holds "
                f"{table.column(j).kind} values. Give it the type that it had in fit."
            )
        values[each.name] = column.astype(dtype)[:, None]
    mixed = notes.get("precision_decides") and "narrow" in notes and np.float32 in dtypes
    if mixed and table.names and (changed := {*notes["narrow"]} ^ {*narrow_columns(X)}):
        raise ValueError(
            f"The columns {listing(sorted(changed))} have another width than to_onnx saw. Beside "
            "float32, Python then computes in another precision, and puts some rows on the other "
            "side of an edge or a split. Convert them, or export again with the types you serve."
        )
    return values


def _as_in_fit(table: Features, j: int, known: KnownValues, missing: str | None) -> Array:
    """Spell a column's categories as the fit did: as text, or as numbers if ``missing`` is None."""
    codes, _ = known.find(table.column(j))
    if missing is None:
        served = convert(known.name, table.column(j), "number").numbers()
        fitted = np.array([*known.values, None], dtype=float)
    else:
        served = read_text(table, j, missing)
        fitted = np.array([missing if v is None else str(v) for v in (*known.values, None)], object)
    return np.where(codes < 0, served, fitted[codes])
