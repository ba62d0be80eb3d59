"""A cumulative-link fit under separation: what diverges, the limit, and a finite stand-in.

A row's likelihood is the probability of an interval of the noise. Under (quasi-)complete
separation, the ends of some rows' intervals run to infinity while the likelihood rises to a
supremum. A direction of the parameters diverges if it moves none of the ends that stay finite.
Any contrast that is constant along those directions has an ordinary estimate and standard error:
those of the limiting model, from which the infinite ends drop out. A ridge on one parameter for
each direction, its pivot, keeps the stored model finite.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.rows import Block
from .._loss.links import Link, Terms
from .._models.effects import Effects, Specification
from .._optimize.hessian import Hessian
from .._optimize.objective import Solution
from .._optimize.parameters import Bounds
from .._utils.types import Array
from .columns import moments, null_space, trimmed_moments
from .coordinates import Coordinates
from .problem import Problem, per_parameter
from .separation import RESCUE_ALPHA, diverging_columns

# The three limits below are conventions. Milder ones would take strong finite effects for
# divergence, and more extreme ones may not be reached before the solver stops.
# An end counts as infinite where the loss's slope by it is below this: 11.5 logits from the score.
NEGLIGIBLE_SLOPE = 1e-5
# Cutpoints that cross by more than this, an odds ratio of 3,000, count as diverging.
RUNAWAY_CROSSING = 8.0
# An unfinished fit counts as diverging once a standard deviation of some column changes the
# logarithm of the noise's scale by this much, and so the scale by a factor of 7.
RUNAWAY_LOG_SCALE = 2.0


class Rescue(NamedTuple):
    """The finite stand-in for a separated fit.

    Attributes
    ----------
    problem, solution : the penalised problem, and the finite estimates.
    loss : the infimum of the mean loss, or NaN if no fit without a ridge was tried.
    columns : the columns whose coefficients diverge, fastest first.
    diverging : as in `CumulativeFit`.
    """

    problem: Problem
    solution: Solution
    loss: float
    columns: Array
    diverging: Array


class FiniteEnds(Link):
    """In place of a link, makes the Hessian a Gram matrix of the finite ends' gradients."""

    def __init__(self, link: Link, threshold: float) -> None:
        self.link, self.threshold = link, threshold

    def terms(self, upper: Array, lower: Array, width: Array) -> Terms:
        _, *slopes = self.link.gradient(upper, lower, width)
        at_upper, at_lower = (1.0 * (slope > self.threshold) for slope in slopes)
        zero = np.zeros(len(upper))
        return Terms(zero, zero, zero, at_upper, at_lower, zero)


def runs_away(problem: Problem, solution: Solution) -> bool:
    """Tell whether the likelihood has no finite maximum.

    Scale effects diverge along a curve, on which Newton's method is too slow to end.
    """
    spec = problem.spec
    if solution.status != "unfinished" or problem.penalty.coercive or spec.proportional:
        return solution.status == "diverged"
    units = np.append(moments(problem.rows).sd[spec.scale], np.ones(int(spec.learn_scale)))
    log_scale_change = spec.split(solution.x - problem.null).scale * units
    return bool((np.abs(log_scale_change) > RUNAWAY_LOG_SCALE).any())


def rescue(problem: Problem, diverged: Solution | None, bounds: Bounds) -> Rescue:
    """Penalise only the diverging directions if they can be found, and else every coefficient.

    ``diverged`` is None if there were too few rows to try a fit. Unlike ``problem.bounds``,
    ``bounds`` leave the aliased columns free.
    """
    spec, sd = problem.spec, trimmed_moments(problem.rows)[0].sd
    units = _units(problem, spec, sd)
    if diverged is not None and (found := _penalise_diverging(problem, diverged, sd)):
        return found
    # Under a ridge, aliased columns share their effect; constant ones have none.
    bounds = bounds.hold(bounds.free & per_parameter(spec, sd == 0))
    ridge = problem.penalty._replace(l2=RESCUE_ALPHA * units**2)
    problem, solution = _solve(
        replace(problem, penalty=ridge, bounds=bounds), len(spec.nominal) > 0
    )
    if diverged is None:
        return Rescue(problem, solution, np.nan, np.arange(0), _all_penalised(problem))
    drift = diverged.x if diverged.drift is None else diverged.drift
    columns = _fastest_columns(spec, np.abs(drift) * units)
    return Rescue(problem, solution, _infimum(problem, solution), columns, _all_penalised(problem))


