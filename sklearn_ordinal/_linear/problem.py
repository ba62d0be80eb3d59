"""One penalised likelihood of the linear cumulative-link model: its starts and its solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.rows import Rows
from .._loss.cutpoints import prior_shares
from .._loss.links import LINKS
from .._models.effects import Specification
from .._optimize.newton import SETTLED_AFTER_APPROACH, approach, newton
from .._optimize.objective import Controls, Objective, Penalty, Solution
from .._optimize.parameters import Bounds
from .._utils.types import Array
from .columns import moments, without_outliers
from .general import GeneralLikelihood
from .proportional import ProportionalLikelihood
from .quasi_newton import fit_lbfgs

# Optima whose mean losses are closer than this count as one. It is far above rounding error, and on
# a million rows is still only 0.001 in log-likelihood.
SAME_LOSS = 1e-9


@dataclass
class Problem:
    """A likelihood to maximise, over the parameters of ``spec.layout``.

    Attributes
    ----------
    totals : the weight of each level.
    origin, barrier : as in `GeneralLikelihood`.
    lbfgs : whether to use L-BFGS in place of Newton's method.
    """

    rows: Rows
    spec: Specification
    totals: Array
    penalty: Penalty
    bounds: Bounds
    origin: Array
    controls: Controls
    lbfgs: bool
    barrier: float = 0.0

    @cached_property
    def objective(self) -> Objective:
        if self.spec.proportional:
            return ProportionalLikelihood(self.rows, self.spec.link, self.spec.structure)
        return GeneralLikelihood(self.rows, self.spec, self.origin, self.barrier)

    @cached_property
    def _quantiles(self) -> Array:
        return self.spec.link.quantile(prior_shares(self.totals))

    @cached_property
    def unit(self) -> float:
        """Return a first guess at the noise's scale, which is 1 unless it is learnt."""
        if not self.spec.learn_scale:
            return 1.0
        return float(np.ptp(self.spec.structure.offset) / np.ptp(self._quantiles))

    @cached_property
    def null(self) -> Array:
        """Return the parameters that reproduce the levels' shares without free features."""
        x = self.bounds.clip(np.zeros(self.spec.size))
        held = self.spec.layout.block(x, "coef")
        shift = moments(self.rows).mean @ held if held.any() else 0
        cutpoints = self.spec.structure.nearest(self.unit * self._quantiles + shift)
        x[self.spec.layout["cutpoints"]] = cutpoints
        if self.spec.learn_scale:
            x[-1] = np.log(self.unit)
        return self.bounds.clip(x)

    @property
    def _convex(self) -> bool:
        """Tell whether there is one optimum. A learnt scale only changes coordinates."""
        return self.spec.link.log_concave and not len(self.spec.scale)

    def value(self, x: Array) -> float:
        return self.objective.gradient(x)[0] + self.penalty(x)

    def solve(self, warm: Array | None = None) -> Solution:
        """Find the optimum. A warm start may be quicker, and never gives a worse one."""
        if warm is None or not self.value(warm) < self.value(self.null):
            return self._solve_cold()
        found = self.descend(warm)
        if self._convex and found.status == "converged":
            return found
        cold = self._solve_cold()
        gain = self._penalised_loss(cold) - self._penalised_loss(found)
        better = gain > SAME_LOSS or (gain > -SAME_LOSS and found.status == "converged")
        return found if better and cold.status != "diverged" else cold

    def _penalised_loss(self, found: Solution) -> float:
        return found.loss + self.penalty(found.x)

    def _solve_cold(self) -> Solution:
        if self._convex:
            return self._solve_from_sample() or self.descend(self.null)
        pilot = self._pilot(self.rows)
        if pilot.status == "diverged":
            # What separates the labels does so under any link and any scale.
            onward = self.descend(pilot.x)
            found = onward if np.isfinite(onward.loss) else pilot
            return found._replace(status="diverged", drift=pilot.drift)
        solutions = [self.descend(pilot.x)]
        if not self.spec.link.log_concave and (inliers := without_outliers(self.rows)):
            # With heavy tails, one local optimum fits an outlier and another ignores it.
            solutions.append(self.descend(self._pilot(inliers).x))
        return min(solutions, key=self._penalised_loss)

    def _pilot(self, rows: Rows) -> Solution:
        """Solve a convex model, as a start for this one."""
        link = self.spec.link if self.spec.link.log_concave else LINKS["logit"]
        shared = np.ones(self.spec.size, dtype=bool)
        shared[self.spec.layout["scale"]][: len(self.spec.scale)] = False
        found = replace(
            self,
            rows=rows,
            spec=self.spec._replace(link=link, scale=self.spec.scale[:0]),
            penalty=self.penalty._replace(l2=self.penalty.l2[shared], l1=self.penalty.l1[shared]),
            bounds=Bounds(self.bounds.lower[shared], self.bounds.upper[shared]),
            origin=self.origin[:0],
        ).solve()
        x, drift = self.null.copy(), np.zeros(len(shared))
        x[shared], drift[shared] = found.x, 0 if found.drift is None else found.drift
        return found._replace(x=x, drift=drift, hessian=None)

    def _solve_from_sample(self) -> Solution | None:
        """Solve on two growing samples and then on all rows; None if there is no good start.

        A sample's optimum is only as exact as its sampling error, so its tolerances are loose.
        """
        sample = None if self.lbfgs else self.rows.sample(self.spec.size)
        if sample is None:
            return None
        smaller = replace(self, rows=sample.sample(self.spec.size // 4) or sample)
        start, settings = self.null, (self.penalty, self.bounds)
        for problem, tol in (smaller, 0.3), (replace(self, rows=sample), 0.15):
            # A sample that needs more steps than this is probably separated.
            found = newton(problem.objective, start, *settings, Controls(tol, 12), np.inf)
            if found.status != "converged":
                return None
            start = found.x
        near = approach(self.objective, found, smaller.value(self.null), *settings, self.controls)
        if near is None:
            return None
        found = newton(self.objective, near, *settings, self.controls, SETTLED_AFTER_APPROACH)
        return found if np.isfinite(found.loss) else None

    def descend(self, x: Array) -> Solution:
        """Go downhill from one start."""
        settings = self.penalty, self.bounds
        if not self.lbfgs:
            return newton(self.objective, x, *settings, self.controls)
        assert isinstance(self.objective, ProportionalLikelihood)
        shares = self.totals / self.totals.sum()
        return fit_lbfgs(self.objective, x, *settings, moments(self.rows), shares, self.controls)


def per_parameter(spec: Specification, by_column: Array) -> Array:
    """Give each parameter its column's value, and 0 to the cutpoints and a learnt scale."""
    return spec.for_columns(by_column, by_column[spec.nominal], by_column[spec.scale])
