"""Newton's method with step halving, and a cheaper way to get near the optimum."""

from math import sqrt

import numpy as np

from .._utils.types import Array
from .active_set import quadratic_minimum
from .hessian import Factor, Hessian
from .objective import Controls, Objective, Penalty, Solution
from .parameters import Bounds

# Below this decrement a step gains under 1e-12, near the rounding error of a sum over many rows,
# and the loss counts as flat. If the parameters still move after four such steps, they diverge.
FLAT = 1e-6
# The last step may change no row's score by more than this, which a separated fit never achieves.
# The Hessian that is kept for standard errors is from before that step, so its relative error is of
# the same order.
SETTLED = 1e-4
# The same bound after `approach`. What is left then is sampling noise, whose effect on the Hessian
# averages out over the rows. A convention: a tighter bound would cost a second Hessian.
SETTLED_AFTER_APPROACH = 2e-3
# Added to a unit diagonal, so that an active set with aliased columns has a Cholesky factor. Its
# root is well above the least pivot that `Factor` accepts.
ACTIVE_SET_DAMPING = 1e-10
# The share of the predicted fall in loss that a step must achieve: the customary value.
ARMIJO = 1e-4


def newton(
    objective: Objective,
    x: Array,
    penalty: Penalty,
    bounds: Bounds,
    controls: Controls,
    settled: float = SETTLED,
) -> Solution:
    """Minimise the penalised objective within the bounds, from a start within them.

    It has converged when Newton's decrement, sqrt(g' H^-1 g), is at most ``tol``. The
    step in hand is then taken too, which leaves an error near ``tol**2``.
    """
    loss, gradient, hessian = objective.curvature(x)
    if not (np.isfinite(loss) and np.isfinite(hessian.corner).all()):
        return Solution(x, np.inf, 0, "unfinished")
    anchor, n_flat, n_iter = x, 0, 0
    while n_iter < controls.max_iter:
        n_iter += 1
        controls.report(loss)
        step, gain, damped = _direction(hessian, gradient, x, penalty, bounds)
        decrement = sqrt(max(gain, 0))
        n_flat = n_flat + 1 if decrement < FLAT else 0
        if decrement <= controls.tol or n_flat > 3:
            if not damped and (settled == np.inf or not objective.moves(x, step, settled)):
                # The gradient at the optimum is known, so the trapezoid rule gives
                # the loss there without another pass.
                final = -penalty.l1 * np.sign(x + step) - penalty.l2 * (x + step)
                loss += (gradient + final) @ step / 2
                return Solution(bounds.clip(x + step), loss, n_iter, "converged", hessian)
            if n_flat > 3 and penalty.coercive:
                return Solution(x, loss, n_iter, "converged", hessian)
            if n_flat > 3:
                return Solution(x, loss, n_iter, "diverged", hessian, x - anchor)
        if not n_flat:
            anchor = x
        accepted = _halve(objective, penalty, x, step, loss, gain)
        if accepted is None:
            break
        x, (loss, gradient, hessian) = accepted
    return Solution(x, loss, n_iter, "unfinished", hessian)


def _halve(
    objective: Objective, penalty: Penalty, x: Array, step: Array, loss: float, gain: float
) -> tuple[Array, tuple[float, Array, Hessian]] | None:
    """Halve the step until Armijo's condition holds, and return the point with its curvature."""
    before = loss + penalty(x)
    before += 1e-14 * max(before, 1)  # the rounding error of the loss
    # The full step is nearly always taken, so its Hessian is computed along with it.
    full = objective.curvature(trial := x + step)
    if full[0] + penalty(trial) <= before - ARMIJO * gain:
        return trial, full
    for share in 0.5 ** np.arange(1, 60):
        trial = x + share * step
        if objective.gradient(trial)[0] + penalty(trial) <= before - ARMIJO * share * gain:
            return trial, objective.curvature(trial)
    return None


def _direction(
    hessian: Hessian, gradient: Array, x: Array, penalty: Penalty, bounds: Bounds
) -> tuple[Array, float, bool]:
    """Return the step, the first-order fall in loss along it, and whether it is damped."""
    gradient = gradient + penalty.l2 * x
    # A parameter that the gradient presses against its bound stays there for this step.
    free = np.where(gradient > 0, x > bounds.lower, x < bounds.upper)
    bounded = free & (np.isfinite(bounds.lower) | np.isfinite(bounds.upper))
    if not (np.count_nonzero(bounded) or np.count_nonzero(penalty.l1)):
        factor = Factor(hessian, penalty.l2, free)
        step = factor.step(gradient)
        return step, -gradient @ step, factor.damping > 0
    factor = Factor(hessian, penalty.l2, free, ACTIVE_SET_DAMPING)
    index, norms = factor.index, factor.norms
    here, box = x[index] * norms, Bounds(*(side[index] * norms for side in bounds))
    l1 = penalty.l1[index] / norms
    there = quadratic_minimum(factor.schur, factor.reduce(gradient), here, l1, box)
    step = factor.expand(gradient, there - here)
    for exact in (np.zeros(len(x)), *bounds):  # land exactly on 0 or a bound, despite rounding
        at = index[there == exact[index] * norms]
        step[at] = exact[at] - x[at]
    gain = -gradient @ step - penalty.l1 @ (np.abs(x + step) - np.abs(x))
    return step, gain, factor.damping > ACTIVE_SET_DAMPING


def approach(
    objective: Objective,
    start: Solution,
    ceiling: float,
    penalty: Penalty,
    bounds: Bounds,
    controls: Controls,
) -> Array | None:
    """Improve a sample's solution on all rows, reusing the sample's Hessian.

    These steps need only gradients, so `newton` is usually left with one Hessian to
    compute. Returns None if the start's loss on all rows is above ``ceiling``.
    """
    assert start.hessian is not None
    x, best, previous = start.x, None, np.inf
    for _ in range(12):
        loss, gradient = objective.gradient(x)
        if not loss + penalty(x) < ceiling:
            return best
        controls.report(loss)
        best, ceiling = x, loss + penalty(x)
        step, gain, _ = _direction(start.hessian, gradient, x, penalty, bounds)
        decrement = sqrt(max(gain, 0))
        # Convergence is linear. Unless each step halves the decrement, a new Hessian is cheaper.
        rate = decrement / previous if previous < np.inf else 0.5
        if rate > 0.5:
            return best
        x, previous = x + step, decrement
        if 1.4 * rate * decrement < controls.tol:
            return x  # the next decrement, predicted with a margin, is within the tolerance
    return best
