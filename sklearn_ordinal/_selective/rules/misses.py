"""A promise on misses: rows that are truly of some class, and are answered with another label.

No row is answered with another label if its probability of the class reaches a threshold. The
share of the class that is missed grows with that threshold, so an order statistic of the
class's held-out rows keeps the promise exactly (Tong, Feng and Li, 2018). With k of n rows
below the threshold, the true share exceeds r with chance P(Binomial(n, r) <= k).

The risk is then certified on the rows that this rule answers, and these are not quite a random
sample: given the threshold, exactly k misses lie below it. More misses never help a test of risk to
pass. So conditioning on k raises the chance of a false pass by a factor of at most 1 / u, where u
is the chance of k or fewer misses below the threshold. Over samples, u is uniform. Setting aside
the event u < e, which has the chance e, the mean of that factor is at most 1 + log(1 / e); the 1
allows for a threshold that rejects nothing. With several protected classes, the factors multiply.
"""

import math
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.labels import distinct, positions, read_labels
from ..._utils.messages import warn
from ..._utils.records import stored_as
from ..._utils.types import Array
from ...exceptions import CertificationWarning
from ..decisions.outputs import Ground, Outputs
from .certificate import min_rows_to_certify
from .cuts import find_cuts
from .design import Design, Scored, rows_by_cell

# Keeps logarithms and the beta function's arguments off 0.
_TINY = 1e-300
# The score of a row that is missed at no threshold: anything well above a probability.
_NEVER_MISSED = 2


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

    def too_likely(self, outputs: Outputs) -> Array:
        """Tell, for each row and protected class, whether the answer risks too likely a miss."""
        codes, proba = outputs.codes, outputs.proba
        assert proba is not None
        # The first row is for a new segment.
        thresholds = np.vstack([np.zeros(len(self.classes)), self.thresholds])
        own = np.asarray(thresholds, like=codes)[0 * codes + outputs.segments + 1]
        return np.asarray(self.missed_by, like=codes)[codes] & ~(proba[:, self.classes] < own)

    def rejects(self, outputs: Outputs, X: object) -> Array:
        return self.too_likely(outputs).sum(axis=1) > 0

    def reasons(self, outputs: Outputs, X: object, rows: Array) -> Array:
        texts = np.array([*map(miss_reason, outputs.classes[self.classes].tolist())])
        return texts[self.too_likely(outputs)[rows].argmax(axis=1)]

    def share_left(self, by_class: bool, delta: float) -> Array:
        """Return the share of delta for a test of risk on the rows that this rule leaves.

        Half goes to this rule's thresholds, evenly, as the chance e of the module's docstring.
        With ``by_class`` each predicted class has a share, since only some can miss a class.
        """
        n_rules = (self.missed_by if by_class else self.missed_by.any(axis=0)).sum(axis=-1)
        return 0.5 / (1 + math.log(2 * self.thresholds.size / delta)) ** n_rules


class _Sample(NamedTuple):
    """The held-out rows of one protected class in one segment.

    Attributes
    ----------
    name : what the warning calls them.
    size : the number of independent rows or groups.
    scores : each row's probability of its true class if it would be missed, or `_NEVER_MISSED`.
    """

    name: str
    size: int
    rate: float
    scores: Array
    designs: list[Design]


def miss_reason(label: object) -> str:
    return f"could be {label}, which must not be missed"


def fit_misses(held: Scored, rates: Array, ranks: Array, tolerance: int, delta: float) -> MissRule:
    """Fit the rule, given each class's rate or NaN, and its rank in the order of the labels.

    A class with too few rows in a segment gets the threshold 0 there, and takes no delta.
    """
    outputs, protected = held.outputs, np.flatnonzero(~np.isnan(rates))
    assert outputs.proba is not None
    classes, segments = read_labels(outputs.classes)[0], held.segments or [None]
    # A frozen model may lack a label, which "every class" then cannot include.
    others = [] if len(protected) == len(rates) else [np.setdiff1d(distinct(held.y), classes)]
    labels = np.concatenate([classes, *others])
    cells = outputs.segments * len(labels) + positions(held.y, labels, "the estimator's classes_")
    parts = rows_by_cell(cells, len(segments) * len(labels), held.designs)
    missed, samples = held.errors & ~outputs.rejected, []
    for (i, segment), j in product(enumerate(segments), protected):
        rows, designs = parts[i * len(labels) + j]
        name = repr(classes.tolist()[j]) + (f" in the segment {segment!r}" if held.segments else "")
        size = min(int(np.count_nonzero(design.sizes)) for design in designs)
        scores = np.where(missed[rows], outputs.proba[rows, j], _NEVER_MISSED)
        designs = [design.rescaled(missed[rows]) for design in designs]
        samples.append(_Sample(name, size, rates[j], scores, designs))
    # Bonferroni's correction, over the samples that are large enough to pass at all.
    delta /= max(sum(each.size >= min_rows_to_certify(each.rate, delta) for each in samples), 1)
    thresholds = [_threshold(each, delta) for each in samples]
    short = [
        f"{name} needs {max(math.ceil(min_rows_to_certify(rate, delta)), n + 1):,} and has {n:,}"
        for name, n, rate, *_ in compress(samples, np.isnan(thresholds))
    ]
    if short:
        unit = "rows" if held.designs[0].exact else "groups or rows, or more if some weigh more"
        warn(
            f"max_miss cannot be certified from so few held-out {unit}: {'; '.join(short[:10])}"
            f"{'; and more' * (len(short) > 10)}. Every answer that could miss such a row will be "
            f"rejected. Hold out more rows{held.advice}, or raise max_miss or delta.",
            CertificationWarning,
        )
    missed_by = np.abs(ranks[:, None] - ranks[protected]) > tolerance
    return MissRule(protected, missed_by, np.fmax(thresholds, 0).reshape(-1, len(protected)))


def _threshold(sample: _Sample, delta: float) -> float:
    """Return the highest threshold that keeps the rate, or NaN if the rows are too few for any."""
    _, _, rate, scores, designs = sample
    n_rows, allowed = len(scores), len(scores) - 1
    # At step k, the k rows of the lowest scores are missed.
    missed_at = np.argsort(np.argsort(scores)) + 1
    for design in designs:
        caught, missed = design.counts(np.zeros_like(missed_at), missed_at, n_rows)
        p_values = special.betainc(np.maximum(caught, _TINY), missed + 1, 1 - rate)
        passes = p_values <= delta * design.share
        allowed = min(allowed, int(np.logical_and.accumulate(passes).sum()) - 1)
    if allowed < 0:
        return np.nan
    # In logarithms, since the probabilities of a rare class may all be tiny.
    cuts = find_cuts(np.log(np.maximum(scores, _TINY)), probabilities=False)
    threshold = math.exp(cuts.below[cuts.keeping(n_rows - allowed)])
    return 0.0 if threshold < _TINY else np.inf if threshold > _NEVER_MISSED - 0.5 else threshold
