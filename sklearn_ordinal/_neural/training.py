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
from skorch.history import History

from .._models.network import CumulativeOutputs, MLPBody, Network, SoftmaxOutputs, UserBody
from .._models.scaling import Scaler, fit_scaler
from .._utils.checks import check_size
from .._utils.types import Array, Matrix
from .batches import Batches, DeviceRows, split_rows
from .bodies import MLP, Layer, Periodic
from .callbacks import Averaging, Calibration, Stopping, Watch, WeightDecay
from .custom import instantiate, module_dtype, output_width, seeded_globally
from .ensemble import build, store, widest_dtype
from .heads import CumulativeHead
from .losses import Criterion
from .net import Net

# A table this small has no rows to spare. It is trained whole, in float64 and without
# dropout, so that the fit depends on the rows' weights alone, as a linear one does.
TINY = 64
# embedding_size="auto" gives each column this many cosines, but no more in all than
# the second number, which bounds the time that wide tables take.
EMBEDDING_SIZE, MAX_EMBEDDED = 8, 192

_CPU = torch.device("cpu")


class Recipe(NamedTuple):
    """What a new net is made of; the names are the estimators' parameters."""

    hidden_layer_sizes: tuple[int, ...]
    embedding_size: Any
    n_members: int
    scale_inputs: bool


class Schedule(NamedTuple):
    """How a net is trained. ``online`` is for partial_fit, which keeps the optimizer."""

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
        with seeded_globally(seed, _CPU):
            members = [instantiate(module, module_params or {}) for _ in range(recipe.n_members)]
            widths = [output_width(member, row) for member in members]
        network = replace(network, body=UserBody(members, widths[0]))
    net = build(network, torch.float64, _CPU, share=True)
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


def train(
    network: Network,
    history: list[dict[str, Any]],
    data: tuple[Matrix, Array, Array | None],
    criterion: Criterion,
    schedule: Schedule,
    device: torch.device,
    report: Callable[[float], object],
) -> tuple[Network, list[dict[str, Any]]]:
    """Return the net and the history after more training; those given are unchanged."""
    X, y, weights = data
    if network.scaler is not None and history and not network.scaler.factor.all():
        network = replace(network, scaler=network.scaler.completed(fit_scaler(X, weights)))
    tiny = len(y) <= TINY and not schedule.online
    dtype = widest_dtype(device) if tiny else torch.float32
    if isinstance(network.body, UserBody):
        dtype = module_dtype(network.body.members[0])
    module = build(network, dtype, device)
    rng = np.random.default_rng([network.seed, 2, len(history)])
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
    with seeded:
        net = _make_net(module, criterion, schedule, valid, device, report)
        net.history = History({**row, "batches": []} for row in history)
        if schedule.online and network.optimizer is not None:
            _restore_optimizer(net.optimizer_, network.optimizer)
        net.train_on(Batches(table, trained, schedule.batch_size, rng))
    optimizer = _convert(net.optimizer_.state_dict()["state"]) if schedule.online else None
    history = [_convert({k: v for k, v in row.items() if k != "batches"}) for row in net.history]
    return replace(store(network, module), optimizer=optimizer), history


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
    callbacks += copy.deepcopy(list(schedule.callbacks or []))
    if valid is not None:
        # Last, since the callbacks after it would miss the final epoch.
        callbacks.append(Stopping("valid_error", schedule.n_iter_no_change, load_best=True))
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
        verbose=0,
        device=device,
    ).initialize()


def _convert(values: Any) -> Any:
    """Replace tensors by arrays, so that a pickle names nothing of torch."""
    if isinstance(values, dict):
        return {key: _convert(value) for key, value in values.items()}
    return values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values


def _restore_optimizer(optimizer: torch.optim.Optimizer, stored: dict[Any, Any]) -> None:
    tensors = {
        index: {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}
        for index, values in stored.items()
    }
    optimizer.load_state_dict({**optimizer.state_dict(), "state": tensors})
