"""The skorch net."""

from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping
from torch import Tensor

from .._utils.types import Array


class Net(ClassifierMixin, NeuralNet):
    """Trains an `Ensemble` on `Batches`.

    To scoring callbacks it is a classifier of ranks, in which each member predicts the
    rows of its own batches.
    """

    @property
    def classes_(self) -> Array:
        return np.arange(self.module_.head.n_classes)

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        return dataset

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Tensor]:
        """Step as skorch does, less the bookkeeping that outlasts a small net."""
        (X, y), step = batch, {}
        if not self.module_.training:
            self.module_.train()

        def closure() -> Tensor:
            for _, parameter in self._named:
                parameter.grad = None
            step["y_pred"] = self.infer(X)
            step["loss"] = self.get_loss(step["y_pred"], y, X=X, training=True)
            step["loss"].backward()
            self.notify(
                "on_grad_computed",
                named_parameters=self._named,
                batch=batch,
                training=True,
            )
            return step["loss"]

        self.optimizer_.step(closure)
        return step

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        return self.module_(x["X"])

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        epoch = len(self.history)
        return self.criterion_(
            self.module_,
            y_pred,
            y_true,
            X.get("weights"),
            epoch=epoch,
            training=training,
        )

    def predict_proba(self, X: Any) -> Array:
        head = self.module_.head
        with torch.no_grad():
            outputs = torch.cat(list(self.forward_iter(X, device=self.device)))
            return head.log_shares(outputs).double().softmax(-1).cpu().numpy()

    def predict(self, X: Any) -> Array:
        return self.predict_proba(X).argmax(axis=1)

    def train_on(self, batches: Any) -> None:
        """Train as ``partial_fit`` does, but let Ctrl-C through.

        skorch swallows every KeyboardInterrupt, since its early stopping raises one.
        """
        self._named = list(self.module_.named_parameters())
        self.notify("on_train_begin", X=batches, y=None)
        try:
            self.fit_loop(batches)
        except KeyboardInterrupt:
            if not any(
                isinstance(callback, EarlyStopping) and callback.misses_ == callback.patience
                for _, callback in self.callbacks_
            ):
                raise
        self.notify("on_train_end", X=batches, y=None)
