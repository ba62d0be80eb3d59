"""Fits with no finite optimum: noticing them, and what is done about them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.rows import Block, Rows
from .._optimize.objective import Controls, Objective, Solution
from .._utils.messages import listing, warn
from .._utils.types import Array
from ..exceptions import SeparationWarning

# The ridge on standardised coefficients that makes a separated fit finite. It is
# constant, so that neither repeating rows nor scaling weights changes the fit.
RESCUE_ALPHA = 1e-4


def probe_divergence(
    solve: Callable[[Array, float, Controls], Solution],
    objective: Objective,
    x: Array,
    controls: Controls,
) -> Solution:
    """Solve with a small ridge, then without, for a solver that has no Hessian.

    Around a finite optimum the loss rises alike on both sides. After a separated fit
    it stays flat on the side away from the ridge's solution.
    """
    controls = controls._replace(tol=min(controls.tol, 1e-7))
    shrunk = solve(x, RESCUE_ALPHA, controls)
    found = solve(shrunk.x, 0.0, controls)
    drift = found.x - shrunk.x
    beyond, _ = objective.gradient(found.x + drift)
    flat = beyond - found.loss < 0.2 * (shrunk.loss - found.loss)
    if flat and shrunk.status == "converged" and objective.moves(shrunk.x, drift, 0.1):
        return found._replace(status="diverged", drift=drift)
    return found


def one_sided_columns(rows: Rows, n_levels: int) -> Array:
    """Find the columns that push only rows of the end levels, and only outward.

    Returns the sign of the coefficient that does so, and 0 for other columns. Each of them
    separates by itself, and may be too rare for `probe_divergence` to notice.
    """
    harmed = rows.mean(partial(_count_harmed, n_levels - 1))
    return 1.0 * (harmed.by_rise == 0) - (harmed.by_fall == 0)


class Harmed(NamedTuple):
    """The rows that a rise, and a fall, of each coefficient would make less likely."""

    by_rise: Array
    by_fall: Array


def _count_harmed(top: int, block: Block) -> Harmed:
    positive, negative = block.X > 0, block.X < 0
    below_top, above_bottom = (block.y < top) * 1.0, (block.y > 0) * 1.0
    return Harmed(
        below_top @ positive + above_bottom @ negative,
        above_bottom @ positive + below_top @ negative,
    )


def culprits(drift: Array) -> Array:
    """Return the columns that ran off, given each one's standardised drift."""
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
