"""Labels that a meta-estimator has replaced by codes.

``cross_val_predict``, voting, stacking, bagging and calibration encode y as ``LabelEncoder`` does:
code c is the c-th of the sorted labels in the data that they were given. That data may lack some
levels of ``order``, and a fold may lack some codes. So code c is certain to be the c-th sorted
level of ``order`` only if the highest possible code occurs. Otherwise it may be that level or one
of the next few.
"""

from itertools import pairwise

import numpy as np

from .._utils.messages import listing
from .._utils.types import Array

_ENCODERS = "cross_val_predict, voting, stacking, bagging and calibration"
_REMEDY = (
    "Remove from order the levels that never occur, and use folds that have every level; or pass "
    "ranks as y, and leave order out."
)


def may_be_codes(seen: Array, levels: Array) -> bool:
    """Tell whether the sorted distinct labels could be positions among the levels."""
    return seen.dtype.kind in "iuf" and set(seen.tolist()) <= set(range(len(levels)))


def order_codes(seen: Array, levels: Array) -> Array:
    """Return the codes from the lowest level to the highest, or raise if that is unknown.

    Unless the highest possible code occurs, the codes cannot be matched to levels one to one, and
    only the codes that were seen are returned.
    """
    ranks, codes = np.argsort(levels), seen.astype(int)
    n_unknown = len(levels) - 1 - codes[-1]
    if not n_unknown:
        codes = np.arange(len(levels))
    ordered = codes[np.argsort(ranks[codes])]
    if not _agree(ordered, ranks, n_unknown):
        raise ValueError(
            f"y holds {listing(seen)}, which are not in order. As the codes that {_ENCODERS} "
            f"pass on, they stand for some of {listing(np.sort(levels))}, and their order depends "
            f"on which. {_REMEDY}"
        )
    return ordered.astype(seen.dtype)


def _agree(ordered: Array, ranks: Array, n_unknown: int) -> bool:
    """Tell whether the codes keep this order, whichever ``n_unknown`` levels the encoder missed.

    ``ranks`` are those of the sorted levels, so code c has one of ``ranks[c : c + n_unknown + 1]``.
    """
    steps = np.diff(ranks)
    if not n_unknown or (steps > 0).all() or (steps < 0).all():
        return True
    for low, high in pairwise(ordered):
        lows, highs = ranks[low : low + n_unknown + 1], ranks[high : high + n_unknown + 1]
        # A missed level that moves the smaller code along moves the larger one too.
        if low < high:
            lows = np.maximum.accumulate(lows)
        else:
            highs = np.minimum.accumulate(highs)
        if (lows >= highs).any():
            return False
    return True


def refuse_unnamed_codes(what: str, codes: Array, levels: Array) -> None:
    """Raise for a parameter that is keyed by label, when the codes' labels are unknown."""
    raise ValueError(
        f"{what} cannot be applied: y holds the codes {listing(codes)}, and it is unknown which "
        f"of {listing(levels)} they stand for. {_REMEDY}"
    )


def other_reading(seen: Array, levels: Array) -> str:
    """Return a warning's text if y was read as labels, but could also be an encoder's codes."""
    as_codes = np.argsort(np.argsort(levels))
    if seen.dtype.kind not in "iu" or len(seen) == len(levels) or not may_be_codes(seen, levels):
        return ""
    if np.array_equal(levels, as_codes) and seen.max() == len(levels) - 1:
        return ""
    return (
        f" y, with {listing(seen)}, was read as labels of order. If these are the codes that "
        f"{_ENCODERS} pass on, that reading is wrong and moves probabilities to other "
        "columns: there, leave order out and pass numbers that rise with the level."
    )
