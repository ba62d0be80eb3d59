"""The whole net as a torch module: built from its record, stored in it, and run on rows.

Prediction needs it only for a user's module, or on a GPU.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import pad

from .._models.network import CumulativeOutputs, MLPBody, Network, UserBody
from .._utils.types import Array, Matrix
from .bodies import MLP, Copies, Layer, MonotoneTerm
from .custom import module_dtype
from .decoys import THRESHOLD
from .devices import CPU, default_modes, find_device, send, widest_dtype
from .heads import CumulativeHead, Head, SoftmaxHead

_USERS = "body.members."
# Built once for each device, and dropped with the record. Prediction never changes them.
_built: WeakKeyDictionary[Network, dict[torch.device, "Ensemble"]] = WeakKeyDictionary()


class Ensemble(nn.Module):
    """Body, output layer and head. A batch holds each member's rows in turn.

    With ``decoys``, the head's outputs are followed by one that tells decoys from real rows.
    """

    temperature: Tensor
    decoy_threshold: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        n_members, body, monotone = network.n_members, network.body, network.monotone
        self.n_members, self.decoys = n_members, network.decoys
        self.body = MLP(n_members, body) if isinstance(body, MLPBody) else Copies(body.width)
        kind = CumulativeHead if isinstance(network.head, CumulativeOutputs) else SoftmaxHead
        self.head: Head = kind(**network.head._asdict())
        self.output = Layer(n_members, self.body.width, self.head.n_outputs + self.decoys)
        self.monotone = monotone and MonotoneTerm(n_members, monotone, self.body.width)
        # Buffers, so that early stopping restores them with the weights.
        self.register_buffer("temperature", torch.ones((), dtype=torch.float64))
        if self.decoys:
            self.register_buffer("decoy_threshold", torch.tensor(THRESHOLD, dtype=torch.float64))

    def forward(self, X: Tensor, vector_weights: sparse.csr_array | None = None) -> Tensor:
        """Map (members * rows, ...) to (members * rows, outputs). See `Network.vector_weights`."""
        X = X.unflatten(0, (self.n_members, len(X) // self.n_members))
        return self.outputs(X, vector_weights).flatten(0, 1)

    def by_member(self, X: Tensor, vector_weights: sparse.csr_array | None = None) -> Tensor:
        """Map (rows, ...) to every member's raw outputs, (members, rows, outputs)."""
        if vector_weights is not None:
            vector_weights = sparse.vstack([vector_weights] * self.n_members, format="csr")
        return self.outputs(X.expand(self.n_members, *X.shape), vector_weights)

    def outputs(self, X: Tensor, vector_weights: sparse.csr_array | None, seed: int = 0) -> Tensor:
        """Map (members, rows, ...) to (members, rows, outputs). The seed is the dropout's."""
        if self.monotone is None:
            return self.output(self.body(X, vector_weights, seed))
        features = self.body(self.monotone.blank(X), vector_weights, seed)
        outputs = self.output(features)
        return outputs + pad(self.monotone(X, features)[..., None], (0, outputs.shape[-1] - 1))


def build(
    network: Network, dtype: torch.dtype, device: torch.device, *, share: bool = False
) -> Ensemble:
    """Return the stored net. With ``share``, the user's modules are not copied."""
    net, stored = Ensemble(network).to(dtype), network.body
    if network.weights:
        net.load_state_dict({name: torch.tensor(value) for name, value in network.weights.items()})
    if isinstance(stored, UserBody) and isinstance(net.body, Copies):
        shared = share and device.type == "cpu"
        net.body.members.extend(stored.members if shared else copy.deepcopy(stored.members))
    return net.to(device).eval()


def store(network: Network, net: Ensemble) -> Network:
    """Return the record with this net's weights, all on the CPU."""
    net = net.cpu().eval()
    net.zero_grad()
    weights = {
        name: value.numpy().copy()
        for name, value in net.state_dict().items()
        if not name.startswith(_USERS)
    }
    if isinstance(network.body, UserBody) and isinstance(net.body, Copies):
        network = replace(network, body=network.body._replace(members=list(net.body.members)))
    return replace(network, weights=weights)


@default_modes(CPU, gradients=False)
def stored_cutpoints(network: Network) -> Array:
    """Return an ordinal net's cutpoints between its modelled levels."""
    head = CumulativeHead(**network.head._asdict())
    if not len(head.ties):
        return network.head.offset  # type: ignore[union-attr]
    head.load_state_dict({"log_gaps": torch.tensor(network.weights["head.log_gaps"])})
    divisor = 1 if head.learn_scale else network.weights["temperature"]
    return head.cutpoints().detach().numpy() / divisor


def load(network: Network, device: object, *, share: bool = False) -> Ensemble:
    """Return the net on the device, or on the CPU if this machine lacks the device."""
    found, body = find_device(device) or CPU, network.body
    # In float32, a row's result would vary with the batch that it comes in.
    dtype = module_dtype(body.members[0]) if isinstance(body, UserBody) else widest_dtype(found)
    with default_modes(found, gradients=False):
        return build(network, dtype, found, share=share)


def by_member(net: Ensemble, network: Network, block: Matrix, hide_below: float = 0.5) -> Tensor:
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
