"""Fingerprints of parameters, to tell later whether they have changed.

They survive pickling and name no class, which neither an object's identity nor a hash of
its pickle does. Torch modules are read without importing torch.
"""

import hashlib
import inspect
from collections.abc import Mapping
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse


def fingerprint(value: Any) -> str:
    """Return a short text that is the same for values that were built alike."""
    return hashlib.sha256(repr(_describe(value, ())).encode()).hexdigest()[:16]


def _describe(value: Any, enclosing: tuple[int, ...]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | bytes | int | float | range):
        return value
    if id(value) in enclosing:
        return ...
    describe = partial(_describe, enclosing=(*enclosing, id(value)))
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return sorted((repr(key), describe(item)) for key, item in value.items())
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return describe(_parts(value))


def _parts(value: Any) -> Any:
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
