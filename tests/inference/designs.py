"""Simulated studies in which textbook errors fail. The last two columns of X have no effect."""

import numpy as np

# For each design, the clusters' sizes and how many are treated; None gives each a dose.
CLUSTERS = {
    "5 clusters": (np.full(5, 30), None),
    "15 clusters": (np.full(15, 30), None),
    "15 clusters of 8 to 160 rows": (np.geomspace(8, 160, 15).astype(int), None),
    "40 clusters, 3 of them treated": (np.full(40, 15), 3),
    "80 clusters": (np.full(80, 10), None),
}
CLASS_WEIGHTS = {"balanced": "balanced", "1, 1, 2, 10": {0: 1, 1: 1, 2: 2, 3: 10}}


def clustered(design, seed):
    """Return X, y and groups. Column 1 is constant within clusters, and column 2 is not."""
    (sizes, treated), rng = CLUSTERS[design], np.random.default_rng(seed)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    dose, shared = rng.normal(size=(2, len(sizes)))
    X = rng.normal(size=(len(groups), 3))
    X[:, 1] = groups < treated if treated else dose[groups]
    latent = X[:, 0] + 0.8 * shared[groups] + rng.logistic(size=len(groups))
    return X, np.digitize(latent, [-1, 0, 1]), groups


def imbalanced(seed, n_rows=600):
    """Return X, and y whose highest label has under 5% of the rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.digitize(X[:, 0] + rng.logistic(size=n_rows), [-1, 1, 3.5])
