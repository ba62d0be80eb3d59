"""What the held-out rows decide: the temperature, the epoch that is kept, and when to stop."""

import copy
import math
from collections.abc import Sized
from functools import cache

import numpy as np
import torch
from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor

from .._utils.types import Array
from .batches import Batch
from .callbacks import Annealing
from .decoys import THRESHOLD
from .ensemble import Ensemble
from .net import Net

# The candidates for temperature scaling, from 0.71 to 8 in steps of 19%. Without it, the loss on
# small tables is 7% higher (the net-parts benchmark).
TEMPERATURES = 2.0 ** (np.arange(-2, 13) / 4)
# With fewer held-out rows than this, the temperature may only flatten the probabilities. A
# few rows can all be right by chance, and overconfidence costs more than caution.
MIN_TO_SHARPEN = 100
# With this number of training rows, the outputs are shrunk halfway toward the classes' shares.
# Without shrinkage, some nets on 30 rows predict worse than those shares; a stronger one cost 3% to
# 8% of the mean loss there.
HALF_TRUSTED = 15

# The constants of `Budget` are conventions that trade time for loss. On small tables they save two
# fifths of the steps, for under 1% of the loss (the net-parts benchmark).

# In standard errors of a paired difference: a change within the first is no change, and one beyond
# the second is clear.
AS_GOOD, CLEAR = 0.5, 2.0
# Errors count as few if they are concentrated: their effective number by Kish's formula,
# sum(e)**2 / sum(e**2), is under this share of the rows.
FEW = 0.1
# An epoch counts as this number of epochs against n_iter_no_change: the first if errors are many
# and do not fall, and the second if they clearly rise.
STALL_MISSES, OVERFIT_MISSES = 4, 8
# An epoch of at most this many steps is short, as by default up to about 5,800 rows. There the
# ensemble gains long after its members have stalled: stopping as early cost up to 5% of the loss.
SHORT_EPOCH = 16
# Progress is slow once the last third of the epochs removes under this share of the error.
MIN_GAIN = 0.03
# A few early epochs would show too little. So that window spans at least
# n_iter_no_change * min(PATIENCE_SHARE, PATIENCE_ROWS / n_rows) epochs, and twice that if short.
PATIENCE_SHARE, PATIENCE_ROWS = 0.25, 600


class Tempering(Callback):
    """Picks the temperature on the held-out rows, and records ``valid_error`` at it.

    It also keeps the decoy threshold above most of those rows' scores: a net that has learnt
    a small table by heart takes any new row for a decoy.

    With ``shared``, all members have the same rows, and a row's error is their mean.

    Attributes
    ----------
    errors_, weights_ : each held-out row's error in the last epoch, and its share of the weight.
    """

    def __init__(self, *, shared: bool) -> None:
        self.shared = shared

    def on_epoch_begin(self, net: Net, **kwargs: object) -> None:
        self._batches: list[list[Tensor]] = []
        self._decoy_scores: list[Tensor] = []

    def on_batch_end(
        self, net: Net, batch: Batch, training: bool, y_pred: Tensor, **kwargs: object
    ) -> None:
        if not training:
            (inputs, y), n_members = batch, net.module_.n_members
            weights = y_pred.new_ones(len(y)) if inputs["weights"] is None else inputs["weights"]
            self._batches.append(
                [each.unflatten(0, (n_members, -1)) for each in (y_pred, y, weights)]
            )
            if net.module_.decoys:
                self._decoy_scores.append(net.decoy_scores[0])

    @torch.no_grad()
    def on_epoch_end(self, net: Net, **kwargs: object) -> None:
        module = net.module_
        outputs, y, weights = (
            torch.cat(each, 1).flatten(0, 1) for each in zip(*self._batches, strict=True)
        )

        def by_row(values: Tensor) -> Array:
            return _to_array([values]).reshape(module.n_members if self.shared else 1, -1).mean(0)

        self.weights_ = by_row(weights) / by_row(weights).sum()

        @cache
        def errors(at: int) -> Array:
            temperature = outputs.new_tensor(TEMPERATURES[at])
            return by_row(net.criterion_.held_out_error(module.head, outputs, y, temperature))

        # Downhill from the last temperature, which is seldom more than a step away.
        allowed = np.flatnonzero((TEMPERATURES >= 1) | (len(self.weights_) >= MIN_TO_SHARPEN))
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

    def start_from(self, net: Net, error: float) -> None:
        """Count the weights that training resumes from as the best so far."""
        self.dynamic_threshold_ = error
        self.best_model_weights_ = copy.deepcopy(net.module_.state_dict())

    def best_error(self, net: Net, default: float | None) -> float | None:
        """Return the error of the weights that were restored, if an epoch gave them."""
        if not self.load_best:
            return None
        return net.history[self.best_epoch_ - 1, self.monitor] if self.best_epoch_ else default

    def on_epoch_end(self, net: Net, **kwargs: object) -> None:
        if len(net.history) > net.criterion_.warmup_epochs:
            self.judge(net)

    def judge(self, net: Net) -> None:
        """Keep the weights if they are the best, and stop if patience has run out."""
        super().on_epoch_end(net)


