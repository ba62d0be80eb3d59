"""One threshold for each cell: all rows, a segment, a predicted class, or both.

Given how many held-out rows a cell has, they are a random sample of it. So each cell is
tuned on its own with a share of delta, and by the union bound all promises hold at once.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._utils.messages import listing, warn
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .certificate import Evidence, gather_evidence
from .segments import rows_by_cell
from .targets import HeldOut, for_cost, for_coverage, group_margin, is_too_few

# Beyond so many failed cells, one warning lists them all.
MAX_WARNINGS = 3
# Having few groups may raise the coverage by so much without a warning.
MAX_QUIET_MARGIN = 0.1


class Goal(NamedTuple):
    """What the thresholds are for; ``coverage`` counts if the next two are None."""

    coverage: float
    max_risk: float | None
    review_cost: float | None
    delta: float


def tune(
    rows: HeldOut,
    cells: Array,
    segments: list[Any] | None,
    classes: list[Any] | None,
    goal: Goal,
    rng: np.random.RandomState,
) -> tuple[Array, float]:
    """Return thresholds with an axis for each list given, and a bound on every cell's risk."""
    axes = [axis for axis in (segments, classes) if axis is not None]
    names = [name[0] if len(name) == 1 else name for name in product(*axes)]
    parts = [rows.take(chosen) for chosen in rows_by_cell(cells, len(names))]
    kind = "predicted classes" if segments is None else "segments"
    kind = "(segment, predicted class) pairs" if len(axes) == 2 else kind
    if goal.max_risk is not None:
        found = _certify(parts, names, kind if axes else None, goal.max_risk, goal.delta, rng)
    else:
        found = _meet(parts, names, None if segments is None else kind, goal, rng)
    thresholds, bounds = np.transpose(found)
    return thresholds.reshape([len(axis) for axis in axes]), float(np.fmax.reduce(bounds))


def _meet(
    parts: list[HeldOut], names: list[Any], kind: str | None, goal: Goal, rng: Any
) -> list[tuple[float, float]]:
    """Tune for a coverage or a cost. Segments, of this ``kind``, may be too small."""
    found, small, short, wary, delta = [], [], [], [], goal.delta / len(parts)
    coverage = goal.coverage if goal.review_cost is None else 0
    for name, part in zip(names, parts, strict=True):
        if kind is not None and is_too_few(part, coverage):
            small.append(name)
            found.append((np.inf, np.nan))
        elif goal.review_cost is not None:
            found.append(for_cost(part, goal.review_cost, delta, rng))
        else:
            found.append(for_coverage(part, coverage, delta, rng))
            if len(part.answerable().errors) < coverage * len(part.errors):
                short.append(name)
            if group_margin(part, coverage) > MAX_QUIET_MARGIN:
                wary.append(name)
    if small:
        warn(
            f"The {kind} {listing(small)} have too few held-out rows for a threshold, so "
            "their rows will be rejected. Merge them with others, or hold out more rows.",
            CertificationWarning,
        )
    if short:
        where = f" for {listing(short)}" if len(parts) > 1 else ""
        warn(
            f"coverage={coverage} is out of reach{where}, as too many held-out rows are "
            "unfamiliar. All others will be answered. Lower coverage or novelty_rate.",
            CertificationWarning,
        )
    if wary:
        where = f" for {listing(wary)}" if len(parts) > 1 else ""
        warn(
            f"The held-out groups{where} are so few that far more than coverage={coverage} of "
            "their rows must be answered, to be sure of it for new groups. Hold out more "
            "groups, or use smaller ones.",
            CertificationWarning,
        )
    return found


def _certify(
    parts: list[HeldOut],
    names: list[Any],
    kind: str | None,
    max_risk: float,
    delta: float,
    rng: np.random.RandomState,
) -> list[tuple[float, float]]:
    """Certify each cell. Those too small to pass even without an error take no delta."""
    samples = [part.independent(rng).answerable() for part in parts]
    evidence = [gather_evidence(sample.confidence, sample.errors) for sample in samples]
    delta /= max(sum(len(s.errors) >= _flawless_rows(max_risk, delta) for s in samples), 1)
    thresholds = [each.certify(max_risk, delta) for each in evidence]
    failed = np.flatnonzero(np.isinf(thresholds))
    if len(failed) > MAX_WARNINGS:
        warn(
            f"max_risk={max_risk} cannot be certified for the {kind} "
            f"{listing([names[i] for i in failed], 50)}, so their rows will be rejected. Even a "
            f"flawless model needs over {_flawless_rows(max_risk, delta):,.0f} independent "
            "held-out rows in each. Merge them, hold out more rows, or raise max_risk or delta.",
            CertificationWarning,
        )
    for i in failed if len(failed) <= MAX_WARNINGS else ():
        where = "predicted as" if kind == "predicted classes" else "of the segment"
        which = "" if kind is None else f" {where} {names[i]!r}"
        _warn_uncertified(evidence[i], parts[i], max_risk, delta, which)
    return [(threshold, max_risk if threshold < np.inf else np.nan) for threshold in thresholds]


def _flawless_rows(max_risk: float, delta: float) -> float:
    return math.log(delta) / math.log1p(-max_risk)


def _warn_uncertified(
    evidence: Evidence, rows: HeldOut, max_risk: float, delta: float, which: str
) -> None:
    """Say why one cell has no certificate, and what would give it one."""
    least, growth = evidence.least_risk(max_risk, delta), evidence.growth_needed(max_risk, delta)
    count, unit = len(rows.errors), "rows"
    if rows.groups is not None:
        count, unit = len(np.unique(rows.groups)), "groups"
    best = (
        "They certify no risk at all"
        if least is None
        else f"The best risk that they certify is about {least:.2g}"
    )
    flawless = f"a flawless model needs over {_flawless_rows(max_risk, delta):,.0f} {unit}"
    if growth is None and count <= _flawless_rows(max_risk, delta):
        remedy = f"Even {flawless}. Hold out more"
    elif growth is None:
        remedy = f"More {unit} like these would not help; even {flawless}. Improve the model"
    else:
        needed = float(f"{growth * count:.2g}")
        remedy = f"It would need about {needed:,.0f} {unit} like these. Hold out more"
    warn(
        f"max_risk={max_risk} cannot be certified from {count:,} held-out {unit}{which}, so "
        f"every row{which} will be rejected. {best}. {remedy}, or raise max_risk or delta.",
        CertificationWarning,
    )
