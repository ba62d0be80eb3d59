"""The certificate: the lowest threshold whose risk is at most a promised one.

It follows Learn-then-Test (Angelopoulos et al., 2021): each threshold has an exact
binomial p-value for "the risk is too high", and two tests share delta so that any false
pass is that rare.

- The sequence starts among the most confident rows, and lowers the threshold until one
  fails. It is the stronger test when those rows are right.
- The boundary passes any threshold whose p-value is small enough, wherever it stands.

Neither assumes that risk falls with confidence. For the proof, call a threshold risky if its
true risk exceeds ``max_risk``, and couple the errors to a Bernoulli(``max_risk``) sequence: at
every risky threshold there are then at least as many errors as on one walk in which each row
errs independently with chance ``max_risk``. A false pass needs one of two events. Either the
sequence passes the first risky threshold that it meets, which is one valid test. Or the walk
crosses the boundary at a risky threshold, so before the sequence's start or from that first one
on; this chance is computed exactly. The sequence's test of each threshold gets all of delta but
that chance. As all passes hold at once, any of them may be chosen.
"""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..._utils.types import Array
from .threshold import Cell

# The share of delta that the boundary may spend. The sequence keeps at least the rest.
BOUNDARY_SHARE = 0.45
# The boundary's steps: every small error count, then geometrically spaced ones.
N_STEPS = 400
# The number of stages in which the sequence's level rises, as it takes over the part of delta that
# the boundary can no longer spend.
N_STAGES = 8
# The risks that a warning may suggest. They are 3% apart, and fixed so that their cached boundaries
# are reused.
_RISKS = 0.99 * 0.97 ** np.arange(600)[::-1]


