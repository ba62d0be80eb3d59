"""Running a stored net in torch: a user's module, or any net on a GPU."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
import torch

from .._models.network import Network, UserBody
from .._utils.types import Array, Matrix
from .custom import module_dtype
from .devices import CPU, default_modes, find_device, send, widest_dtype
from .ensemble import Ensemble, build

# Built once for each device, and dropped with the record. Prediction never changes them.
_built: WeakKeyDictionary[Network, dict[torch.device, Ensemble]] = WeakKeyDictionary()


def load(network: Network, device: object, *, share: bool = False) -> Ensemble:
    """Return the net on the device, or on the CPU if this machine lacks the device."""
    found, body = find_device(device) or CPU, network.body
    # In float32, a row's result would vary with the batch that it comes in.
    dtype = module_dtype(body.members[0]) if isinstance(body, UserBody) else widest_dtype(found)
    with default_modes(found, gradients=False):
        return build(network, dtype, found, share=share)


def by_member(
    net: Ensemble, network: Network, block: Matrix, hide_below: float = 0.5
) -> torch.Tensor:
    """Return the raw outputs of the record's torch net, shaped (members, rows, outputs)."""
    like = net.output.weight
    dtype = torch.long if network.takes_integers else like.dtype
    inputs = send(network.inputs(block, hide_below), like.device, dtype)
    return net.by_member(inputs, network.vector_weights(block))


def forward_pass(network: Network, device: object) -> Callable[..., Array]:
    """Return the function from a block to raw outputs of shape (members, rows, outputs)."""
    found = find_device(device) or CPU
    if found.type == "cpu" and not isinstance(network.body, UserBody):
        return network.outputs
    nets = _built.setdefault(network, {})
    if found not in nets:
        nets[found] = load(network, found, share=True)
    net = nets[found]

    def run(block: Matrix, hide_below: float = 0.5) -> Array:
        with default_modes(found, gradients=False):
            return by_member(net, network, block, hide_below).cpu().numpy().astype(np.float64)

    return run
