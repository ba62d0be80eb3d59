"""Split-conformal ranges of ordered labels (Vovk et al., 2005).

A new row is exchangeable with the held-out rows of its cell, so its true label conforms
at least as well as the k-th best of n with probability k / (n + 1) or more. A cell is all
rows, a segment, a true label, or both (Mondrian conformal prediction; Vovk, 2012). Filling
in the labels between those that conform only adds coverage.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array
from ..decisions.order import class_ranks, spread_proba
from ..decisions.outputs import Outputs
from .cuts import find_cuts
from .design import Design, kept_shares, rows_by_cell

# Each rank of distance from the prediction lowers a conformity by this share and by this amount.
# The share is five times `cuts.ROUNDING`, so that the steps are no ties; the amount parts zeros.
# Stored thresholds were calibrated with them, so they must not change.
TIE_SHARE, TIE_AMOUNT = 2.5e-4, 1e-12


def conformity(outputs: Outputs, levels: Array, refined: bool = True) -> Array:
    """Return each level's conformity, which falls away on both sides of the prediction.

    With ``refined``, an unfamiliar row gets the whole range. Ties between levels, which trees often
    give, are also broken in favour of the level nearer the prediction.
    """
    assert outputs.proba is not None
    predicted = class_ranks(outputs.classes, levels)[outputs.codes]
    proba = spread_proba(outputs.proba, outputs.classes, levels).astype(float)
    proba[np.arange(len(proba)), predicted] = np.inf
    from_below = np.maximum.accumulate(proba, axis=1)
    scores = np.minimum(from_below, np.maximum.accumulate(proba[:, ::-1], axis=1)[:, ::-1])
    if refined:
        distance = np.abs(np.arange(len(levels)) - predicted[:, None])
        scores = scores * np.exp(-TIE_SHARE * distance) - TIE_AMOUNT * distance
        scores[outputs.unfamiliar] = np.inf
    return scores


@stored_as("conformal_bars")
class LevelThresholds(NamedTuple):
    """The thresholds that conformity must reach, for any level of coverage.

    Attributes
    ----------
    thresholds, levels : for each cell, falling thresholds, and the share of rows that each keeps.
    n_labels : the cells in each segment: 1, or one for each level.
    refined : the argument of `conformity` with which they were calibrated.
    """

    thresholds: list[Array]
    levels: list[Array]
    n_labels: int
    refined: bool = True

    def at(self, level: float) -> Array:
        """Return thresholds of shape (n_segments, n_labels); -inf where rows are too few."""
        pairs = zip(self.thresholds, self.levels, strict=True)
        found = [
            t[at] if (at := kept.searchsorted(level)) < len(t) else -np.inf for t, kept in pairs
        ]
        return np.reshape(found, (-1, self.n_labels))


def fit_level_thresholds(
    scores: Array, cells: Array, shape: tuple[int, int], designs: list[Design]
) -> LevelThresholds:
    """Calibrate on the conformity of the true labels; ``cells`` index the flattened shape."""
    thresholds, levels = [], []
    for rows, own in rows_by_cell(cells, shape[0] * shape[1], designs):
        # Above any probability, the predicted label's infinity might as well be 2.
        cuts = find_cuts(np.minimum(scores[rows], 2))
        thresholds.append(cuts.below[cuts.clear])
        levels.append(kept_shares(cuts, [design.rescaled() for design in own])[cuts.clear])
    return LevelThresholds(thresholds, levels, shape[1])


def hull(inside: Array) -> Array:
    """Return the first and the last true column of each row."""
    last = inside.shape[1] - 1 - inside[:, ::-1].argmax(axis=1)
    return np.column_stack([inside.argmax(axis=1), last])
