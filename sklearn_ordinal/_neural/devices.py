"""Devices, and torch's global state: the caller's modes, its generators and its threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from .._utils.blocks import block_threads, torch_is_inherited
from .._utils.types import Array

CPU = torch.device("cpu")
# Before this release, MPS lacks embedding_bag; before 2.5, also autocast.
OLDEST_FOR_MPS = "2.10"

_global_generator = threading.RLock()


def _release_generator() -> None:
    # The thread that held the lock does not exist in a forked process.
    global _global_generator
    _global_generator = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_generator)


def find_device(device: Any) -> torch.device | None:
    """Return the device, or None if this machine or this release of torch cannot use it."""
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError):
        # A bare index means the accelerator, and torch raises where there is none.
        if isinstance(device, Integral) and not isinstance(device, bool) and int(device) >= 0:
            return None
        raise ValueError(
            f"device must be 'cpu', 'cuda', 'cuda:1' or another torch device; got {device!r}."
        ) from None
    backend: Any = getattr(torch, found.type, None)
    if found.type == "mps" and torch.__version__ < OLDEST_FOR_MPS:
        return None
    available = hasattr(backend, "is_available") and backend.is_available()
    if available and found.index and hasattr(backend, "device_count"):
        available = found.index < backend.device_count()
    return found if available else None


def require_device(device: Any) -> torch.device:
    """Return the device to train on. Only prediction falls back to the CPU."""
    if (found := find_device(device)) is None:
        mps = f", and needs torch {OLDEST_FOR_MPS} or later" * str(device).startswith("mps")
        raise ValueError(
            f"device={device!r} is not available on this machine{mps}. Use device='cpu'."
        )
    return found


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def send(values: Array, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Return the array on the device, without waiting for the work that is queued there."""
    # Only CUDA has read the array by the time that such a copy returns.
    return torch.from_numpy(values).to(device, dtype, non_blocking=device.type == "cuda")


@contextmanager
def default_modes(device: torch.device, *, gradients: bool) -> Iterator[None]:
    """Suspend the caller's default device, inference mode, gradient mode and autocast."""
    if torch_is_inherited():
        # With more, the first parallel operation would wait for the parent's threads.
        torch.set_num_threads(1)
    with ExitStack() as stack:
        # Only if needed, since it routes every operation through Python.
        # In torch 2.6, get_default_device does not see a `with torch.device(...)`.
        if not torch.empty(0).is_cpu:
            stack.enter_context(CPU)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        for kind in {"cpu", device.type}:
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def own_threads(*, several: bool) -> Iterator[None]:
    """Keep each of torch's operations on one thread. With ``several``, start `block_threads`.

    Those sleep while they wait, where torch's would spin until a busy core comes free.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with block_threads() if several and before > 1 else nullcontext():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded_globally(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, which users' modules draw from, and restore them.

    All threads share those generators, so such fits take turns.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with _global_generator, torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if accelerators:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
