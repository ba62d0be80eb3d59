"""Separation, where the likelihood has no finite maximum: detecting it, and the warning."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._data.rows import Block, Rows
from .._optimize.objective import Controls, Objective, Solution
from .._utils.messages import listing, warn
from .._utils.types import Array
from ..exceptions import SeparationWarning

# The ridge on standardised coefficients that makes a separated fit finite. Its size is a
# convention: a smaller one is nearer the limit, with larger estimates and a worse conditioned
# Hessian. It is constant, so that neither repeating rows nor scaling weights changes the fit.
RESCUE_ALPHA = 1e-4
# For `probe_divergence`: the gradient tolerance of a rough fit, and the change in a row's latent
# score below which two fits count as the same. Both are conventions: tighter ones cost iterations,
# and can take the solver's own error for divergence.
ROUGH_TOL = 1e-5
MOVED = 0.1

# Takes a start, and a ridge on the standardised coefficients.
Solver = Callable[[Array, float, Controls], Solution]


def probe_divergence(solve: Solver, objective: Objective, x: Array, controls: Controls) -> Solution:
    """Solve with a small ridge, then without, for a solver that has no Hessian.

    Then extrapolate: step as far again in the same direction. Past a finite optimum the loss has
    risen there, and the solver comes back. Under separation the loss is flat, or the solver leaves
    the separated rows' scores where they are.
    """
    rough = controls._replace(tol=ROUGH_TOL)
    fine = controls._replace(tol=min(controls.tol, ROUGH_TOL / 100))
    shrunk = solve(x, RESCUE_ALPHA, rough)
    found = solve(shrunk.x, 0.0, fine)
    drift = found.x - shrunk.x
    if shrunk.status != "converged" or not objective.moves(shrunk.x, drift, MOVED):
        return found
    far = found.x + drift
    beyond, _ = objective.gradient(far)
    # Around a finite optimum the loss is about symmetric, so the two sides would be about equal.
    if beyond - found.loss < 0.2 * (shrunk.loss - found.loss):
        return found._replace(status="diverged", drift=drift)
    if found.status != "converged" or not np.isfinite(beyond):
        return found
    for stage in rough, fine:  # the first is quicker, and most fits are back after it
        back = solve(far, 0.0, stage)
        far = back.x
        if back.status != "converged" or not objective.moves(found.x, far - found.x, MOVED):
            return found
    return found._replace(status="diverged", drift=far - found.x)


def one_sided_columns(rows: Rows, n_levels: int) -> Array:
    """Find the columns that push only rows of the end levels, and only outward.

    Returns the sign of the coefficient that does so, and 0 for other columns. Each of them
    separates by itself, and may be too rare for `probe_divergence` to notice.
    """
    by_rise, by_fall = rows.mean(partial(_count_harmed, n_levels - 1))
    return 1.0 * (by_rise == 0) - (by_fall == 0)


def _count_harmed(top: int, block: Block) -> Array:
    """Count the rows that a rise, and a fall, of each coefficient would make less likely."""
    # A higher score harms the rows below the top level, and a lower one those above the bottom.
    harmed = np.array([block.y < top, block.y > 0], dtype=float)
    return harmed @ (block.X > 0) + harmed[::-1] @ (block.X < 0)


def diverging_columns(drift: Array) -> Array:
    """Return the columns whose standardised drift is over 5% of the largest, fastest first."""
    order = np.argsort(-drift, kind="stable")
    return order[drift[order] > 0.05 * drift.max(initial=0)]


def warn_of_separation(columns: Array, names: Array | None, shape: tuple[int, int]) -> None:
    """Say why the fit was penalised."""
    if shape[1] >= shape[0]:
        cause = f"X has {shape[1]:,} features and only {shape[0]:,} rows"
    elif len(columns):
        named = listing(columns if names is None else names[columns])
        cause = f"The columns {named} separate the labels, in some rows or in all"
    else:
        cause = "The features separate the labels, in some rows or in all"
    warn(
        f"{cause}, so the likelihood has no finite maximum. A ridge penalty of "
        f"{RESCUE_ALPHA:g} on the standardised scale keeps the diverging estimates finite. "
        "Set alpha above 0 to choose the penalty yourself, or drop or merge columns.",
        SeparationWarning,
    )
