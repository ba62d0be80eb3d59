"""A promise on misses: rows that are truly of some class, and are answered with another label.

No row is answered with another label if its probability of the class reaches a threshold. The
share of the class that is missed grows with that threshold, so an order statistic of the
class's held-out rows keeps the promise exactly (Tong, Feng and Li, 2018). With k of n rows
below the threshold, the true share exceeds r with chance P(Binomial(n, r) <= k).

A certificate of risk on the rows that this rule leaves needs care. Given the threshold, the
rows are a random sample but for one condition: that just k misses lie below it. A further
miss does not help a test of risk to pass, so that condition raises the chance of a false pass
at most by 1 / u, where u is the chance of k or fewer misses there. Over samples u is uniform.
So apart from u < e, which has the chance e, the rise averages 1 + log(1 / e), where the 1
allows for a threshold that rejects nothing. The classes' factors multiply.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.labels import distinct, positions
from ..._utils.messages import listing, warn
from ..._utils.records import stored_as
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from .certificate import flawless_rows
from .cuts import find_cuts

_TINY = 1e-300


@stored_as("miss_rule")
class MissRule(NamedTuple):
    """Which answers are withheld. Classes and labels are positions in ``classes_``.

    Attributes
    ----------
    classes : of shape (n_protected,).
    missed_by : of shape (n_classes, n_protected); whether an answer misses each of them.
    thresholds : of shape (n_segments, n_protected).
    """

    classes: Array
    missed_by: Array
    thresholds: Array

    def at_stake(self, labels: Array, proba: Array, segments: Array | int) -> Array:
        """Tell, for each row and protected class, whether the answer risks too likely a miss."""
        # The first row is for a new segment.
        thresholds = np.vstack([np.zeros(len(self.classes)), self.thresholds])
        own = np.asarray(thresholds, like=labels)[0 * labels + segments + 1]
        return np.asarray(self.missed_by, like=labels)[labels] & ~(proba[:, self.classes] < own)


def missed_by(ranks: Array, protected: Array, tolerance: int) -> Array:
    """Return `MissRule.missed_by`, given each class's rank."""
    return np.abs(ranks[:, None] - ranks[protected]) > tolerance


def miss_thresholds(
    cells: list[tuple[str, float, Array]], delta: float, unit: str, advice: str
) -> list[float]:
    """Return a threshold for each protected class in each segment, from independent rows.

    A cell has a name, a rate, and for each held-out row the probability of its true class if
    that would be missed, or else 2. One with too few rows gets 0, and takes no delta.
    """
    delta /= max(sum(len(own) >= flawless_rows(rate, delta) for _, rate, own in cells), 1)
    short = [
        f"{name} needs {math.ceil(flawless_rows(rate, delta)):,} and has {len(own):,}"
        for name, rate, own in cells
        if len(own) < flawless_rows(rate, delta)
    ]
    if short:
        more = f"; and {len(short) - 10:,} more" if short[10:] else ""
        warn(
            f"max_miss cannot be certified from so few held-out {unit}: {'; '.join(short[:10])}"
            f"{more}. Every answer that could miss such a row will be rejected. Hold out more "
            f"rows{advice}, or raise max_miss or delta.",
            CertificationWarning,
        )
    return [_threshold(own, rate, delta) for _, rate, own in cells]


def _threshold(scores: Array, rate: float, delta: float) -> float:
    n_rows = len(scores)
    allowed = int((special.bdtr(np.arange(n_rows), n_rows, rate) <= delta).sum()) - 1
    if allowed < 0:
        return 0.0
    # In logarithms, since the probabilities of a rare class may all be tiny.
    cuts = find_cuts(np.log(np.maximum(scores, _TINY)), probabilities=False)
    threshold = math.exp(cuts.below[cuts.keeping(n_rows - allowed)])
    return 0.0 if threshold < _TINY else np.inf if threshold > 1.5 else threshold


def share_for_risk(n_rules: Array, n_in_all: int, delta: float) -> Array:
    """Return the share of delta for a test of risk on rows that so many miss rules have thinned.

    Half goes to the ``n_in_all`` rules, evenly, as the chance e of the module's docstring.
    """
    return 0.5 / (1 + math.log(2 * n_in_all / delta)) ** n_rules


def warn_of_missed_classes(y: Array, missed: Array) -> None:
    """Warn where a promise about all rows together is kept by giving up a class."""
    classes = distinct(y)
    n_rows, n_missed = (np.bincount(positions(y, classes), each) for each in (None, missed))
    rare = n_rows < n_rows.mean() / 2
    # A handful of rows may be bad luck.
    if len(lost := np.flatnonzero(rare & (2 * n_missed > n_rows) & (n_missed >= 5))):
        labels = classes[lost].tolist()
        warn(
            f"max_risk is met, but {n_missed[lost].sum():,.0f} of the {n_rows[lost].sum():,} "
            f"held-out rows of {listing(labels)} are answered wrongly: they are too rare to "
            f"count in it. If they matter, pass max_miss={{{labels[0]!r}: 0.05}} or the like.",
            CertificationWarning,
        )
