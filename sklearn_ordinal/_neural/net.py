"""The skorch net."""

import copy
import math
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, LoadInitState, LRScheduler
from skorch.history import History
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from .._models.network import Epochs
from .._utils.blocks import map_in_order
from .._utils.types import Array
from .batches import Batch, Batches, BatchInputs, Part
from .ensemble import Ensemble
from .losses import Criterion


class Net(ClassifierMixin, NeuralNet):
    """Trains an `Ensemble` on `Batches`.

    To scoring callbacks it is a classifier of ranks, in which each member predicts the
    rows of its own batches. Its pickle is ``snapshot()``, the estimator as trained so far.
    """

    module_: Ensemble
    criterion_: Criterion
    optimizer_: torch.optim.Optimizer
    snapshot: Callable[[], Any]
    # Whether a callback may look for a batch's loss in the history as soon as it has run.
    reads_each_loss: bool
    # Of the last batch's real rows and of its decoys.
    decoy_scores: tuple[Tensor, Tensor]

    def __reduce_ex__(
        self, protocol: SupportsIndex
    ) -> tuple[Callable[[object], object], tuple[object]]:
        return copy.copy, (self.snapshot(),)

    @property
    def classes_(self) -> Array:
        return np.arange(self.module_.head.n_classes)

    def get_iterator(self, dataset: Batches, training: bool = False) -> Batches:
        return dataset

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        """Step as skorch does, without its bookkeeping, which takes longer than a small net."""
        (X, y), named, step = batch, self._named, {}
        if not self.module_.training:
            self.module_.train()

        def closure() -> Tensor:
            for _, parameter in named:
                parameter.grad = None
            parts = self._run(X)
            outputs = parts[0]
            if len(parts) > 1:
                # The graph is cut here, so that each part goes back through the body on its own.
                outputs = torch.cat([part.detach() for part in parts], dim=1).requires_grad_()
            step["y_pred"] = self._for_head(outputs, X["n_decoys"])
            total = step["loss"] = self.get_loss(step["y_pred"], y, X, training=True)
            if X["n_decoys"]:
                total = total + self.criterion_.on_decoys(*self.decoy_scores, X["weights"])
            total.backward()
            if len(parts) > 1 and parts[0].requires_grad:
                assert outputs.grad is not None
                gradients = outputs.grad.split([part.shape[1] for part in parts], dim=1)
                # There are two, and a sum of two is the same in either order.
                pairs = list(zip(parts, gradients, strict=True))
                list(map_in_order(lambda pair: Tensor.backward(*pair), pairs))
            self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)
            return total

        self.optimizer_.step(closure)  # type: ignore[arg-type]
        return step

    def _run(self, inputs: BatchInputs) -> list[Tensor]:
        """Return each part's raw outputs. Threads share the parts, if there are any."""
        gradients = torch.is_grad_enabled()

        def run(part: Part) -> Tensor:
            with torch.set_grad_enabled(gradients):  # each thread has its own mode
                return self.module_.outputs(*part)

        return list(map_in_order(run, inputs["parts"]))

    def _for_head(self, outputs: Tensor, n_decoys: int) -> Tensor:
        """Return the head's outputs for each member's real rows in turn. Set `decoy_scores`."""
        if not self.module_.decoys:
            return outputs.flatten(0, 1)
        real, decoys = outputs.split([outputs.shape[1] - n_decoys, n_decoys], dim=1)
        for_head, scores = real.flatten(0, 1).split([real.shape[2] - 1, 1], dim=1)
        self.decoy_scores = scores.squeeze(1), decoys[..., -1]
        return for_head

    def infer(self, x: BatchInputs) -> Tensor:
        """Return the head's outputs for the real rows."""
        return self._for_head(torch.cat(self._run(x), dim=1), x["n_decoys"])

    def run_single_epoch(
        self,
        iterator: Batches | None,
        training: bool,
        prefix: str,
        step_fn: Callable[[Batch], dict[str, Tensor]],
    ) -> None:
        """Run as skorch does, but size a batch by its labels, which decoys lack.

        To read a loss is to wait for the device, so that is done once, at the end.
        """
        if iterator is None:
            return
        name, losses = f"{prefix}_loss", []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            losses.append(step["loss"].detach())
            if self.reads_each_loss:
                self.history.record_batch(name, losses[-1].item())
            self.history.record_batch(f"{prefix}_batch_size", len(batch[1]))
            self.notify("on_batch_end", batch=batch, training=training, **step)
        rows = self.history[-1]["batches"][-len(losses) :]
        for row, loss in zip(rows, torch.stack(losses).tolist(), strict=True):
            row.setdefault(name, loss)
        self.history.record(f"{prefix}_batch_count", iterator.count)

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: BatchInputs, training: bool = False
    ) -> Tensor:
        module, weights, epoch = self.module_, X["weights"], len(self.history)
        return self.criterion_(module, y_pred, y_true, weights, epoch=epoch, training=training)

    def _read(self, X: Batches, name: str) -> Any:
        # skorch's cache can be read only once, and a scorer may ask for two outputs.
        if batches := list(self.forward_iter(X, device="cpu")):
            self._outputs = torch.cat(batches).detach().double().numpy()
        return self.snapshot()._read_outputs(self._outputs[None])[name]

    def predict(self, X: Batches) -> Array:
        return self._read(X, "ranks")

    def predict_proba(self, X: Batches) -> Array:
        return self._read(X, "proba")

    def predict_confidence(self, X: Batches) -> Array:
        return self._read(X, "confidence")

    def predict_with_reject(self, X: Batches, threshold: None = None) -> tuple[Array, Array]:
        return self._read(X, "decisions")

    def notify(self, method_name: str, **kwargs: object) -> None:
        getattr(self, method_name)(self, **kwargs)
        for _, callback in self.callbacks_:
            if method_name == "on_epoch_end":
                _sign_threshold(callback, self.history[-1])
            getattr(callback, method_name)(self, **kwargs)

    def begin(self, batches: Batches, history: Epochs) -> None:
        """Start the callbacks, after the epochs of this history."""
        self._named = list(self.module_.named_parameters())
        # Checkpoint reads an epoch's last batch to format its file names.
        self.history = History({**row, "batches": [{}]} for row in history)
        for _, callback in self.callbacks_:
            if isinstance(callback, LRScheduler):
                # Given a history, it would skip ahead by epochs, whatever its steps are.
                past, self.history = self.history, History()
                callback.on_train_begin(self, X=batches, y=None)
                self.history = past
            elif not (history and isinstance(callback, LoadInitState)):
                callback.on_train_begin(self, X=batches, y=None)

    def train_on(self, batches: Batches) -> None:
        """Train as ``partial_fit`` does, but let Ctrl-C through.

        skorch swallows every KeyboardInterrupt, since its early stopping raises one.
        """
        try:
            self.fit_loop(batches)
        except KeyboardInterrupt:
            if not any(
                isinstance(callback, EarlyStopping) and callback.misses_ == callback.patience
                for _, callback in self.callbacks_
            ):
                raise
        self.notify("on_train_end", X=batches, y=None)


def _sign_threshold(callback: Callback, row: dict[str, float]) -> None:
    """Give a relative threshold the sign of its score.

    skorch and torch ask for ``score - threshold * score``, which a negative plateau meets.
    """
    rule = callback.lr_scheduler_ if isinstance(callback, LRScheduler) else callback
    if isinstance(rule, EarlyStopping | ReduceLROnPlateau) and rule.threshold_mode == "rel":
        score = rule.best if isinstance(rule, ReduceLROnPlateau) else row.get(rule.monitor, 1)
        rule.threshold = math.copysign(rule.threshold, score)
