"""Fits with no finite optimum: noticing them, and what is done about them."""

import warnings
from collections.abc import Callable

import numpy as np

from .._validation import Array, listing
from ..exceptions import SeparationWarning
from .objective import Controls, Objective, Solution

# The ridge on standardised coefficients that makes a separated fit finite. It is
# constant, so that neither repeating rows nor scaling weights changes the fit.
RESCUE_ALPHA = 1e-4


def probe_divergence(
    solve: Callable[[Array, Controls], Solution],
    objective: Objective,
    x: Array,
    controls: Controls,
) -> Solution:
    """Solve, then solve more precisely: only a separated fit then moves far.

    This serves solvers that have no Hessian to tell them.
    """
    rough = solve(x, controls._replace(tol=min(controls.tol, 1e-5)))
    if rough.status != "converged":
        return rough
    fine = solve(rough.x, controls._replace(tol=min(controls.tol, 1e-5) / 100))
    drift = fine.x - rough.x
    status = "diverged" if objective.moves(rough.x, drift, 1.0) else "converged"
    return fine._replace(n_iter=rough.n_iter + fine.n_iter, status=status, drift=drift)


def culprits(drift: Array) -> Array:
    """Return the columns that ran off, given each one's standardised drift."""
    order = np.argsort(-drift, kind="stable")
    return order[drift[order] > 0.05 * drift.max()]


def warn_of_separation(
    columns: Array, names: Array | None, shape: tuple[int, int]
) -> None:
    """Say why the fit was penalised."""
    if shape[1] >= shape[0]:
        cause = f"X has {shape[1]:,} features and only {shape[0]:,} rows"
    elif len(columns):
        named = listing(columns if names is None else names[columns])
        cause = f"The columns {named} separate the labels, in some rows or in all"
    else:
        cause = "The features separate the labels, in some rows or in all"
    warnings.warn(
        f"{cause}, so the likelihood has no finite maximum. A ridge penalty of "
        f"{RESCUE_ALPHA:g} on the standardised coefficients was used instead. Set "
        "alpha above 0 to choose the penalty yourself, or drop or merge columns.",
        SeparationWarning,
        stacklevel=2,
    )
