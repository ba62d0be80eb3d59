"""What training keeps between calls besides the weights, as plain data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from skorch.callbacks import LRScheduler

from .._models.network import Progress
from .._utils.fingerprints import fingerprint, unchanged
from .._utils.types import Array
from .net import Net

Moments = dict[int, dict[str, Array]]

_PLAIN = (bool, int, float, str, list, tuple, dict, type(None))


def _convert(values: object, kind: type, convert: Callable[[Any], object]) -> Any:
    """Convert the values of one kind, at any depth of dicts and lists."""
    if isinstance(values, dict):
        return {key: _convert(value, kind, convert) for key, value in values.items()}
    if isinstance(values, list):
        return [_convert(value, kind, convert) for value in values]
    return convert(values) if isinstance(values, kind) else values


def to_arrays(values: object) -> Any:
    """Replace tensors by arrays, so that a pickle names nothing of torch."""
    return _convert(values, torch.Tensor, lambda tensor: tensor.detach().cpu().numpy().copy())


def _plain(values: object) -> Any:
    """Copy a scheduler's state, less the objects that its constructor makes again."""
    if isinstance(values, dict):
        return {
            key: _plain(value)
            for key, value in values.items()
            if type(value) in _PLAIN or isinstance(value, np.generic)
        }
    return [_plain(value) for value in values] if isinstance(values, list) else values


def _schedulers(net: Net) -> list[LRScheduler]:
    return [callback for _, callback in net.callbacks_ if isinstance(callback, LRScheduler)]


def save(net: Net, progress: Progress, *, moments: bool) -> tuple[Progress, Moments | None]:
    """Return where training stands, and the optimizer's state if ``moments``."""
    state = net.optimizer_.state_dict()
    progress = progress._replace(
        schedule=fingerprint([net.lr, _schedulers(net)]),
        # Flags such as "fused" belong to the device, which may change.
        groups=[
            {key: value for key, value in group.items() if isinstance(value, float | tuple)}
            for group in state["param_groups"]
        ],
        schedulers=[_plain(each.lr_scheduler_.state_dict()) for each in _schedulers(net)],
        frozen=[name for name, p in net.module_.named_parameters() if not p.requires_grad],
    )
    return progress, to_arrays(state["state"]) if moments else None


def restore(net: Net, progress: Progress, moments: Moments | None) -> None:
    """Take up the schedule, unless it has been changed or has run out."""
    if moments is not None:
        state = _convert(moments, np.ndarray, torch.tensor)
        net.optimizer_.load_state_dict({**net.optimizer_.state_dict(), "state": state})
    for name, parameter in net.module_.named_parameters():
        if name in (progress.frozen or ()):
            parameter.requires_grad_(False)
    if not unchanged(progress.schedule, fingerprint([net.lr, _schedulers(net)])):
        return
    states, groups = progress.schedulers or [], progress.groups or []
    # OneCycleLR raises if it is stepped past its end.
    if any(s.get("last_epoch", 0) >= s.get("total_steps", np.inf) for s in states):
        return
    for callback, state in zip(_schedulers(net), states, strict=True):
        callback.lr_scheduler_.load_state_dict(_plain(state))
    for group, values in zip(net.optimizer_.param_groups, groups, strict=True):
        group.update(values)
