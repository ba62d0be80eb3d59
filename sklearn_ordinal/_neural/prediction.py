"""Running a stored net. Nothing is cached, so threads share no state."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._utils.types import Array, Matrix
from .custom import module_dtype
from .ensemble import Ensemble, State, build, find_device, prepare, widest_dtype
from .heads import CumulativeHead


def load(state: State, device: Any, *, share: bool = False) -> Ensemble:
    """Return the net on the device, or on the CPU if this machine lacks the device."""
    found = find_device(device) or torch.device("cpu")
    # In float32, a row's result would vary with the batch that it comes in.
    dtype = module_dtype(state["members"][0]) if "members" in state else widest_dtype(found)
    return build(state, dtype, found, share=share)


def cutpoints(state: State) -> Array:
    """Return an ordinal net's cutpoints."""
    head = CumulativeHead(**state["head"])
    head.load_state_dict({"log_gaps": torch.tensor(state["weights"]["head.log_gaps"])})
    return head.cutpoints().detach().numpy()


def runner(state: State, device: Any) -> tuple[Callable[[Matrix], Array], int]:
    """Return the function from rows to (members, rows, outputs), and its numbers a row."""
    net = load(state, device, share=True)
    like = net.output.weight

    def run(X: Matrix) -> Array:
        with torch.no_grad():
            outputs = net.by_member(torch.from_numpy(prepare(state, X)).to(like))
        if not outputs.isfinite().all():
            raise ValueError(
                "The net's output is NaN or infinite for some rows. Fit with "
                "scale_inputs=True, or look for an overflow in your module."
            )
        return outputs.cpu().numpy().astype(np.float64)

    inputs = math.prod(state["row_shape"])
    return run, net.n_members * max(inputs, net.body.width, net.head.n_outputs)
