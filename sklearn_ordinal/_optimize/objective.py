"""What a solver sees of a problem, and what it gives back."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import numpy as np

from .._utils.types import Array
from .hessian import Hessian

Status = Literal["converged", "diverged", "unfinished"]


class Objective(Protocol):
    """A mean loss. Where the parameters are not allowed, the loss is not finite."""

    def gradient(self, x: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""

    def curvature(self, x: Array) -> tuple[float, Array, Hessian]:
        """Return the loss, its gradient and its Hessian."""

    def moves(self, x: Array, step: Array, by: float) -> bool:
        """Tell whether the step changes the score of any row by more than this."""


class Penalty(NamedTuple):
    """``l2 / 2 * x**2 + l1 * |x|``, with both strengths given for each parameter.

    A ``partial`` one leaves out some coefficients, which may then diverge.
    """

    l2: Array
    l1: Array
    partial: bool = False

    def __call__(self, x: Array) -> float:
        return float(0.5 * x.dot(self.l2 * x) + self.l1.dot(np.abs(x)))

    @property
    def coercive(self) -> bool:
        """Tell whether the penalty ensures a finite optimum."""
        return bool(self.l2.any() or self.l1.any()) and not self.partial


class Controls(NamedTuple):
    """When to stop, and a callback that gets each iteration's loss."""

    tol: float
    max_iter: int
    report: Callable[[float], object] = float


class Solution(NamedTuple):
    """Where a solver ended.

    Attributes
    ----------
    loss : the mean loss at x, without the penalty.
    status : "diverged" if the loss stopped falling while the parameters kept growing.
    hessian : that of the unpenalised loss, if the solver used one.
    drift : the direction in which the parameters of a diverging fit grew.
    """

    x: Array
    loss: float
    n_iter: int
    status: Status
    hessian: Hessian | None = None
    drift: Array | None = None