class Budget(Stopping):
    """Early stopping that compares epochs row by row, and so knows what is due to chance.

    An ensemble goes on gaining after its members have stopped, so the latest epoch that is as
    good as the best is kept. Where errors are many, progress shows clearly, and an epoch without
    it counts fourfold. Where they are few, the lowest is mostly luck: the margin is then twice as
    wide, and an epoch within it uses up no patience.

    Once progress is clearly slow, half as many epochs again are left for annealing, unless it
    clearly picks up. The rate also falls as patience is used up.

    Short epochs are cheap and show little. They count half, and patience does not lower their rate.
    """

    misses_: int

    def on_train_begin(self, net: Net, X: Sized = (), **kwargs: object) -> None:
        super().on_train_begin(net, **kwargs)
        self._errors: list[Array] = []
        self._lowest: Array | None = None
        self._slow_since, self._short = 0, len(X) <= SHORT_EPOCH * net.batch_size
        share = min(PATIENCE_SHARE, PATIENCE_ROWS / len(X))
        self._least_window = (1 + self._short) * self.patience * share
        by_type = {type(callback): callback for _, callback in net.callbacks_}
        self._tempering, self._annealing = by_type[Tempering], by_type.get(Annealing)

    def _mean(self, values: Array) -> float:
        # Not by BLAS, whose sum would vary with its threads.
        return float((self._tempering.weights_ * values).sum())

    def _gain(self, before: Array, standard_errors: float) -> float:
        """Return a confidence bound on the mean fall in the rows' errors since ``before``."""
        gains = before - self._errors[-1]
        mean = self._mean(gains)
        variance = self._mean(self._tempering.weights_ * (gains - mean) ** 2)
        return mean + standard_errors * math.sqrt(variance)

    def judge(self, net: Net) -> None:
        self._errors.append(self._tempering.errors_)
        if net.history[-1, self.monitor] < self.dynamic_threshold_:
            self._lowest = self._errors[-1]
        elif self._lowest is not None:
            misses = math.ceil(self._misses(net, self._lowest) / (1 + self._short))
            # skorch adds the last miss, and stops at exactly its patience.
            self.misses_ = min(self.misses_ + misses, self.patience) - 1
        share = self._share_left()
        super().judge(net)
        if self._annealing is not None:
            left = 1.0 if self._short else 1 - self.misses_ / self.patience
            self._annealing.limit = min(share, left)
        if not share:
            self.misses_ = self.patience
            raise KeyboardInterrupt  # as skorch's own does

    def _misses(self, net: Net, lowest: Array) -> int:
        """Deal with an epoch that is not the best, and return the patience that it uses up."""
        few = self._mean(lowest) ** 2 < FEW * self._mean(lowest**2)
        if self._gain(lowest, (1 + few) * AS_GOOD) >= 0:
            self.best_epoch_ = len(net.history)
            self.best_model_weights_ = copy.deepcopy(net.module_.state_dict())
            return 0 if few else STALL_MISSES
        if self._gain(lowest, CLEAR) >= 0:
            return 1 if few else STALL_MISSES
        return OVERFIT_MISSES

    def _share_left(self) -> float:
        """Return the cap on the learning rate: 1 until progress is slow, then falling to 0."""
        done = len(self._errors)
        if (window := math.ceil(max(done / 3, self._least_window))) < done:
            before, enough = self._errors[-1 - window], MIN_GAIN * abs(self._mean(self._errors[-1]))
            if self._gain(before, CLEAR) < enough:
                self._slow_since = self._slow_since or done
            elif self._gain(before, -CLEAR) > enough:
                self._slow_since = 0
        if not self._slow_since:
            return 1.0
        extra = math.ceil(self._slow_since / 2)
        return (self._slow_since + extra - done) / (extra + 1)