class Evidence(NamedTuple):
    """Each distinct threshold from the strictest down, and the rows that it answers.

    The counts are the effective ones of `Design.counts`.
    """

    thresholds: Array
    n_right: Array
    n_errors: Array
    clear: Array  # whether rounding can move no row across the threshold
    share: float = 1.0  # of delta
    error_weight: float = 1.0  # of a wrong answer, where a right one weighs 1

    def in_sample(self, risk: float) -> float:
        """Return the share of errors among these rows that matches a risk in the population."""
        return _scale_odds(risk, 1 / self.error_weight)

    def _p_values(self, max_risk: float, rows: Array, growth: float = 1.0) -> Array:
        right = np.maximum(growth * self.n_right[rows], 1e-300)
        return special.betainc(right, growth * self.n_errors[rows] + 1, 1 - max_risk)

    def passes(self, max_risk: float, delta: float) -> Array:
        """Return the mask of the thresholds that pass."""
        max_risk = self.in_sample(max_risk)
        # An effective number may fall from one threshold to the next.
        n_rows, delta = np.maximum.accumulate(self.n_right + self.n_errors), delta * self.share
        if not n_rows.max(initial=0) >= 1:
            return np.zeros(len(n_rows), dtype=bool)
        # A slightly longer walk is as safe, and lets segments of like size share one.
        unit = 2 ** max(int(n_rows[-1]).bit_length() - 5, 0)
        length = unit * math.ceil(n_rows[-1] / unit)
        allowed, needed = boundary(length, max_risk, BOUNDARY_SHARE * delta)
        beyond = self.n_right >= np.append(needed, np.inf)[np.searchsorted(allowed, self.n_errors)]
        stage = np.searchsorted(stage_starts(length, max_risk, delta), n_rows, side="right") - 1
        # The boundary is the stricter test, and a rate above the promise fails both. So only the
        # rest need their p-value, and only until the sequence has failed.
        small = beyond | (stage < 0)
        doubtful = np.flatnonzero(~small & (self.n_errors < max_risk * n_rows))
        for rows in np.split(doubtful, np.flatnonzero(np.diff(stage[doubtful])) + 1):
            if len(rows) and small[: rows[0]].all():
                level = stage_level(length, max_risk, delta, int(stage[rows[0]]))
                small[rows] = self._p_values(max_risk, rows) <= level
        return self.clear & (beyond | (stage >= 0) & np.logical_and.accumulate(small))

    def certify(self, max_risk: float, delta: float, *others: "Evidence") -> float:
        """Return the lowest threshold that passes, here and under other designs, or infinity."""
        passed = np.all([each.passes(max_risk, delta) for each in (self, *others)], axis=0)
        return float(self.thresholds[passed].min(initial=np.inf))

    def least_risk(self, above: float, delta: float) -> float | None:
        """Return about the lowest risk that these rows certify."""
        # It lies between the best single bounds at delta and at a level below the boundary's.
        some = self.clear & (self.n_right > 0)
        errors, right = (
            part[some][:: -1 - some.sum() // 2000] for part in (self.n_errors, self.n_right)
        )
        bounds = special.betainccinv(errors + 1, right, [[delta], [delta / N_STEPS / 10]])
        low, high = (_scale_odds(each.min(initial=1), self.error_weight) for each in bounds)
        tried = _RISKS[(max(low, above) <= _RISKS) & (1.1 * max(high, above) >= _RISKS)].tolist()
        found = bisect_left(tried, True, key=lambda risk: self.certify(risk, delta) < np.inf)
        return tried[found] if found < len(tried) else None

    def growth_needed(self, max_risk: float, delta: float) -> float | None:
        """Return about the factor by which the sample must grow to certify the risk, or None."""
        n_rows, max_risk = self.n_right + self.n_errors, self.in_sample(max_risk)
        # A few flawless rows at the very top are no sign that more would be.
        telling = n_rows >= min(1 / max_risk, n_rows.max(initial=0))
        telling &= self.n_errors < max_risk * n_rows
        rows = np.flatnonzero(telling)[:: 1 + len(n_rows) // 2000]
        for growth in np.geomspace(1.2, 1e5, 100):
            if (self._p_values(max_risk, rows, growth) <= delta / 20).any():
                return float(growth)
        return None


def _scale_odds(rate: float, factor: float) -> float:
    return rate * factor / (1 + (factor - 1) * rate)


def min_rows_to_certify(rate: float, delta: float) -> float:
    """Return the sample size that certifies a rate if there are no errors."""
    return math.log(delta) / math.log1p(-rate)


def gather_evidence(cell: Cell) -> list[Evidence]:
    """Count right and wrong answers at each threshold, under each design."""
    cuts, steps = cell.steps()
    n_steps = len(cuts.clear)
    # The lowest threshold that answers the same rows lies just above the next score.
    thresholds = np.append(cuts.above[1:], 0.0)[:n_steps]
    wrong_at = np.where(cell.errors, steps, n_steps)
    return [
        Evidence(
            thresholds, *d.counts(steps, wrong_at, n_steps), cuts.clear, d.share, d.error_weight
        )
        for d in cell.designs
    ]


@lru_cache(maxsize=128)
def stage_starts(n_rows: int, risk: float, delta: float) -> Array:
    """Return the numbers of rows at which the sequence's stages start."""
    rows = np.add(*boundary(n_rows, risk, BOUNDARY_SHARE * delta))
    # Where rows are plenty, start late enough that one early error does not end it.
    flawless, one_error = np.ceil(special.bdtrin([0, 1], stage_level(n_rows, risk, delta, 0), risk))
    start = one_error if one_error <= n_rows / 4 else flawless
    later = rows[rows > start]
    return np.append(start, later[:: -max(len(later) // N_STAGES, 1)][::-1])


@lru_cache(maxsize=1024)
def stage_level(n_rows: int, risk: float, delta: float, stage: int) -> float:
    """Return delta less the chance of crossing before the sequence starts, or from a stage on."""
    allowed, needed = boundary(n_rows, risk, BOUNDARY_SHARE * delta)
    rows, kept = allowed + needed, np.ones(len(allowed), dtype=bool)
    if stage:
        starts = stage_starts(n_rows, risk, delta)
        kept = (rows < starts[0]) | (rows >= starts[stage])
    return delta - crossing_chance(allowed[kept], rows[kept], risk)


@lru_cache(maxsize=128)
def boundary(n_rows: int, risk: float, delta: float) -> tuple[Array, Array]:
    """Return error counts, and the number of right answers that each needs in order to pass.

    A walk of ``n_rows`` with this risk reaches any of them with chance at most delta.
    """
    counts = np.unique(np.geomspace(1, risk * n_rows + 1, N_STEPS).astype(int)) - 1
    # Slightly more is spent at high coverage, where a step is worth more rows.
    shape = ((counts + 3) / (risk * n_rows + 3)) ** 0.2

    def steps(level: float) -> tuple[Array, Array]:
        rows = np.ceil(special.bdtrin(counts, level * shape, risk))
        rows = np.maximum.accumulate(rows - counts) + counts
        return counts[rows <= n_rows], rows[rows <= n_rows].astype(int)

    low, high = delta / N_STEPS, delta  # the union bound makes the first one safe
    while high > 1.03 * low:
        middle = math.sqrt(low * high)
        safe = crossing_chance(*steps(middle), risk) <= delta
        low, high = (middle, high) if safe else (low, middle)
    allowed, rows = steps(low)
    return allowed, rows - allowed


def crossing_chance(allowed: Array, rows: Array, risk: float) -> float:
    """Return the chance that for some i, ``rows[i]`` rows have at most ``allowed[i]`` errors."""
    # The errors between two steps are binomial. Beyond 8 standard deviations lies under 1e-15.
    sizes = np.diff(rows, prepend=0)
    reach = 8 * np.sqrt(sizes * risk * (1 - risk)) + 10
    low, high = (np.clip(sizes * risk + d, 0, sizes).astype(int) for d in (-reach, reach))
    # The chance of each error count from ``least`` up, among walks that have not crossed.
    chances, least = np.ones(1), 0
    for most, n, first, last in zip(
        *(v.tolist() for v in (allowed, sizes, low, high)), strict=True
    ):
        k = np.arange(first, last)
        more = np.append(1, np.cumprod((n - k) / (k + 1) * (risk / (1 - risk))))
        chances, least = _convolve(chances, more / more.sum()), least + first
        chances, least = chances[max(most + 1 - least, 0) :], max(most + 1, least)
        # What is cut from the far tail counts as crossed, which errs on the safe side.
        chances = chances[: np.flatnonzero(chances > 1e-15)[-1] + 1]
    return float(1 - chances.sum())


def _convolve(a: Array, b: Array) -> Array:
    # scipy.signal would choose too, but takes longer to import than a large fit does to run.
    if len(b) < 200:
        return np.convolve(a, b)
    size = fft.next_fast_len(len(a) + len(b), real=True)
    return fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)
