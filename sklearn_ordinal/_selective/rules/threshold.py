"""The rule that rejects rows of low confidence, with one threshold for each cell.

A cell is all rows, a segment, a predicted class, or both. Given how many held-out rows a cell
has, they are a random sample of it. So each cell is tuned on its own with a share of delta, and
by the union bound all promises hold at once. `coverage`, `cost` and `risk` find the values.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.checks import check_number
from ..._utils.messages import warn
from ..._utils.records import stored_as
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from ..decisions.outputs import LOW_CONFIDENCE, Ground, Outputs
from .cuts import Cuts, find_cuts
from .design import Design, Scored, rows_by_cell

# The number of cells that one warning lists, so that it stays readable.
MAX_NAMED = 20
TOO_SMALL = (
    "There are too few held-out rows{where} to set a threshold, so such rows will be rejected. "
    "Merge them with others, or hold out more rows."
)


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


class Cell(NamedTuple):
    """The held-out rows of one cell.

    Attributes
    ----------
    name : what messages call it, such as "the segment 'Oslo'"; empty if it has all rows.
    open : the mask of the rows that may still be answered, as no earlier rule rejects them.
    confidence, errors, costs, designs : of all its rows, as in `Scored`.
    """

    name: str
    open: Array
    confidence: Array
    errors: Array
    costs: Array
    designs: list[Design]
    in_segment: bool = False

    def steps(self) -> tuple[Cuts, Array]:
        """Return the open rows' cuts, and the one at which each row is first answered, if any."""
        cuts = find_cuts(self.confidence[self.open])
        steps = np.full(len(self.open), len(cuts.clear))
        steps[self.open] = cuts.place
        return cuts, steps


def find_cells(held: Scored, by_class: bool) -> list[Cell]:
    """Divide the rows, in the order of the flattened thresholds."""
    outputs, cells = held.outputs, []
    is_open = ~outputs.rejected & ~np.isnan(outputs.confidence)
    labels = outputs.classes.tolist() if by_class else [None]
    segments = rows_by_cell(np.asarray(outputs.segments), len(held.segments or [0]), held.designs)
    for segment, (rows, designs) in zip(held.segments or [None], segments, strict=True):
        # An error weighs as its true label does, so each answer keeps the scale of its segment.
        designs = [design.rescaled(held.errors[rows]) for design in designs]
        parts = rows_by_cell(outputs.codes[rows] * by_class, len(labels), designs)
        for label, (own, own_designs) in zip(labels, parts, strict=True):
            names = [f"the segment {segment!r}"] * bool(held.segments)
            names += [f"the predicted class {label!r}"] * by_class
            at = rows[own]
            columns = is_open[at], outputs.confidence[at], held.errors[at], held.costs[at]
            cells.append(Cell(" with ".join(names), *columns, own_designs, bool(held.segments)))
    return cells


def warn_of_cells(cells: list[Cell], message: str) -> None:
    """Warn if there are any cells. Their names go into the message at ``{where}``."""
    if cells:
        names = "; ".join(cell.name for cell in cells[:MAX_NAMED])
        more = f"; and {len(cells) - MAX_NAMED:,} more" if cells[MAX_NAMED:] else ""
        warn(message.replace("{where}", names and f" for {names}{more}"), CertificationWarning)