def _penalise_diverging(problem: Problem, diverged: Solution, sd: Array) -> Rescue | None:
    """Put a ridge on the pivots alone, or return None if that leaves no finite optimum."""
    spec, units, directions = problem.spec, _units(problem, problem.spec, sd), None
    if problem.lbfgs:
        assert diverged.drift is not None
        speeds = np.abs(diverged.drift) * units
        pivots = np.isin(np.arange(len(units)), diverging_columns(speeds))
    else:
        pivots, directions = _flat_directions(problem, diverged.x, units)
    if not (pivots & (units > 0)).any() or pivots[problem.bounds.free].all():
        return None
    crossing = _crosses(problem, diverged.x)
    ridge = problem.penalty._replace(l2=RESCUE_ALPHA * pivots * units**2, partial=True)
    penalised, solution = _solve(replace(problem, penalty=ridge), crossing)
    if solution.status != "converged":
        return None
    if directions is None:
        loss, columns = _infimum(penalised, solution), _fastest_columns(spec, speeds)
        return Rescue(penalised, solution, loss, columns, _all_penalised(penalised))

    shares = np.abs(directions) * units[:, None]
    columns = _fastest_columns(spec, np.nan_to_num(shares / shares.max(axis=0)).max(axis=1))
    diverging = _as_effects(problem, diverged.x, directions, sd)
    if crossing or spec.split(directions).scale.any():
        # The fit diverges along a curve, so all that is known is which effects take part.
        marked = spec.marked_effects(problem.bounds.free & (ridge.l2 > 0))
        diverging = _generic(diverging.any(axis=1) | marked)[:, None]
    else:
        # Under the ridge, the separated rows still bias the other estimates slightly. Going back
        # from the limit along the directions, until the pivots have the ridge's values, does not.
        x = diverged.x + directions[:, : pivots.sum()] @ (solution.x - diverged.x)[pivots]
        loss, within = problem.objective.gradient(x)[0], (x == problem.bounds.clip(x)).all()
        # The limit may lie so far out that the way back is lost in rounding.
        if within and diverged.hessian and loss < 1.05 * solution.loss + RESCUE_ALPHA:
            hessian = _made_definite(diverged.hessian, pivots & (units == 0))
            solution = solution._replace(x=x, loss=loss, hessian=hessian)
            return Rescue(penalised, solution, min(diverged.loss, loss), columns, diverging)
    return Rescue(penalised, solution, _infimum(penalised, solution), columns, diverging)


def _units(problem: Problem, spec: Specification, sd: Array) -> Array:
    """Return the factor that standardises each parameter, and 0 for the cutpoints."""
    units = spec.for_columns(sd / problem.unit, sd[spec.nominal], sd[spec.scale])
    if spec.learn_scale:
        units[-1] = 1
    return units


def _fastest_columns(spec: Specification, speeds: Array) -> Array:
    """Return the diverging columns, given how fast each standardised parameter diverges."""
    by_column = np.zeros(1 + spec.n_features)  # the first entry collects the cutpoints
    np.maximum.at(by_column, per_parameter(spec, 1 + np.arange(spec.n_features)), speeds)
    return diverging_columns(by_column[1:])


def _all_penalised(problem: Problem) -> Array:
    """Return a direction in which the cutpoints and all effects under the ridge diverge."""
    marked = problem.bounds.free & (problem.penalty.l2 > 0)
    marked[problem.spec.layout["cutpoints"]] = True
    return _generic(problem.spec.marked_effects(marked))[:, None]


def _as_effects(problem: Problem, x: Array, directions: Array, sd: Array) -> Array:
    """Express directions of the solver's parameters at x in terms of ``effects.flat()``."""
    spec = problem.spec
    # The scale effects only stretch the directions, and in the limit they may overflow.
    x = np.where(spec.layout.fill(False, scale=True), 0, x)
    pushed = Coordinates(spec, problem.rows.centre, problem.origin).push(x, directions)
    return _without_rounding(pushed, _units(problem, spec.free_cutpoints(), sd), problem.unit)


