"""What the held-out rows decide: the temperature, the epoch that is kept, and when to stop."""

import copy
import math
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor

from .._utils.types import Array
from .callbacks import WeightDecay
from .decoys import THRESHOLD
from .ensemble import Ensemble

TEMPERATURES = 2.0 ** (np.array([0, 1, -1, 2, -2, 3, 4, 6, 8, 12]) / 4)
# Fewer held-out rows than this may only make a net less sure.
MIN_TO_SHARPEN = 100
HALF_TRUSTED = 30
# In standard errors above the lowest held-out error: up to the first, a later epoch is
# preferred, and beyond the second, the net is overfitting.
AS_GOOD, OVERFIT = 0.5, 2.0
# Errors are few if this share of the rows would carry them all, were they of equal size.
FEW = 0.1
# An epoch of overfitting uses up this much patience. It multiplies the weight decay by the
# second number, up to the third in all.
OVERFIT_MISSES, DECAY_STEP, MAX_DECAY_FACTOR = 4, 3, 30


class Calibration(Callback):
    """Picks the temperature on the held-out rows, and records ``valid_error`` at it.

    It also keeps the decoy threshold above most of those rows' scores: a net that has learnt
    a small table by heart takes any new row for a decoy.

    Attributes
    ----------
    errors_, weights_ : each held-out row's error in the last epoch, and its weight.
    """

    def on_epoch_begin(self, net: Any, **kwargs: Any) -> None:
        self._batches: list[tuple[Tensor, Tensor, Tensor]] = []
        self._decoy_scores: list[Tensor] = []

    def on_batch_end(
        self, net: Any, batch: Any = None, training: Any = None, **kwargs: Any
    ) -> None:
        if not training:
            (inputs, y), outputs = batch, kwargs["y_pred"]
            weights = outputs.new_ones(len(y)) if inputs["weights"] is None else inputs["weights"]
            self._batches.append((outputs, y, weights))
            if net.module_.decoys:
                self._decoy_scores.append(net.decoy_scores[0])

    @torch.no_grad()
    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        module, criterion = net.module_, net.criterion_
        grid = self._batches[0][0].new_tensor(TEMPERATURES)
        losses: Any = sum(
            criterion.calibration_error(module.head, outputs, y, grid) @ weights
            for outputs, y, weights in self._batches
        )
        if sum(len(y) for _, y, _ in self._batches) < MIN_TO_SHARPEN:
            losses[grid < 1] = math.inf
        best = int(losses.nan_to_num(math.inf).argmin())
        module.temperature.fill_(TEMPERATURES[best])
        errors = [
            criterion.held_out_error(module.head, outputs, y, grid[best])
            for outputs, y, _ in self._batches
        ]
        self.errors_, self.weights_ = _to_array(errors), _to_array([b[2] for b in self._batches])
        if self._decoy_scores:
            usual = np.quantile(_to_array(self._decoy_scores), 0.95)
            module.decoy_threshold.fill_(max(THRESHOLD, float(usual) + 1))
        net.history.record("valid_error", float(np.average(self.errors_, weights=self.weights_)))


@torch.no_grad()
def shrink_to_shares(module: Ensemble, y: Array, weights: Array | None) -> None:
    """Move the outputs toward the classes' shares, halfway at `HALF_TRUSTED` rows.

    A handful of held-out rows can flatter any net, so calibration alone is not enough.
    """
    trust, head = len(y) ** 2 / (len(y) ** 2 + HALF_TRUSTED**2), module.head
    if trust < 0.99:
        totals = np.bincount(y, weights, head.n_classes)
        totals = totals + 0.5 * totals.sum() / len(y)
        target = head.outputs_for(totals, float(module.temperature))
        module.output.weight[..., : len(target)] *= trust
        module.output.bias[..., : len(target)].lerp_(
            module.output.bias.new_tensor(target), 1 - trust
        )


def _to_array(parts: list[Tensor]) -> Array:
    return torch.cat(parts).cpu().double().numpy()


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
            self.judge(net)

    def judge(self, net: Any) -> None:
        """Keep the weights if they are the best, and stop if patience has run out."""
        super().on_epoch_end(net)


class PairedStopping(Stopping):
    """Early stopping that compares each epoch with the best one, row by row.

    An ensemble goes on gaining after its members have stopped, so the latest epoch that is as
    good is kept. Where errors are many, progress shows clearly, and an epoch without it counts
    double. Where they are few, the lowest is mostly luck: the margin is then twice as wide, and
    an epoch within it uses up no patience.
    """

    misses_: int

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        super().on_train_begin(net, **kwargs)
        self._lowest: Array | None = None

    def judge(self, net: Any) -> None:
        callbacks = [callback for _, callback in net.callbacks_]
        calibration = next(each for each in callbacks if isinstance(each, Calibration))
        error = net.history[-1, self.monitor]
        if error < self.dynamic_threshold_:
            self._lowest = calibration.errors_
        elif self._lowest is not None:
            weights = calibration.weights_ / calibration.weights_.sum()
            rise = calibration.errors_ - self._lowest
            standard_error = np.linalg.norm(weights * (rise - weights @ rise))
            few = (weights @ self._lowest) ** 2 < FEW * (weights @ self._lowest**2)
            misses = 1 if few else 2
            if weights @ rise <= (1 + few) * AS_GOOD * standard_error:
                self.best_epoch_, misses = len(net.history), 0 if few else misses
                self.best_model_weights_ = copy.deepcopy(net.module_.state_dict())
            elif weights @ rise > OVERFIT * standard_error:
                misses = OVERFIT_MISSES
                for decay in (each for each in callbacks if isinstance(each, WeightDecay)):
                    decay.factor = min(DECAY_STEP * decay.factor, MAX_DECAY_FACTOR)
            # skorch adds the last one, and stops at exactly its patience.
            self.misses_ = min(self.misses_ + misses, self.patience) - 1
        super().judge(net)
