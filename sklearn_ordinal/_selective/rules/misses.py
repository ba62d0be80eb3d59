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
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.labels import positions, read_labels
from ..._utils.messages import warn
from ..._utils.records import stored_as
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from ..decisions.outputs import Ground, Outputs
from .certificate import min_rows_to_certify
from .cuts import find_cuts
from .risk import Rates, read_rates
from .sample import Scored, independent_rows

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

    @property
    def ground(self) -> Ground:
        return Ground.PROMISE

    def _too_likely(self, outputs: Outputs) -> Array:
        """Tell, for each row and protected class, whether the answer risks too likely a miss."""
        codes, proba = outputs.codes, outputs.proba
        assert proba is not None
        # The first row is for a new segment.
        thresholds = np.vstack([np.zeros(len(self.classes)), self.thresholds])
        own = np.asarray(thresholds, like=codes)[0 * codes + outputs.segments + 1]
        return np.asarray(self.missed_by, like=codes)[codes] & ~(proba[:, self.classes] < own)

    def rejects(self, outputs: Outputs, X: object) -> Array:
        return self._too_likely(outputs).sum(axis=1) > 0

    def reasons(self, outputs: Outputs, X: object, rows: Array) -> Array:
        labels = outputs.classes[self.classes].tolist()
        texts = np.array([f"could be {label}, which must not be missed" for label in labels])
        return texts[self._too_likely(outputs)[rows].argmax(axis=1)]

    def share_left(self, by_class: bool, delta: float) -> Array:
        """Return the share of delta for a test of risk on the rows that this rule leaves.

        Half goes to this rule's thresholds, evenly, as the chance e of the module's docstring.
        With ``by_class`` each predicted class has a share, since only some can miss a class.
        """
        n_rules = (self.missed_by if by_class else self.missed_by.any(axis=0)).sum(axis=-1)
        return 0.5 / (1 + math.log(2 * self.thresholds.size / delta)) ** n_rules


def fit_misses(
    held: Scored,
    max_miss: Rates,
    ranks: Array,
    tolerance: int,
    rng: np.random.RandomState,
) -> MissRule:
    """Fit the rule, given each class's rank in the order of the labels."""
    classes, rows = read_labels(held.outputs.classes)[0], held.rows()
    rates = read_rates("max_miss", max_miss, classes)
    # A frozen model may lack a label, which "every class" then cannot include.
    others = [] if np.isscalar(max_miss) else [np.setdiff1d(held.y, classes)]
    codes = positions(held.y, np.concatenate([classes, *others]), "the estimator's classes_")
    protected = np.flatnonzero(~np.isnan(rates))
    missed, cells = (rows.errors > 0) & ~np.isnan(rows.confidence), []
    assert held.outputs.proba is not None
    for (i, segment), j in product(enumerate(held.segments or [None]), protected):
        own = np.flatnonzero((held.outputs.segments == i) & (codes == j))
        own = own[independent_rows(rows.take(own).groups, len(own), rng)]
        name = repr(classes.tolist()[j]) + (f" in the segment {segment!r}" if held.segments else "")
        cells.append((name, rates[j], np.where(missed[own], held.outputs.proba[own, j], 2)))
    unit = "rows" if rows.groups is None else "rows of different groups"
    thresholds = _thresholds(cells, held.delta, unit, held.advice)
    missed_by = np.abs(ranks[:, None] - ranks[protected]) > tolerance
    return MissRule(protected, missed_by, np.reshape(thresholds, (-1, len(protected))))


def _thresholds(
    cells: list[tuple[str, float, Array]], delta: float, unit: str, advice: str
) -> list[float]:
    """Return a threshold for each protected class in each segment, from independent rows.

    A cell has a name, a rate, and for each held-out row the probability of its true class if
    that would be missed, or else 2. One with too few rows gets 0, and takes no delta.
    """
    delta /= max(sum(len(own) >= min_rows_to_certify(rate, delta) for _, rate, own in cells), 1)
    short = [
        f"{name} needs {math.ceil(min_rows_to_certify(rate, delta)):,} and has {len(own):,}"
        for name, rate, own in cells
        if len(own) < min_rows_to_certify(rate, delta)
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
