"""A separated cumulative-link fit: where it diverges, its limit, and a finite stand-in.

Under separation the ends of some rows' intervals run to infinity, while the likelihood
rises to a supremum. The directions that move none of the other ends are the diverging
ones. Whatever is constant along them has an ordinary estimate and standard error: those
of the limit, in which the infinite ends drop out. A ridge on one parameter for each
direction keeps the stored model finite.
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
from .columns import moments, null_space
from .coordinates import Coordinates
from .problem import Problem, _per_parameter
from .separation import RESCUE_ALPHA, diverging_columns

# An end counts as infinite where the loss's slope by it is below this.
NEGLIGIBLE_SLOPE = 1e-5
# Cutpoints that cross by more than this are running apart.
RUNAWAY_CROSSING = 8.0
# A fit that has not converged is running away once a standard deviation of some column
# changes the logarithm of the noise's scale by this much.
RUNAWAY_LOG_SCALE = 2.0


class SeparatedFit(NamedTuple):
    """The outcome of a separated fit.

    Attributes
    ----------
    problem, solution : the penalised problem, and the finite estimates.
    directions : a basis of the diverging directions, (n_parameters, r). None if they are
        not known one by one; the parameters under the ridge then count as diverging.
    straight : whether the fit diverges along straight lines, and not along curves.
    loss : the infimum of the mean loss.
    """

    problem: Problem
    solution: Solution
    directions: Array | None
    straight: bool
    loss: float


class FiniteEnds(Link):
    """In place of a link, makes the Hessian a Gram matrix of the finite ends' gradients."""

    def __init__(self, link: Link, threshold: float) -> None:
        self.link, self.threshold = link, threshold

    def terms(self, upper: Array, lower: Array, width: Array) -> Terms:
        _, *slopes = self.link.gradient(upper, lower, width)
        at_upper, at_lower = (1.0 * (slope > self.threshold) for slope in slopes)
        zero = np.zeros(len(upper))
        return Terms(zero, zero, zero, at_upper, at_lower, zero)


def penalise_diverging(problem: Problem, diverged: Solution, units: Array) -> SeparatedFit | None:
    """Penalise only what diverges, or return None if that leaves no finite optimum.

    ``units`` standardises each parameter, and is 0 for the cutpoints.
    """
    directions = None
    if problem.lbfgs:
        assert diverged.drift is not None
        pivots = np.isin(np.arange(len(units)), diverging_columns(np.abs(diverged.drift) * units))
    else:
        pivots, directions = _flat_directions(problem, diverged.x, units)
    if not (pivots & (units > 0)).any() or pivots[problem.bounds.free].all():
        return None
    crossing = _crosses(problem, diverged.x)
    ridge = problem.penalty._replace(l2=RESCUE_ALPHA * pivots * units**2, partial=True)
    penalised, solution = _solve(replace(problem, penalty=ridge), crossing)
    if solution.status != "converged":
        return None
    if directions is None or crossing or problem.spec.split(directions).scale.any():
        return SeparatedFit(penalised, solution, directions, False, _infimum(penalised, solution))
    # The ridge leaves the separated rows a slight say in the other estimates. Going back
    # from the limit along the directions, which are straight lines here, leaves them none.
    x = diverged.x + directions[:, : pivots.sum()] @ (solution.x - diverged.x)[pivots]
    loss = problem.objective.gradient(x)[0]
    within = np.array_equal(x, problem.bounds.clip(x))
    # The limit may lie so far out that the way back is lost in rounding.
    if not (within and diverged.hessian and loss < 1.05 * solution.loss + RESCUE_ALPHA):
        return SeparatedFit(penalised, solution, directions, True, _infimum(penalised, solution))
    hessian = _made_definite(diverged.hessian, pivots & (units == 0))
    solution = solution._replace(x=x, loss=loss, hessian=hessian)
    return SeparatedFit(penalised, solution, directions, True, min(diverged.loss, loss))


def penalise_all(problem: Problem, units: Array, *, seek_infimum: bool) -> SeparatedFit:
    """Put the ridge on every coefficient."""
    ridge = problem.penalty._replace(l2=RESCUE_ALPHA * units**2)
    penalised, solution = _solve(replace(problem, penalty=ridge), len(problem.spec.nominal) > 0)
    loss = _infimum(penalised, solution) if seek_infimum else np.nan
    return SeparatedFit(penalised, solution, None, False, loss)


