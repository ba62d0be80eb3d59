"""Getting, setting, cloning and storing a net's ``module`` and ``callbacks``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from .base import Classifier, Record
from .net_callbacks import PREFIX, copy_callbacks, get_callback_params, set_callback_params

_MODULE = "module__"


class NestedParameters(Classifier[Record]):
    """Handles the parameters that are torch's or skorch's objects, and not estimators."""

    callbacks: Sequence[object] | None
    module: Callable[..., object] | None
    module_params: Mapping[str, object] | None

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
        cloned = super(NestedParameters, bare).__sklearn_clone__()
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
        return params | get_callback_params(self.callbacks) if deep else params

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
        module, callbacks = (
            {
                key.removeprefix(start): params.pop(key)
                for key in list(params)
                if key.startswith(start)
            }
            for start in (_MODULE, PREFIX)
        )
        super().set_params(**params)
        if module:
            self.module_params = {**(self.module_params or {}), **module}
        if callbacks:
            self.callbacks = set_callback_params(self.callbacks, callbacks)
        return self
