"""Where a threshold may stand among observed scores.

The last bits of a score depend on the batch in which its row is computed. A threshold on a
score, or between two that differ only by rounding, would answer a whole group of equal
rows in one batch and reject it in the next. So thresholds stand inside real gaps.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from .._utils.types import Array

# How far rounding may move a log-odds or a log-density that was computed in float32.
ROUNDING = 5e-5
# The distance that a threshold keeps from a score, where the gap is wide enough.
MARGIN = 1e-4
# Rounding splits a tie into fewer distinct scores than this.
MAX_SPLIT = 100


class Cuts(NamedTuple):
    """The distinct scores from the highest down; all but ``place`` have one entry for each.

    Attributes
    ----------
    place : for each row, which of the distinct scores it has.
    above, below : thresholds just above and just below the score.
    clear : whether the gap below the score is more than rounding.
    """

    place: Array
    above: Array
    below: Array
    clear: Array

    def total(self, values: Array | None = None) -> Array:
        """Sum values over the rows down to each score, or count those rows."""
        return np.cumsum(np.bincount(self.place, values))

    def keeping(self, n_rows: Array | int) -> Array:
        """Return the first score with a clear gap below it and so many rows down to it."""
        clear = np.flatnonzero(self.clear)
        return clear[np.searchsorted(self.total()[clear], n_rows)]


def find_cuts(scores: Array, *, probabilities: bool = True) -> Cuts:
    """Find the gaps between finite scores."""
    negated, place = np.unique(-np.asarray(scores, dtype=float), return_inverse=True)
    values, size = -negated, np.abs(negated)
    if probabilities:
        precision = np.finfo(np.float32 if (values.astype(np.float32) == values).all() else float)
        noise = size * (ROUNDING * np.abs(1 - values) + 4 * precision.eps) + precision.tiny
    else:
        noise = ROUNDING * (1 + size)
    half_gaps = np.diff(negated, prepend=-np.inf, append=np.inf) / 2
    widths = np.minimum(half_gaps[1:], noise) / noise
    # Where scores are so dense that no gap is wide, the wider ones of a stretch serve.
    widest = maximum_filter1d(widths, 2 * MAX_SPLIT + 1)
    margin = np.maximum(noise, MARGIN)
    return Cuts(
        place,
        values + np.minimum(half_gaps[:-1], margin),
        values - np.minimum(half_gaps[1:], margin),
        widths >= np.where(widest < 1, widest / 2, 1),
    )
