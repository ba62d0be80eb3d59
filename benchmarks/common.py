"""Timing, printing and simulated data."""

import time

import numpy as np


def race(functions, budget=3.0, most=50):
    """Return each function's last result and least time, each repeating within a budget.

    They take turns, so that a machine that slows down for a while favours none.
    """
    results, times = {}, {name: [] for name in functions}
    for _ in range(most):
        for name, function in functions.items():
            if sum(times[name]) < budget:
                if len(functions) > 1:
                    time.sleep(0.2)  # the last one's BLAS threads are still spinning
                start = time.perf_counter()
                results[name] = function()
                times[name].append(time.perf_counter() - start)
    return {name: (results[name], min(times[name])) for name in functions}


def best_time(function, budget=3.0, most=50):
    """Return the function's last result and its least time."""
    return race({None: function}, budget, most)[None]


def log_likelihood(proba, y):
    return np.log(proba[np.arange(len(y)), y]).sum()


def geometric_mean(values, axis=0):
    return np.exp(np.mean(np.log(values), axis=axis))


def show(title, header, rows):
    """Print a table; numbers get four significant digits."""
    cells = [
        [f"{c:.4g}" if isinstance(c, float) else str(c) for c in row] for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print(f"\n## {title}")
    for row in cells:
        print(
            "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip(),
            flush=True,
        )


def simulate(n_rows, n_features, n_levels=5, seed=0):
    """Draw Gaussian features whose neighbours correlate at 0.7, and equally frequent levels."""
    rng = np.random.default_rng(seed)
    distance = np.abs(np.subtract.outer(np.arange(n_features), np.arange(n_features)))
    X = rng.normal(size=(n_rows, n_features)) @ np.linalg.cholesky(0.7**distance).T
    coef = np.random.default_rng(0).normal(scale=1.5 / np.sqrt(n_features), size=n_features)
    latent = X @ coef + rng.logistic(size=n_rows)
    return X, np.argsort(np.argsort(latent)) * n_levels // n_rows
