"""The nets' parameter ``callbacks``: copying it, and ``callbacks__name__param``."""

import copy
from collections import Counter
from typing import Any, TypeVar

import numpy as np

PREFIX = "callbacks__"

Callbacks = TypeVar("Callbacks")


def copy_callbacks(callbacks: Callbacks) -> Callbacks:
    """Copy the callbacks and their containers, but not the writers or files that they hold."""
    if not isinstance(callbacks, list | tuple):
        return callbacks
    shared = {
        id(value): value
        for callback in _by_name(callbacks).values()
        for value in getattr(callback, "__dict__", {}).values()
        if not (isinstance(value, list | dict | set | np.ndarray) or hasattr(value, "on_epoch_end"))
    }
    return copy.deepcopy(callbacks, shared)


def _by_name(callbacks: object) -> dict[str, Any]:
    """Name the callbacks as skorch does: as given, or by class and, if need be, number."""
    pairs = [
        item
        if isinstance(item, list | tuple)
        else ((item if isinstance(item, type) else type(item)).__name__, item)
        for item in (callbacks if isinstance(callbacks, list | tuple) else ())
    ]
    counts, named = Counter(name for name, _ in pairs), {}
    seen: Counter[str] = Counter()
    for name, callback in pairs:
        seen[name] += 1
        named[name if counts[name] == 1 else f"{name}_{seen[name]}"] = callback
    return named


def get_callback_params(callbacks: object) -> dict[str, object]:
    """Return each callback and each of its parameters, under their nested names."""
    params = {}
    for name, callback in _by_name(callbacks).items():
        params[PREFIX + name] = callback
        if hasattr(callback, "get_params") and not isinstance(callback, type):
            own = callback.get_params(deep=False)
            params |= {f"{PREFIX}{name}__{key}": value for key, value in own.items()}
    return params


def set_callback_params(callbacks: object, params: dict[str, object]) -> list[tuple[str, object]]:
    """Return new callbacks with ``name__param`` set, or ``name`` replaced; None is off."""
    named = _by_name(copy_callbacks(callbacks))
    for key in sorted(params, key=len):
        name, _, param = key.partition("__")
        if name not in named or (param and named[name] is None):
            raise ValueError(
                f"{PREFIX}{key} names no callback; there are {list(named)}. Pass it in "
                f"callbacks as ({name!r}, callback)."
            )
        if not param:
            (named[name],) = copy_callbacks([params[key]])
        elif isinstance(named[name], type):
            named[name] = named[name](**{param: params[key]})
        else:
            named[name].set_params(**{param: params[key]})
    return list(named.items())
