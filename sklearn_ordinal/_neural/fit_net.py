"""The fitter of both nets: from an estimator's parameters to a trained network."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._models.cumulative import spread_cutpoints
from .._models.net import GamblerNetModel, NetModel, NetParameters, OrdinalNetModel
from .._models.network import Epochs, Network, Progress, SoftmaxOutputs
from .._utils.checks import check_seed
from .._utils.fingerprints import fingerprint, unchanged
from .._utils.messages import warn
from .._utils.progress import progress
from . import training
from .creation import SHAPING, Task, create, extend, read_recipe
from .dates import choose_memory
from .devices import default_modes, require_device
from .ensemble import stored_cutpoints
from .holdout import merge_duplicates
from .layout import warn_of_unused
from .losses import Criterion
from .warm_start import warm_start

# decoy_weight="auto". At this weight, decoys raise the AURC on real rows by 2%, and cut the share
# of noise rows that are answered from 52% to 13% (the benchmark "unfamiliar").
DECOY_WEIGHT = 0.3


def fit_net(
    params: NetParameters,
    task: Task,
    callbacks: list[Any],
    before: Network | None,
    history: Epochs,
    as_estimator: Callable[[NetModel, Epochs], object],
) -> tuple[NetModel, Epochs]:
    """Train a new net, or the one from ``before``. Return it with the longer history.

    ``as_estimator`` turns a model in training into what callbacks score and pickle.
    """
    device = require_device(params.device)
    online, decoy_weight = task.online, _decoy_weight(params, task, before)
    if before is not None:
        _check_same_net(params, task, before, decoy_weight > 0)
        before = extend(before, task.data)
    elif task.data[0].ndim == 2:
        warn_of_unused(task.encoding, task.data[0], online=online)
    all_rows, has_groups = task.data, task.groups is not None
    if params.early_stopping and not online and task.valid is None:
        data, groups = merge_duplicates(task.data, task.groups)
        task = task._replace(data=data, groups=groups)
    if before is not None and not isinstance(params.random_state, Integral):
        seed = before.seed
    else:
        seed = int(check_seed(params.random_state).randint(2**31 - 1))
    schedule = training.plan(params, callbacks, len(task.data[1]), seed, online=online)
    new = partial(create, params, task, seed, decoys=decoy_weight > 0)

    def snapshot(network: Network, epochs: Epochs) -> object:
        return as_estimator(_record(params, task, network), epochs)

    epochs = schedule.max_epochs
    with (
        default_modes(device, gradients=True),
        progress(0 if online else params.verbose, "epoch", epochs) as report,
    ):
        begun = _first_progress(schedule, task, has_groups=has_groups)
        if before is None:
            network, untrained = replace(new(), progress=begun), True
        else:
            network, untrained = warm_start(before, begun, new, task, device)
        # Epochs count from the first fit. A reservation that starts anew gets a new warm-up.
        warmup = params.warmup_epochs + (len(history) if untrained else 0)
        warmup = warmup if online else min(warmup, len(history) + epochs - 1)
        criterion = Criterion(
            task.payoff, params.likelihood_weight, params.hard_mining, warmup, decoy_weight
        )
        network, longer = training.train(
            network, history, task, criterion, schedule, device, report, snapshot
        )
    if not schedule.adaptive:
        _warn_if_cut_short(longer[len(history) :], epochs)
    model = _record(params, task, network)
    if not online and network.layout is not None and network.layout.timeline is not None:
        model = choose_memory(model, all_rows)
    return model, longer


def _first_progress(schedule: training.Schedule, task: Task, *, has_groups: bool) -> Progress:
    """Return the fingerprints by which a later warm start recognises this loss and this task."""
    params = schedule.params
    loss = task.payoff, task.payoff and float(params.likelihood_weight)
    settings = params.optimizer, params.lr, params.weight_decay, schedule.validation_fraction
    given = [task.data, loss, settings, *(task.valid or ()), *([task.groups] if has_groups else [])]
    return Progress(task=None if task.online else fingerprint(given), loss=fingerprint(loss))


def _record(params: NetParameters, task: Task, network: Network) -> NetModel:
    """Return the fitted model of a trained network."""
    shared: dict[str, Any] = {"encoding": task.encoding, "target": task.target}
    shared |= {"network": network, "payoff": task.payoff}
    if isinstance(network.head, SoftmaxOutputs):
        weight = float(params.likelihood_weight)
        return GamblerNetModel(**shared, likelihood_weight=weight, averages_scores=False)
    cutpoints = spread_cutpoints(stored_cutpoints(network), task.target.modelled, -np.inf, np.inf)
    return OrdinalNetModel(**shared, cutpoints=cutpoints)


def _decoy_weight(params: NetParameters, task: Task, trained: Network | None) -> float:
    """Return ``decoy_weight``, or 0 without a payoff. "auto" continues as training began."""
    if task.payoff is None:
        return 0.0
    if task.signs.any():
        if params.decoy_weight not in ("auto", 0):
            raise ValueError(
                "decoy_weight flattens the probabilities of rows with far values, which "
                "monotonic_cst forbids. Leave it at 'auto', and reject unfamiliar rows with "
                "TunedRejectClassifier(novelty='auto')."
            )
        return 0.0
    if not isinstance(params.decoy_weight, str):
        return float(params.decoy_weight)
    return DECOY_WEIGHT * (params.module is None if trained is None else trained.decoys)


def has_changed(params: NetParameters, network: Network, name: str) -> bool:
    """Tell whether a parameter has changed since the net was built."""
    if name not in vars(params):
        return False
    # A net that was stored before the parameter existed had its default.
    default = fingerprint(inspect.signature(type(params).__init__).parameters[name].default)
    before = (network.fingerprints or {}).get(name, default)
    return not unchanged(before, fingerprint(vars(params)[name]))


def _check_same_net(params: NetParameters, task: Task, network: Network, decoys: bool) -> None:
    """Raise unless the parameters, and the task's head, are those of the trained net."""
    before = network.recipe | network.head._asdict()
    now = read_recipe(params, task) | task.head._asdict()
    shown = {"gambles": "payoff", "ties": "cutpoints", "offset": "cutpoints"}
    # The units of fixed cutpoints were measured on the first rows, and stay.
    now = {name: value for name, value in now.items() if name not in ("origin", "unit")}
    changed = {shown.get(name, name) for name in now if not np.array_equal(before[name], now[name])}
    changed |= {name for name in SHAPING if has_changed(params, network, name)}
    if decoys != network.decoys and "payoff" not in changed:
        changed.add("decoy_weight")
    if changed:
        raise ValueError(
            f"{sorted(changed)} changed since the net was built, so its training cannot "
            "continue. Set it back, or call fit with warm_start=False."
        )


def _warn_if_cut_short(history: Epochs, epochs: int) -> None:
    """Warn if, in the last five epochs, the held-out error fell by 0.4% of its start an epoch."""
    errors = [row["valid_error"] for row in history if "valid_error" in row]
    if len(errors) < epochs:
        return
    window = min(5, epochs - 1)
    if not window or min(errors[:-window]) - errors[-1] > 0.004 * window * abs(errors[0]):
        warn(
            f"The held-out error was still falling after {epochs} epochs, where training "
            "stopped and the last weights were kept. Raise max_epochs or lr.",
            ConvergenceWarning,
        )
