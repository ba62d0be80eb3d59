"""What the displays share: their axes, and the labels in their legends."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.extras import require
from .._utils.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def one_panel(ax: Any, **layout: Any) -> Any:
    """Return the user's Axes, or for None those of a new figure with this layout."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained", **layout)
    return ax


def two_panels(ax: object, **layout: Any) -> Array:
    """As `one_panel`, for a pair of Axes."""
    if (panels := np.array(one_panel(ax, **layout), dtype=object)).shape != (2,):
        raise ValueError(f"ax must be a pair of Axes, as from plt.subplots(2); got {ax!r}.")
    return panels


def once(ax: "Axes", label: str) -> str:
    """Return the label, or a form that the legend leaves out if it has that label already."""
    return f"_{label}" if label in ax.get_legend_handles_labels()[1] else label


def literal(value: object) -> str:
    """Return text that matplotlib shows as it is, and does not read as a formula."""
    text = str(value).replace("$", r"\$")
    # A legend would leave out a label that starts with an underscore.
    return f" {text}" if text.startswith("_") else text
