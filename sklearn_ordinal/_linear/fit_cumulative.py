"""Fitting the linear cumulative-link model: starts, solver, and the rescue of separation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._loss.cutpoints import prior_shares
from .._loss.links import LINKS
from .._models.effects import Effects, Model
from .._optimize.hessian import Factor
from .._optimize.newton import SETTLED_AFTER_APPROACH, approach, newton
from .._optimize.objective import Controls, Objective, Penalty, Solution
from .._optimize.parameters import Bounds
from .._utils.types import Array
from .columns import Moments, find_aliased, moments, trimmed_moments, without_outliers
from .coordinates import Coordinates
from .general import GeneralLikelihood
from .proportional import ProportionalLikelihood
from .quasi_newton import fit_lbfgs
from .separation import RESCUE_ALPHA, culprits


class CumulativeFit(NamedTuple):
    """A fitted model.

    Attributes
    ----------
    aliased : for each column, whether the others determine it.
    estimated : for each parameter, whether it was free and not shrunk to zero.
    separated : the columns that made a rescue necessary, or None if there was none.
    root, band : the covariance of ``effects.flat()`` is ``root @ root.T``, plus the
        inverse of the tridiagonal ``band`` among the cutpoints. None if unknown.
    """

    effects: Effects
    solution: Solution
    aliased: Array
    estimated: Array
    separated: Array | None
    root: Array | None
    band: Array | None


@dataclass
class Problem:
    """One penalised likelihood to maximise. ``totals`` is the weight of each level."""

    rows: Rows
    model: Model
    totals: Array
    penalty: Penalty
    bounds: Bounds
    origin: Array
    controls: Controls
    wide: bool
    barrier: float = 0.0

    @cached_property
    def objective(self) -> Objective:
        if self.model.proportional:
            return ProportionalLikelihood(self.rows, self.model.link, self.model.structure)
        return GeneralLikelihood(self.rows, self.model, self.origin, self.barrier)

    @cached_property
    def null(self) -> Array:
        """Return the parameters that reproduce the levels' shares without features."""
        x = np.zeros(self.model.size)
        cutpoints = self.model.link.quantile(prior_shares(self.totals))
        x[: self.model.structure.size] = self.model.structure.nearest(cutpoints)
        return x

    def value(self, x: Array) -> float:
        return self.objective.gradient(x)[0] + self.penalty(x)

    def solve(self, warm: Array | None = None) -> Solution:
        """Find the optimum, from a previous fit if that is any good."""
        if warm is not None and self.value(warm) < self.value(self.null):
            return self._descend(warm)
        if self.model.link.log_concave and not len(self.model.scale):
            return self._solve_from_sample() or self._descend(self.null)
        # Not convex, so start from the optimum of a convex model.
        pilot = self._pilot(self.rows)
        if pilot.status == "diverged":
            return pilot
        solutions = [self._descend(pilot.x)]
        if not self.model.link.log_concave and (inliers := without_outliers(self.rows)):
            # Heavy tails have one optimum that obeys an outlier and one that ignores it.
            solutions.append(self._descend(self._pilot(inliers).x))
        return min(solutions, key=lambda found: found.loss + self.penalty(found.x))

    def _pilot(self, rows: Rows) -> Solution:
        link = self.model.link if self.model.link.log_concave else LINKS["logit"]
        model = self.model._replace(link=link, scale=self.model.scale[:0])
        size, extra = model.size, (0, len(self.model.scale))
        found = replace(
            self,
            rows=rows,
            model=model,
            penalty=Penalty(self.penalty.l2[:size], self.penalty.l1[:size]),
            bounds=Bounds(*(side[:size] for side in self.bounds)),
            origin=self.origin[:0],
        ).solve()
        drift = None if found.drift is None else np.pad(found.drift, extra)
        return found._replace(x=np.pad(found.x, extra), drift=drift, hessian=None)

    def _solve_from_sample(self) -> Solution | None:
        """Take the short way for large tables, if a sample gives a good start."""
        sample = None if self.wide else self.rows.sample(self.model.size)
        if sample is None:
            return None
        small, start = replace(self, rows=sample), self.null
        settings = self.penalty, self.bounds
        for problem in (
            replace(self, rows=sample.sample(self.model.size // 4) or sample),
            small,
        ):
            # A rough optimum will do, and one that takes long has met trouble.
            found = newton(problem.objective, start, *settings, Controls(0.1, 12), np.inf)
            if found.status != "converged":
                return None
            start = found.x
        ceiling = small.value(self.null)
        near = approach(self.objective, found, ceiling, *settings, self.controls)
        if near is None:
            return None
        found = newton(self.objective, near, *settings, self.controls, SETTLED_AFTER_APPROACH)
        return found if np.isfinite(found.loss) else None

    def _descend(self, x: Array) -> Solution:
        if not self.wide:
            return newton(self.objective, x, self.penalty, self.bounds, self.controls)
        assert isinstance(self.objective, ProportionalLikelihood)
        shares = self.totals / self.totals.sum()
        return fit_lbfgs(self.objective, x, self.penalty, moments(self.rows), shares, self.controls)


def fit_cumulative(
    rows: Rows,
    model: Model,
    totals: Array,
    *,
    alpha: float,
    l1_ratio: float,
    wide: bool,
    controls: Controls,
    warm: Effects | None = None,
) -> CumulativeFit:
    """Maximise the penalised likelihood, by L-BFGS if ``wide``, else Newton's method."""
    penalised = _per_parameter(model, np.ones(model.n_features))
    penalty = Penalty(alpha * (1 - l1_ratio) * penalised, alpha * l1_ratio * penalised)
    aliased, redundant = _aliasing(rows, model, wide)
    # A nominal column has no common effect.
    allowed = np.ones(model.size, dtype=bool)
    allowed[model.structure.size + model.nominal] = False
    coordinates = Coordinates(model, rows.centre, _origin(rows, model))
    free = allowed if alpha else allowed & ~redundant
    problem = Problem(
        rows, model, totals, penalty, Bounds.holding(~free), coordinates.origin, controls, wide
    )

    solution, separated = None, None
    if alpha or model.n_features < rows.shape[0]:
        start = None if warm is None else coordinates.from_effects(warm) * free
        solution = problem.solve(start)
    if solution is None or solution.status == "diverged":
        columns, _ = trimmed_moments(rows)
        separated = _separating_columns(model, solution, columns)
        variances = _per_parameter(model, columns.sd**2)
        problem = replace(
            problem,
            penalty=Penalty(RESCUE_ALPHA * variances, penalty.l1),
            bounds=Bounds.holding(~allowed | ((variances == 0) & (penalised > 0))),
        )
        solution = _solve_with_barrier(problem) if len(model.nominal) else problem.solve()

    if not np.isfinite(solution.loss):
        raise ValueError(
            "The likelihood overflows at the starting point. Rescale the columns of X "
            "that hold huge values, and bring fixed cutpoints closer together."
        )
    estimated = problem.bounds.free & ((solution.x != 0) | (penalty.l1 == 0))
    root, band = _covariance(problem, coordinates, solution, estimated)
    effects = coordinates.to_effects(solution.x)
    return CumulativeFit(effects, solution, aliased, estimated & ~redundant, separated, root, band)


def _solve_with_barrier(problem: Problem) -> Solution:
    """Keep the cutpoints in order, by a barrier that is lowered in stages.

    Starting with a low one, Newton's steps would crawl along it.
    """
    x = None
    for barrier in np.geomspace(1, RESCUE_ALPHA, 5):
        solution = replace(problem, barrier=barrier).solve(x)
        x = solution.x
    return solution._replace(loss=problem.objective.gradient(solution.x)[0])


def _per_parameter(model: Model, by_column: Array) -> Array:
    return model.for_columns(by_column, by_column[model.nominal], by_column[model.scale])


def _aliasing(rows: Rows, model: Model, wide: bool) -> tuple[Array, Array]:
    """Return the aliased columns, and the parameters that they make redundant."""
    aliased = np.zeros(model.n_features, dtype=bool)
    if wide or model.n_features >= rows.shape[0]:
        return aliased, np.zeros(model.size, dtype=bool)
    # Nominal columns go first: a common effect cannot stand in for theirs.
    aliased[model.nominal] = True
    order = np.append(model.nominal, np.flatnonzero(~aliased))
    aliased[order], in_scale = find_aliased(rows, [order, model.scale])
    return aliased, model.for_columns(aliased, aliased[model.nominal], in_scale)


def _origin(rows: Rows, model: Model) -> Array:
    if model.structure.fixed or not len(model.scale):
        # Fixed cutpoints are given on the scale that the user's zero has.
        return -rows.centre[model.scale]
    return moments(rows).mean[model.scale]


def _separating_columns(model: Model, solution: Solution | None, columns: Moments) -> Array:
    drift = np.zeros(model.n_features)
    if solution is not None and solution.drift is not None:
        owners = _per_parameter(model, np.arange(model.n_features))[model.structure.size :]
        np.maximum.at(drift, owners, np.abs(solution.drift[model.structure.size :]))
    return culprits(drift * columns.sd)


def _covariance(
    problem: Problem, coordinates: Coordinates, solution: Solution, estimated: Array
) -> tuple[Array | None, Array | None]:
    if solution.hessian is None or solution.status != "converged":
        return None, None
    factor = Factor(solution.hessian, problem.penalty.l2, estimated)
    if factor.damping:
        return None, None
    total = problem.rows.total
    root = coordinates.push(solution.x, factor.inverse_root()) / np.sqrt(total)
    return root, solution.hessian.band * total if factor.n_band else None
