"""Checks of parameters, and of sizes against the memory that this process may use."""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_random_state

# By controller, the folder and file of a limit in versions 2 and 1 of Linux's control groups.
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def check_option(name: str, value: object, options: Collection[Any]) -> None:
    """Raise unless the parameter is one of the options."""
    if not (np.isscalar(value) and value in options):
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = np.inf,
    *,
    closed: Literal["both", "left", "right", "neither"] = "both",
    integer: bool = False,
    word: str | None = None,
) -> None:
    """Raise unless the parameter is a finite number in the range, or the one word.

    scikit-learn's ``check_scalar`` lets NaN through, and leaves the value out of
    its message about types.
    """
    if isinstance(value, str) and value == word:
        return
    left = closed in ("both", "left")
    right = closed in ("both", "right") and high < np.inf
    number: Any = value
    if not (
        isinstance(value, Integral if integer else Real)
        and (low <= number if left else low < number)
        and (number <= high if right else number < high)
    ):
        kind = (f"{word!r} or " if word else "") + ("an integer" if integer else "a number")
        span = f"{'[' if left else '('}{low:g}, {high:g}{']' if right else ')'}"
        raise ValueError(f"{name} must be {kind} in {span}; got {value!r}.")


def check_seed(random_state: Any) -> np.random.RandomState:
    """Return scikit-learn's generator for the parameter ``random_state``."""
    try:
        return check_random_state(random_state)
    except ValueError:
        raise ValueError(
            "random_state must be None, an integer from 0, or a numpy RandomState; "
            f"got {random_state!r}."
        ) from None


def check_size(n_numbers: float, what: str, remedy: str) -> None:
    """Refuse work whose float64 arrays would exceed the memory that this process may use."""
    memory, holder = memory_limit()
    if 8 * n_numbers > memory:
        raise MemoryError(
            f"{what} would take {8 * n_numbers / 2**30:,.1f} GiB, and this {holder} "
            f"has {memory / 2**30:,.1f} GiB. {remedy}"
        )


def refuse_masked(values: Any, name: str) -> None:
    """Raise for masked entries, which conversion would silently unmask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has {np.ma.count_masked(values)} masked, that is missing, values. "
            "Drop those rows or fill them in."
        )


@cache
def memory_limit(root: Path = Path("/")) -> tuple[float, str]:
    """Return the limit in bytes, and whether it is the "machine"'s or a "container"'s."""
    try:
        physical: float = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows refuses the allocation itself.
        physical = math.inf
    granted = min(_group_limits(root), default=math.inf)
    return (granted, "container") if granted < physical else (physical, "machine")


def _group_limits(root: Path) -> Iterator[int]:
    """Yield the limits of this process's control group, and of those that hold it.

    A container may see its own group at the top, under a path that only its host has.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        own = PurePosixPath(path.lstrip("/"))
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            folder, name = _LIMIT_FILES[controller]
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such group, or "max"
                    yield int((root / "sys/fs/cgroup" / folder / group / name).read_text())