def _flat_directions(problem: Problem, x: Array, units: Array) -> tuple[Array, Array]:
    """Return one parameter for each direction that moves no finite end, and a basis.

    Each direction is 1 at its own parameter and 0 at the others'.
    """
    # Newton's method stops by the mean loss, in which a row counts for less among many.
    link = FiniteEnds(problem.spec.link, max(NEGLIGIBLE_SLOPE, 1e-11 * problem.rows.shape[0]))
    gram = replace(problem, spec=problem.spec._replace(link=link)).objective.curvature(x)[2]
    n_band, free = gram.band.shape[1], problem.bounds.free & ~problem.bounds.are_active(x)
    index = np.flatnonzero(free[n_band:])
    # No end has two cutpoints, so their block is diagonal and easily eliminated.
    unused = gram.band[0] == 0
    border, corner = gram.border[:, index], gram.corner[index][:, index]
    lift = border / np.where(unused, 1, gram.band[0])[:, None]
    dependent, vectors = null_space(corner - border.T @ lift, np.sqrt(np.diag(corner)))
    pivots, directions = np.zeros(len(x), dtype=bool), np.zeros((len(x), vectors.shape[1]))
    pivots[n_band + index] = dependent
    directions[n_band + index], directions[:n_band] = vectors, -lift @ vectors
    if unused.any():  # there may be too many for a column each
        directions = np.column_stack([directions, generic(np.pad(unused, (0, len(x) - n_band)))])
    return pivots, without_rounding(directions, np.where(units > 0, units, 1 / problem.unit))


def generic(marked: Array) -> Array:
    """Return a direction that no simple contrast of the marked entries is orthogonal to."""
    return marked * np.random.default_rng(0).uniform(1, 2, len(marked))


def without_rounding(directions: Array, units: Array) -> Array:
    """Zero the entries that are rounding error beside the rest of their direction."""
    sizes = np.abs(directions) * units[:, None]
    return np.where(sizes > 1e-7 * sizes.max(axis=0), directions, 0.0)


def _made_definite(hessian: Hessian, unused: Array) -> Hessian:
    """Give the cutpoints that no finite end has some curvature, as the ridge does the rest."""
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

    It is lowered in stages. Starting with a low one, Newton's steps would crawl along it.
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


def _runs_away(problem: Problem, solution: Solution) -> bool:
    """Tell whether the likelihood has no finite maximum.

    Scale effects diverge along a curve, on which Newton's method is too slow to end.
    """
    spec = problem.spec
    if solution.status != "unfinished" or problem.penalty.coercive or spec.proportional:
        return solution.status == "diverged"
    units = np.append(moments(problem.rows).sd[spec.scale], np.ones(int(spec.learn_scale)))
    log_scale_change = spec.split(solution.x - problem.null).scale * units
    return bool((np.abs(log_scale_change) > RUNAWAY_LOG_SCALE).any())


def _units(problem: Problem, spec: Specification, sd: Array) -> Array:
    """Return the factor that standardises each parameter, and 0 for the cutpoints."""
    units = spec.for_columns(sd / problem.unit, sd[spec.nominal], sd[spec.scale])
    if spec.learn_scale:
        units[-1] = 1
    return units


def _rescue(problem: Problem, diverged: Solution | None, bounds: Bounds, sd: Array) -> SeparatedFit:
    """Penalise the diverging directions alone if they can be told apart, and else all."""
    units = _units(problem, problem.spec, sd)
    if diverged is not None and (rescued := penalise_diverging(problem, diverged, units)):
        return rescued
    # Under a ridge, aliased columns share their effect; constant ones have none.
    whole = replace(
        problem, bounds=bounds.hold(bounds.free & _per_parameter(problem.spec, sd == 0))
    )
    return penalise_all(whole, units, seek_infimum=diverged is not None)


def _separating_columns(
    spec: Specification, diverged: Solution | None, rescued: SeparatedFit, sd: Array
) -> Array:
    """Return the columns whose coefficients diverge under separation, fastest first."""
    if diverged is None:
        return np.arange(0)
    units = _units(rescued.problem, spec, sd)
    drift = np.abs(diverged.x if diverged.drift is None else diverged.drift) * units
    if rescued.directions is not None:
        shares = np.abs(rescued.directions) * units[:, None]
        drift = np.nan_to_num(shares / shares.max(axis=0)).max(axis=1)
    owners = _per_parameter(spec, 1 + np.arange(spec.n_features))
    by_column = np.zeros(1 + spec.n_features)
    np.maximum.at(by_column, owners, drift)
    return diverging_columns(by_column[1:])


def _diverging(
    rescued: SeparatedFit, diverged: Solution | None, coordinates: Coordinates, sd: Array
) -> Array:
    """Return the diverging directions in terms of ``effects.flat()``."""
    problem, spec = rescued.problem, rescued.problem.spec
    marked = problem.bounds.free & (problem.penalty.l2 > 0)
    if rescued.directions is None or diverged is None:
        marked[spec.layout["cutpoints"]] = True
        return generic(spec.marked_effects(marked))[:, None]
    # The scale effects only stretch the directions, and in the limit they may overflow.
    x = np.where(spec.layout.fill(False, scale=True), 0, diverged.x)
    units = _units(problem, spec.free_cutpoints(), sd)
    units[units == 0] = 1 / problem.unit
    directions = without_rounding(coordinates.push(x, rescued.directions), units)
    if rescued.straight:
        return directions
    return generic(directions.any(axis=1) | spec.marked_effects(marked))[:, None]
