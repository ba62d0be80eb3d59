"""The thresholds that keep a promised error rate, each with its `certificate`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..._data.labels import distinct, positions
from ..._utils.checks import check_number
from ..._utils.messages import listing, warn
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .certificate import Evidence, gather_evidence, min_rows_to_certify
from .sample import HeldOut, Scored
from .threshold import Cells, Threshold

# Beyond so many failed cells, one warning lists them all.
MAX_WARNINGS = 3
# One rate, or one for each of some labels.
Rates: TypeAlias = float | Mapping[Any, float]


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


def fit_risk(
    cells: Cells, by_class: Array, delta: float, advice: str, rng: np.random.RandomState
) -> tuple[Threshold, Array]:
    """Return the rule and each cell's bound, given each class's rate.

    A class whose rate is NaN is always answered. Cells that are too small to pass even without
    an error take no share of delta.
    """
    risks = np.resize(by_class, len(cells.rows)).tolist()
    promised = np.flatnonzero(~np.isnan(risks)).tolist()
    samples = {i: cells.rows[i].independent(rng).answerable() for i in promised}
    evidence = {i: gather_evidence(own.confidence, own.errors) for i, own in samples.items()}
    able = sum(
        len(own.errors) >= min_rows_to_certify(risks[i], delta) for i, own in samples.items()
    )
    deltas = (cells.shares * delta / max(able, 1)).tolist()
    thresholds = [0.0] * len(risks)
    for i in promised:
        thresholds[i] = evidence[i].certify(risks[i], deltas[i])
    failed = np.flatnonzero(np.isinf(thresholds)).tolist()
    if len(failed) > MAX_WARNINGS:
        least = min(min_rows_to_certify(risks[i], deltas[i]) for i in failed)
        rates = " or ".join(dict.fromkeys(str(risks[i]) for i in failed))
        warn(
            f"max_risk={rates} cannot be certified for the {cells.kind} "
            f"{listing([cells.names[i] for i in failed], 50)}, so their rows will be rejected. "
            f"Even a flawless model needs over {least:,.0f} independent held-out rows in each. "
            f"Merge them, hold out more rows{advice}, or raise max_risk or delta.",
            CertificationWarning,
        )
    for i in failed if len(failed) <= MAX_WARNINGS else ():
        where = {"predicted classes": "predicted as", "segments": "of the segment"}.get(
            cells.kind, "of the segment and predicted class"
        )
        which = f" {where} {cells.names[i]!r}" if cells.axes else ""
        _warn_uncertified(evidence[i], cells.rows[i], risks[i], deltas[i], which, advice)
    pairs = zip(thresholds, risks, strict=True)
    return cells.rule([(t, risk if t < np.inf else np.nan) for t, risk in pairs])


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
    flawless = f"a flawless model needs over {min_rows_to_certify(max_risk, delta):,.0f} {unit}"
    if growth is None and count <= min_rows_to_certify(max_risk, delta):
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


def warn_of_missed_classes(held: Scored, threshold: Threshold) -> None:
    """Warn where a promise about all rows together is kept by giving up a class."""
    y, missed = held.y, held.errors * ~held.outputs.judge([threshold], None).rejected
    classes = distinct(y)
    n_rows, n_missed = (np.bincount(positions(y, classes), each) for each in (None, missed))
    rare = n_rows < n_rows.mean() / 2
    # A handful of rows may be bad luck.
    if len(lost := np.flatnonzero(rare & (2 * n_missed > n_rows) & (n_missed >= 5))):
        labels = classes[lost].tolist()
        warn(
            f"max_risk is met, but {n_missed[lost].sum():,.0f} of the {n_rows[lost].sum():,} "
            f"held-out rows of {listing(labels)} are answered wrongly: they are too rare to "
            f"count in it. If they matter, pass max_miss={{{labels[0]!r}: 0.05}} or the like.",
            CertificationWarning,
        )
