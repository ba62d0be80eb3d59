"""scipy's L-BFGS, with an optional L1 penalty, or preconditioned by a Hessian."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg, optimize

from .._utils.types import Array
from .objective import Controls
from .parameters import Bounds

Function = Callable[[Array], tuple[float, Array]]

# At this gradient and a curvature of 1 a step gains 5e-13, which a line search can barely tell from
# rounding error.
RESOLUTION = 1e-6
# Iterations before the preconditioner is renewed. A convention: fewer cost more Hessians, and more
# leave it out of date.
ROUND = 25


def lbfgs(
    function: Function,
    start: Array,
    controls: Controls,
    l1: Array | None = None,
    bounds: Bounds | None = None,
) -> tuple[Array, int, bool]:
    """Minimise ``function(u) + l1'|u|`` within the bounds, where u has a curvature near 1.

    Returns the point, the number of iterations, and whether the gradient met ``tol``.
    """
    bounds = bounds or Bounds.holding(np.zeros(len(start), dtype=bool))
    if l1 is None or not l1.any():
        return _minimise(function, bounds.clip(start), controls, bounds)
    # Each penalised entry becomes a difference of two that are bounded at 0, so the
    # penalty is smooth and zeros are exact.
    index, size = np.flatnonzero(l1), len(start)
    costs = np.append(l1, l1[index])

    def join(parts: Array) -> Array:
        u = parts[:size].copy()
        u[index] -= parts[size:]
        return u

    def smooth(parts: Array) -> tuple[float, Array]:
        value, gradient = function(join(parts))
        return value + costs @ parts, np.append(gradient, -gradient[index]) + costs

    floor = np.where(costs > 0, 0, -np.inf)
    box = Bounds(
        np.maximum(np.append(bounds.lower, -bounds.upper[index]), floor),
        np.maximum(np.append(bounds.upper, -bounds.lower[index]), floor),
    )
    parts = box.clip(np.append(start, -start[index]))
    parts, n_iter, converged = _minimise(smooth, parts, controls, box)
    return join(parts), n_iter, converged


def _minimise(
    function: Function, start: Array, controls: Controls, bounds: Bounds
) -> tuple[Array, int, bool]:
    worst = -np.inf

    def finite(u: Array) -> tuple[float, Array]:
        nonlocal worst
        value, gradient = function(u)
        if np.isfinite(value) and np.isfinite(gradient).all():
            worst = max(worst, value)
            return value, gradient
        # scipy stops at an infinite value, but backs off from a high one.
        return abs(worst) + 1, np.zeros_like(u)

    result = optimize.minimize(
        finite,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(*bounds) if np.isfinite(bounds).any() else None,
        callback=lambda intermediate_result: controls.report(intermediate_result.fun),
        options={"gtol": controls.tol, "ftol": 0, "maxiter": controls.max_iter, "maxls": 50},
    )
    slope = np.clip(result.jac, result.x - bounds.upper, result.x - bounds.lower)
    converged = np.abs(slope).max() <= max(controls.tol, RESOLUTION)
    return result.x, result.nit, bool(converged and np.isfinite(result.fun))


def preconditioned_lbfgs(
    function: Function, hessian: Callable[[Array], Array], x: Array, controls: Controls
) -> tuple[Array, int, bool]:
    """Run L-BFGS in a basis that whitens the Hessian, renewed each round; returns as `lbfgs`."""
    n_iter, converged, used = 0, False, 1
    while used and not converged and n_iter < controls.max_iter:
        basis = _whitening(hessian(x))
        most = min(ROUND, controls.max_iter - n_iter)
        budget = Controls(max(controls.tol, RESOLUTION), most, controls.report)
        u, used, converged = lbfgs(partial(_in_basis, function, x, basis), np.zeros(len(x)), budget)
        x, n_iter = x + basis @ u, n_iter + max(used, 1)
    if converged and controls.tol < RESOLUTION:
        x = _polish(function, x, _whitening(hessian(x)), controls.tol)
    return x, n_iter, converged


def _in_basis(function: Function, x: Array, basis: Array, u: Array) -> tuple[float, Array]:
    value, gradient = function(x + basis @ u)
    return value, gradient @ basis


def _polish(function: Function, x: Array, basis: Array, tol: float) -> Array:
    """Take Newton's steps for as long as they shrink the gradient.

    L-BFGS compares losses, which rounding blurs long before it blurs gradients.
    """
    slope = function(x)[1] @ basis
    for _ in range(10):
        trial = x - basis @ slope
        if np.abs(slope).max() <= tol:
            return trial
        before, slope = slope, function(trial)[1] @ basis
        if not slope @ slope < before @ before:
            break
        x = trial
    return x


def _whitening(hessian: Array) -> Array:
    """Return a basis in which the curvature is about 1, also near a saddle."""
    values, vectors = linalg.eigh(hessian, driver="evd")
    return vectors / np.sqrt(np.abs(values) + 1e-10)
