"""skorch callbacks for weight decay, averaging, calibration and stopping."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor

from .decoys import THRESHOLD

# The moving average of the weights spans about this many steps.
AVERAGING_STEPS = 100
# Decay and averaging move slowly, so they lose nothing by acting on every fourth step.
STRIDE = 4
TEMPERATURES = 2.0 ** (np.array([0, 1, -1, 2, -2, 3, 4, 6, 8, 12]) / 4)


class WeightDecay(Callback):
    """Decoupled weight decay, which means the same for every optimizer."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        named, self._steps = net.module_.named_parameters(), 0
        self._weights = [
            p for name, p in named if p.ndim > 1 and "weight" in name.rpartition(".")[2]
        ]

    def on_grad_computed(self, net: Any, *args: Any, **kwargs: Any) -> None:
        self._steps += 1
        if self._steps % STRIDE != 1:
            return
        factor = math.exp(-STRIDE * self.rate * net.optimizer_.param_groups[0]["lr"])
        for weight in self._weights:
            if weight.grad is not None:
                weight.data.mul_(factor)


class Averaging(Callback):
    """Keeps a moving average of the weights, and swaps it in outside training.

    So validation, early stopping and the final net all see the average.
    """

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self._live = [p.data for p in net.module_.parameters() if p.requires_grad]
        self._other = [p.clone() for p in self._live]
        self._steps, self._counted, self._averaged = 0, 0, False

    def _show(self, averaged: bool) -> None:
        if averaged != self._averaged:
            if averaged:
                self._update()
            for live, other in zip(self._live, self._other, strict=True):
                held = live.clone()
                live.copy_(other)
                other.copy_(held)
            self._averaged = averaged

    def on_batch_begin(
        self, net: Any, batch: Any = None, training: Any = None, **kwargs: Any
    ) -> None:
        self._show(not training)

    def on_batch_end(
        self, net: Any, batch: Any = None, training: Any = None, **kwargs: Any
    ) -> None:
        self._steps += bool(training)
        if training and self._steps % STRIDE == 0:
            self._update()

    def _update(self) -> None:
        # A short memory at first, or the random start would linger.
        share = max(1 / AVERAGING_STEPS, 5 / (self._steps + 4))
        share, self._counted = (
            1 - (1 - share) ** (self._steps - self._counted),
            self._steps,
        )
        for live, average in zip(self._live, self._other, strict=True):
            average.lerp_(live, share)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self._show(True)


class Calibration(Callback):
    """Picks the temperature on the held-out rows, and records ``valid_error`` at it.

    It also keeps the decoy threshold above most of those rows' scores: a net that has learnt
    a small table by heart takes any new row for a decoy.
    """

    def on_epoch_begin(self, net: Any, **kwargs: Any) -> None:
        self._errors = np.zeros(len(TEMPERATURES))
        self._weight = 0.0
        self._decoy_scores: list[Tensor] = []

    def on_batch_end(
        self, net: Any, batch: Any = None, training: Any = None, **kwargs: Any
    ) -> None:
        if training:
            return
        (inputs, y), outputs = batch, kwargs["y_pred"]
        with torch.no_grad():
            errors: Tensor = net.criterion_.held_out_error(
                net.module_.head, outputs, y, outputs.new_tensor(TEMPERATURES)
            )
        if net.module_.decoys:
            self._decoy_scores.append(net.decoy_scores[0])
        weights = inputs.get("weights", torch.ones_like(errors[0]))
        self._errors += (errors @ weights).cpu().numpy()
        self._weight += float(weights.sum())

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        best = self._errors.argmin()
        net.module_.temperature.fill_(TEMPERATURES[best])
        if self._decoy_scores:
            usual = np.quantile(torch.cat(self._decoy_scores).float().cpu().numpy(), 0.95)
            net.module_.decoy_threshold.fill_(max(THRESHOLD, float(usual) + 1))
        net.history.record("valid_error", float(self._errors[best] / self._weight))


class Stopping(EarlyStopping):
    """Early stopping that ignores the warm-up, when the reservation is untrained."""

    def start_from(self, net: Any, error: float) -> None:
        """Count the weights that training resumes from as the best so far."""
        self.dynamic_threshold_ = error
        self.best_model_weights_ = copy.deepcopy(net.module_.state_dict())

    def best_error(self, net: Any, default: float | None) -> float | None:
        """Return the error of the weights that were restored, if an epoch gave them."""
        if not self.load_best:
            return None
        return net.history[self.best_epoch_ - 1, self.monitor] if self.best_epoch_ else default

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        if len(net.history) > net.criterion_.warmup_epochs:
            super().on_epoch_end(net, **kwargs)


class Watch(Callback):
    """Reports each epoch's loss, and raises if training has broken down."""

    def __init__(self, report: Callable[[float], object]) -> None:
        self.report = report

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        loss = net.history[-1, "train_loss"]
        held_out = net.history[-1].get("valid_loss", 0.0)
        if math.isnan(held_out) or not (
            math.isfinite(loss) and all(p.isfinite().all() for p in net.module_.parameters())
        ):
            raise ValueError(
                f"The loss turned NaN or infinite in epoch {len(net.history)}. Lower lr "
                f"(now {net.lr}), keep scale_inputs=True, or look for a division by zero "
                "or an overflow in your module."
            )
        self.report(loss)
