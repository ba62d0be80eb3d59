"""The thresholds that answer a promised share of the rows, with a bound on their risk."""

import math

import numpy as np

from ..._utils.messages import listing, warn
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .bounds import risk_bound, uniform_bound
from .cuts import find_cuts
from .sample import HeldOut, largest_group, rows_to_keep
from .threshold import Cells, Threshold

# Having few groups may raise the coverage by so much without a warning.
MAX_QUIET_MARGIN = 0.1
_TOO_SMALL = (
    "The {kind} {names} have too few held-out rows for a threshold, so their rows will be "
    "rejected. Merge them with others, or hold out more rows."
)
_OUT_OF_REACH = (
    "coverage={coverage} is out of reach{where}, as too many held-out rows are unfamiliar or "
    "could be misses. All others will be answered. Lower coverage or novelty_rate, or raise "
    "max_miss."
)
_FEW_GROUPS = (
    "The held-out groups{where} are so few that far more than coverage={coverage} of their rows "
    "must be answered, to be sure of it for new groups. Hold out more groups, or use smaller ones."
)


def fit_coverage(
    cells: Cells, coverage: float | None, delta: float, rng: np.random.RandomState
) -> tuple[Threshold, Array]:
    """Return the rule and each cell's bound. With no coverage, it answers all that it may."""
    found, promised = [], coverage or 0
    warnings: dict[str, list[object]] = {_TOO_SMALL: [], _OUT_OF_REACH: [], _FEW_GROUPS: []}
    for name, rows, share in zip(cells.names, cells.rows, cells.shares, strict=True):
        if cells.segments is not None and _is_too_few(rows, promised):
            warnings[_TOO_SMALL].append(name)
            found.append((np.inf, np.nan))
            continue
        found.append(_for_coverage(rows, coverage or 1, share * delta / len(cells.rows), rng))
        # The few rows that are unfamiliar by chance are no reason to warn.
        if len(rows.answerable().errors) < min(promised, 0.99) * len(rows.errors):
            warnings[_OUT_OF_REACH].append(name)
        if _group_margin(rows, promised) > MAX_QUIET_MARGIN:
            warnings[_FEW_GROUPS].append(name)
    for message, names in warnings.items():
        if names:
            where = f" for {listing(names)}" if len(cells.rows) > 1 else ""
            parts = {"kind": cells.kind, "names": listing(names), "where": where}
            warn(message.format(coverage=coverage, **parts), CertificationWarning)
    return cells.rule(found)


def _is_too_few(rows: HeldOut, coverage: float) -> bool:
    """Tell whether no threshold but 0 would promise this coverage."""
    n_rows = len(rows.errors)
    needed = rows_to_keep(coverage, n_rows, largest_group(rows.groups))
    return not n_rows or (coverage < 1 and needed > n_rows)


def _group_margin(rows: HeldOut, coverage: float) -> float:
    """Return the share of rows that is answered only because they come in groups."""
    n_rows = len(rows.errors)
    alone, grouped = (
        min(rows_to_keep(coverage, n_rows, size), n_rows)
        for size in (1, largest_group(rows.groups))
    )
    return (grouped - alone) / max(n_rows, 1)


def _for_coverage(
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
