"""The thresholds that keep a promised error rate, each with its `certificate`."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np

from ..._data.labels import distinct, positions
from ..._utils.checks import check_number
from ..._utils.messages import listing, warn
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .certificate import gather_evidence, min_rows_to_certify
from .design import Design, Scored
from .threshold import Cell, Threshold, warn_of_cells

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


def undo_undersampling(cells: list[Cell], held: Scored) -> list[Cell]:
    """Replace the weights in each predicted class's cells by one ratio, where that says it all.

    Suppose that one class has one weight, and all other rows another. Among its answers, every
    error then weighs the same, and so does every right answer. The population's odds of an error
    are the sample's times that ratio, so the rows can be counted, and the test is the exact one.
    """
    if all(design.exact for design in held.designs):
        return cells
    ratios = [
        [d.weight_ratio(held.y == label) for d in held.designs] for label in held.outputs.classes
    ]
    return [
        cell._replace(designs=list(map(_counted, cell.designs, own)))
        for cell, own in zip(cells, cycle(ratios))
    ]


def _counted(design: Design, ratio: float | None) -> Design:
    return design if ratio is None else Design(np.sign(design.weights), design.groups, ratio)


def fit_risk(
    cells: list[Cell], by_class: Array, deltas: Array, advice: str
) -> list[tuple[float, float]]:
    """Return each cell's threshold and bound, given each class's rate.

    A class whose rate is NaN is always answered. Cells that are too small to pass even without
    an error take no share of delta.
    """
    risks, thresholds = np.resize(by_class, len(cells)).tolist(), np.zeros(len(cells))
    promised = np.flatnonzero(~np.isnan(risks)).tolist()
    evidence = {i: gather_evidence(cells[i]) for i in promised}
    n_able = sum(
        cells[i].open.sum() >= min_rows_to_certify(first.in_sample(risks[i]), deltas[i])
        for i, (first, *_) in evidence.items()
    )
    deltas = deltas / max(n_able, 1)
    for i, (first, *others) in evidence.items():
        thresholds[i] = first.certify(risks[i], deltas[i], *others)
    if failed := np.flatnonzero(np.isinf(thresholds)).tolist():
        i = max(failed, key=lambda i: len(cells[i].open))
        fault = _explain(cells[i], risks[i], deltas[i], several=len(failed) > 1)
        warn_of_cells([cells[i] for i in failed], f"{fault}{advice}, or raise max_risk or delta.")
    return [(t, risk if t < np.inf else np.nan) for t, risk in zip(thresholds, risks, strict=True)]


def _explain(cell: Cell, max_risk: float, delta: float, *, several: bool) -> str:
    """Say why one cell has no certificate, and what would give it one."""
    pairs = zip(gather_evidence(cell), cell.designs, strict=True)
    evidence, design = min(pairs, key=lambda pair: pair[0].passes(max_risk, delta).sum())
    least, growth = evidence.least_risk(max_risk, delta), evidence.growth_needed(max_risk, delta)
    count, unit = np.count_nonzero(design.sizes), "rows" if design.groups is None else "groups"
    best = f"The best risk that they certify is about {least:.2g}. " if least else ""
    if growth is not None:
        needed = float(f"{growth * count:.2g}")
        remedy = f"It would need about {needed:,.0f} {unit} like these. Hold out more"
    elif count <= (fewest := min_rows_to_certify(evidence.in_sample(max_risk), delta)):
        remedy = f"Even a flawless model needs over {fewest:,.0f} {unit}. Hold out more"
    else:
        remedy = f"More {unit} like these would not help. Improve the model"
    return (
        f"max_risk={max_risk} cannot be certified from {'at most ' * several}{count:,} held-out "
        f"{unit}{{where}}, so every {'such ' * bool(cell.name)}row will be rejected. {best}{remedy}"
    )


def warn_of_missed_classes(held: Scored, threshold: Threshold) -> None:
    """Warn where a promise about all rows together is kept by giving up a class."""
    classes, weights = distinct(held.y), held.designs[0].weights
    missed = (weights > 0) & held.errors & ~held.outputs.judge([threshold], None).rejected
    codes = positions(held.y, classes)
    totals, n_rows, n_missed = (np.bincount(codes, each) for each in (weights, weights > 0, missed))
    rare = totals < totals.mean() / 2
    # A handful of rows may be bad luck.
    if len(lost := np.flatnonzero(rare & (2 * n_missed > n_rows) & (n_missed >= 5))):
        labels = classes[lost].tolist()
        warn(
            f"max_risk is met, but {n_missed[lost].sum():,.0f} of the {n_rows[lost].sum():,.0f} "
            f"held-out rows of {listing(labels)} are answered wrongly: they are too rare to "
            f"count in it. If they matter, pass max_miss={{{labels[0]!r}: 0.05}} or the like.",
            CertificationWarning,
        )
