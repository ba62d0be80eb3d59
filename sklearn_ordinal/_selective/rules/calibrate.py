"""From held-out outputs and a user's goals to the rules that meet them."""

from typing import NamedTuple

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array, Label
from ..decisions.outputs import LOW_CONFIDENCE, Rule
from .cost import fit_cost
from .coverage import fit_coverage
from .design import Scored
from .misses import MissRule, fit_misses
from .risk import Rates, fit_risk, read_rates, undo_undersampling
from .threshold import Threshold, find_cells


@stored_as("goals")
class Goals(NamedTuple):
    """The parameters of `TunedRejectClassifier` that say what is promised."""

    coverage: float | None
    max_risk: Rates | None
    max_miss: Rates | None
    review_cost: float | None
    delta: float
    tolerance: int
    per_class: bool


@stored_as("calibration")
class Calibration(NamedTuple):
    """The goals, the rules that meet them, and what those rules do to the held-out rows.

    Attributes
    ----------
    n_rows : the number of independent rows that the held-out ones are worth, if it is known.
    risk_bound, miss_bound, coverage, risk, unfamiliar_share : as the wrapper's attributes.
    """

    goals: Goals
    misses: MissRule | None
    threshold: Threshold
    risk_bound: float | dict[Label, float]
    miss_bound: dict[Label, float]
    coverage: float
    risk: float
    unfamiliar_share: float
    n_rows: float | None

    def rules(self, threshold: float | None = None) -> tuple[Rule, ...]:
        """Return the rules in turn, with any given threshold in place of the tuned one."""
        last = self.threshold if threshold is None else Threshold.given(threshold)
        return (last,) if self.misses is None else (self.misses, last)


def calibrate(held: Scored, goals: Goals, ranks: Array) -> Calibration:
    """Fit the rule on misses, and then the threshold on the rows that it leaves.

    ``ranks`` are the places of the sorted classes in the order of the labels.
    """
    classes, delta = held.outputs.classes, goals.delta
    by_class = goals.per_class or isinstance(goals.max_risk, dict)
    misses, miss_bound, shares = None, {}, np.ones(1)
    if goals.max_miss is not None:
        rates = read_rates("max_miss", goals.max_miss, classes)
        own_delta = delta if goals.max_risk is None else delta / 2
        misses = fit_misses(held, rates, ranks, goals.tolerance, own_delta)
        held = held._replace(outputs=held.outputs.judge([misses], None))
        miss_bound, shares = _by_label(classes, rates, rates), misses.share_left(by_class, delta)
    cells = find_cells(held, by_class)
    deltas, reason = np.resize(shares * delta, len(cells)), "uncertified"
    reason += " segment" * bool(held.segments)
    if goals.max_risk is not None:
        risks = read_rates("max_risk", goals.max_risk, classes)
        if by_class and not goals.tolerance:
            cells = undo_undersampling(cells, held)
        found = fit_risk(cells, risks, deltas, held.advice)
    elif goals.review_cost is not None:
        found, reason = fit_cost(cells, goals.review_cost, deltas), LOW_CONFIDENCE
    else:
        found = fit_coverage(cells, goals.coverage, deltas)
    shape = [len(held.segments)] if held.segments else []
    values, bounds = np.transpose(found).reshape(2, *shape, *[len(classes)] * by_class)
    threshold = Threshold(values if values.ndim else float(values), by_class, reason)
    bound: float | dict[Label, float] = float(np.fmax.reduce(bounds, axis=None))
    if isinstance(goals.max_risk, dict):
        bound = _by_label(classes, np.fmax.reduce(np.atleast_2d(bounds)), risks)
    answered = ~held.outputs.judge([threshold], None).rejected
    return Calibration(goals, misses, threshold, bound, miss_bound, *_report(held, answered))


def _report(held: Scored, answered: Array) -> tuple[float, float, float, float]:
    """Return the last four fields of a `Calibration`."""
    weights, sizes = held.designs[0].weights, held.designs[0].sizes
    coverage, wrong, unfamiliar = (
        float(np.average(mask, weights=weights))
        for mask in (answered, answered & held.errors, held.outputs.unfamiliar)
    )
    # Kish's size, which holds even if the rows of a group are all alike.
    n_rows = float(sizes.sum() ** 2 / (sizes**2).sum())
    return coverage, wrong / coverage if coverage else np.nan, unfamiliar, n_rows


def _by_label(classes: Array, values: Array, rates: Array) -> dict[Label, float]:
    """Return the values of the classes for which a rate is promised."""
    promised = ~np.isnan(rates)
    return dict(zip(classes[promised].tolist(), values[promised].tolist(), strict=True))
