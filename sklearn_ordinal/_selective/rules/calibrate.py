"""From held-out outputs and a user's goals to the rules that meet them."""

from typing import NamedTuple

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array, Label
from ..decisions.outputs import Rule
from .cost import fit_cost
from .coverage import fit_coverage
from .misses import MissRule, fit_misses
from .risk import Rates, fit_risk, read_rates
from .sample import Scored, effective_rows
from .threshold import Cells, Threshold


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


def calibrate(held: Scored, goals: Goals, ranks: Array, rng: np.random.RandomState) -> Calibration:
    """Fit the rule on misses, and then the threshold on the rows that it leaves.

    ``ranks`` are the places of the sorted classes in the order of the labels.
    """
    classes, by_label = held.outputs.classes, isinstance(goals.max_risk, dict)
    by_class, shares = goals.per_class or by_label, np.ones(())
    misses, miss_bound = None, {}
    if goals.max_miss is not None:
        own = held if goals.max_risk is None else held._replace(delta=goals.delta / 2)
        misses = fit_misses(own, goals.max_miss, ranks, goals.tolerance, rng)
        miss_bound = _by_label(classes, read_rates("max_miss", goals.max_miss, classes))
        held = held._replace(outputs=held.outputs.judge([misses], None))
        shares = misses.share_left(by_class, goals.delta)
    cells = Cells.of(held, by_class, shares)
    if goals.max_risk is not None:
        risks = read_rates("max_risk", goals.max_risk, classes)
        threshold, bounds = fit_risk(cells, risks, goals.delta, held.advice, rng)
    elif goals.review_cost is not None:
        threshold, bounds = fit_cost(cells, goals.review_cost, goals.delta, rng)
    else:
        threshold, bounds = fit_coverage(cells, goals.coverage, goals.delta, rng)
    bound: float | dict[Label, float] = float(np.fmax.reduce(bounds, axis=None))
    if by_label:
        bound = _by_label(classes, np.fmax.reduce(np.atleast_2d(bounds)), risks)
    answered = ~held.outputs.judge([threshold], None).rejected
    risk = float(held.errors[answered].mean()) if answered.any() else np.nan
    found = float(answered.mean()), risk, float(held.outputs.unfamiliar.mean())
    n_rows = effective_rows(held.groups, len(held.y))
    return Calibration(goals, misses, threshold, bound, miss_bound, *found, n_rows)


def _by_label(classes: Array, values: Array, rates: Array | None = None) -> dict[Label, float]:
    """Return the values of the classes for which a rate is promised."""
    promised = ~np.isnan(values if rates is None else rates)
    return dict(zip(classes[promised].tolist(), values[promised].tolist(), strict=True))
