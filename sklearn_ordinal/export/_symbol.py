"""A stand-in for a numpy array, which writes what is done to it into a graph.

The records' own prediction code runs on a block of one symbolic row, through numpy's
dispatch protocols (NEP 13, 18 and 35). So there is no second forward pass to keep in step.
"""

from collections.abc import Callable, Hashable
from functools import partialmethod
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from .._utils.types import Array
from ._graph import Graph, Shape, Source, held_as

# What stands in for each numpy or scipy function. `_operations` and `_special` fill it.
FUNCTIONS: dict[Hashable, Callable[..., Any]] = {}

Function = TypeVar("Function", bound=Callable[..., object])
Operand: TypeAlias = "Symbol | Array | float"


def implements(*functions: Hashable) -> Callable[[Function], Function]:
    """Register the symbolic form of some functions, or of (ufunc, method) pairs."""

    def register(symbolic: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(functions, symbolic))
        return symbolic

    return register


def _find(function: Hashable) -> Callable[..., Any]:
    if function not in FUNCTIONS:
        raise NotImplementedError(f"{function} has no ONNX form.")
    return FUNCTIONS[function]


class Symbol(NDArrayOperatorsMixin):
    """An array whose entries are cells of a graph. Views share their cells, as in numpy.

    A graph cannot branch. Only the test that all entries are finite has a truth value: it
    counts as passed, and the graph rejects the rows that fail it.
    """

    def __init__(self, graph: Graph, cells: ArrayLike, dtype: DTypeLike) -> None:
        self.graph, self.cells, self.dtype = graph, np.asarray(cells), held_as(dtype)
        self.assumed = False

    @classmethod
    def of(cls, graph: Graph, name: str, held: Shape, dtype: DTypeLike, shape: Shape) -> "Symbol":
        """Return a tensor of shape (n_rows, *held) as an array of this shape."""
        return cls(graph, graph.cells(Source(name, held)).reshape(shape), dtype)

    @classmethod
    def row(cls, graph: Graph, name: str, width: int, dtype: DTypeLike = float) -> "Symbol":
        """Return a tensor of shape (n_rows, width) as an array of shape (1, width)."""
        return cls.of(graph, name, (width,), dtype, (1, width))

    @classmethod
    def input(
        cls, graph: Graph, name: str, dtype: DTypeLike, width: int, meaning: str = ""
    ) -> "Symbol":
        """Declare an input of shape (n_rows, width), and return its row."""
        graph.inputs.append(graph.describe(name, dtype, (width,), meaning))
        name = name if dtype == held_as(dtype) else graph.cast(name, held_as(dtype))
        return cls.row(graph, name, width, dtype)

    @classmethod
    def constant(cls, graph: Graph, values: ArrayLike) -> "Symbol":
        """Return values that are the same for all rows."""
        values = np.array(values, dtype=held_as(np.asarray(values).dtype))
        return cls(graph, graph.cells(Source("", values.shape, values)), values.dtype)

    def lift(self, other: ArrayLike, dtype: DTypeLike) -> "Symbol":
        """Return a symbol or an ordinary array as a symbol of this graph, in a dtype."""
        if isinstance(other, Symbol):
            return other.astype(dtype, copy=False)
        return self.constant(self.graph, np.asarray(other, dtype))

    def tensor(self, shape: Shape) -> str:
        """Return the name of a tensor of shape (n_rows, *shape) with these entries."""
        return self.graph.tensor(self.cells.reshape(shape))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        result = _find(ufunc if method == "__call__" else (ufunc, method))(*args, **options)
        if out is None:
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: object, args: Any, options: Any) -> Any:
        if function in (np.asarray, np.array) and not isinstance(args[0], Symbol):
            return function(*args, **options).view(Lookup)
        if function in (np.empty, np.zeros, np.ones, np.full):
            known = (np.zeros if function is np.empty else function)(*args, **options)
            return self.constant(self.graph, known)
        if function in (np.zeros_like, np.ones_like):
            return function(np.empty(self.shape, self.dtype), *args[1:], **options)
        return _find(function)(*args, **options)

    def __array__(self, *args: object, **options: object) -> Array:
        raise NotImplementedError("A symbolic row cannot become a numpy array; pass like=.")

    def __bool__(self) -> bool:
        if not (self.assumed and self.size == 1):
            raise NotImplementedError("A graph cannot branch on the values of a row.")
        self.graph.conditions.append(self.reshape(1))
        return True

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: Any) -> "Symbol":
        return Symbol(self.graph, self.cells[index], self.dtype)

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        self.cells[index] = self.lift(values, self.dtype).cells

    shape = property(lambda self: self.cells.shape)
    ndim = property(lambda self: self.cells.ndim)
    size = property(lambda self: self.cells.size)
    T = property(lambda self: self.transpose())

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Symbol":
        """Convert the entries. Those rounded to float32 are still held in float64."""
        if np.dtype(dtype) == self.dtype or not self.size:
            return Symbol(self.graph, self.cells.copy() if copy else self.cells, dtype)
        held = squeezed(self.shape)
        name = self.tensor(held)
        for step in dict.fromkeys([np.dtype(dtype), held_as(dtype)]):
            name = self.graph.cast(name, step)
        return self.of(self.graph, name, held, dtype, self.shape)

    def _move(self, method: str, *args: object, **options: object) -> "Symbol":
        return Symbol(self.graph, getattr(self.cells, method)(*args, **options), self.dtype)

    def _apply(self, function: Hashable, *args: object, **options: object) -> "Symbol":
        return _find(function)(self, *args, **options)

    copy, ravel = partialmethod(_move, "copy"), partialmethod(_move, "ravel")
    reshape, transpose = partialmethod(_move, "reshape"), partialmethod(_move, "transpose")
    all, any = partialmethod(_apply, np.all), partialmethod(_apply, np.any)
    argmax, argmin = partialmethod(_apply, np.argmax), partialmethod(_apply, np.argmin)
    max, min = partialmethod(_apply, np.max), partialmethod(_apply, np.min)
    mean, sum = partialmethod(_apply, np.mean), partialmethod(_apply, np.sum)
    clip, cumsum = partialmethod(_apply, np.clip), partialmethod(_apply, np.cumsum)


class Lookup(np.ndarray[Any, Any]):
    """What ``np.asarray(table, like=symbol)`` gives: a table that symbols can index."""

    def __getitem__(self, index: Any) -> Any:
        table, (first, *others) = self.view(np.ndarray), np.index_exp[index]
        if isinstance(first, slice):  # such as all members
            moved: Any = np.moveaxis(table[first], 0, len(others)).view(Lookup)
            return np.moveaxis(moved[tuple(others)], others[0].ndim, 0)
        if not first.size:
            return Symbol.constant(first.graph, table[first.cells])
        for other in others:
            first, table = first * table.shape[1] + other, table.reshape(-1, *table.shape[2:])
        graph, held, entry = first.graph, squeezed(first.shape), table.shape[1:]
        name = graph.node("Gather", graph.constant(table, held_as(table.dtype)), first.tensor(held))
        return Symbol.of(graph, name, held + entry, table.dtype, first.shape + entry)


def squeezed(shape: Shape) -> Shape:
    """Drop the axes of length 1. Results are held so, which spares most reshaping."""
    return tuple(n for n in shape if n != 1)
