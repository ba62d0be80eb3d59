"""Fitting the linear gambler: a logistic start, then preconditioned L-BFGS."""

from functools import partial
from typing import Literal

import numpy as np

from .._data.encoding import Encoding
from .._data.rows import Rows
from .._data.target import Target
from .._loss.gambler import Gambler
from .._models.linear import LinearGamblerModel
from .._optimize.lbfgs import RESOLUTION, lbfgs, preconditioned_lbfgs
from .._optimize.newton import newton
from .._optimize.objective import Controls, Penalty, Solution
from .._optimize.parameters import Bounds
from .._utils.checks import check_size
from .._utils.types import Array
from .columns import find_aliased, trimmed_moments, winsorise
from .evidence import choose_alpha, prior_units, sample_size
from .gambler import GamblerLoss
from .separation import RESCUE_ALPHA, diverging_columns, probe_divergence

# Up to this many parameters, a Hessian preconditions L-BFGS. A convention: its eigenvectors cost
# the cube of that number, which soon outweighs the iterations that they save.
MAX_PRECONDITIONED = 800
# Where it never pays to reserve, the reservation's intercept would have no finite optimum. This
# ridge keeps it finite, and is too small to bias the other intercepts noticeably.
INTERCEPT_RIDGE = 1e-8
# The gradient tolerance of a fit that only serves as a start, where more digits would be wasted.
START_TOL = 1e-3


def fit_gambler(
    rows: Rows,
    encoding: Encoding,
    target: Target,
    weight_type: str,
    gambler: Gambler,
    *,
    alpha: float | Literal["auto"],
    controls: Controls,
    warm: LinearGamblerModel | None,
) -> tuple[LinearGamblerModel, Array | None]:
    """Minimise the gambler's loss plus a ridge on the standardised coefficients.

    The loss is not convex. So the start is the multinomial logistic fit, and no step depends on a
    sample of the rows, or their order could decide which optimum is reached.

    Returns the model, and the design columns that separate the labels, if any.
    """
    assert gambler.payoff is not None
    totals, kept = target.totals, np.append(target.modelled, True)
    check_size(
        30.0 * len(kept) * rows.shape[1],  # L-BFGS keeps about 30 vectors of parameters
        f"Fitting {len(kept) - 1:,} classes on {rows.shape[1]:,} features",
        "Merge classes or drop features.",
    )
    moments, trimmed = trimmed_moments(rows)
    rows, limits = winsorise(rows, moments, trimmed)
    columns = prior_units(rows, moments, trimmed) if alpha == "auto" else moments
    logistic = GamblerLoss(rows, columns, len(totals), Gambler())
    null = np.zeros((len(totals), rows.shape[1] + 1))
    null[:, 0] = np.log(totals / totals.sum())

    separated = None if alpha else _separating_columns(logistic, null, controls)
    alpha = alpha if separated is None else RESCUE_ALPHA
    if alpha == "auto":
        n_rows, solve = sample_size(rows, weight_type == "counts"), partial(_solve, logistic)
        alpha, x = choose_alpha(logistic, moments.sd, n_rows, solve, null.ravel(), controls)
    else:
        x = _solve(logistic, null.ravel(), alpha, controls._replace(tol=START_TOL)).x

    loss = GamblerLoss(rows, columns, len(totals) + 1, gambler)
    start = np.append(x, x.reshape(null.shape).mean(axis=0))  # the reservation's score comes last
    # The loss holds the likelihood this many times, which keeps alpha's meaning.
    ridge = alpha * (1 + gambler.likelihood_weight)
    if warm is not None:
        start = _better_start(loss, start, warm, ridge, controls)
    solution = _solve(loss, start, ridge, controls)

    coef, intercept = loss.linear(solution.x)
    intercept = intercept - coef @ rows.centre
    all_coef, all_intercepts = np.zeros((len(kept), rows.shape[1])), np.full(len(kept), -np.inf)
    # Adding the same to every output changes nothing.
    all_coef[kept], all_intercepts[kept] = coef - coef.mean(axis=0), intercept - intercept.mean()
    model = LinearGamblerModel(
        encoding=encoding,
        target=target,
        coef=all_coef,
        intercept=all_intercepts,
        weight_type=weight_type,
        payoff=gambler.payoff,
        likelihood_weight=gambler.likelihood_weight,
        alpha=float(alpha),
        limits=limits,
        n_iter=solution.n_iter,
        converged=solution.status == "converged",
    )
    return model, separated


def _better_start(
    loss: GamblerLoss, start: Array, warm: LinearGamblerModel, ridge: float, controls: Controls
) -> Array:
    """Return the previous fit, unless a rough fit from the usual start is better.

    A fit that has given up on some classes is a local optimum under any payoff.
    """
    coef, intercept = warm.outputs()
    previous = loss.standardised(coef, intercept + coef @ loss.rows.centre)
    rough = _solve(loss, start, ridge, controls._replace(tol=START_TOL)).x
    return min(previous, rough, key=lambda x: _penalised(loss, _ridge(loss, ridge), x)[0])


def _separating_columns(logistic: GamblerLoss, null: Array, controls: Controls) -> Array | None:
    """Return the columns whose coefficients diverge in the unpenalised logistic fit, if any."""
    n_rows, n_features = logistic.rows.shape
    if n_features >= n_rows:
        return np.arange(0)
    if null.size > MAX_PRECONDITIONED:
        found = probe_divergence(partial(_solve, logistic), logistic, null.ravel(), controls)
    else:
        held = np.zeros(null.shape, dtype=bool)
        held[0] = True  # the class that the others are measured against
        held[:, 1:] |= find_aliased(logistic.rows, [np.arange(n_features)])[0]
        none = Penalty(np.zeros(null.size), np.zeros(null.size))
        bounds = Bounds.holding(held.ravel(), null.ravel())
        found = newton(logistic, null.ravel(), none, bounds, Controls(1e-5, 100))
    if found.status != "diverged" or found.drift is None:
        return None
    return diverging_columns(np.ptp(found.drift.reshape(null.shape)[:, 1:], axis=0))


def _ridge(loss: GamblerLoss, alpha: float) -> Array:
    return np.tile(np.append(INTERCEPT_RIDGE, np.full(len(loss.columns.sd), alpha)), loss.n_outputs)


def _penalised(loss: GamblerLoss, l2: Array, x: Array) -> tuple[float, Array]:
    value, gradient = loss.gradient(x)
    return value + 0.5 * (l2 * x) @ x, gradient + l2 * x


def _solve(loss: GamblerLoss, x: Array, alpha: float, controls: Controls) -> Solution:
    l2 = _ridge(loss, alpha)
    penalised = partial(_penalised, loss, l2)
    if len(x) > MAX_PRECONDITIONED:
        coarse = controls._replace(tol=max(controls.tol, RESOLUTION))
        x, n_iter, converged = lbfgs(penalised, x, coarse)
    else:
        x, n_iter, converged = preconditioned_lbfgs(
            penalised, lambda x: loss.curvature(x)[2].corner + np.diag(l2), x, controls
        )
    return Solution(x, loss.gradient(x)[0], n_iter, "converged" if converged else "unfinished")
