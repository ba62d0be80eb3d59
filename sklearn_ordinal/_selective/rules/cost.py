"""The thresholds of least total cost, with a bound on their risk."""

import numpy as np

from ..._utils.messages import listing, warn
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .bounds import uniform_bound
from .cuts import find_cuts
from .sample import HeldOut
from .threshold import Cells, Threshold


def fit_cost(
    cells: Cells, review_cost: float, delta: float, rng: np.random.RandomState
) -> tuple[Threshold, Array]:
    """Return the rule and each cell's bound. Where review is always cheaper, it answers no row."""
    empty = [
        name for name, rows in zip(cells.names, cells.rows, strict=True) if not len(rows.errors)
    ]
    if empty and cells.segments is not None:
        warn(
            f"The {cells.kind} {listing(empty)} have too few held-out rows for a threshold, so "
            "their rows will be rejected. Merge them with others, or hold out more rows.",
            CertificationWarning,
        )
    deltas = cells.shares * delta / len(cells.rows)
    found = [
        _for_cost(rows, review_cost, own, rng) for rows, own in zip(cells.rows, deltas, strict=True)
    ]
    return cells.rule(found, certifies=False)


def _for_cost(
    rows: HeldOut, review_cost: float, delta: float, rng: np.random.RandomState
) -> tuple[float, float]:
    """Return the threshold of least total cost, and a risk bound."""
    confidence, _, costs, _ = rows.answerable()
    cuts = find_cuts(confidence)
    saving = np.where(cuts.clear, cuts.total(review_cost - costs), -np.inf)
    if saving.max(initial=-1) < 0:
        return np.inf, np.nan
    # Of equally cheap thresholds, the one that answers most.
    last = len(saving) - 1 - saving[::-1].argmax()
    threshold = 0.0 if last == len(saving) - 1 else float(cuts.below[last])
    return threshold, uniform_bound(rows.independent(rng), threshold, delta)
