"""numpy's array operations, as ONNX operators."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from .._utils.types import Array
from ._graph import held_as
from ._symbol import FUNCTIONS, Operand, Symbol, implements, squeezed

Axes = int | tuple[int, ...] | None


def _first_symbol(operands: Sequence[Operand]) -> Symbol:
    return next(x for x in operands if isinstance(x, Symbol))


def _common_dtype(operands: Sequence[Operand]) -> np.dtype[np.generic]:
    return held_as(np.result_type(*(getattr(x, "dtype", x) for x in operands)))


# Moving cells.


def _move(function: Callable[..., Array], x: Symbol, *args: object, **options: object) -> Symbol:
    return Symbol(x.graph, function(x.cells, *args, **options), x.dtype)


def _join(
    function: Callable[..., Array], parts: Sequence[Operand], *args: object, **options: object
) -> Symbol:
    first, dtype = _first_symbol(parts), _common_dtype(parts)
    cells = function([first.lift(part, dtype).cells for part in parts], *args, **options)
    return Symbol(first.graph, cells, dtype)


FUNCTIONS.update({f: partial(_move, f) for f in (np.broadcast_to, np.moveaxis, np.repeat, np.tile)})
FUNCTIONS.update({f: partial(_join, f) for f in (np.column_stack, np.concatenate, np.stack)})


def side_by_side(parts: Sequence[Operand]) -> Symbol:
    """As ``np.column_stack``, of which mypy cannot know that it gives a symbol."""
    return _join(np.column_stack, parts)


# Entry by entry.


def elementwise(
    operator: str,
    *operands: Operand,
    takes: Sequence[DTypeLike] = (),
    gives: DTypeLike | None = None,
) -> Symbol:
    """Apply an operator under numpy's broadcasting. ``takes`` has a dtype for each operand."""
    graph = _first_symbol(operands).graph
    takes = takes or [np.promote_types(_common_dtype(operands), np.int64)] * len(operands)
    shapes = [getattr(x, "shape", ()) for x in operands]
    shape, gives = np.broadcast_shapes(*shapes), gives or takes[-1]
    if not math.prod(shape):
        return Symbol.constant(graph, np.zeros(shape, gives))
    names = []
    for x, own, dtype in zip(operands, shapes, takes, strict=True):
        padded = (1,) * (len(shape) - len(own)) + own
        held = tuple(n for n, full in zip(padded, shape, strict=True) if full != 1)
        if isinstance(x, Symbol):
            names.append(x.astype(dtype).tensor(held))
        else:
            names.append(graph.constant(np.reshape(x, held if np.size(x) > 1 else ()), dtype))
    return Symbol.of(graph, graph.node(operator, *names), squeezed(shape), gives, shape)


def _register(
    operators: dict[np.ufunc, str], takes: Sequence[type] = (), gives: type | None = None
) -> None:
    FUNCTIONS.update(
        {f: partial(elementwise, name, takes=takes, gives=gives) for f, name in operators.items()}
    )


