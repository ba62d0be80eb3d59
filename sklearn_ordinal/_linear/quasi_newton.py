"""The proportional model on very wide X: coordinates in which L-BFGS is quick."""

from functools import partial

import numpy as np

from .._optimize.lbfgs import lbfgs
from .._optimize.objective import Controls, Penalty, Solution
from .._optimize.parameters import Bounds
from .._utils.types import Array
from .columns import Moments
from .proportional import ProportionalLikelihood
from .separation import one_sided_columns, probe_divergence

# A typical second derivative of the loss by the latent score, which scales the first steps. For
# the logit its mean is at most 1/4 with two levels, and nears 1/3 with many.
CURVATURE = 0.3


def fit_lbfgs(
    objective: ProportionalLikelihood,
    x: Array,
    penalty: Penalty,
    bounds: Bounds,
    columns: Moments,
    shares: Array,
    controls: Controls,
) -> Solution:
    """Minimise over the shift, the log-gaps, and the standardised coefficients.

    Log-gaps keep the cutpoints in order. ``shares`` holds each level's share of rows.
    """
    # Newton's last step squares its error. L-BFGS has none, so it needs a tighter tolerance.
    controls = controls._replace(tol=controls.tol / 10)
    structure = objective.structure
    size = structure.size
    # L-BFGS works on u = v / unit, for which the Hessian's diagonal is near 1.
    by_gap = np.bincount(structure.ties, shares[1:-1][: len(structure.ties)])
    by_coef = np.where(columns.sd > 0, CURVATURE * columns.sd**2 + penalty.l2[size:], np.inf)
    by_coef[~bounds.free[size:]] = 1
    unit = 1 / np.sqrt(np.concatenate([[CURVATURE], by_gap + 1e-6, by_coef]))

    # Cutpoints have no bounds, and a constant column's free coefficient is 0 whatever u is.
    box = Bounds(*(side / np.where(unit > 0, unit, 1) for side in bounds))

    # The shift is a mean of the cutpoints, weighted by the rows beside each. That makes it nearly
    # uncorrelated with the gaps. ``lift`` is each gap's effect on that mean.
    above = (1 - np.cumsum(shares[:-1] + shares[1:]) / (2 - shares[0] - shares[-1]))[:-1]
    lift = np.bincount(structure.ties, above[: len(structure.ties)])

    def point(u: Array) -> Array:
        """Return the objective's parameters."""
        v = u * unit
        v[1:size] = np.exp(v[1:size])
        v[0] += columns.mean @ v[size:] - lift @ v[1:size]
        v[:size] = structure.from_gaps(v[:size])
        return v

    def function(l2: Array, u: Array) -> tuple[float, Array]:
        """Return the loss with its ridge, and the gradient by u: the chain rule for `point`."""
        x = point(u)
        loss, gradient = objective.gradient(x)
        gradient = gradient + l2 * x
        gradient[:size] = structure.gap_gradient(gradient[:size])
        gradient[size:] += gradient[0] * columns.mean
        gradient[1:size] -= gradient[0] * lift
        gradient[1:size] *= structure.to_gaps(x[:size])[1:]
        return loss + 0.5 * (l2 * x) @ x, gradient * unit

    def solve(x: Array, ridge: float, controls: Controls) -> Solution:
        l2 = penalty.l2 + ridge * np.append(np.zeros(size), columns.sd**2)
        # The inverse of `point`.
        v = np.concatenate([structure.to_gaps(x[:size]), x[size:]])
        v[0] -= columns.mean @ v[size:] - lift @ v[1:size]
        v[1:size] = np.log(v[1:size])
        start = np.divide(v, unit, out=np.zeros_like(v), where=unit > 0)
        u, n_iter, converged = lbfgs(partial(function, l2), start, controls, penalty.l1 * unit, box)
        x = point(u)
        loss, _ = objective.gradient(x)
        return Solution(x, loss, n_iter, "converged" if converged else "unfinished")

    if penalty.coercive:
        return solve(x, 0.0, controls)
    # An unpenalised column that separates the labels by itself diverges, unless a bound stops it.
    ways = np.append(np.zeros(size), one_sided_columns(objective.rows, len(shares)))
    unbounded = np.isinf(np.where(ways > 0, bounds.upper, bounds.lower))
    lone = (ways != 0) & unbounded & (unit > 0) & (penalty.l2 == 0)
    if lone.any():
        return Solution(x, np.nan, 0, "diverged", drift=lone * ways * unit)
    return probe_divergence(solve, objective, x, controls)
