"""Whether this process inherited torch by a fork."""

import os
import sys

_inherited = False


def torch_is_inherited() -> bool:
    """Tell whether torch was loaded before a fork, which its OpenMP threads do not survive."""
    return _inherited


def _note_fork() -> None:
    global _inherited
    _inherited = "torch" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
