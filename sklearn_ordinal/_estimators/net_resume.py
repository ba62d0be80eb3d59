"""Which parameters may not change while a net's training continues."""

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.labels import check_order
from .._utils.fingerprints import fingerprint, unchanged
from .._utils.messages import listing
from .._utils.types import Array

if TYPE_CHECKING:
    from .neural import NeuralClassifier

# Those that shape a net, besides the fields of its recipe and of its head.
SHAPING = (
    "module",
    "module_params",
    "cutpoint_init",
    "categorical_features",
    "text_features",
    "monotonic_cst",
)

_REMEDY = "so its training cannot continue. Set it back, or call fit with warm_start=False."


def fingerprints(net: "NeuralClassifier") -> dict[str, str]:
    """Return what a new net keeps of the estimator's parameters."""
    return {
        name: fingerprint(getattr(net, name)) for name in (*SHAPING, "order") if name in vars(net)
    }


def _changed(net: "NeuralClassifier", name: str) -> bool:
    if name not in vars(net):
        return False
    # A net that was stored before the parameter existed had its default.
    default = fingerprint(inspect.signature(type(net).__init__).parameters[name].default)
    before = (net._model.network.fingerprints or {}).get(name, default)
    return not unchanged(before, fingerprint(getattr(net, name)))


def check_same_net(net: "NeuralClassifier", now: dict[str, Any], *, decoys: bool) -> None:
    """Raise unless the parameters, and this recipe and head, are the fitted net's."""
    network = net._model.network
    before = network.recipe | network.head._asdict()
    shown = {"gambles": "payoff", "ties": "cutpoints", "offset": "cutpoints"}
    # The units of fixed cutpoints were measured on the first rows, and stay.
    now = {name: value for name, value in now.items() if name not in ("origin", "unit")}
    changed = {shown.get(name, name) for name in now if not np.array_equal(before[name], now[name])}
    changed |= {name for name in SHAPING if _changed(net, name)}
    if decoys != (network.support is not None) and "payoff" not in changed:
        changed.add("decoy_weight")
    if changed:
        raise ValueError(f"{sorted(changed)} changed since the net was built, {_REMEDY}")


def check_same_order(net: "NeuralClassifier", declared: Array | None) -> None:
    """Raise if ``order``, or the order that y's dtype declares, is not the fitted net's."""
    if "order" not in vars(net):
        return
    levels = net._model.target.levels
    if (order := vars(net)["order"]) is not None:
        same = not _changed(net, "order") or check_order(order).tolist() == levels.tolist()
    elif declared is not None:
        shared = set(levels.tolist()) & set(declared.tolist())
        fitted, given = ([x for x in each.tolist() if x in shared] for each in (levels, declared))
        same = fitted == given
    else:
        same = not _changed(net, "order") or np.array_equal(levels, np.sort(levels))
    if not same:
        raise ValueError(
            f"The labels' order changed since the net was built for {listing(levels)}, {_REMEDY}"
        )
