"""The user's own module: copying or building it, and learning its output's width."""

import copy
import inspect
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn

from .._models.net import NetParameters
from .._models.network import UserBody
from .._utils.types import Array


def _instantiate(module: object, arguments: Mapping[str, object]) -> nn.Module:
    """Return a new module, from a class or from an instance that stays untouched."""
    if isinstance(module, nn.Module):
        if not arguments:
            return copy.deepcopy(module).cpu()
        arguments = {**_other_arguments(module, arguments), **arguments}
        module = type(module)
    built = module(**copy.deepcopy(arguments)) if callable(module) else None
    if not isinstance(built, nn.Module):
        raise ValueError(
            f"module must be None, a torch.nn.Module, or a class of one; got {module!r}."
        )
    return built.cpu()


def _other_arguments(module: nn.Module, given: Mapping[str, object]) -> dict[str, object]:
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


def user_body(params: NetParameters, row: Array) -> UserBody:
    """Make each member's module and run a small batch through it, which builds its lazy layers."""
    arguments = params.module_params or {}
    members = [_instantiate(params.module, arguments) for _ in range(params.n_members)]
    # Sized unlike any other axis, so that a transposed output shows.
    n_rows = next(n for n in range(3, 20) if n not in row.shape)
    batch = torch.tensor(np.stack([row] * n_rows), dtype=module_dtype(members[0]))
    if integers := _needs_integers(members[0], batch):
        if params.scale_inputs:
            raise ValueError(
                "The module takes integers, as nn.Embedding does, but scaling would turn them "
                "into fractions. Set scale_inputs=False."
            )
        batch = torch.tensor(np.stack([row] * n_rows), dtype=torch.long)
    widths = [_output_width(member, batch) for member in members]
    return UserBody(members, widths[0], integers)


@torch.no_grad()
def _needs_integers(module: nn.Module, batch: Tensor) -> bool:
    """Tell whether the module fails on floats, and runs on integers or begins by a look-up."""
    for inputs in (batch, torch.zeros_like(batch, dtype=torch.long)):
        with suppress(RuntimeError, IndexError):
            module.eval()(inputs)
            return inputs is not batch
    return isinstance(next(module.children(), module), nn.Embedding | nn.EmbeddingBag)


@torch.no_grad()
def _output_width(module: nn.Module, batch: Tensor) -> int:
    n_rows = len(batch)
    try:
        output = module.eval()(batch)
    except (RuntimeError, IndexError) as error:
        raise ValueError(
            f"The module failed on a batch of shape {tuple(batch.shape)} and type {batch.dtype}: "
            f"{error}. Make its layers fit such a batch"
            + (", or use nn.LazyLinear." if "cannot be multiplied" in str(error) else ".")
        ) from error
    if not (isinstance(output, Tensor) and output.ndim == 2 and len(output) == n_rows):
        is_tensor = isinstance(output, Tensor)
        got = f"shape {tuple(output.shape)}" if is_tensor else f"a {type(output).__name__}"
        raise ValueError(
            f"For a batch of shape {tuple(batch.shape)}, the module returned {got}; "
            f"expected shape ({n_rows}, n_hidden). It must map each row to a vector of "
            "features: end it with nn.Flatten()."
        )
    return output.shape[1]


def on_cpu(module: object) -> object:
    """Return the parameter ``module`` in a form that loads without a GPU."""
    if isinstance(module, nn.Module) and not all(
        tensor.is_cpu for tensor in (*module.parameters(), *module.buffers())
    ):
        return copy.deepcopy(module).cpu()
    return module
