"""Fitting the linear gambler: a logistic start, then preconditioned L-BFGS."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._validation import Array
from .columns import find_aliased, tame_moments
from .gambler import GamblerLoss
from .lbfgs import RESOLUTION, Function, lbfgs
from .newton import newton
from .objective import Controls, Penalty, Solution, Status
from .rows import Rows
from .separation import RESCUE_ALPHA, culprits, probe_divergence

# With more parameters, a Hessian costs more than the iterations that it saves.
MAX_PRECONDITIONED = 800
# Iterations before the preconditioner is renewed.
ROUND = 25


class GamblerFit(NamedTuple):
    """A fitted model. ``separated`` holds the columns that made a rescue necessary."""

    coef: Array
    intercept: Array
    solution: Solution
    separated: Array | None


def fit_gambler(
    rows: Rows,
    totals: Array,
    *,
    payoff: float,
    likelihood_weight: float,
    alpha: float,
    controls: Controls,
    warm: tuple[Array, Array] | None = None,
) -> GamblerFit:
    """Minimise the gambler's loss plus a ridge on the standardised coefficients."""
    columns, _ = tame_moments(rows)
    logistic = GamblerLoss(rows, columns, len(totals))
    gambler = GamblerLoss(rows, columns, len(totals) + 1, payoff, likelihood_weight)
    null = np.zeros((len(totals), rows.shape[1] + 1))
    null[:, 0] = np.log(totals / totals.sum())

    separated = None if alpha else _separating_columns(logistic, null, controls)
    if separated is not None:
        alpha = RESCUE_ALPHA
    if warm is None:
        # The loss is not convex. No step may depend on a sample of the rows, or their
        # order could decide which optimum is reached.
        rough = controls._replace(tol=1e-3)
        table = _solve(logistic, null.ravel(), alpha, rough).x
        table = table.reshape(null.shape)
        start = np.append(table, table.mean(axis=0))
    else:
        start = gambler.standardised(warm[0], warm[1] + warm[0] @ rows.centre)
    # The loss holds the likelihood this many times, which keeps alpha's meaning.
    solution = _solve(gambler, start, alpha * (1 + likelihood_weight), controls)
    coef, intercept = gambler.linear(solution.x)
    intercept = intercept - coef @ rows.centre
    # Adding the same to every output changes nothing.
    return GamblerFit(
        coef - coef.mean(axis=0), intercept - intercept.mean(), solution, separated
    )


def _separating_columns(
    logistic: GamblerLoss, null: Array, controls: Controls
) -> Array | None:
    """Return the columns along which the unpenalised logistic fit runs off, if any."""
    n_rows, n_features = logistic.rows.shape
    if n_features >= n_rows:
        return np.arange(0)
    if null.size > MAX_PRECONDITIONED:
        found = probe_divergence(
            partial(_solve, logistic), logistic, null.ravel(), controls
        )
    else:
        free = np.ones(null.shape, dtype=bool)
        free[0] = False  # the class that the others are measured against
        free[:, 1:] &= ~find_aliased(logistic.rows, [np.arange(n_features)])[0]
        none = Penalty(np.zeros(null.size), np.zeros(null.size))
        found = newton(logistic, null.ravel(), none, free.ravel(), Controls(1e-5, 100))
    if found.status != "diverged" or found.drift is None:
        return None
    return culprits(np.ptp(found.drift.reshape(null.shape)[:, 1:], axis=0))


def _solve(loss: GamblerLoss, x: Array, alpha: float, controls: Controls) -> Solution:
    l2 = np.tile(np.append(0, np.full(len(loss.columns.sd), alpha)), loss.n_outputs)

    def penalised(x: Array) -> tuple[float, Array]:
        value, gradient = loss.gradient(x)
        return value + 0.5 * (l2 * x) @ x, gradient + l2 * x

    if len(x) > MAX_PRECONDITIONED:
        coarse = controls._replace(tol=max(controls.tol, RESOLUTION))
        x, n_iter, converged = lbfgs(penalised, x, coarse)
    else:
        x, n_iter, converged = _in_rounds(
            penalised,
            lambda x: _whitening(loss.curvature(x)[2].corner + np.diag(l2)),
            x,
            controls,
        )
    status: Status = "converged" if converged else "unfinished"
    return Solution(x, loss.gradient(x)[0], n_iter, status)


def _in_rounds(
    function: Function,
    precondition: Callable[[Array], Array],
    x: Array,
    controls: Controls,
) -> tuple[Array, int, bool]:
    """Run L-BFGS in a basis that is renewed now and then."""
    n_iter, converged, used = 0, False, 1
    while used and not converged and n_iter < controls.max_iter:
        basis = precondition(x)
        budget = Controls(
            max(controls.tol, RESOLUTION),
            min(ROUND, controls.max_iter - n_iter),
            controls.report,
        )
        u, used, converged = lbfgs(
            partial(_in_basis, function, x, basis), np.zeros(len(x)), budget
        )
        x, n_iter = x + basis @ u, n_iter + max(used, 1)
    if converged and controls.tol < RESOLUTION:
        x = _polish(function, x, precondition(x), controls.tol)
    return x, n_iter, converged


def _in_basis(
    function: Function, x: Array, basis: Array, u: Array
) -> tuple[float, Array]:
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
    return vectors / np.sqrt(np.abs(values) + 1e-8)
