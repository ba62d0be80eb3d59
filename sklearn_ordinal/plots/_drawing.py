"""What the displays share: their axes, and the labels in their legends."""

from typing import Any

import numpy as np

from .._utils.extras import require
from .._utils.types import Array


def two_panels(ax: object, **layout: Any) -> Array:
    """Return the user's pair of Axes, or for None those of a new figure with this layout."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained", **layout)
    if (panels := np.array(ax, dtype=object)).shape != (2,):
        raise ValueError(f"ax must be a pair of Axes, as from plt.subplots(2); got {ax!r}.")
    return panels


def literal(value: object) -> str:
    """Return text that matplotlib shows as it is, and does not read as a formula."""
    text = str(value).replace("$", r"\$")
    # A legend would leave out a label that starts with an underscore.
    return f" {text}" if text.startswith("_") else text
