"""Creating a net, and training it further."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from skorch.helper import predefined_split
from skorch.history import History

from .._models.scaling import Scaler, fit_scaler
from .._utils.checks import check_size
from .._utils.types import Array, Matrix
from .batches import Batches, DeviceRows, split_rows
from .bodies import MLP, Layer, Periodic
from .callbacks import Averaging, Calibration, Stopping, Watch, WeightDecay
from .custom import instantiate, module_dtype, output_width, seeded_globally
from .ensemble import State, build, prepare, store, widest_dtype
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
    module: Any
    module_params: Any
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
    head: dict[str, Any],
    cutpoints: Array | None,
    X: Matrix,
    weights: Array | None,
    seed: int,
) -> State:
    """Return an untrained net for this table."""
    scaler = fit_scaler(X, weights)
    state: State = {
        "n_members": recipe.n_members,
        "row_shape": X.shape[1:],
        "scaler": scaler._asdict() if recipe.scale_inputs else None,
        "head": head,
        "seed": seed,
    }
    if recipe.module is None:
        state["mlp"] = _mlp_arguments(recipe, scaler)
    else:
        row = torch.tensor(prepare(state, X[:1])[0])
        with seeded_globally(seed, _CPU):
            members = [
                instantiate(recipe.module, recipe.module_params or {})
                for _ in range(recipe.n_members)
            ]
            widths = [output_width(member, row) for member in members]
        state.update(members=members, width=widths[0])
    net = build(state, torch.float64, _CPU, share=True)
    rng = np.random.default_rng([seed, 0])
    for part in net.modules():
        if isinstance(part, Layer | Periodic):
            part.draw(rng)
    if isinstance(net.head, CumulativeHead) and cutpoints is not None:
        with torch.no_grad():
            net.output.bias[..., 0] -= net.head.start_near(cutpoints)
    return store(state, net)


def _mlp_arguments(recipe: Recipe, scaler: Scaler) -> dict[str, Any]:
    graded, size = np.flatnonzero(scaler.graded), recipe.embedding_size
    if isinstance(size, str):
        size = min(EMBEDDING_SIZE, MAX_EMBEDDED // max(len(graded), 1))
    sizes = np.array(
        [len(scaler.graded) + size * len(graded), *recipe.hidden_layer_sizes],
        dtype=float,
    )
    check_size(
        4 * recipe.n_members * sizes[1:] @ sizes[:-1],
        "Training this net",
        "Lower hidden_layer_sizes or n_members.",
    )
    return {
        "n_features": len(scaler.graded),
        "hidden": recipe.hidden_layer_sizes,
        "graded": graded,
        "embedding_size": int(size),
    }


def train(
    state: State,
    history: list[dict[str, Any]],
    data: tuple[Matrix, Array, Array | None],
    criterion: Criterion,
    schedule: Schedule,
    device: torch.device,
    report: Callable[[float], object],
) -> tuple[State, list[dict[str, Any]]]:
    """Return the state and the history after more training; those given are unchanged."""
    X, y, weights = data
    if state["scaler"] is not None and history and not state["scaler"]["factor"].all():
        scaler = Scaler(**state["scaler"]).completed(fit_scaler(X, weights))
        state = {**state, "scaler": scaler._asdict()}
    tiny = len(y) <= TINY and not schedule.online
    dtype = widest_dtype(device) if tiny else torch.float32
    if "members" in state:
        dtype = module_dtype(state["members"][0])
    module = build(state, dtype, device)
    rng = np.random.default_rng([state["seed"], 2, len(history)])
    seeded: AbstractContextManager[None] = nullcontext()
    if isinstance(module.body, MLP):
        module.body.dropout.start(0.0 if tiny else schedule.dropout, rng)
    else:
        seeded = seeded_globally(int(rng.integers(2**62)), device)

    # Seeded alike each time, so that a warm start holds out the same rows again.
    fraction = 0.0 if tiny else schedule.validation_fraction
    trained, held = split_rows(
        y, state["n_members"], fraction, np.random.default_rng([state["seed"], 1])
    )
    table = DeviceRows(state, X, y, weights, dtype, device)
    valid = Batches(table, held, 4 * schedule.batch_size) if held.size else None
    with seeded:
        net = _make_net(module, criterion, schedule, valid, device, report)
        net.history = History({**row, "batches": []} for row in history)
        if schedule.online and state.get("optimizer") is not None:
            _restore_optimizer(net.optimizer_, state["optimizer"])
        net.train_on(Batches(table, trained, schedule.batch_size, rng))
    optimizer = _convert(net.optimizer_.state_dict()["state"]) if schedule.online else None
    history = [_convert({k: v for k, v in row.items() if k != "batches"}) for row in net.history]
    return {**store(state, module), "optimizer": optimizer}, history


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
