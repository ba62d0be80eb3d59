"""The whole net, and its stored form: a dict of builtins and numpy arrays."""

import copy
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._models.scaling import Scaler
from .._utils.types import Array, Matrix
from .bodies import MLP, Copies, Layer
from .heads import CumulativeHead, Head, SoftmaxHead

# Keys: "n_members"; "row_shape"; "scaler" (the fields of Scaler, or None); "head" (the
# arguments of a head); "mlp" (those of MLP), or "members" (the user's modules) with
# "width"; "weights"; "seed"; and "optimizer", if partial_fit is to continue.
State = dict[str, Any]

_USERS = "body.members."


class Ensemble(nn.Module):
    """Body, output layer and head. A batch holds each member's rows in turn."""

    temperature: Tensor

    def __init__(self, n_members: int, body: MLP | Copies, head: Head) -> None:
        super().__init__()
        self.n_members, self.body, self.head = n_members, body, head
        self.output = Layer(n_members, body.width, head.n_outputs)
        # A buffer, so that early stopping restores it with the weights.
        self.register_buffer("temperature", torch.ones((), dtype=torch.float64))

    def forward(self, X: Tensor) -> Tensor:
        """Map (members * rows, ...) to (members * rows, outputs)."""
        return self.output(self.body(X.unflatten(0, (self.n_members, -1)))).flatten(0, 1)

    def by_member(self, X: Tensor) -> Tensor:
        """Return every member's tempered outputs for the same rows."""
        outputs = self.output(self.body(X.expand(self.n_members, *X.shape)))
        return self.head.temper(outputs, float(self.temperature))


def build(
    state: State, dtype: torch.dtype, device: torch.device, *, share: bool = False
) -> Ensemble:
    """Return the stored net. With ``share``, the user's modules are not copied."""
    arguments = state["head"]
    head = CumulativeHead(**arguments) if "link" in arguments else SoftmaxHead(**arguments)
    body = MLP(state["n_members"], **state["mlp"]) if "mlp" in state else Copies([], state["width"])
    net = Ensemble(state["n_members"], body, head).to(dtype)
    if "weights" in state:
        net.load_state_dict({name: torch.tensor(value) for name, value in state["weights"].items()})
    if isinstance(body, Copies):
        shared = share and device.type == "cpu"
        body.members.extend(state["members"] if shared else copy.deepcopy(state["members"]))
    return net.to(device).eval()


def store(state: State, net: Ensemble) -> State:
    """Return the state with this net's weights, all on the CPU."""
    net = net.cpu().eval()
    net.zero_grad()
    weights = {
        name: value.numpy().copy()
        for name, value in net.state_dict().items()
        if not name.startswith(_USERS)
    }
    members = {"members": list(net.body.members)} if isinstance(net.body, Copies) else {}
    return {**state, "weights": weights, **members}


def prepare(state: State, X: Matrix) -> Array:
    """Return a block of rows as the net takes them."""
    if state["scaler"] is not None:
        return Scaler(**state["scaler"])(X)
    return np.array(X.toarray() if sparse.issparse(X) else X, dtype=float)


def find_device(device: Any) -> torch.device | None:
    """Return the device, or None if this machine lacks it."""
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"device must be 'cpu', 'cuda', 'cuda:1' or another torch device; got {device!r}."
        ) from None
    backend: Any = getattr(torch, found.type, None)
    available = hasattr(backend, "is_available") and backend.is_available()
    if available and found.index and hasattr(backend, "device_count"):
        available = found.index < backend.device_count()
    return found if available else None


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64
