"""Cutpoint structures: which of the gaps between cutpoints are equal, or known."""

import numpy as np

from .._utils.checks import check_option
from .._utils.types import Array

STRUCTURES = ("flexible", "equidistant", "symmetric")


class Structure:
    """Cutpoints as a linear function of free parameters.

    Flexible cutpoints are their own parameters, which keeps their Hessian
    tridiagonal. Otherwise the parameters are a shift, then each distinct gap.

    Attributes
    ----------
    ties : for each gap, which distinct gap it is; empty for fixed cutpoints.
    offset : the fixed cutpoints, or zeros.
    size : the number of parameters.
    """

    def __init__(self, cutpoints: object, n_levels: int) -> None:
        self.n_cutpoints = n_levels - 1
        self.offset = np.zeros(self.n_cutpoints)
        self.fixed = not isinstance(cutpoints, str)
        self.name = "fixed" if self.fixed else str(cutpoints)
        self.flexible = self.name == "flexible"
        self.ties = np.arange(n_levels - 2)
        if self.fixed:
            self.offset = _check_fixed(cutpoints, n_levels)
            self.ties = self.ties[:0]
        else:
            check_option("cutpoints", cutpoints, STRUCTURES)
            if cutpoints == "equidistant":
                self.ties = np.zeros_like(self.ties)
            elif cutpoints == "symmetric":
                self.ties = np.minimum(self.ties, self.ties[::-1])
        self.size = 2 + int(self.ties.max(initial=-1))

    def spread(self, parameters: Array) -> Array:
        """Apply the linear part of the map, along the first axis."""
        if self.flexible:
            return parameters
        steps = np.zeros((self.n_cutpoints, *parameters.shape[1:]))
        steps[0] = parameters[0]
        steps[1 : 1 + len(self.ties)] = parameters[1 + self.ties]
        return np.cumsum(steps, axis=0)

    def gather(self, derivatives: Array) -> Array:
        """Apply the transpose of `spread`: the chain rule, along the first axis."""
        if self.flexible:
            return derivatives
        tails = np.cumsum(derivatives[::-1], axis=0)[::-1]
        gathered = np.zeros((self.size, *derivatives.shape[1:]))
        gathered[0] = tails[0]
        np.add.at(gathered, 1 + self.ties, tails[1 : 1 + len(self.ties)])
        return gathered

    def cutpoints(self, parameters: Array) -> Array:
        """Return the real cutpoints."""
        return self.offset + self.spread(parameters)

    def nearest(self, cutpoints: Array) -> Array:
        """Return parameters that match these cutpoints, on average where tied."""
        if self.flexible:
            return cutpoints
        gaps = np.diff(cutpoints)[: len(self.ties)]
        parameters = np.r_[0.0, np.bincount(self.ties, gaps) / np.bincount(self.ties)]
        parameters[0] = np.mean(cutpoints - self.cutpoints(parameters))
        return parameters

    def to_gaps(self, parameters: Array) -> Array:
        """Return the shift and the distinct gaps."""
        return np.diff(parameters, prepend=0) if self.flexible else parameters

    def from_gaps(self, gaps: Array) -> Array:
        """Invert `to_gaps`."""
        return np.cumsum(gaps) if self.flexible else gaps

    def gap_gradient(self, gradient: Array) -> Array:
        """Carry a gradient over to the coordinates of `to_gaps`."""
        return np.cumsum(gradient[::-1])[::-1] if self.flexible else gradient


def _check_fixed(cutpoints: object, n_levels: int) -> Array:
    try:
        fixed = np.array(cutpoints, dtype=float)
    except (TypeError, ValueError):
        fixed = np.array(np.nan)
    if fixed.ndim != 1:
        raise ValueError(
            f"cutpoints must be one of {', '.join(map(repr, STRUCTURES))}, or an "
            f"increasing array; got {cutpoints!r}."
        )
    if len(fixed) != n_levels - 1:
        raise ValueError(
            f"Fixed cutpoints must have length {n_levels - 1}, one fewer than the "
            f"{n_levels} levels; got {len(fixed)}: {cutpoints!r}."
        )
    if not (np.isfinite(fixed).all() and (np.diff(fixed) > 0).all()):
        raise ValueError(f"Fixed cutpoints must be finite and increasing; got {cutpoints!r}.")
    return fixed


def prior_shares(totals: Array) -> Array:
    """Return the share of rows at or below each cutpoint, strictly increasing."""
    # Any start will do, but a level that is empty or nearly so must keep some room.
    totals = np.maximum(totals, 1e-3 * totals.sum() / len(totals)).cumsum()
    return totals[:-1] / totals[-1]
