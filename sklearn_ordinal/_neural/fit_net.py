"""The fitter of both nets: from an estimator's parameters to a trained network."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.encoding import Encoding
from .._models.net import NetParameters
from .._models.network import CumulativeOutputs, Epochs, Network, Progress, SoftmaxOutputs
from .._utils.checks import check_seed
from .._utils.fingerprints import fingerprint, unchanged
from .._utils.messages import warn
from .._utils.progress import progress
from .._utils.types import Array
from . import creation, training
from .devices import default_modes, require_device
from .holdout import Rows, merge_duplicates
from .layout import warn_of_unused
from .losses import Criterion
from .warm_start import warm_start

DECOY_WEIGHT = 0.3
# hidden_layer_sizes="auto". For two classes, the wider layers gain about 1% in 1.5 times as long.
LAYERS, TWO_CLASS_LAYERS = (128, 64), (64, 32)
# The parameters that shape a net, besides the fields of its recipe and of its head.
SHAPING = [
    "module",
    "module_params",
    "cutpoint_init",
    "categorical_features",
    "text_features",
    "monotonic_cst",
]


class Task(NamedTuple):
    """What a net is to learn.

    Attributes
    ----------
    head, cutpoints : what the outputs mean, and the cutpoints to start from.
    payoff : None unless the net gambles.
    signs : of each column's monotone effect, or 0.
    valid : the user's validation rows, or None.
    online : whether these rows are one batch of ``partial_fit``.
    groups : the codes of the rows that early stopping keeps together, or None.
    """

    encoding: Encoding
    head: SoftmaxOutputs | CumulativeOutputs
    cutpoints: Array | None
    payoff: float | None
    signs: Array
    data: Rows
    valid: Rows | None
    online: bool
    groups: Array | None


def fit_net(
    params: NetParameters,
    task: Task,
    callbacks: list[Any],
    before: Network | None,
    history: Epochs,
    as_estimator: Callable[[Network, Epochs], object],
) -> tuple[Network, Epochs]:
    """Train a new net, or the one from ``before``. Return it with the longer history."""
    device = require_device(params.device)
    encoding, head, cutpoints, payoff, signs, data, valid, online, groups = task
    sizes = params.hidden_layer_sizes
    if isinstance(sizes, str):
        n_classes = head.n_classes if isinstance(head, SoftmaxOutputs) else len(head.offset) + 1
        sizes = TWO_CLASS_LAYERS if n_classes == 2 else LAYERS
    sizes = tuple(np.atleast_1d(sizes).tolist())
    recipe = creation.Recipe(sizes, params.embedding_size, params.n_members, params.scale_inputs)
    decoy_weight = _decoy_weight(params, before, bool(signs.any())) if payoff else 0.0
    if before is not None:
        _check_same_net(params, before, recipe._asdict() | head._asdict(), decoy_weight > 0)
        before = creation.extend(before, data)
    elif data[0].ndim == 2:
        warn_of_unused(encoding, data[0], online=online)
    if params.early_stopping and not online and valid is None:
        data, groups = merge_duplicates(data, groups)
    if before is not None and not isinstance(params.random_state, Integral):
        seed = before.seed
    else:
        seed = int(check_seed(params.random_state).randint(2**31 - 1))
    schedule = training.plan(params, callbacks, len(data[1]), seed, online=online)

    def create() -> Network:
        parts = recipe, params.module, params.module_params, head, cutpoints, encoding, data, seed
        new = creation.create(*parts, signs=signs, decoys=decoy_weight > 0, online=online)
        shaping = vars(params).keys() & {*SHAPING, "order"}
        return replace(
            new, fingerprints={name: fingerprint(vars(params)[name]) for name in sorted(shaping)}
        )

    epochs = schedule.max_epochs
    with (
        default_modes(device, gradients=True),
        progress(0 if online else params.verbose, "epoch", epochs) as report,
    ):
        loss = payoff, payoff and float(params.likelihood_weight)
        settings = params.optimizer, params.lr, params.weight_decay, schedule.validation_fraction
        others = [*(valid or ()), *([] if task.groups is None else [groups])]
        same_task = None if online else fingerprint([data, loss, settings, *others])
        begun = Progress(task=same_task, loss=fingerprint(loss))
        if before is None:
            network, untrained = replace(create(), progress=begun), True
        else:
            gambles = payoff is not None
            network, untrained = warm_start(before, begun, create, data, device, gambles=gambles)
        warmup = len(history) * untrained + params.warmup_epochs
        warmup = warmup if online else min(warmup, len(history) + epochs - 1)
        criterion = Criterion(
            payoff, params.likelihood_weight, params.hard_mining, warmup, decoy_weight
        )
        network, longer = training.train(
            network, history, data, valid, groups, criterion, schedule, device, report, as_estimator
        )
    if not schedule.adaptive:
        _warn_if_cut_short(longer[len(history) :], epochs)
    return network, longer


def _decoy_weight(params: NetParameters, trained: Network | None, monotone: bool) -> float:
    """Return a gambling net's ``decoy_weight``. "auto" continues as training began."""
    if monotone:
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
    """Tell whether a parameter is another than the one with which the net was built."""
    if name not in vars(params):
        return False
    # A net that was stored before the parameter existed had its default.
    default = fingerprint(inspect.signature(type(params).__init__).parameters[name].default)
    before = (network.fingerprints or {}).get(name, default)
    return not unchanged(before, fingerprint(vars(params)[name]))


def _check_same_net(
    params: NetParameters, network: Network, now: dict[str, Any], decoys: bool
) -> None:
    """Raise unless the parameters, and this recipe and head, are the trained net's."""
    before = network.recipe | network.head._asdict()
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
    """Warn if the last epochs each still removed 0.4% of the first one's error."""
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
