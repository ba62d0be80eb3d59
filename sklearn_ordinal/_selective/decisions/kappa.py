"""The decision that aims at quadratic kappa: thresholds on the expected rank.

Kappa is ``2 cov(y, guess) / (var(y) + var(guess) + bias**2)``. Among guesses that are not rounded
it is highest for the mean rank, shifted and stretched to the mean and the variance of y. The mode
and the median vary less than y does, and so score lower.
"""

import numpy as np

from ..._data.target import Target
from ..._utils.types import Array

# The least ratio of the predictions' spread to the labels'. It keeps the thresholds apart for a
# model that predicts a constant, where rounding errors would otherwise pick the label.
MIN_SPREAD = 1e-3


def moment_sums(mean_ranks: Array, weights: Array | None) -> Array:
    """Return the weighted sums of 1, of the mean ranks and of their squares."""
    powers = mean_ranks ** np.arange(3)[:, None]
    return powers.sum(axis=1) if weights is None else powers @ weights


def kappa_cuts(target: Target, sums: Array) -> Array:
    """Return the mean ranks at which the label changes, given the training rows' `moment_sums`."""
    ranks, shares = target.ranks, target.totals / target.totals.sum()
    centre, (mean, square) = shares @ ranks, sums[1:] / sums[0]
    spread = np.sqrt(max((square - mean**2) / (shares @ (ranks - centre) ** 2), MIN_SPREAD**2))
    return mean + spread * ((ranks[:-1] + ranks[1:]) / 2 - centre)
