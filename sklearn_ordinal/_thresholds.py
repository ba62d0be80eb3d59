"""Thresholds from held-out rows: for a coverage, or certified for a risk.

The certificate is Learn-then-Test (Angelopoulos et al., 2021) with exact binomial
p-values and the fallback procedure. Thresholds are tested from the strictest down. Each
owns a share of delta, and one that passes hands all it has to the next, so the chance
that any threshold with too high a risk passes is at most delta. Nothing is assumed of
the risk curve's shape, but the thresholds must not depend on the rows that test them:
they are quantiles of a small pilot sample, which is then set aside.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ._validation import Array

PILOT_SHARE = 0.04
N_THRESHOLDS = 120


def risk_bound(n_errors: int, n_rows: int, delta: float) -> float:
    """Return Clopper and Pearson's upper bound on an error rate."""
    if n_errors >= n_rows:
        return 1.0
    return float(special.betainccinv(n_errors + 1, n_rows - n_errors, delta))


def threshold_for_coverage(confidence: Array, coverage: float) -> float:
    """Return the highest threshold that answers at least this share of new rows, on average."""
    answered = math.ceil(coverage * (len(confidence) + 1) - 1e-9)
    return 0.0 if answered > len(confidence) else float(np.sort(confidence)[-answered])


class Evidence(NamedTuple):
    """Thresholds from the strictest down, with the rows and errors that each admits.

    ``aims`` holds the coverages that they were chosen for.
    """

    thresholds: Array
    aims: Array
    n_rows: Array
    n_errors: Array
    n_tested: float

    def certify(self, max_risk: float, delta: float) -> float:
        """Return the lowest threshold that passes, or infinity."""
        p_values = special.betainc(
            np.maximum(self.n_rows - self.n_errors, 1e-300),
            self.n_errors + 1,
            1 - max_risk,
        )
        # None of delta goes where even flawless rows would be too few. The rest favours
        # low coverages, from where it is handed on.
        fewest = np.log(delta / 10) / np.log1p(-max_risk)
        shares = np.where(self.aims * self.n_tested >= fewest, self.aims**-1.0, 0)
        shares[-1] = 1
        # Equal thresholds are one hypothesis, which gets all their shares.
        last = np.append(np.diff(self.thresholds) != 0, True)
        shares = np.diff(np.cumsum(shares)[last], prepend=0) / shares.sum()
        best, level = np.inf, 0.0
        for threshold, share, p in zip(
            self.thresholds[last], shares, p_values[last], strict=True
        ):
            level += share * delta
            if p <= level:
                best = threshold
            else:
                level = 0.0
        return float(best)

    def least_risk(self, delta: float) -> float | None:
        """Return about the lowest risk that these rows certify."""
        risks = np.geomspace(1e-4, 0.99, 200)
        return next((float(r) for r in risks if self.certify(r, delta) < np.inf), None)

    def growth_needed(self, max_risk: float, delta: float) -> float | None:
        """Return by what factor more rows like these would certify the risk."""
        for factor in np.geomspace(1.1, 1e5, 120):
            more = self._replace(
                n_rows=self.n_rows * factor,
                n_errors=self.n_errors * factor,
                n_tested=self.n_tested * factor,
            )
            # A few flawless rows at the very top are no sign that more would be.
            seen = (self.n_rows >= min(30, self.n_tested / 2)) & (self.n_rows > 0)
            if (
                more._replace(n_rows=more.n_rows * seen).certify(max_risk, delta)
                < np.inf
            ):
                return float(factor)
        return None


def gather_evidence(
    confidence: Array, errors: Array, rng: np.random.RandomState
) -> Evidence:
    """Choose thresholds on a pilot sample, and count the other rows against them."""
    order = rng.permutation(len(confidence))
    pilot, tested = np.split(order, [int(PILOT_SHARE * len(order))])
    aims = np.arange(1, N_THRESHOLDS + 1) / N_THRESHOLDS
    # The k-th highest of m confidences answers k / (m + 1) of new rows on average.
    ladder = np.concatenate([[1.0], -np.sort(-confidence[pilot]), [0.0]])
    thresholds = np.interp(aims, np.linspace(0, 1, len(ladder)), ladder)

    def at_least(values: Array) -> Array:
        return len(values) - np.searchsorted(np.sort(values), thresholds)

    wrong = tested[errors[tested] > 0]
    return Evidence(
        thresholds,
        aims,
        at_least(confidence[tested]),
        at_least(confidence[wrong]),
        len(tested),
    )
