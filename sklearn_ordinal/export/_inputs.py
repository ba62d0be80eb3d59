"""A user's table as the graph's inputs: their declaration, and their values for some rows."""

from typing import Any, NamedTuple

import numpy as np

from .._data.encoding import Encoding
from .._data.features import Features
from .._utils.messages import listing
from .._utils.types import Array, Matrix, is_sparse
from ._graph import Graph
from ._symbol import Symbol

OUTPUTS = "label", "probabilities", "confidence", "rejected"
# Beyond this, float64 cannot tell whole numbers apart.
MAX_WHOLE = 2**53

_MEANINGS = {
    "text": "text; empty for a gap",
    "boolean": "0 or 1; NaN for a gap",
    "time": "days since 1970-01-01 UTC; NaN for a gap",
    "duration": "days; NaN for a gap",
}


class Table(NamedTuple):
    """One symbolic row of a table.

    Attributes
    ----------
    X : the sample rows, as they are at this point of a Pipeline.
    numbers : (1, n_columns), with zeros in the place of text.
    texts : by position, a (1, 1) symbol for each column of text.
    """

    X: Matrix
    numbers: Any
    texts: dict[int, Any]

    def column(self, j: int) -> Any:
        return self.texts[j] if j in self.texts else self.numbers[:, [j]]

    def select(self, X: Matrix, columns: list[int]) -> "Table":
        """Return these columns, whose sample rows are X."""
        texts = {i: self.texts[j] for i, j in enumerate(columns) if j in self.texts}
        return Table(X, self.numbers[:, columns], texts)


def read_table(X: Matrix) -> Features:
    """Read X, taking a flat list of documents as one column."""
    flat = isinstance(X[0], str) if isinstance(X, list) and X else np.ndim(X) == 1
    return Features(np.array(X, dtype=object)[:, None] if flat else X)


def declare_inputs(graph: Graph, X: Matrix, encoding: Encoding | None) -> Table:
    """Give the graph one input for an array of numbers, or else one for each column.

    ``encoding`` is that of an estimator which takes X as it is, and knows it better than a
    few rows do.
    """
    table = read_table(X)
    width = table.shape[1]
    categories = {} if encoding is None else encoding.categories
    as_text = {j for j, values in categories.items() if any(map(needs_text, values))}
    if table.names is None and table.numbers.all() and not as_text:
        return Table(X, _number_input(graph, "X", table.source.dtype, width, "number"), {})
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
        elif kind == "empty" and encoding is not None and j not in categories:
            kind = encoding.kinds[j]
        elif kind == "empty" and not table.numbers[j]:
            kind = "text"
        if kind == "text":
            graph.input(name, object, 1, _MEANINGS[kind])
            texts[j] = Symbol.of(graph, name, (1,), object, (1, 1))
        else:
            numbers[:, [j]] = _number_input(graph, name, column.cells.dtype, 1, kind)
    return Table(X, numbers, texts)


def needs_text(category: Any) -> bool:
    """Tell whether a category is one that no float can stand for."""
    return isinstance(category, str) or (isinstance(category, int) and abs(category) > MAX_WHOLE)


def _number_input(graph: Graph, name: str, dtype: Any, width: int, kind: str) -> Symbol:
    single = dtype == np.float32
    meaning = _MEANINGS.get(kind, "number; NaN for a gap")
    graph.input(name, np.float32 if single else np.float64, width, meaning)
    name = graph.node("Cast", name, to=graph.type_code(float)) if single else name
    return Symbol.of(graph, name, (width,), float, (1, width))


def feed(inputs: Any, X: Matrix) -> dict[str, Array]:
    """Return the rows of X as the values of these ONNX inputs."""
    table, names = read_table(X), [each.name for each in inputs]
    types = [each.type.tensor_type for each in inputs]
    widths = [each.shape.dim[1].dim_value for each in types]
    by_name = table.names is not None and (len(names) > 1 or widths == [1])
    if sum(widths) != table.shape[1] or (by_name and table.names != names):
        raise ValueError(
            f"X has the columns {listing(table.names or range(table.shape[1]))}, but the ONNX "
            f"model takes {sum(widths)}, as {listing(names)}. Pass the columns that to_onnx got."
        )
    dtypes = [{1: np.float32, 11: np.float64}.get(each.elem_type, object) for each in types]
    if widths != [1] * len(names):
        matrix = table.matrix()
        matrix = matrix.toarray() if is_sparse(matrix) else matrix
        return {names[0]: np.ascontiguousarray(matrix, dtype=dtypes[0])}
    values = {}
    for j, (name, dtype) in enumerate(zip(names, dtypes, strict=True)):
        if dtype is object:
            found, index = table.column(j).distinct()
            column = np.array([*map(str, found), ""], dtype=object)[index]
        else:
            column = table.column(j).numbers().astype(dtype)
        values[name] = column[:, None]
    return values
