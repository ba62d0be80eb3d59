"""Creating a net, and training it further."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from skorch.helper import predefined_split

from .._models.network import CumulativeOutputs, MLPBody, Network, SoftmaxOutputs, UserBody
from .._models.scaling import Scaler, fit_scaler
from .._utils.checks import check_size
from .._utils.fingerprints import fingerprint
from .._utils.types import Array, Matrix
from . import resume
from .batches import Batches, DeviceRows, split_rows
from .bodies import MLP, Layer, Periodic
from .callbacks import Averaging, Calibration, Stopping, Watch, WeightDecay
from .custom import instantiate, module_dtype, output_width
from .devices import CPU, seeded_globally, widest_dtype
from .ensemble import Ensemble, build, store
from .heads import CumulativeHead
from .losses import Criterion
from .net import Net

# A table this small has no rows to spare. It is trained whole, in float64 and without
# dropout, so that the fit depends on the rows' weights alone, as a linear one does.
TINY = 64
# embedding_size="auto" gives each column this many cosines, but no more in all than
# the second number, which bounds the time that wide tables take.
EMBEDDING_SIZE, MAX_EMBEDDED = 8, 192

Rows = tuple[Matrix, Array, Array | None]
Epochs = list[dict[str, Any]]


class Recipe(NamedTuple):
    """What a new net is made of; the names are the estimators' parameters."""

    hidden_layer_sizes: tuple[int, ...]
    embedding_size: Any
    n_members: int
    scale_inputs: bool


class Schedule(NamedTuple):
    """How a net is trained. ``online`` is for partial_fit, which keeps the optimizer.

    ``callbacks`` are copies, which training may change. ``seed`` orders the batches.
    """

    optimizer: Any
    lr: float
    weight_decay: float
    dropout: float
    max_epochs: int
    batch_size: int
    validation_fraction: float
    n_iter_no_change: int
    callbacks: Any
    online: bool
    seed: int


def create(
    recipe: Recipe,
    module: Any,
    module_params: Any,
    head: SoftmaxOutputs | CumulativeOutputs,
    cutpoints: Array | None,
    X: Matrix,
    weights: Array | None,
    seed: int,
) -> Network:
    """Return an untrained net for this table."""
    scaler = fit_scaler(X, weights)
    network = Network(
        n_members=recipe.n_members,
        scaler=scaler if recipe.scale_inputs else None,
        body=_mlp_body(recipe, scaler) if module is None else UserBody([], 0),
        head=head,
        weights={},
        seed=seed,
        recipe=recipe._asdict(),
    )
    if module is not None:
        row = torch.tensor(network.inputs(X[:1])[0])
        with seeded_globally(seed, CPU):
            members = [instantiate(module, module_params or {}) for _ in range(recipe.n_members)]
            widths = [output_width(member, row) for member in members]
        network = replace(network, body=UserBody(members, widths[0]))
    net = build(network, torch.float64, CPU, share=True)
    rng = np.random.default_rng([seed, 0])
    for part in net.modules():
        if isinstance(part, Layer | Periodic):
            part.draw(rng)
    if isinstance(net.head, CumulativeHead) and cutpoints is not None:
        with torch.no_grad():
            net.output.bias[..., 0] -= net.head.start_near(cutpoints)
    return store(network, net)


