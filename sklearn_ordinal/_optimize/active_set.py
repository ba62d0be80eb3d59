"""The exact minimum of a quadratic with an L1 penalty and bounds, by an active-set method."""

import numpy as np
from scipy import linalg

from .._utils.types import Array
from .parameters import Bounds

# A parameter enters the active set only if its slope exceeds this. It is ten times the damping of
# the Hessian, so that a column never enters beside those of which it is a linear combination.
MIN_SLOPE = 1e-9


def quadratic_minimum(
    hessian: Array, gradient: Array, x: Array, l1: Array, bounds: Bounds
) -> Array:
    """Minimise ``g'(z - x) + (z - x)'H(z - x) / 2 + l1'|z|`` over z within the bounds.

    The parameters that move solve a linear system. The others wait on a bound, or on the
    penalty's kink at 0, until their slope says that they should leave it.
    """
    z = x.copy()
    signs = np.sign(z)
    moving = ((z != 0) | (l1 == 0)) & ~bounds.are_active(z)
    for _ in range(20 * len(x) + 100):  # a guard against cycling on rounding errors
        slope = gradient + hessian @ (z - x)
        move = np.zeros_like(z)
        if moving.any():
            root = linalg.cho_factor(hessian[moving][:, moving], check_finite=False)
            move[moving] = -linalg.cho_solve(root, (slope + l1 * signs)[moving])
        allowed = bounds.clip(np.where((l1 > 0) & (signs * (z + move) < 0), 0, z + move))
        blocked = np.flatnonzero(moving & (allowed != z + move))
        if len(blocked):
            # Go until the first one meets its bound or its kink, and leave it there.
            shares = (allowed - z)[blocked] / move[blocked]
            first = blocked[shares.argmin()]
            z += shares.min() * move
            z[first], moving[first] = allowed[first], False
            continue
        z += move
        slope = gradient + hessian @ (z - x)
        # Along the first axis: a step up, and a step down.
        new_signs = np.array([np.where(z < 0, -1, 1), np.where(z > 0, 1, -1)])
        possible = np.array([z < bounds.upper, z > bounds.lower]) & ~moving
        gains = np.where(possible, (slope + l1 * new_signs) * [[-1], [1]], 0)
        if gains.max(initial=0) <= MIN_SLOPE:
            break
        way, best = np.unravel_index(gains.argmax(), gains.shape)
        signs[best], moving[best] = new_signs[way, best], True
    return z