def _flat_directions(problem: Problem, x: Array, units: Array) -> tuple[Array, Array]:
    """Return a mask of the pivots, and a basis of the directions that move no finite end.

    Each direction is 1 at its own pivot and 0 at the others.
    """
    # Newton's method stops on the mean loss, so with more rows it leaves each a larger slope.
    link = FiniteEnds(problem.spec.link, max(NEGLIGIBLE_SLOPE, 1e-11 * problem.rows.shape[0]))
    gram = replace(problem, spec=problem.spec._replace(link=link)).objective.curvature(x)[2]
    n_band, free = gram.band.shape[1], problem.bounds.free & ~problem.bounds.are_active(x)
    index = np.flatnonzero(free[n_band:])
    # Each end depends on one cutpoint, so their block is diagonal: take its Schur complement.
    unused = gram.band[0] == 0
    border, corner = gram.border[:, index], gram.corner[index][:, index]
    lift = border / np.where(unused, 1, gram.band[0])[:, None]
    dependent, vectors = null_space(corner - border.T @ lift, np.sqrt(np.diag(corner)))
    pivots, directions = np.zeros(len(x), dtype=bool), np.zeros((len(x), vectors.shape[1]))
    pivots[n_band + index] = dependent
    directions[n_band + index], directions[:n_band] = vectors, -lift @ vectors
    if unused.any():  # one direction stands for all such cutpoints, which may be many
        directions = np.column_stack([directions, _generic(np.pad(unused, (0, len(x) - n_band)))])
    return pivots, _without_rounding(directions, units, problem.unit)


def _generic(marked: Array) -> Array:
    """Return a random direction in the marked entries, which moves every contrast of them."""
    return marked * np.random.default_rng(0).uniform(1, 2, len(marked))


def _without_rounding(directions: Array, units: Array, noise: float) -> Array:
    """Zero the entries that are rounding error beside the rest of their direction.

    The cutpoints, whose ``units`` are 0, are measured against the scale of the ``noise``.
    """
    sizes = np.abs(directions) * np.where(units > 0, units, 1 / noise)[:, None]
    return np.where(sizes > 1e-7 * sizes.max(axis=0), directions, 0.0)


def _made_definite(hessian: Hessian, unused: Array) -> Hessian:
    """Add the ridge's curvature to the cutpoints that are no row's finite end."""
    band = hessian.band + np.array([[RESCUE_ALPHA], [0]]) * (hessian.band[0] < 1e-13)
    corner = hessian.corner + np.diag(RESCUE_ALPHA * unused[band.shape[1] :])
    return hessian._replace(band=band, corner=corner)


def _crosses(problem: Problem, x: Array) -> bool:
    """Tell whether the likelihood gains from nominal effects that reverse some cutpoints."""
    if not len(problem.spec.nominal):
        return False
    return bool(problem.rows.mean(partial(_count_crossed, problem.spec, problem.spec.effects(x))))


def _count_crossed(spec: Specification, effects: Effects, block: Block) -> int:
    gaps = np.diff(spec.row_cutpoints(effects, block.X))
    return int(np.count_nonzero(gaps < -RUNAWAY_CROSSING))


def _solve(problem: Problem, barrier: bool) -> tuple[Problem, Solution]:
    """Solve, if need be with a barrier that keeps the cutpoints in order.

    As in an interior-point method, its weight falls in stages: from a small one, Newton's steps
    would be very short.
    """
    if not barrier:
        return problem, problem.solve()
    solution = replace(problem, barrier=1.0).solve()
    for weight in np.geomspace(0.1, RESCUE_ALPHA, 4):
        last = replace(problem, barrier=weight)
        solution = last.descend(solution.x)
    return last, solution._replace(loss=problem.objective.gradient(solution.x)[0])


def _infimum(problem: Problem, solution: Solution) -> float:
    """Return the loss that is approached as the ridge and the barrier fade."""
    plain, x, least = replace(problem, barrier=0.0).objective, solution.x, solution.loss
    for factor in np.geomspace(0.1, 1e-7, 7) if problem.barrier else (1e-3, 1e-7):
        ridge = problem.penalty._replace(l2=factor * problem.penalty.l2, partial=False)
        x = replace(problem, penalty=ridge, barrier=factor * problem.barrier).descend(x).x
        least = np.fmin(least, plain.gradient(x)[0])
    return least
