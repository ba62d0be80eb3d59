"""The upper confidence bound on an error rate."""

from scipy import special


def risk_bound(n_errors: float, n_rows: float, delta: float) -> float:
    """Return Clopper and Pearson's upper bound on a rate."""
    if n_errors >= n_rows:
        return 1.0
    return float(special.betainccinv(n_errors + 1, n_rows - n_errors, delta))
