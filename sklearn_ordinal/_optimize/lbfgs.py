"""scipy's L-BFGS, for problems too wide for a Hessian, with an optional L1 penalty."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from .._utils.types import Array
from .objective import Controls
from .parameters import Bounds

Function = Callable[[Array], tuple[float, Array]]

# Below this gradient the loss changes too little for a line search to see.
RESOLUTION = 1e-6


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
        options={
            "gtol": controls.tol,
            "ftol": 0,
            "maxiter": controls.max_iter,
            "maxls": 50,
        },
    )
    slope = np.clip(result.jac, result.x - bounds.upper, result.x - bounds.lower)
    converged = np.abs(slope).max() <= max(controls.tol, RESOLUTION)
    return result.x, result.nit, bool(converged and np.isfinite(result.fun))
