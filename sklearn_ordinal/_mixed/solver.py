"""Minimising the marginal loss, whose gradient is exact and whose Hessian is not at hand."""

from typing import NamedTuple

import numpy as np

from .._optimize.hessian import Factor, Hessian
from .._optimize.lbfgs import lbfgs
from .._optimize.newton import newton
from .._optimize.objective import Controls, Penalty
from .._optimize.parameters import Bounds
from .._utils.types import Array
from .likelihood import MarginalLikelihood

# The step of the forward differences that give the Hessian, in standard errors. The best is near
# the square root of the gradient's error, for which `MODE_TOL` stands.
DIFFERENCE = 1e-4
# A Newton step costs a gradient for each parameter. After L-BFGS one usually suffices, so this only
# bounds the cost of a fit that does not converge.
MAX_NEWTON_STEPS = 10


class Whitened(NamedTuple):
    """The loss and a ridge, as an `Objective` of z. The parameters are ``origin + basis @ z``.

    The basis makes the Hessian near the identity, so z counts standard errors: L-BFGS needs
    few steps, and one step length serves all the differences that give the Hessian.
    """

    likelihood: MarginalLikelihood
    l2: Array
    origin: Array
    basis: Array

    def parameters(self, z: Array) -> Array:
        return self.origin + self.basis @ z

    def gradient(self, z: Array, /) -> tuple[float, Array]:
        x = self.parameters(z)
        loss, gradient = self.likelihood.gradient(x)
        return loss + self.l2 @ x**2 / 2, (gradient + self.l2 * x) @ self.basis

    def curvature(self, z: Array, /) -> tuple[float, Array, Hessian]:
        loss, gradient = self.gradient(z)
        matrix = np.eye(len(z))
        for j, step in enumerate(DIFFERENCE * np.eye(len(z))):
            if not np.isfinite(loss):
                break
            beside, moved = self.gradient(z + step)
            loss = loss if np.isfinite(beside) else np.inf
            matrix[j] = (moved - gradient) / DIFFERENCE
        return loss, gradient, Hessian.full((matrix + matrix.T) / 2)

    def moves(self, x: Array, step: Array, by: float) -> bool:
        return False  # the fit without random effects has already dealt with separation


def whiten(likelihood: MarginalLikelihood, x: Array, l2: Array, free: Array) -> Whitened:
    """Return the objective over the free parameters, around a start."""
    if (mode := likelihood.mode(x)) is None:
        raise ValueError(
            "The likelihood overflows at the starting point. Rescale sample_weight and the "
            "columns of X that hold huge values, or use link='logit'."
        )
    factor = Factor(Hessian.full(likelihood.information(x, mode)), l2, free)
    return Whitened(likelihood, l2, x, factor.inverse_root())


def descend(objective: Whitened, controls: Controls) -> tuple[Array, int]:
    """Return the z that L-BFGS reaches, and its iterations."""
    # A tighter tolerance, as L-BFGS tests the gradient's largest entry, and Newton its length.
    start = np.zeros(objective.basis.shape[1])
    return lbfgs(objective.gradient, start, controls._replace(tol=controls.tol / 10))[:2]


def minimise(objective: Whitened, controls: Controls) -> tuple[Array, int, Array | None]:
    """Approach the optimum by L-BFGS, and finish by Newton's method.

    Return the parameters, the iterations, and a root of the inverse Hessian if it has converged.
    """
    near, n_iter = descend(objective, controls)
    if n_iter >= controls.max_iter:
        return objective.parameters(near), n_iter, None
    zero, free = np.zeros(len(near)), np.ones(len(near), dtype=bool)
    controls = controls._replace(max_iter=min(controls.max_iter - n_iter, MAX_NEWTON_STEPS))
    found = newton(objective, near, Penalty(zero, zero), Bounds.holding(~free), controls)
    root = None
    if found.status == "converged" and found.hessian:
        root = objective.basis @ Factor(found.hessian, zero, free).inverse_root()
    return objective.parameters(found.x), n_iter + found.n_iter, root
