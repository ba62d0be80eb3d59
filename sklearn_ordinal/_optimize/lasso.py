"""The exact minimum of a quadratic plus an L1 penalty, by an active-set method."""

import numpy as np
from scipy import linalg

from .._utils.types import Array


def lasso_point(hessian: Array, gradient: Array, x: Array, l1: Array) -> Array:
    """Return the z that minimises ``g'(z - x) + (z - x)'H(z - x) / 2 + l1'|z|``."""
    z = x.copy()
    signs = np.sign(z)
    active = (z != 0) | (l1 == 0)
    for _ in range(20 * len(x) + 100):  # a guard against cycling on rounding errors
        slope = gradient + hessian @ (z - x)
        move = np.zeros_like(z)
        if active.any():
            root = linalg.cho_factor(hessian[active][:, active], check_finite=False)
            move[active] = -linalg.cho_solve(root, (slope + l1 * signs)[active])
        crossing = np.flatnonzero((l1 > 0) & (signs * (z + move) < 0))
        if len(crossing):
            # Go as far as the signs hold, and let the first to reach zero stay there.
            shares = -z[crossing] / move[crossing]
            first = crossing[shares.argmin()]
            z += shares.min() * move
            z[first], signs[first], active[first] = 0, 0, False
            continue
        z += move
        slope = gradient + hessian @ (z - x)
        excess = np.where(active, 0, np.abs(slope) - l1)
        worst = excess.argmax()
        if excess[worst] <= 1e-12:
            break
        signs[worst], active[worst] = -np.sign(slope[worst]), True
    return z