_register({np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.negative: "Neg"})
_register({np.absolute: "Abs", np.maximum: "Max", np.minimum: "Min", np.sign: "Sign"})
_register({np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt"}, takes=[float])
_register({np.sin: "Sin", np.tanh: "Tanh"}, takes=[float])
_register({np.divide: "Div"}, takes=[float, float])
_register({np.less: "Less", np.less_equal: "LessOrEqual", np.equal: "Equal"}, gives=bool)
_register({np.greater: "Greater", np.greater_equal: "GreaterOrEqual"}, gives=bool)
_register({np.isnan: "IsNaN", np.isinf: "IsInf"}, takes=[float], gives=bool)
_register({np.bitwise_and: "And", np.bitwise_or: "Or"}, takes=[bool, bool])
_register({np.invert: "Not"}, takes=[bool])
FUNCTIONS[np.not_equal] = lambda a, b: ~(a == b)


@implements(np.power)
def _power(x: Symbol, exponent: Operand) -> Symbol:
    if np.isscalar(exponent) and exponent == 2:
        return x * x
    return elementwise("Pow", x, exponent, takes=[float, float])


@implements(np.isfinite)
def _isfinite(x: Symbol) -> Symbol:
    finite = abs(x) < np.inf
    finite.assumed = True
    return finite


@implements(np.where)
def where(mask: Symbol | Array, chosen: Operand, other: Operand) -> Symbol:
    """As ``np.where``, of which mypy cannot know that it gives a symbol."""
    dtype = _common_dtype([chosen, other])
    if dtype.kind == "b":  # which onnxruntime's Where does not take
        return _first_symbol([mask, chosen, other]).lift((mask & chosen) | (~mask & other), bool)
    return elementwise("Where", mask, chosen, other, takes=[bool, dtype, dtype])


@implements(np.clip)
def _clip(x: Array, min: "Operand | None" = None, max: "Operand | None" = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@implements(np.fmax)
def _fmax(a: Array, b: Array) -> Array:
    return np.where(np.isnan(a) | (b > a), b, a)


@implements(np.nan_to_num)
def _nan_to_num(x: Array) -> Array:
    return np.where(np.isnan(x), 0.0, x).clip(np.finfo(float).min, np.finfo(float).max)


# Along axes.


def _reduce(operator: str, x: Symbol, axis: Axes = None, keepdims: bool = False) -> Symbol:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    graph, shape = x.graph, np.sum(x.cells, axis, keepdims=keepdims).shape
    x = x.astype(np.promote_types(x.dtype, np.int64))
    if not x.size:
        return Symbol.constant(graph, np.zeros(shape, x.dtype))
    if x.size == math.prod(shape):
        return x.reshape(shape)
    long = [a for a, n in enumerate(x.shape) if n != 1]
    places = graph.constant([1 + long.index(a) for a in axes if a in long], np.int64)
    name = graph.node(operator, x.tensor(squeezed(x.shape)), places, keepdims=0)
    return Symbol.of(graph, name, squeezed(shape), x.dtype, shape)


def _position(operator: str, x: Symbol, axis: int) -> Symbol:
    x = _move(np.moveaxis, x, axis, -1)
    held = squeezed(x.shape[:-1])
    # On an empty batch, onnxruntime 1.20 reduces no axis that is counted from the end.
    name = x.graph.node(operator, x.tensor(held + x.shape[-1:]), axis=1 + len(held), keepdims=0)
    return Symbol.of(x.graph, name, held, np.int64, x.shape[:-1])


def _accumulate(ufunc: np.ufunc, x: Symbol, axis: int = 0) -> Symbol:
    """Combine each entry with those before it, by a parallel scan in steps of 1, 2, 4, ..."""
    result = x.copy()
    along = _move(np.moveaxis, result, axis, 0)
    for power in range((len(along) - 1).bit_length()):
        along[2**power :] = ufunc(along[2**power :], along[: -(2**power)])
    return result


FUNCTIONS[np.sum] = partial(_reduce, "ReduceSum")
FUNCTIONS[np.max] = partial(_reduce, "ReduceMax")
FUNCTIONS[np.min] = partial(_reduce, "ReduceMin")
FUNCTIONS[np.argmax] = partial(_position, "ArgMax")
FUNCTIONS[np.argmin] = partial(_position, "ArgMin")
FUNCTIONS[np.cumsum] = partial(_accumulate, np.add)
FUNCTIONS[np.maximum, "accumulate"] = partial(_accumulate, np.maximum)
FUNCTIONS[np.minimum, "accumulate"] = partial(_accumulate, np.minimum)


@implements(np.mean)
def _mean(x: Symbol, axis: Axes = None, keepdims: bool = False) -> Symbol:
    return _reduce("ReduceMean", x.astype(float), axis, keepdims)


@implements(np.median)
def _median(x: Symbol, axis: int) -> Symbol:
    """Take the median by odd-even transposition sort, which suits the few folds of a wrapper."""
    ordered, n = _move(np.moveaxis, x.copy(), axis, 0), x.shape[axis]
    for turn in range(n):
        low, high = ordered[turn % 2 : n - 1 : 2], ordered[turn % 2 + 1 :: 2]
        low[...], high[...] = np.minimum(low, high), np.maximum(low, high)
    return (ordered[(n - 1) // 2] + ordered[n // 2]) / 2


@implements(np.any)
def _any(x: Symbol, axis: Axes = None) -> Symbol:
    return x.astype(bool).sum(axis).astype(bool)


@implements(np.all)
def _all(x: Symbol, axis: Axes = None) -> Symbol:
    result = ~_any(~x.astype(bool), axis)
    result.assumed = x.assumed
    return result


@implements(np.diff)
def _diff(x: Symbol) -> Symbol:
    return x[..., 1:] - x[..., :-1]


@implements(np.searchsorted)
def _searchsorted(limits: Array, x: Symbol, side: str = "left") -> Symbol:
    # Negated, since numpy sorts NaN above all numbers.
    above = limits >= x[..., None] if side == "left" else limits > x[..., None]
    return (~above).sum(axis=-1)


@implements(np.interp)
def _interp(x: Symbol, knots: Array, values: Array) -> Symbol:
    passed = ((x[..., None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return values[0] + passed @ np.diff(values)


@implements(np.matmul)
def _matmul(x: Symbol, weights: Array) -> Symbol:
    """Multiply by constant weights: a vector, a matrix, or one matrix for each member."""
    if weights.ndim == 1:
        return _matmul(x, weights[:, None])[..., 0]
    graph, (*members, n_in, n_out) = x.graph, weights.shape
    shape = (*np.broadcast_shapes(x.shape[:-1], (*members, 1)), n_out)
    if not (x.size and weights.size):
        return Symbol.constant(graph, np.zeros(shape))
    x, weights = x.astype(float), np.asarray(weights, dtype=float).reshape(-1, n_in, n_out)
    if len(weights) == 1 or x.size == n_in:
        # One product serves all members.
        held, matrix = squeezed(x.shape[:-1]), np.hstack(list(weights))
        name = graph.node("MatMul", x.tensor((*held, n_in)), graph.constant(matrix))
        return Symbol.of(graph, name, (*held, matrix.shape[1]), float, shape)
    # With the members first, each has one product for the whole batch. Without the Reshape,
    # onnxruntime 1.20 would fuse its neighbours into an operator that it lacks in float64.
    name = graph.node("Transpose", x.tensor((len(weights), n_in)), perm=[1, 0, 2])
    name = graph.node("Reshape", name, graph.constant([len(weights), -1, n_in], np.int64))
    name = graph.node("MatMul", name, graph.constant(weights))
    name = graph.node("Transpose", name, perm=[1, 0, 2])
    return Symbol.of(graph, name, (len(weights), n_out), float, shape)
