"""An ONNX graph under construction, for one row.

Each tensor has a first axis over the rows, which the shapes here leave out. Every number
that a row has in the graph is a *cell* with an integer id. Slicing, stacking and reshaping
only move ids about, and cost no node until `Graph.tensor` gathers the cells for an operator.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._utils.extras import require
from .._utils.types import Array

if TYPE_CHECKING:
    from onnx import FunctionProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

# The oldest that have RegexFullMatch and a LabelEncoder of float64, and their file format.
OPSETS = {"": 20, "ai.onnx.ml": 4}
IR_VERSION = 9
# Spellings of a missing text: ours, and onnxruntime's of the missing values in an object array.
MISSING_TEXTS = "", "nan", "None", "<NA>", "NaT"

Shape = tuple[int, ...]


class Source(NamedTuple):
    """The holder of some consecutive cells: a tensor, or ``values`` that all rows share."""

    name: str
    shape: Shape
    values: Array | None = None


def held_as(dtype: DTypeLike) -> np.dtype[np.generic]:
    """Return the dtype in which the graph holds such values: bool, int64, float64 or object."""
    return np.dtype({"b": "?", "i": "i8", "u": "i8", "f": "f8"}.get(np.dtype(dtype).kind, "O"))


class Graph:
    """Nodes and constants, each of which is made once however often it is asked for."""

    def __init__(self, missing_texts: Sequence[str] = MISSING_TEXTS) -> None:
        self.onnx = require("onnx", "onnx")
        # The spellings of a missing text that the model does not know as text.
        self.missing_texts = missing_texts
        # The kinds of row that are rejected on behalf of another package's step.
        self.rejects: list[str] = []
        # By cell, the name of each input that no step of another package has read so far.
        self.columns: dict[int, str] = {}
        # By cell, the categories that our models and wrappers have looked for.
        self.categories: dict[int, list[Hashable]] = {}
        # By name, whether each input of dates has a time zone; None for durations.
        self.zoned: dict[str, bool | None] = {}
        # By cell, the `Error` of each number that a step has computed, and the step to blame.
        self.errors: dict[int, tuple[int, str]] = {}
        # Whether Python may decide otherwise on a float32 row than on the same in float64.
        self.precision_decides = False
        # The texts that the graph looks up, from which the hashes in a wrapper's checks are read.
        self.texts: set[str] = set()
        # By the cell of a text that was filled in, the cell as it was before.
        self.unfilled: dict[int, Any] = {}
        self.inputs: list[ValueInfoProto] = []
        # Boolean cells that are false for the rows on which Python would raise an error.
        self.conditions: list[Any] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._functions: dict[tuple[str, str], FunctionProto] = {}
        self._opsets = OPSETS
        self._known: dict[Hashable, str] = {}
        self._sources: list[Source] = []
        self._starts = [0]

    def _new_name(self, key: Hashable) -> str:
        # With a prefix that no column is likely to have.
        return self._known.setdefault(key, f"sklearn_ordinal/{len(self._known)}")

    def type_code(self, dtype: DTypeLike) -> int:
        """Return ONNX's number for a numpy dtype."""
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def describe(self, name: str, dtype: DTypeLike, shape: Shape, meaning: str = "") -> Any:
        """Return the declaration of an input or an output of shape (n_rows, *shape)."""
        declare = self.onnx.helper.make_tensor_value_info
        return declare(name, self.type_code(dtype), ["rows", *shape], meaning)

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """Return the name of a tensor that has no axis over the rows."""
        tensor = self.onnx.numpy_helper.from_array(np.asarray(values, dtype))
        if (key := tensor.SerializeToString()) not in self._known:
            tensor.name = self._new_name(key)
            self._constants.append(tensor)
        return self._known[key]

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        """Return the name of an operator's result."""
        node = self.onnx.helper.make_node(operator, inputs, [], **attributes)
        if (key := node.SerializeToString()) not in self._known:
            node.output.append(self._new_name(key))
            self._nodes.append(node)
            self._opsets = {node.domain: 1} | self._opsets
        return self._known[key]

    def cast(self, name: str, dtype: DTypeLike) -> str:
        """Return the name of a tensor in another dtype."""
        return self.node("Cast", name, to=self.type_code(dtype))

    def with_spare_rows(self, name: str, rows: Array) -> str:
        """Put these rows before the batch's own, for operators that fail on an empty batch."""
        return self.node("Concat", self.constant(rows), name, axis=0)

    def without_spare_rows(self, name: str, n_spare: int) -> str:
        """Undo `with_spare_rows`."""
        return self.node("Slice", name, self.constant([n_spare]), self.constant([2**62]))

    def include(self, model: "ModelProto", inputs: list[str]) -> list[str]:
        """Apply another ONNX model to these tensors, and return the names of its outputs."""
        # As nodes, since add_prefix misses the initializers that a branch reads.
        while model.graph.initializer:
            tensor = model.graph.initializer.pop()
            node = self.onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
            model.graph.node.insert(0, node)
        graph = self.onnx.compose.add_prefix_graph(model.graph, self._new_name(object()) + "/")
        self._functions |= {(each.domain, each.name): each for each in model.functions}
        self._opsets = {each.domain: each.version for each in model.opset_import} | self._opsets
        for given, taken in zip(inputs, graph.input, strict=True):
            self._nodes.append(self.onnx.helper.make_node("Identity", [given], [taken.name]))
        self._nodes += graph.node
        return [output.name for output in graph.output]

    def cells(self, source: Source) -> Array:
        """Give ids to the cells of a new source."""
        self._sources.append(source)
        self._starts.append(self._starts[-1] + math.prod(source.shape))
        return np.arange(*self._starts[-2:]).reshape(source.shape)

    def tensor(self, cells: Array) -> str:
        """Return the name of a tensor of shape (n_rows, *cells.shape) that holds the cells."""
        parts, places = self._parts(cells.ravel())
        whole = parts[0]
        if len(parts) > 1:
            flat = [self._reshape(part, (math.prod(part.shape),)) for part in parts]
            size = sum(math.prod(part.shape) for part in parts)
            whole = Source(self.node("Concat", *flat, axis=1), (size,))
        size = math.prod(whole.shape)
        if np.array_equal(places, np.arange(size)):
            return self._reshape(whole, cells.shape)
        places = places.reshape(cells.shape)
        return self.node("Gather", self._reshape(whole, (size,)), self.constant(places), axis=1)

    def _parts(self, cells: Array) -> tuple[list[Source], Array]:
        """Return the tensors that hold the cells, and each cell's place once they are joined."""
        owners = np.searchsorted(self._starts, cells, side="right") - 1
        parts, places, size = [], np.empty(len(cells), dtype=np.int64), 0
        for owner in dict.fromkeys(owners.tolist()):
            part, own = self._sources[owner], owners == owner
            within = cells[own] - self._starts[owner]
            if part.values is not None:
                part, within = self._for_each_row(part.values.ravel()[within]), np.arange(own.sum())
            places[own] = size + within
            size += math.prod(part.shape)
            parts.append(part)
        return parts, places

    def _for_each_row(self, values: Array) -> Source:
        n_rows = self.node("Shape", self.inputs[0].name, end=1)
        shape = self.node("Concat", n_rows, self.constant([1], np.int64), axis=0)
        return Source(self.node("Expand", self.constant(values[None]), shape), values.shape)

    def _reshape(self, source: Source, shape: Shape) -> str:
        if source.shape == shape:
            return source.name
        return self.node("Reshape", source.name, self.constant([0, *shape], np.int64))

    def model(self, outputs: dict[str, Any]) -> "ModelProto":
        """Return the ONNX model of these symbols, without the nodes that they do not need."""
        helper, ends, declared = self.onnx.helper, [], []
        for name, symbol in outputs.items():
            ends.append(helper.make_node("Identity", [self.tensor(symbol.cells[0, ...])], [name]))
            declared.append(self.describe(name, symbol.dtype, symbol.shape[1:]))
        nodes, needed = [], set(outputs)
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(name for each in all_nodes([node]) for name in each.input)
        constants = [tensor for tensor in self._constants if tensor.name in needed]
        graph = helper.make_graph(nodes[::-1], "sklearn_ordinal", self.inputs, declared, constants)
        opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
        return helper.make_model(
            graph,
            opset_imports=opsets,
            ir_version=IR_VERSION,
            functions=self._functions.values(),
            producer_name="sklearn_ordinal",
        )


def all_nodes(nodes: Iterable["NodeProto"]) -> Iterator["NodeProto"]:
    """Yield the nodes, and those within the branches of a converted step."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def runner(model: "ModelProto") -> Callable[[dict[str, Array]], list[Array]]:
    """Return a function that evaluates an ONNX model in onnxruntime."""
    runtime = require("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1  # errors are raised anyway
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return partial(session.run, None)
