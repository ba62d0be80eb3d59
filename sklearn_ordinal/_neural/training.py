"""Training a net further."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from skorch.callbacks import Callback, LRScheduler
from skorch.helper import predefined_split
from torch.optim import Optimizer

from .._models.net import NetParameters
from .._models.network import Epochs, Network, UserBody
from .._utils.fingerprints import fingerprint, unchanged
from .._utils.types import Array
from . import decoys, resume
from .batches import Batches, DeviceRows
from .bodies import MLP
from .callbacks import Annealing, Averaging, Watch, WeightDecay
from .creation import Task
from .custom import module_dtype
from .devices import own_threads, seeded_globally
from .ensemble import Ensemble, build, store
from .heads import CumulativeHead
from .holdout import hold_out
from .losses import Criterion
from .net import Net
from .shampoo import Shampoo
from .stopping import Budget, Stopping, Tempering, shrink_to_shares

# torch's own threads are used from this number of multiplications in a forward pass. In a smaller
# step they gain little, and wait for each other many times over if one core is busy.
PARALLEL_STEP = 5e8
# From this number, a smaller step is taken in two halves, which two threads can share: 1.2 times
# as fast (the net-threads benchmark). That depends on the step alone, so that a seed gives one net
# on any number of cores.
HALVED_STEP = 5e7
# From this batch size, a step is long enough to pay for whitening both sides of a layer. Under
# one latent score the outputs' gradients span few directions, and it takes more rows.
BOTH_SIDES, ORDINAL_BOTH_SIDES = 200, 330
# An annealed learning rate starts this many times higher, so that its mean stays near lr. Grown
# batches leave few steps on a small table, so it starts higher there.
PEAK, SMALL_PEAK, SMALL_TABLE = 1.5, 2.0, 5000
# The moving average of the weights spans 100 steps. With grown batches that could be most of a
# fit, so it spans two epochs, within these bounds.
FEWEST_AVERAGED, AVERAGING_STEPS = 30, 100
# The root mean square of Shampoo's steps, in learning rates; the second is for grown batches.
# Without Shampoo, the loss on small tables is 9% higher (the net-parts benchmark).
STEP_SIZE, GROWN_STEP_SIZE = 0.2, 0.3


NamedCallback: TypeAlias = Callback | tuple[str, Callback]


class Schedule(NamedTuple):
    """How a net is trained: its ``params``, with a number in place of each "auto".

    Attributes
    ----------
    callbacks : copies of the user's, which training may change.
    online : whether this is ``partial_fit``, which keeps the optimizer's state.
    adaptive : whether ``max_epochs="auto"`` anneals the learning rate and sets a `Budget`.
    growth : the batch size, as a multiple of the usual one.
    seed : orders the batches.
    """

    params: NetParameters
    callbacks: list[NamedCallback]
    online: bool
    adaptive: bool
    max_epochs: int
    batch_size: int
    growth: float
    dropout: float
    validation_fraction: float
    seed: int


def plan(
    params: NetParameters, callbacks: list[NamedCallback], n_rows: int, seed: int, *, online: bool
) -> Schedule:
    """Return the schedule for a table of this size.

    The numbers were chosen on the tuning splits of the benchmarks' tables. With the default
    recipe, batches grow from about 1,800 rows: to 14 steps an epoch up to 3,600 rows, and beyond
    that with the square root of the number of rows.
    """
    batch_size, epochs, growth = params.batch_size, 1 if online else params.max_epochs, 1.0
    adaptive = isinstance(epochs, str)
    # The built-in layers, under Shampoo, get as far in fewer and larger steps.
    grows = adaptive and params.module is None and params.optimizer is None
    grows &= isinstance(batch_size, str)
    if isinstance(batch_size, str):
        usual = batch_size = int(np.clip(n_rows // 100, 128, 1024))
        if grows:
            batch_size = int(np.clip(min(n_rows / 14, 4.3 * n_rows**0.5), usual, 1024))
        growth = batch_size / usual
    if isinstance(epochs, str):
        # Small tables need more passes to take enough steps, and huge ones need fewer.
        fewest = np.clip(4_000_000 // n_rows, 8, 18 if grows else 24)
        epochs = int(np.clip((100_000 if grows else 120_000) // n_rows, fewest, 100))
    dropout = min(0.07, 1000 / n_rows) if isinstance(params.dropout, str) else params.dropout
    fraction = params.validation_fraction * (params.early_stopping and not online)
    return Schedule(
        params, callbacks, online, adaptive, epochs, batch_size, growth, dropout, fraction, seed
    )


def train(
    network: Network,
    history: Epochs,
    task: Task,
    criterion: Criterion,
    schedule: Schedule,
    device: torch.device,
    report: Callable[[float], object],
    as_estimator: Callable[[Network, Epochs], object],
) -> tuple[Network, Epochs]:
    """Return the net and the history after more training; those given are unchanged.

    ``as_estimator`` turns a net in training into what callbacks score and pickle.
    """
    X, y, weights = task.data
    dtype = torch.float32
    if isinstance(network.body, UserBody):
        dtype = module_dtype(network.body.members[0])
    module = build(network, dtype, device)
    rng = np.random.default_rng([schedule.seed, 2, len(history)])
    context: AbstractContextManager[None] = nullcontext()
    n_parts, batch_size = 1, min(schedule.batch_size, len(y))
    if isinstance(module.body, MLP):
        work = batch_size * sum(weight.numel() for weight in module.body.layers.parameters())
        if work < PARALLEL_STEP:
            halved = work >= HALVED_STEP and device.type == "cpu"
            n_parts, context = 1 + halved, own_threads(several=halved)
        largest = network.n_members * batch_size * max(network.body.sizes)
        module.body.dropout.start(schedule.dropout, largest, module.output.weight, rng)
    else:
        context = seeded_globally(int(rng.integers(2**62)), device)

    made_up = decoys.make_decoys(network, X, max(4 * len(y), 256), rng) if network.decoys else None
    table = DeviceRows(network, task.data, task.valid, made_up, dtype, device)
    trained, held = _split(network, task, schedule.validation_fraction)
    # Large batches save time, but with a user's module they may not fit the memory.
    at_once = schedule.batch_size * (4 if isinstance(module.body, MLP) else 1)
    valid = Batches(table, held, at_once, n_parts) if held.size else None
    batches = Batches(table, trained, schedule.batch_size, n_parts, rng)
    progress, moments = network.progress, network.optimizer if schedule.online else None
    if not unchanged(progress.optimizer, optimizer := fingerprint(schedule.params.optimizer)):
        progress, moments = progress._replace(schedule=None), None
    progress = progress._replace(optimizer=optimizer)

    def result(module: Ensemble, error: float | None = None) -> tuple[Network, Epochs]:
        now, state = resume.save(net, progress._replace(error=error), moments=schedule.online)
        epochs = [{k: v for k, v in row.items() if k != "batches"} for row in net.history]
        stored = replace(store(network, module), progress=now, optimizer=state)
        return stored, resume.to_arrays(epochs)

    with context:
        net = _make_net(module, criterion, schedule, len(y), valid, device, report)
        net.snapshot = lambda: as_estimator(*result(copy.deepcopy(module)))
        net.reads_each_loss = bool(schedule.callbacks)
        net.begin(batches, history)
        resume.restore(net, progress, moments)
        stopping = dict(net.callbacks_).get("Stopping") if valid is not None else None
        if stopping and progress.error is not None:
            stopping.start_from(net, progress.error)
        net.train_on(batches)
    if stopping and schedule.adaptive and not history:
        shrink_to_shares(module, y, weights)
    return result(module, stopping.best_error(net, progress.error) if stopping else None)


def _split(network: Network, task: Task, fraction: float) -> tuple[Array, Array]:
    """Return each member's training and held-out rows, as positions in `DeviceRows`."""
    y = task.data[1]
    if task.valid is None:
        # Seeded alike each time, so that a warm start holds out the same rows again.
        rng = np.random.default_rng([network.seed, 1])
        return hold_out(y, network.n_members, fraction, rng, task.groups)
    every = np.tile(np.arange(len(y) + len(task.valid[1])), (network.n_members, 1))
    return every[:, : len(y)], every[:, len(y) :]


