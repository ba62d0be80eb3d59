"""The rule that rejects rows of low confidence, with one threshold for each cell.

A cell is all rows, a segment, a predicted class, or both. Given how many held-out rows a cell
has, they are a random sample of it. So each cell is tuned on its own with a share of delta, and
by the union bound all promises hold at once. `coverage`, `cost` and `risk` find the values.
"""

from collections.abc import Hashable
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._utils.checks import check_number
from ..._utils.records import stored_as
from ..._utils.types import Array
from ..decisions.outputs import LOW_CONFIDENCE, Ground, Outputs
from .sample import HeldOut, Scored, rows_by_cell


@stored_as("threshold")
class Threshold(NamedTuple):
    """Rejects the rows that are less confident than their cell's threshold.

    Attributes
    ----------
    values : a float, or an array with an axis for the segments, the classes, or both.
    by_class : whether the last axis runs over the predicted classes.
    if_infinite : the reason to give in a cell that answers no row.
    """

    values: Array | float
    by_class: bool = False
    if_infinite: str = LOW_CONFIDENCE

    @property
    def ground(self) -> Ground:
        return Ground.CONFIDENCE

    @classmethod
    def given(cls, threshold: float) -> "Threshold":
        """Return the rule of a threshold that the user has chosen."""
        check_number("threshold", threshold, 0, 1)
        return cls(threshold)

    def cells(self, outputs: Outputs) -> Array:
        """Return each row's place among the flattened values; it is negative in a new segment."""
        width = len(outputs.classes) if self.by_class else 1
        return outputs.codes * int(self.by_class) + outputs.segments * width

    def of_rows(self, outputs: Outputs) -> Array | float:
        """Return the threshold that applies to each row, or to all."""
        if not isinstance(self.values, np.ndarray):
            return self.values
        # Negative places reach the infinities at the end.
        table = np.append(self.values, np.full(len(outputs.classes), np.inf))
        return np.asarray(table, like=outputs.codes)[self.cells(outputs)]

    def rejects(self, outputs: Outputs, X: object) -> Array:
        return ~(outputs.confidence >= self.of_rows(outputs))  # NaN is no confidence

    def reasons(self, outputs: Outputs, X: object, rows: Array) -> Array | str:
        if not isinstance(self.values, np.ndarray):
            return self.if_infinite if np.isinf(self.values) else LOW_CONFIDENCE
        found = np.where(np.isinf(self.of_rows(outputs)), self.if_infinite, LOW_CONFIDENCE)
        return np.where(np.less(outputs.segments, 0), "new segment", found)[rows]


class Cells(NamedTuple):
    """The held-out rows of each cell, in the order of the flattened thresholds.

    Attributes
    ----------
    shares : the part of each cell's delta that a promise on misses leaves.
    segments, classes : the values along each axis of the thresholds, or None without that axis.
    """

    rows: list[HeldOut]
    shares: Array
    segments: list[Hashable] | None
    classes: list[Hashable] | None

    @classmethod
    def of(cls, held: Scored, by_class: bool, shares: Array | float) -> "Cells":
        """Divide the rows. ``shares`` has one entry for each class, or one for all."""
        classes = held.outputs.classes.tolist() if by_class else None
        shape, rows = (len(held.segments or [0]), len(classes or [0])), held.rows()
        places = rows_by_cell(Threshold(0.0, by_class).cells(held.outputs), shape[0] * shape[1])
        shares = np.broadcast_to(shares, shape).ravel()
        return cls([rows.take(each) for each in places], shares, held.segments, classes)

    @property
    def axes(self) -> list[list[Hashable]]:
        return [axis for axis in (self.segments, self.classes) if axis is not None]

    @property
    def names(self) -> list[Hashable]:
        return [name[0] if len(name) == 1 else name for name in product(*self.axes)]

    @property
    def kind(self) -> str:
        """Return what messages call the cells."""
        if len(self.axes) == 2:
            return "(segment, predicted class) pairs"
        return "predicted classes" if self.segments is None else "segments"

    def rule(
        self, found: list[tuple[float, float]], certifies: bool = True
    ) -> tuple[Threshold, Array]:
        """Turn each cell's threshold and bound on the risk into the rule and the bounds."""
        values, bounds = np.transpose(found).reshape(2, *map(len, self.axes))
        reason = "uncertified" if self.segments is None else "uncertified segment"
        values = values if self.axes else float(values)
        return Threshold(
            values, self.classes is not None, reason if certifies else LOW_CONFIDENCE
        ), bounds
