"""How much memory this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

# By controller, the folder and file of a limit in versions 2 and 1 of Linux's control groups.
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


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