def _mlp_body(recipe: Recipe, scaler: Scaler) -> MLPBody:
    graded, size = np.flatnonzero(scaler.graded), recipe.embedding_size
    if isinstance(size, str):
        size = min(EMBEDDING_SIZE, MAX_EMBEDDED // max(len(graded), 1))
    body = MLPBody(len(scaler.graded), recipe.hidden_layer_sizes, graded, int(size))
    sizes = np.array(body.sizes, dtype=float)
    check_size(
        4 * recipe.n_members * sizes[1:] @ sizes[:-1],
        "Training this net",
        "Lower hidden_layer_sizes or n_members.",
    )
    return body


def complete_scaler(network: Network, X: Matrix, weights: Array | None) -> Network:
    """Return the net with a scaling for the columns that have been constant until now."""
    if network.scaler is None or network.scaler.factor.all():
        return network
    return replace(network, scaler=network.scaler.completed(fit_scaler(X, weights)))


def train(
    network: Network,
    history: Epochs,
    data: Rows,
    criterion: Criterion,
    schedule: Schedule,
    device: torch.device,
    report: Callable[[float], object],
    as_estimator: Callable[[Network, Epochs], Any],
) -> tuple[Network, Epochs]:
    """Return the net and the history after more training; those given are unchanged.

    ``as_estimator`` turns a net in training into what callbacks score and pickle.
    """
    X, y, weights = data
    tiny = len(y) <= TINY and not schedule.online
    dtype = widest_dtype(device) if tiny else torch.float32
    if isinstance(network.body, UserBody):
        dtype = module_dtype(network.body.members[0])
    module = build(network, dtype, device)
    rng = np.random.default_rng([schedule.seed, 2, len(history)])
    seeded: AbstractContextManager[None] = nullcontext()
    if isinstance(module.body, MLP):
        module.body.dropout.start(0.0 if tiny else schedule.dropout, rng)
    else:
        seeded = seeded_globally(int(rng.integers(2**62)), device)

    # Seeded alike each time, so that a warm start holds out the same rows again.
    fraction = 0.0 if tiny else schedule.validation_fraction
    trained, held = split_rows(
        y, network.n_members, fraction, np.random.default_rng([network.seed, 1])
    )
    table = DeviceRows(network, X, y, weights, dtype, device)
    valid = Batches(table, held, 4 * schedule.batch_size) if held.size else None
    batches = Batches(table, trained, schedule.batch_size, rng)
    progress, moments = network.progress, network.optimizer if schedule.online else None
    if progress.optimizer != (optimizer := fingerprint(schedule.optimizer)):
        progress, moments = progress._replace(optimizer=optimizer, schedule=None), None

    def result(module: Ensemble, error: float | None = None) -> tuple[Network, Epochs]:
        now, state = resume.save(net, progress._replace(error=error), moments=schedule.online)
        epochs = [{k: v for k, v in row.items() if k != "batches"} for row in net.history]
        stored = replace(store(network, module), progress=now, optimizer=state)
        return stored, resume.to_arrays(epochs)

    with seeded:
        net = _make_net(module, criterion, schedule, valid, device, report)
        net.snapshot = lambda: as_estimator(*result(copy.deepcopy(module)))
        net.begin(batches, history)
        resume.restore(net, progress, moments)
        stopping = dict(net.callbacks_).get("Stopping") if valid is not None else None
        if stopping and progress.error is not None:
            stopping.start_from(net, progress.error)
        net.train_on(batches)
    return result(module, stopping.best_error(net, progress.error) if stopping else None)


def _make_net(
    module: torch.nn.Module,
    criterion: Criterion,
    schedule: Schedule,
    valid: Batches | None,
    device: torch.device,
    report: Callable[[float], object],
) -> Net:
    callbacks: list[Any] = [Watch(report)]
    if schedule.weight_decay:
        callbacks.append(WeightDecay(schedule.weight_decay))
    if not schedule.online:
        callbacks.append(Averaging())
    if valid is not None:
        callbacks.append(Calibration())
    callbacks += schedule.callbacks
    if valid is not None:
        # A callback that restores an epoch of its own choice has the last word.
        own = [each[1] if isinstance(each, list | tuple) else each for each in schedule.callbacks]
        load_best = not any(getattr(each, "load_best", False) for each in own)
        # Last, since the callbacks after it would miss the final epoch.
        callbacks.append(Stopping("valid_error", schedule.n_iter_no_change, load_best=load_best))
    adam = partial(torch.optim.Adam, betas=(0.9, 0.95), fused=device.type in ("cpu", "cuda"))
    return Net(
        module,
        criterion,
        optimizer=schedule.optimizer or adam,
        lr=schedule.lr,
        max_epochs=schedule.max_epochs,
        batch_size=schedule.batch_size,
        train_split=None if valid is None else predefined_split(valid),
        callbacks=callbacks,
        callbacks__print_log=None,
        use_caching=True,
        verbose=0,
        device=device,
    ).initialize()
