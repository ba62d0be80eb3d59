"""Getting, setting, cloning and storing a net's ``module`` and ``callbacks``."""

import copy
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import numpy as np

from .._models.net import NetModel, NetParameters
from .base import Classifier

_MODULE, _CALLBACKS = "module__", "callbacks__"
Callbacks = TypeVar("Callbacks")


class TorchParameters(NetParameters, Classifier[NetModel]):
    """Handles the parameters that are torch's or skorch's objects, and not estimators."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.module is not None:
            from .._neural.custom import on_cpu

            state["module"] = on_cpu(self.module)
        return state

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would copy a callback's writer, or fail to.
        bare = object.__new__(type(self))
        bare.__dict__.update(vars(self), callbacks=None)
        cloned = super(TorchParameters, bare).__sklearn_clone__()
        cloned.callbacks = copy_callbacks(self.callbacks)
        return cloned

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Get the parameters, with ``module__name`` and ``callbacks__name__param``.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the module's and the callbacks'.

        Returns
        -------
        dict
            Names and values.
        """
        params = super().get_params(deep)
        if deep and isinstance(self.module_params, Mapping):
            params.update({_MODULE + name: value for name, value in self.module_params.items()})
        return params | _get_callback_params(self.callbacks) if deep else params

    def set_params(self, **params: object) -> Self:
        """Set parameters; ``module__name`` sets an entry of ``module_params``.

        ``callbacks__name__param`` sets a parameter in a copy of that callback.

        Parameters
        ----------
        **params : dict
            Names and values.

        Returns
        -------
        self
            The estimator.
        """

        def pop(prefix: str) -> dict[str, object]:
            keys = [key for key in params if key.startswith(prefix)]
            return {key.removeprefix(prefix): params.pop(key) for key in keys}

        module, callbacks = pop(_MODULE), pop(_CALLBACKS)
        super().set_params(**params)
        if module:
            self.module_params = {**(self.module_params or {}), **module}
        if callbacks:
            self.callbacks = _set_callback_params(self.callbacks, callbacks)
        return self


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


def _get_callback_params(callbacks: object) -> dict[str, object]:
    """Return each callback and each of its parameters, under their nested names."""
    params = {}
    for name, callback in _by_name(callbacks).items():
        params[_CALLBACKS + name] = callback
        if hasattr(callback, "get_params") and not isinstance(callback, type):
            own = callback.get_params(deep=False)
            params |= {f"{_CALLBACKS}{name}__{key}": value for key, value in own.items()}
    return params


def _set_callback_params(callbacks: object, params: dict[str, object]) -> list[tuple[str, object]]:
    """Return new callbacks with ``name__param`` set, or ``name`` replaced; None is off."""
    named = _by_name(copy_callbacks(callbacks))
    for key in sorted(params, key=len):
        name, _, param = key.partition("__")
        if name not in named or (param and named[name] is None):
            raise ValueError(
                f"{_CALLBACKS}{key} names no callback; there are {list(named)}. Pass it in "
                f"callbacks as ({name!r}, callback)."
            )
        if not param:
            (named[name],) = copy_callbacks([params[key]])
        elif isinstance(named[name], type):
            named[name] = named[name](**{param: params[key]})
        else:
            named[name].set_params(**{param: params[key]})
    return list(named.items())
