"""The parameters that the two nets share: their checks, and what "auto" means."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._utils.checks import check_number, check_option
from .base import Classifier

_MODULE = "module__"


class NetParameters(Classifier):
    """A classifier with a net's parameters."""

    batch_size: Any
    callbacks: Any
    device: Any
    dropout: Any
    early_stopping: bool
    embedding_size: Any
    hard_mining: float
    hidden_layer_sizes: Any
    likelihood_weight: float
    lr: float
    max_epochs: Any
    module: Any
    module_params: Any
    n_iter_no_change: int
    n_members: int
    optimizer: Any
    random_state: Any
    scale_inputs: bool
    validation_fraction: float
    warmup_epochs: int
    weight_decay: float

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.module is not None:
            from .._neural.custom import on_cpu

            state["module"] = on_cpu(self.module)
        return state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with those of ``module_params`` as ``module__name``.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the module's.

        Returns
        -------
        dict
            Names and values.
        """
        params = super().get_params(deep)
        if deep and isinstance(self.module_params, Mapping):
            params.update({_MODULE + name: value for name, value in self.module_params.items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; ``module__name`` sets an entry of ``module_params``.

        Parameters
        ----------
        **params : dict
            Names and values.

        Returns
        -------
        self
            The estimator.
        """
        nested = {
            name.removeprefix(_MODULE): params.pop(name)
            for name in list(params)
            if name.startswith(_MODULE)
        }
        super().set_params(**params)
        if nested:
            self.module_params = {**(self.module_params or {}), **nested}
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("n_members", "n_iter_no_change"):
            check_number(name, getattr(self, name), 1, integer=True)
        for name, low in (("max_epochs", 1), ("batch_size", 1), ("embedding_size", 0)):
            check_number(name, getattr(self, name), low, integer=True, word="auto")
        for name in ("weight_decay", "likelihood_weight", "hard_mining"):
            check_number(name, getattr(self, name), 0)
        for name in ("early_stopping", "scale_inputs"):
            check_option(name, getattr(self, name), (False, True))
        check_number("lr", self.lr, 0, closed="neither")
        check_number("dropout", self.dropout, 0, 1, closed="left", word="auto")
        check_number("validation_fraction", self.validation_fraction, 0, 1, closed="neither")
        check_number("warmup_epochs", self.warmup_epochs, 0, integer=True)
        sizes = np.atleast_1d(np.array(self.hidden_layer_sizes, dtype=object))
        for name, valid, allowed in (
            (
                "hidden_layer_sizes",
                all(isinstance(n, Integral) and int(n) > 0 for n in sizes),
                "a tuple of positive integers",
            ),
            (
                "optimizer",
                self.optimizer is None or callable(self.optimizer),
                "None or a class from torch.optim",
            ),
            (
                "callbacks",
                isinstance(self.callbacks, list | tuple | None),
                "None or a list of skorch callbacks",
            ),
            (
                "module_params",
                isinstance(self.module_params, Mapping | None),
                "None or a dict",
            ),
            (
                "module_params",
                self.module is not None or not self.module_params,
                "None while module is None",
            ),
        ):
            if not valid:
                raise ValueError(f"{name} must be {allowed}; got {getattr(self, name)!r}.")

    def _sized(self, n_rows: int, online: bool) -> tuple[int, int, float]:
        """Return the batch size, the number of epochs and the dropout for this table."""
        batch_size, epochs = self.batch_size, 1 if online else self.max_epochs
        if isinstance(batch_size, str):
            batch_size = int(np.clip(n_rows // 100, 128, 1024))
        if isinstance(epochs, str):
            # Small tables need more passes to take enough steps.
            epochs = int(np.clip(150_000 // n_rows, 30, 150))
        dropout = min(0.15, 1000 / n_rows) if isinstance(self.dropout, str) else self.dropout
        return batch_size, epochs, dropout
