"""Upper confidence bounds on an error rate."""

from scipy import special

from .sample import HeldOut


def risk_bound(n_errors: float, n_rows: float, delta: float) -> float:
    """Return Clopper and Pearson's upper bound on a rate."""
    if n_errors >= n_rows:
        return 1.0
    return float(special.betainccinv(n_errors + 1, n_rows - n_errors, delta))


def uniform_bound(rows: HeldOut, threshold: float, delta: float) -> float:
    """Bound the risk at a threshold that was chosen in any way, from independent rows.

    The share of all rows that are answered wrongly is monotone in the threshold, so bounds
    at each possible count hold at every threshold at once; likewise for right answers. The
    union over both kinds of count takes ``delta``.
    """
    n_rows, answered = len(rows.errors), rows.errors[rows.confidence >= threshold]
    each = delta / max(2 * n_rows, 1)
    wrong = risk_bound(answered.sum(), n_rows, each)
    right = 1 - risk_bound(n_rows - (1 - answered).sum(), n_rows, each)
    return wrong / (wrong + right)
