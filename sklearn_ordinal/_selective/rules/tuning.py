"""One threshold for each cell: all rows, a segment, a predicted class, or both.

Given how many held-out rows a cell has, they are a random sample of it. So each cell is
tuned on its own with a share of delta, and by the union bound all promises hold at once.
"""

from collections.abc import Hashable, Mapping
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._utils.checks import check_number
from ..._utils.messages import listing, warn
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .certificate import Evidence, flawless_rows, gather_evidence
from .segments import rows_by_cell
from .targets import HeldOut, for_cost, for_coverage, group_margin, is_too_few

# Beyond so many failed cells, one warning lists them all.
MAX_WARNINGS = 3
# Having few groups may raise the coverage by so much without a warning.
MAX_QUIET_MARGIN = 0.1

# One rate, or one for each of some labels.
Rates: TypeAlias = float | Mapping[Any, float]


class Goal(NamedTuple):
    """What the thresholds are for. With none of the first three, every row is answered.

    Attributes
    ----------
    max_risk : one for each cell; NaN where its rows are always answered.
    shares : for each cell, the part of its delta that a promise on misses leaves.
    advice : another way to more held-out rows, for the warnings.
    """

    coverage: float | None
    max_risk: Array | None
    review_cost: float | None
    delta: float
    shares: Array
    advice: str


def check_rates(name: str, rates: Rates | None) -> None:
    """Raise unless the parameter is None, a rate, or some labels' rates."""
    given = dict(rates.items()) if hasattr(rates, "items") else {}  # type: ignore[union-attr]
    for label, rate in given.items():
        check_number(f"{name}[{label!r}]", rate, 0, 1, closed="neither")
    if rates is not None and not given:
        check_number(name, rates, 0, 1, closed="neither")


def read_rates(name: str, rates: Rates, classes: Array) -> Array:
    """Return a rate for each class; NaN for those that a dict leaves out."""
    if not hasattr(rates, "items"):
        return np.full(len(classes), rates)
    given, labels = dict(rates.items()), classes.tolist()
    if unknown := [label for label in given if label not in labels]:
        raise ValueError(
            f"{name} names {listing(unknown)}, but the labels are {listing(classes)}. Correct "
            "its keys, or pass rows that have those labels."
        )
    return np.array([given.get(label, np.nan) for label in labels], dtype=float)


def tune(
    rows: HeldOut,
    cells: Array,
    segments: list[Hashable] | None,
    classes: list[Hashable] | None,
    goal: Goal,
    rng: np.random.RandomState,
) -> tuple[Array, Array]:
    """Return thresholds, and bounds on the risk, with an axis for each list given."""
    axes = [axis for axis in (segments, classes) if axis is not None]
    names: list[Hashable] = [name[0] if len(name) == 1 else name for name in product(*axes)]
    parts = [rows.take(chosen) for chosen in rows_by_cell(cells, len(names))]
    kind = "predicted classes" if segments is None else "segments"
    kind = "(segment, predicted class) pairs" if len(axes) == 2 else kind
    if goal.max_risk is not None:
        found = _certify(parts, names, kind if axes else None, goal, rng)
    else:
        found = _meet(parts, names, None if segments is None else kind, goal, rng)
    thresholds, bounds = np.transpose(found).reshape(2, *map(len, axes))
    return np.asarray(thresholds), np.asarray(bounds)


def _meet(
    parts: list[HeldOut],
    names: list[Hashable],
    kind: str | None,
    goal: Goal,
    rng: np.random.RandomState,
) -> list[tuple[float, float]]:
    """Tune for a coverage or a cost. Segments, of this ``kind``, may be too small."""
    found, small, short, wary, coverage = [], [], [], [], goal.coverage or 0
    for name, part, delta in zip(names, parts, goal.shares * goal.delta / len(parts), strict=True):
        if kind is not None and is_too_few(part, coverage):
            small.append(name)
            found.append((np.inf, np.nan))
        elif goal.review_cost is not None:
            found.append(for_cost(part, goal.review_cost, delta, rng))
        else:
            found.append(for_coverage(part, coverage or 1, delta, rng))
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
            "unfamiliar or could be misses. All others will be answered. Lower coverage or "
            "novelty_rate, or raise max_miss.",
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
    names: list[Hashable],
    kind: str | None,
    goal: Goal,
    rng: np.random.RandomState,
) -> list[tuple[float, float]]:
    """Certify each cell. Those too small to pass even without an error take no delta."""
    assert goal.max_risk is not None
    risks, promised = goal.max_risk.tolist(), np.flatnonzero(~np.isnan(goal.max_risk)).tolist()
    samples = {i: parts[i].independent(rng).answerable() for i in promised}
    evidence = {i: gather_evidence(own.confidence, own.errors) for i, own in samples.items()}
    able = sum(len(own.errors) >= flawless_rows(risks[i], goal.delta) for i, own in samples.items())
    deltas = (goal.shares * goal.delta / max(able, 1)).tolist()
    thresholds = [0.0] * len(parts)
    for i in promised:
        thresholds[i] = evidence[i].certify(risks[i], deltas[i])
    failed = np.flatnonzero(np.isinf(thresholds)).tolist()
    if len(failed) > MAX_WARNINGS:
        least = min(flawless_rows(risks[i], deltas[i]) for i in failed)
        rates = " or ".join(dict.fromkeys(str(risks[i]) for i in failed))
        warn(
            f"max_risk={rates} cannot be certified for the {kind} "
            f"{listing([names[i] for i in failed], 50)}, so their rows will be rejected. Even a "
            f"flawless model needs over {least:,.0f} independent held-out rows in each. Merge "
            f"them, hold out more rows{goal.advice}, or raise max_risk or delta.",
            CertificationWarning,
        )
    for i in failed if len(failed) <= MAX_WARNINGS else ():
        where = {"predicted classes": "predicted as", "segments": "of the segment"}.get(
            kind or "", "of the segment and predicted class"
        )
        which = "" if kind is None else f" {where} {names[i]!r}"
        _warn_uncertified(evidence[i], parts[i], risks[i], deltas[i], which, goal.advice)
    return [(t, risk if t < np.inf else np.nan) for t, risk in zip(thresholds, risks, strict=True)]


def _warn_uncertified(
    evidence: Evidence, rows: HeldOut, max_risk: float, delta: float, which: str, advice: str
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
    flawless = f"a flawless model needs over {flawless_rows(max_risk, delta):,.0f} {unit}"
    if growth is None and count <= flawless_rows(max_risk, delta):
        remedy = f"Even {flawless}. Hold out more"
    elif growth is None:
        remedy = f"More {unit} like these would not help; even {flawless}. Improve the model"
    else:
        needed = float(f"{growth * count:.2g}")
        remedy = f"It would need about {needed:,.0f} {unit} like these. Hold out more"
    warn(
        f"max_risk={max_risk} cannot be certified from {count:,} held-out {unit}{which}, so "
        f"every row{which} will be rejected. {best}. {remedy}{advice}, or raise max_risk or delta.",
        CertificationWarning,
    )
