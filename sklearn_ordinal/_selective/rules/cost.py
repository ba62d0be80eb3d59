"""The thresholds of least total cost, with a bound on their risk."""

import numpy as np

from ..._utils.types import Array
from .design import Design
from .threshold import TOO_SMALL, Cell, warn_of_cells


def fit_cost(cells: list[Cell], review_cost: float, deltas: Array) -> list[tuple[float, float]]:
    """Return each cell's threshold and bound. Where review is always cheaper, it answers no row."""
    warn_of_cells([c for c in cells if not len(c.open) and c.in_segment], TOO_SMALL)
    return [_for_cost(c, review_cost, d / len(cells)) for c, d in zip(cells, deltas, strict=True)]


def _for_cost(cell: Cell, review_cost: float, delta: float) -> tuple[float, float]:
    cuts, steps = cell.steps()
    savings = (cell.designs[0].weights * (review_cost - cell.costs))[cell.open]
    saving = np.where(cuts.clear, cuts.total(savings), -np.inf)
    if saving.max(initial=-1) < 0:
        return np.inf, np.nan
    # Of equally cheap thresholds, the one that answers most.
    last = len(saving) - 1 - saving[::-1].argmax()
    bound = max(_uniform_bound(each, steps <= last, cell.errors, delta) for each in cell.designs)
    return 0.0 if last == len(saving) - 1 else float(cuts.below[last]), bound


def _uniform_bound(design: Design, answered: Array, errors: Array, delta: float) -> float:
    """Bound the risk at a threshold that was chosen in any way.

    The share of all rows that are answered wrongly is monotone in the threshold, so bounds
    at each possible count hold at every threshold at once; likewise for right answers. The
    union over both kinds of count takes ``delta``.
    """
    every, each = np.ones_like(answered), delta / (2 * len(answered))
    wrong = design.upper_bound(answered & errors, every, each)
    return wrong / (wrong + 1 - design.upper_bound(~answered | errors, every, each))
