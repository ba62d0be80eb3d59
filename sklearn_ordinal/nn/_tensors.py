"""Reading the tensors that callers pass."""

import torch
from torch import Tensor


def at_least_float32(values: Tensor) -> Tensor:
    """Widen 16-bit floats, in which close cutpoints and confidences would tie."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def read_labels(name: str, labels: Tensor, outputs: Tensor) -> Tensor:
    """Return the labels as int64, if there is a whole number for each row of the outputs."""
    if labels.is_floating_point() or labels.shape != outputs.shape[:-1]:
        raise ValueError(
            f"{name} must be integers of shape {tuple(outputs.shape[:-1])}, since classes run "
            f"along the last axis of outputs of shape {tuple(outputs.shape)}; got {labels.dtype} "
            f"of shape {tuple(labels.shape)}."
        )
    return labels.long()
