"""Messages to the user."""

from collections.abc import Collection
from typing import Any

import numpy as np


def listing(values: Collection[Any], most: int = 10) -> str:
    """Show values in a message as a Python list, cut short if long."""
    head = [v.item() if isinstance(v, np.generic) else v for v in list(values)[:most]]
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return f"{head!r}{more}"
