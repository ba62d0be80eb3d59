"""What the held-out rows decide: the temperature, the epoch that is kept, and when to stop."""

import copy
import math
from collections.abc import Sized
from functools import cache
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor

from .._utils.types import Array
from .callbacks import Annealing, WeightDecay
from .decoys import THRESHOLD
from .ensemble import Ensemble

TEMPERATURES = 2.0 ** (np.arange(-2, 13) / 4)
# Fewer held-out rows than this may only make a net less sure.
MIN_TO_SHARPEN = 100
HALF_TRUSTED = 30
# In standard errors: a change within the first is no change, and one beyond the second is clear.
AS_GOOD, CLEAR = 0.5, 2.0
# Errors are few if this share of the rows would carry them all, were they of equal size.
FEW = 0.1
# An epoch of overfitting uses up this much patience. It multiplies the weight decay by the
# second number, up to the third in all.
OVERFIT_MISSES, DECAY_STEP, MAX_DECAY_FACTOR = 4, 3, 30
# Progress is slow once the last third of the epochs removes under this share of the error.
MIN_GAIN = 0.03
# Short epochs are cheap and show little, so that third spans at least this many rows for each
# epoch of patience.
PATIENCE_ROWS = 1200


class Calibration(Callback):
    """Picks the temperature on the held-out rows, and records ``valid_error`` at it.

    It also keeps the decoy threshold above most of those rows' scores: a net that has learnt
    a small table by heart takes any new row for a decoy.

    Attributes
    ----------
    errors_, weights_ : each held-out row's error in the last epoch, and its share of the weight.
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
        module = net.module_
        outputs, y, weights = map(torch.cat, zip(*self._batches, strict=True))
        self.weights_ = _to_array([weights / weights.sum()])

        @cache
        def errors(at: int) -> Array:
            temperature = outputs.new_tensor(TEMPERATURES[at])
            return _to_array([net.criterion_.held_out_error(module.head, outputs, y, temperature)])

        # Downhill from the last temperature, which is seldom more than a step away.
        allowed = np.flatnonzero((TEMPERATURES >= 1) | (len(y) >= MIN_TO_SHARPEN))
        best, last = allowed[np.abs(TEMPERATURES[allowed] - float(module.temperature)).argmin()], -1
        while best != last:
            last, near = best, [at for at in (best, best - 1, best + 1) if at in allowed]
            best = min(near, key=lambda at: np.average(errors(at), weights=self.weights_))
        module.temperature.fill_(TEMPERATURES[best])
        self.errors_ = errors(best)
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


class Budget(Stopping):
    """Early stopping that compares epochs row by row, and so knows what is due to chance.

    An ensemble goes on gaining after its members have stopped, so the latest epoch that is as
    good as the best is kept. Where errors are many, progress shows clearly, and an epoch without
    it counts double. Where they are few, the lowest is mostly luck: the margin is then twice as
    wide, and an epoch within it uses up no patience.

    Once progress is clearly slow, half as many epochs again are left for annealing.
    """

    misses_: int

    def on_train_begin(self, net: Any, X: Sized = (), **kwargs: Any) -> None:
        super().on_train_begin(net, **kwargs)
        self._errors: list[Array] = []
        self._lowest: Array | None = None
        self._end, self._least_window = math.inf, self.patience * min(0.5, PATIENCE_ROWS / len(X))

    def judge(self, net: Any) -> None:
        callbacks = {type(callback): callback for _, callback in net.callbacks_}
        errors, weights = callbacks[Calibration].errors_, callbacks[Calibration].weights_
        self._errors.append(errors)

        def mean(values: Array) -> float:
            return float((weights * values).sum())  # BLAS's sum would vary with its threads

        def gain(before: Array, standard_errors: float) -> float:
            """Return how far the error has fallen, plus so many standard errors."""
            gains = before - errors
            standard_error = mean(weights * (gains - mean(gains)) ** 2) ** 0.5
            return mean(gains) + standard_errors * standard_error

        if net.history[-1, self.monitor] < self.dynamic_threshold_:
            self._lowest = errors
        elif self._lowest is not None:
            few = mean(self._lowest) ** 2 < FEW * mean(self._lowest**2)
            misses = 1 if few else 2
            if gain(self._lowest, (1 + few) * AS_GOOD) >= 0:
                self.best_epoch_, misses = len(net.history), 0 if few else misses
                self.best_model_weights_ = copy.deepcopy(net.module_.state_dict())
            elif gain(self._lowest, CLEAR) < 0:
                misses = OVERFIT_MISSES
                if WeightDecay in callbacks:
                    decay = callbacks[WeightDecay]
                    decay.factor = min(DECAY_STEP * decay.factor, MAX_DECAY_FACTOR)
            # skorch adds the last one, and stops at exactly its patience.
            self.misses_ = min(self.misses_ + misses, self.patience) - 1
        done = len(self._errors)
        window = math.ceil(max(done / 3, self._least_window))
        if window < done < self._end == math.inf and (
            gain(self._errors[-1 - window], CLEAR) < MIN_GAIN * abs(mean(errors))
        ):
            self._end = done + math.ceil(done / 2)
            if Annealing in callbacks:
                callbacks[Annealing].end_within(self._end - done)
        super().judge(net)
        if done >= self._end:
            self.misses_ = self.patience
            raise KeyboardInterrupt  # as skorch's own does
