"""Dates beyond those that a net was trained on.

A net uses a date's position to memorise each period, and that does not extrapolate. So training
hides the position in some rows, which teaches the net to predict for an unknown time as well.
For a date ``h`` days beyond the range, the outputs are

    w * (those at the range's end) + (1 - w) * (those for an unknown time),  w = exp(-h / memory)

as in the forecast of a process that reverts to its mean. Calendar cycles keep the true date.
"""

from typing import NamedTuple

import numpy as np

from .._utils.records import stored_as
from .._utils.types import Array


@stored_as("timeline")
class Timeline(NamedTuple):
    """For each date: its position among the layout's numbers, its range, and ``memory`` in days."""

    columns: Array
    first: Array
    last: Array
    memory: Array

    def weights(self, days: Array) -> Array:
        """Return ``w``, shaped (rows, dates) like ``days``; 1 within the range, or if missing."""
        beyond = np.abs(days - self.clamp(days))
        return np.exp(-np.where(np.isnan(beyond), 0, beyond) / self.memory)

    def clamp(self, days: Array) -> Array:
        """Move each date into its range."""
        return np.where(days > self.last, self.last, np.where(days < self.first, self.first, days))
