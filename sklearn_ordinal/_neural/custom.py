"""The user's own module: copying or building it, and learning its output's width."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


def instantiate(module: Any, arguments: Mapping[str, Any]) -> nn.Module:
    """Return a new module, from a class or from an instance that stays untouched."""
    if isinstance(module, nn.Module):
        if not arguments:
            return copy.deepcopy(module).cpu()
        module, arguments = (
            type(module),
            {**_other_arguments(module, arguments), **arguments},
        )
    built = module(**copy.deepcopy(arguments)) if callable(module) else None
    if not isinstance(built, nn.Module):
        raise ValueError(
            f"module must be None, a torch.nn.Module, or a class of one; got {module!r}."
        )
    return built.cpu()


def _other_arguments(module: nn.Module, given: Mapping[str, Any]) -> dict[str, Any]:
    """Recover an instance's constructor arguments, rather than silently reset them."""
    names = [name for name in inspect.signature(type(module)).parameters if name not in given]
    if lost := [name for name in names if not hasattr(module, name)]:
        raise ValueError(
            f"Setting {[f'module__{name}' for name in given]} rebuilds the module, but "
            f"this instance does not keep its arguments {lost} as attributes. Pass its "
            "class as module, and the arguments as module_params."
        )
    return {name: getattr(module, name) for name in names}


def module_dtype(module: nn.Module) -> torch.dtype:
    """Return the floating-point type that the module computes in."""
    return next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)


def output_width(module: nn.Module, row: Tensor) -> int:
    """Run a small batch through the module, which also builds its lazy layers."""
    # Sized unlike any other axis, so that a transposed output shows.
    n_rows = next(n for n in range(3, 20) if n not in row.shape)
    batch = row.expand(n_rows, *row.shape).to(module_dtype(module)).contiguous()
    try:
        with torch.no_grad():
            output = module.eval()(batch)
    except RuntimeError as error:
        raise ValueError(
            f"The module failed on a batch of shape {tuple(batch.shape)}: {error}. Make "
            "its first layer fit that shape, or use a lazy layer such as nn.LazyLinear."
        ) from error
    if not (isinstance(output, Tensor) and output.ndim == 2 and len(output) == n_rows):
        got = (
            f"shape {tuple(output.shape)}"
            if isinstance(output, Tensor)
            else f"a {type(output).__name__}"
        )
        raise ValueError(
            f"For a batch of shape {tuple(batch.shape)}, the module returned {got}; "
            f"expected shape ({n_rows}, n_hidden). It must map each row to a vector of "
            "features: end it with nn.Flatten()."
        )
    return output.shape[1]


def on_cpu(module: Any) -> Any:
    """Return the parameter ``module`` in a form that loads without a GPU."""
    if isinstance(module, nn.Module) and not all(
        tensor.is_cpu for tensor in (*module.parameters(), *module.buffers())
    ):
        return copy.deepcopy(module).cpu()
    return module
