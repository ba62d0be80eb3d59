"""Candidate thresholds between the observed scores, out of reach of rounding errors.

The last bits of a score depend on the batch in which its row is computed. A threshold on a
score, or between two that differ only by rounding, would answer a whole group of equal
rows in one batch and reject it in the next. So thresholds stand well between two scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..._utils.types import Array

# How far rounding may move a log-odds or a log-density computed in float32, and in float64. These
# are conventions, some hundreds of times float32's epsilon and far more of float64's, which leaves
# room for long sums. Larger ones would take close scores of different rows for a tie.
ROUNDING, FINE_ROUNDING = 5e-5, 1e-10
# The distance that a threshold keeps from a score, where the next is far enough: twice ROUNDING.
MARGIN = 1e-4
# Rounding is assumed to split a tie into fewer distinct scores than this. So a longer run of close
# scores is of different rows, and a threshold may stand within it.
MAX_SPLIT = 100


class Cuts(NamedTuple):
    """The distinct scores from the highest down; all but ``place`` have one entry for each.

    Attributes
    ----------
    place : for each row, which of the distinct scores it has.
    above, below : thresholds just above and just below the score.
    clear : whether the next score is lower by more than rounding.
    """

    place: Array
    above: Array
    below: Array
    clear: Array

    def total(self, values: Array | None = None) -> Array:
        """Sum values over the rows down to each score, or count those rows."""
        return np.cumsum(np.bincount(self.place, values))

    def keeping(self, n_rows: Array | int) -> Array:
        """Return the place of the highest clear score with ``n_rows`` or more at or above it."""
        clear = np.flatnonzero(self.clear)
        return clear[np.searchsorted(self.total()[clear], n_rows)]


def find_cuts(scores: Array, *, probabilities: bool = True) -> Cuts:
    """Return the candidate thresholds between finite scores."""
    negated, place = np.unique(-np.asarray(scores, dtype=float), return_inverse=True)
    values = -negated
    half_steps = np.diff(negated, prepend=-np.inf, append=np.inf) / 2
    noise = _noise(values, ROUNDING, probabilities)
    # Equal rows leave repeated scores. Away from those, close scores are of different rows.
    repeated = negated[np.bincount(place) > 1]
    first, last = np.searchsorted(repeated, [negated - 4 * noise, negated + 4 * noise])
    least = np.where(first < last, noise, _noise(values, FINE_ROUNDING, probabilities))
    widths = np.minimum(half_steps[1:], least) / least
    # Where scores are so dense that no step is wide, the wider ones of a stretch serve.
    widest = maximum_filter1d(widths, 2 * MAX_SPLIT + 1)
    margin = np.maximum(noise, MARGIN)
    return Cuts(
        place,
        values + np.minimum(half_steps[:-1], margin),
        values - np.minimum(half_steps[1:], margin),
        widths >= np.where(widest < 1, widest / 2, 1),
    )


def _noise(values: Array, rounding: float, probabilities: bool) -> Array:
    """Return how far each score may move, given that of a log-odds or a log-density."""
    if not probabilities:
        return rounding * (1 + np.abs(values))
    precision = np.finfo(np.float32 if (values.astype(np.float32) == values).all() else float)
    return np.abs(values) * (rounding * np.abs(1 - values) + 4 * precision.eps) + precision.tiny
