"""Optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.split('.')[0]}, which comes with the extra {extra!r}. "
            f'In a checkout of sklearn_ordinal, run: pip install ".[{extra}]"'
        ) from error
