"""L-BFGS in a basis that a Hessian provides, for problems that are not convex."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from .._utils.types import Array
from .lbfgs import RESOLUTION, Function, lbfgs
from .objective import Controls

# Iterations before the basis is renewed.
ROUND = 25


def preconditioned_lbfgs(
    function: Function,
    hessian: Callable[[Array], Array],
    x: Array,
    controls: Controls,
) -> tuple[Array, int, bool]:
    """Run L-BFGS in a basis that is renewed now and then; returns as `lbfgs` does."""
    n_iter, converged, used = 0, False, 1
    while used and not converged and n_iter < controls.max_iter:
        basis = _whitening(hessian(x))
        budget = Controls(
            max(controls.tol, RESOLUTION),
            min(ROUND, controls.max_iter - n_iter),
            controls.report,
        )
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
