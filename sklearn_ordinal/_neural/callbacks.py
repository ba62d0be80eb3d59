"""skorch callbacks for weight decay, the learning rate, averaging and a loss that breaks down."""

import math
from collections.abc import Callable

from skorch.callbacks import Callback

from .net import Net

# Weight decay and averaging move slowly. To save time they act on every fourth step, by as much as
# four steps would.
STRIDE = 4


class WeightDecay(Callback):
    """Decoupled weight decay, which means the same for every optimizer."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def on_train_begin(self, net: Net, **kwargs: object) -> None:
        named, self._steps = net.module_.named_parameters(), 0
        self._weights = [
            p for name, p in named if p.ndim > 1 and "weight" in name.rpartition(".")[2]
        ]

    def on_grad_computed(self, net: Net, *args: object, **kwargs: object) -> None:
        self._steps += 1
        if self._steps % STRIDE != 1:
            return
        rate = self.rate * net.optimizer_.param_groups[0]["lr"]
        for weight in self._weights:
            if weight.grad is not None:
                weight.data.mul_(math.exp(-STRIDE * rate))


class Annealing(Callback):
    """Holds the learning rate at ``peak`` times its value, then lowers it toward 0.

    The fall takes the second half of the epochs. Early stopping may bring it forward, by a
    ``limit`` on the share of the peak.
    """

    def __init__(self, peak: float) -> None:
        self.peak = peak

    def on_train_begin(self, net: Net, **kwargs: object) -> None:
        self._left, self.limit = net.max_epochs, 1.0

    def on_epoch_begin(self, net: Net, **kwargs: object) -> None:
        self._rates = [group["lr"] for group in net.optimizer_.param_groups]
        for group in net.optimizer_.param_groups:
            group["lr"] *= self.peak * min(self.limit, 2 * self._left / net.max_epochs)
        self._left -= 1

    def on_epoch_end(self, net: Net, **kwargs: object) -> None:
        # So that training that resumes does not take up a rate near 0.
        for group, rate in zip(net.optimizer_.param_groups, self._rates, strict=True):
            group["lr"] = rate


class Averaging(Callback):
    """Keeps a moving average of the weights over ``span`` steps, and swaps it in outside training.

    So validation, early stopping and the final net all see the average.
    """

    def __init__(self, span: float) -> None:
        self.span = span

    def on_train_begin(self, net: Net, **kwargs: object) -> None:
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

    def on_batch_begin(self, net: Net, training: bool, **kwargs: object) -> None:
        self._show(not training)

    def on_batch_end(self, net: Net, training: bool, **kwargs: object) -> None:
        self._steps += bool(training)
        if training and self._steps % STRIDE == 0:
            self._update()

    def _update(self) -> None:
        # A short memory at first, or the random start would linger.
        share = max(1 / self.span, 5 / (self._steps + 4))
        share = 1 - (1 - share) ** (self._steps - self._counted)
        self._counted = self._steps
        for live, average in zip(self._live, self._other, strict=True):
            average.lerp_(live, share)

    def on_epoch_end(self, net: Net, **kwargs: object) -> None:
        self._show(True)


class Watch(Callback):
    """Reports each epoch's loss, and raises if training has broken down."""

    def __init__(self, report: Callable[[float], object]) -> None:
        self.report = report

    def on_epoch_end(self, net: Net, **kwargs: object) -> None:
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
