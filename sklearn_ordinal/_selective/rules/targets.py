"""The threshold for a coverage or of least cost, each with a bound on its risk."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._utils.types import Array
from .cuts import find_cuts
from .sample import independent_rows, largest_group, rows_to_keep


class HeldOut(NamedTuple):
    """One entry for each held-out row.

    Attributes
    ----------
    confidence : NaN where the row is rejected whatever the threshold.
    errors, costs : whether the prediction is wrong, and what it costs.
    groups : codes, or None.
    """

    confidence: Array
    errors: Array
    costs: Array
    groups: Array | None

    def take(self, rows: Array) -> "HeldOut":
        groups = None if self.groups is None else self.groups[rows]
        return HeldOut(self.confidence[rows], self.errors[rows], self.costs[rows], groups)

    def answerable(self) -> "HeldOut":
        return self.take(~np.isnan(self.confidence))

    def independent(self, rng: np.random.RandomState) -> "HeldOut":
        return self.take(independent_rows(self.groups, len(self.errors), rng))


def risk_bound(n_errors: float, n_rows: float, delta: float) -> float:
    """Return Clopper and Pearson's upper bound on a rate."""
    if n_errors >= n_rows:
        return 1.0
    return float(special.betainccinv(n_errors + 1, n_rows - n_errors, delta))


def uniform_bound(rows: HeldOut, threshold: float, delta: float) -> float:
    """Bound the risk at a threshold that was chosen in any way, from independent rows.

    The share of all rows that are answered wrongly is monotone in the threshold, so bounds
    at each possible count hold at every threshold at once; likewise for right answers. The
    union over both kinds of count takes ``delta``.
    """
    n_rows, answered = len(rows.errors), rows.errors[rows.confidence >= threshold]
    each = delta / max(2 * n_rows, 1)
    wrong = risk_bound(answered.sum(), n_rows, each)
    right = 1 - risk_bound(n_rows - (1 - answered).sum(), n_rows, each)
    return wrong / (wrong + right)


def is_too_few(rows: HeldOut, coverage: float) -> bool:
    """Tell whether no threshold but 0 would promise this coverage."""
    n_rows = len(rows.errors)
    needed = rows_to_keep(coverage, n_rows, largest_group(rows.groups))
    return not n_rows or (coverage < 1 and needed > n_rows)


def group_margin(rows: HeldOut, coverage: float) -> float:
    """Return the share of rows that is answered only because they come in groups."""
    n_rows = len(rows.errors)
    alone, grouped = (
        min(rows_to_keep(coverage, n_rows, size), n_rows)
        for size in (1, largest_group(rows.groups))
    )
    return (grouped - alone) / max(n_rows, 1)


def for_coverage(
    rows: HeldOut, coverage: float, delta: float, rng: np.random.RandomState
) -> tuple[float, float]:
    """Return the highest threshold that answers this share on average, and a risk bound.

    The threshold falls on the tie of the k-th row. Given the N rows down to that tie, they
    are a random sample of the answered population, but for the condition that fewer than k
    lie above the tie. So the tie's share of all N is stochastically too large, and without
    N - k + 1 of its rows it is too small. One of those two samples overstates the risk,
    according as the tie errs more or less than the rows above it, and the larger of their
    Clopper-Pearson bounds holds. The smaller sample gets its share of the tie's errors,
    rounded up.
    """
    needed = rows_to_keep(coverage, len(rows.errors), largest_group(rows.groups))
    confidence, errors, *_ = rows.answerable()
    if needed > len(errors):
        threshold, bound = 0.0, risk_bound(errors.sum(), len(errors), delta)
    else:
        cuts = find_cuts(confidence)
        last = cuts.keeping(needed)
        first = np.flatnonzero(cuts.clear[:last]).max(initial=-1) + 1
        above, tie = (
            errors[cuts.place < first],
            errors[(first <= cuts.place) & (cuts.place <= last)],
        )
        share = math.ceil(tie.sum() * (needed - len(above)) / len(tie))
        threshold = max(float(cuts.below[last]), 0.0)
        bound = max(
            risk_bound(above.sum() + tie.sum(), len(above) + len(tie), delta),
            risk_bound(above.sum() + share, needed - 1, delta),
        )
    if largest_group(rows.groups) > 1:
        bound = uniform_bound(rows.independent(rng), threshold, delta)
    return threshold, bound


def for_cost(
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
