"""Fitting the linear cumulative-link model: from the user's terms to a problem and back."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._models.effects import Effects, Specification
from .._optimize.hessian import Factor
from .._optimize.objective import Controls, Penalty, Solution
from .._optimize.parameters import Bounds
from .._utils.types import Array
from .columns import find_aliased, moments
from .coordinates import Coordinates
from .divergence import rescue, runs_away
from .problem import Problem, per_parameter


class CumulativeFit(NamedTuple):
    """A fitted model.

    Attributes
    ----------
    aliased : for each column, whether the others determine it.
    estimated : for each parameter, whether it was free, off its bounds and not shrunk to 0.
    separated : the columns that made a rescue necessary, or None if there was none.
    root, band : the covariance of ``effects.flat()`` is ``root @ root.T``, plus the
        inverse of the tridiagonal ``band`` among the cutpoints. None if unknown.
    diverging : the directions of ``effects.flat()`` in which a separated fit diverges, as
        columns; None without separation. See `rests_on`.
    supremum : the log-likelihood, or under separation its limit. NaN if there are as many
        columns as rows.
    problem : what the solution solves, the ridge against separation included.
    """

    effects: Effects
    solution: Solution
    aliased: Array
    estimated: Array
    separated: Array | None
    root: Array | None
    band: Array | None
    diverging: Array | None
    supremum: float
    problem: Problem


def fit_cumulative(
    rows: Rows,
    spec: Specification,
    totals: Array,
    *,
    alpha: float,
    l1_ratio: float,
    wide: bool,
    controls: Controls,
    warm: Effects | None = None,
    held: Mapping[int, float] | None = None,
    monotonic: Array | None = None,
) -> CumulativeFit:
    """Maximise the penalised likelihood, by L-BFGS if ``wide``, else Newton's method.

    ``held`` fixes entries of ``effects.flat()``, other than cutpoints, by their position.
    ``monotonic`` has a sign for each column, which its effects must have, or 0.
    """
    signs = np.zeros(spec.n_features) if monotonic is None else monotonic
    bounds = _bounds(spec, signs, held or {})
    penalised = per_parameter(spec, np.ones(spec.n_features))
    penalty = Penalty(alpha * (1 - l1_ratio) * penalised, alpha * l1_ratio * penalised)
    aliased, redundant = _aliasing(rows, spec, bounds.free, signs != 0, wide)
    coordinates = Coordinates(spec, rows.centre, _origin(rows, spec, bounds))
    identified = bounds if alpha else bounds.hold(redundant)
    problem = Problem(rows, spec, totals, penalty, identified, coordinates.origin, controls, wide)

    solution = None
    if alpha or spec.n_features < rows.shape[0]:
        start = None if warm is None else identified.clip(coordinates.from_effects(warm))
        solution = problem.solve(start)
    if solution is None or runs_away(problem, solution):
        problem, solution, least_loss, separated, diverging = rescue(problem, solution, bounds)
    else:
        least_loss, separated, diverging = solution.loss, None, None

    if not np.isfinite(solution.loss):
        raise ValueError(
            "The likelihood overflows at the starting point. Rescale the columns of X "
            "that hold huge values, and bring fixed cutpoints closer together."
        )
    effects, on_bound = coordinates.to_effects(solution.x), problem.bounds.are_active(solution.x)
    estimated = problem.bounds.free & ~on_bound & ((solution.x != 0) | (penalty.l1 == 0))
    root, band = _covariance(problem, coordinates, solution, estimated)
    return CumulativeFit(
        effects,
        solution,
        aliased & ~((signs != 0) & (effects.coef != 0)),
        estimated & ~redundant,
        separated,
        root,
        band,
        diverging,
        float(-least_loss * totals.sum()),
        problem,
    )


def _bounds(spec: Specification, signs: Array, held: Mapping[int, float]) -> Bounds:
    """Return the bounds set by the signs, the held effects, the nominal columns and an offset."""
    by_parameter = spec.for_columns(signs, signs[spec.nominal], np.zeros(len(spec.scale)))
    bounds = Bounds(np.where(by_parameter > 0, 0, -np.inf), np.where(by_parameter < 0, 0, np.inf))
    # A nominal column has no common effect.
    values = np.full(spec.size, np.nan)
    spec.layout.block(values, "coef")[spec.nominal] = 0
    if spec.offset is not None:
        spec.layout.block(values, "coef")[spec.offset] = 1
    if held:
        flat = np.full(spec.free_cutpoints().size, np.nan)
        flat[list(held)] = list(held.values())
        _, coef, nominal, scale = spec.free_cutpoints().split(flat)
        by_column = [spec.structure.nearest(spec.structure.offset + g) for g in nominal.T]
        given = np.concatenate([values[spec.layout["cutpoints"]], coef, *by_column, scale])
        values = np.where(np.isnan(values), given, values)
    return bounds.hold(~np.isnan(values), values)


def _aliasing(
    rows: Rows, spec: Specification, free: Array, constrained: Array, wide: bool
) -> tuple[Array, Array]:
    """Return the aliased columns, and the parameters that they make redundant."""
    aliased, in_scale = np.zeros(spec.n_features, dtype=bool), np.zeros(len(spec.scale), bool)
    if wide or spec.n_features >= rows.shape[0]:
        return aliased, np.zeros(spec.size, dtype=bool)
    _, has_coef, has_nominal, has_scale = spec.split(free)
    has_scale = has_scale[: len(spec.scale)]
    # Nominal columns go first: a common effect cannot stand in for theirs. Nor can a
    # constrained column stand in for another, so those go last, and stay in the fit.
    order = np.concatenate([spec.nominal[has_nominal.any(axis=0)], has_coef.nonzero()[0]])
    order = order[constrained[order].argsort(kind="stable")]
    aliased[order], in_scale[has_scale] = find_aliased(rows, [order, spec.scale[has_scale]])
    redundant = aliased & ~constrained
    return aliased, spec.for_columns(redundant, redundant[spec.nominal], in_scale)


def _origin(rows: Rows, spec: Specification, bounds: Bounds) -> Array:
    """Return the centred scale columns' values at which the solver's scale is 1."""
    if not len(spec.scale):
        return np.zeros(0)
    held = np.where(bounds.free, 0, bounds.lower)[: spec.layout["scale"].start]
    if spec.structure.fixed or held.any():
        # Fixed cutpoints and held effects are given on the scale that the user's zero has.
        return -rows.centre[spec.scale]
    return moments(rows).mean[spec.scale]


def _covariance(
    problem: Problem, coordinates: Coordinates, solution: Solution, estimated: Array
) -> tuple[Array | None, Array | None]:
    """Return ``root`` and ``band`` of `CumulativeFit`, from the inverse of the information."""
    if solution.hessian is None or solution.status != "converged":
        return None, None
    factor = Factor(solution.hessian, problem.penalty.l2, estimated)
    if factor.damping:
        return None, None
    total = problem.totals.sum()
    root = coordinates.push(solution.x, factor.inverse_root()) / np.sqrt(total)
    if not factor.n_band:
        return root, None
    return root, solution.hessian.band * total / coordinates.unit(solution.x) ** 2
