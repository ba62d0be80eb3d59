"""The thresholds that answer a promised share of the rows, with a bound on their risk."""

import math

import numpy as np

from ..._utils.types import Array
from .cuts import Cuts
from .design import kept_shares, risk_bound
from .threshold import TOO_SMALL, Cell, warn_of_cells

# With few held-out groups, more rows than promised must be answered to be sure of the coverage. A
# larger excess than this gets a warning. It is a convention, and changes no threshold.
MAX_QUIET_MARGIN = 0.1


def fit_coverage(
    cells: list[Cell], coverage: float | None, deltas: Array
) -> list[tuple[float, float]]:
    """Return each cell's threshold and bound. With no coverage, it answers all that it may."""
    found, promised = [], coverage or 0
    small, beyond, few = [], [], []
    for cell, delta in zip(cells, deltas / len(cells), strict=True):
        # The highest coverage that these rows can promise: n / (n + 1) for independent ones.
        reach = min(design.weights.sum() / design.room for design in cell.designs)
        if cell.in_segment and (not reach or reach + 1e-12 < promised < 1):
            small.append(cell)
            found.append((np.inf, np.nan))
            continue
        found.append(_for_coverage(cell, coverage or 1, delta))
        # The few rows that are unfamiliar by chance are no reason to warn.
        if (weights := cell.designs[0].weights) @ cell.open < min(promised, 0.99) * weights.sum():
            beyond.append(cell)
        to_answer = min(promised / reach, 1) if reach else 0
        if not cell.designs[0].exact and to_answer > promised + MAX_QUIET_MARGIN:
            few.append(cell)
    warn_of_cells(small, TOO_SMALL)
    warn_of_cells(
        beyond,
        f"coverage={coverage} is out of reach{{where}}, as too many held-out rows are unfamiliar "
        "or could be misses. All others will be answered. Lower coverage or novelty_rate, or raise "
        "max_miss.",
    )
    warn_of_cells(
        few,
        f"The held-out groups are so few{{where}}, or one weighs so much, that far more than "
        f"coverage={coverage} must be answered to be sure of it for new ones. Hold out more.",
    )
    return found


def _for_coverage(cell: Cell, coverage: float, delta: float) -> tuple[float, float]:
    """Return the highest threshold that answers this share on average, and a risk bound."""
    (cuts, steps), designs = cell.steps(), cell.designs
    enough = cuts.clear & (kept_shares(cuts, designs, cell.open) >= coverage)
    last = int(enough.argmax()) if enough.any() else len(enough) - 1
    bound = max(design.upper_bound(cell.errors, steps <= last, delta) for design in designs)
    if not enough.any():
        return 0.0, bound
    if len(designs) == 1 and designs[0].exact:
        needed = max(math.ceil(coverage * designs[0].room - 1e-9), 1)
        bound = max(bound, _bound_without_tie(cuts, last, cell.errors[cell.open], needed, delta))
    return max(float(cuts.below[last]), 0.0), bound


def _bound_without_tie(cuts: Cuts, last: int, errors: Array, needed: int, delta: float) -> float:
    """Return the second of two bounds that together are exact, for k = ``needed`` answers.

    The threshold falls on the tie of the k-th row. Given the N rows down to that tie, they
    are a random sample of the answered population, but for the condition that fewer than k
    lie above the tie. So the tie's share of all N is stochastically too large, and without
    N - k + 1 of its rows it is too small. One of those two samples overstates the risk,
    according as the tie errs more or less than the rows above it, and the larger of their
    Clopper-Pearson bounds holds. The smaller sample gets its share of the tie's errors,
    rounded up.
    """
    first = np.flatnonzero(cuts.clear[:last]).max(initial=-1) + 1
    above, tie = errors[cuts.place < first], errors[(first <= cuts.place) & (cuts.place <= last)]
    share = math.ceil(tie.sum() * (needed - len(above)) / len(tie))
    return risk_bound(above.sum() + share, needed - 1, delta)
