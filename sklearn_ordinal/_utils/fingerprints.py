"""Fingerprints of parameters, to tell later whether they have changed.

They survive pickling and name no class, which neither an object's identity nor a hash of
its pickle does. Torch modules are read without importing torch.
"""

import dis
import hashlib
import inspect
from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from scipy import sparse

# Hexadecimal digits: 64 bits. Stored models hold fingerprints, so this cannot change.
LENGTH = 16


def fingerprint(value: object) -> str:
    """Return a short text that is the same for values that were built alike.

    Lambdas and local functions have no name to go by, so their formulas add a second part.
    """
    unnamed: list[FunctionType] = []
    first = _digest(_describe(value, (), unnamed))
    return first + _digest([_formula(each) for each in unnamed]) if unnamed else first


def unchanged(stored: str | None, now: str | None) -> bool:
    """Compare two fingerprints. Those stored in formats 1 and 2 lack the second part."""
    return stored == now or (now is not None and stored == now[:LENGTH])


def _digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:LENGTH]


def _formula(function: FunctionType) -> list[object]:
    """Return a function's operations, and the numbers and texts that it has captured."""
    captured = inspect.getclosurevars(function).nonlocals.values()
    plain = [_describe(item, (), []) for item in captured if np.isscalar(item)]
    return _operations(function.__code__) + plain


def _operations(code: CodeType) -> list[object]:
    """List operands and operators in order, which unlike bytecode outlasts Python's versions."""
    found: list[object] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            found += _operations(step.argval)
        elif step.opname.startswith("LOAD_") or step.opname == "COMPARE_OP":
            # One instruction may load two variables.
            operands = step.argval if isinstance(step.argval, tuple) else [step.argval]
            found += [_describe(operand, (), []) for operand in operands]
        elif step.opname in ("BINARY_OP", "UNARY_NEGATIVE", "UNARY_NOT") and step.argrepr != "[]":
            found.append(step.argrepr or step.opname)
    return found


def _describe(value: object, enclosing: tuple[int, ...], unnamed: list[FunctionType]) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | bytes | int | float | range):
        return value
    if id(value) in enclosing:
        return ...
    if inspect.isfunction(value) and "<" in value.__qualname__:
        unnamed.append(value)
    describe = partial(_describe, enclosing=(*enclosing, id(value)), unnamed=unnamed)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return sorted((repr(key), describe(item)) for key, item in value.items())
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
    return describe(_parts(value))


def _parts(value: Any) -> object:
    """Return what sets an object apart from others of its kind."""
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if inspect.isfunction(value) and value.__name__ == "<lambda>":
        constants = [item for item in value.__code__.co_consts if isinstance(item, int | float)]
        return value.__code__.co_names, constants, value.__defaults__
    if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
        return getattr(value, "__qualname__", value.__name__)
    if sparse.issparse(value):
        rows = value.tocsr()
        return rows.data, rows.indices, rows.indptr
    if hasattr(value, "requires_grad"):
        # A tensor. Those of lazy layers have no values yet.
        return None if hasattr(value, "materialize") else value.detach().cpu().float().numpy()
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if not hasattr(value, "__dict__") or isinstance(value, Enum):
        return repr(value).partition(" at 0x")[0]
    settings = {
        name: item
        for name, item in vars(value).items()
        if "_" not in (name[0], name[-1]) and name != "training"
    }
    if hasattr(value, "named_children"):
        settings |= dict(value.named_children()) | dict(value.named_parameters(recurse=False))
    return type(value), settings
