"""Messages to the user."""

import inspect
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

# What may stand between the user's line and a warning: pipelines, searches and wrappers.
_INTERMEDIARIES = {"sklearn_ordinal", "sklearn", "imblearn", "joblib", "contextlib", "functools"}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Raise a warning that points at the user's line, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INTERMEDIARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Collection[Any], most: int = 10) -> str:
    """Show values in a message as a Python list, cut short if long."""
    head = [v.item() if isinstance(v, np.generic) else v for v in list(values)[:most]]
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return f"{head!r}{more}"