def _default_optimizer(
    module: Ensemble, schedule: Schedule, device: torch.device
) -> Callable[..., Optimizer]:
    kind: Callable[..., Optimizer] = torch.optim.Adam
    # partial_fit would have to store Shampoo's matrices, and to continue a stored Adam.
    if isinstance(module.body, MLP) and not schedule.online:
        matrices = [p for name, p in module.body.layers.named_parameters() if "weight" in name]
        least = ORDINAL_BOTH_SIDES if isinstance(module.head, CumulativeHead) else BOTH_SIDES
        both_sides = schedule.batch_size >= least
        step_size = GROWN_STEP_SIZE if schedule.growth > 1 else STEP_SIZE
        kind = partial(Shampoo, layers=matrices, both_sides=both_sides, step_size=step_size)
    return partial(kind, betas=(0.9, 0.95), fused=device.type in ("cpu", "cuda"))


def _make_net(
    module: Ensemble,
    criterion: Criterion,
    schedule: Schedule,
    n_rows: int,
    valid: Batches | None,
    device: torch.device,
    report: Callable[[float], object],
) -> Net:
    params, grown = schedule.params, schedule.growth > 1
    # Square-root scaling: the noise of a batch's gradient falls with the root of its size.
    boost = schedule.growth**0.5
    callbacks: list[NamedCallback] = [Watch(report)]
    own = [each[1] if isinstance(each, list | tuple) else each for each in schedule.callbacks]
    scheduled = any(each is LRScheduler or isinstance(each, LRScheduler) for each in own)
    if schedule.adaptive and not scheduled:
        peak = SMALL_PEAK if grown and n_rows <= SMALL_TABLE else PEAK
        callbacks.append(Annealing(peak * boost))
    if params.weight_decay:
        callbacks.append(WeightDecay(params.weight_decay * boost))
    if not schedule.online:
        two_epochs = min(max(2 * n_rows / schedule.batch_size, FEWEST_AVERAGED), AVERAGING_STEPS)
        callbacks.append(Averaging(two_epochs if grown else AVERAGING_STEPS))
    if valid is not None:
        callbacks.append(Tempering(shared=bool((valid.rows == valid.rows[0]).all())))
    callbacks += schedule.callbacks
    if valid is not None:
        # A callback that restores an epoch of its own choice has the last word.
        load_best = not any(getattr(each, "load_best", False) for each in own)
        # Last, since the callbacks after it would miss the final epoch.
        kind = Budget if schedule.adaptive else Stopping
        stopping = kind("valid_error", params.n_iter_no_change, load_best=load_best)
        callbacks.append(("Stopping", stopping))
    return Net(
        module,
        criterion,
        optimizer=params.optimizer or _default_optimizer(module, schedule, device),
        lr=params.lr,
        max_epochs=schedule.max_epochs,
        batch_size=schedule.batch_size,
        train_split=None if valid is None else predefined_split(valid),
        callbacks=callbacks,
        callbacks__print_log=None,
        use_caching=True,
        verbose=0,
        device=device,
    ).initialize()
