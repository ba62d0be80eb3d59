"""Data and estimators that many tests use."""

import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearAbstainingClassifier,
    LinearOrdinalLogitClassifier,
    OrdinalLogitClassifier,
)

LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
GOLDEN = Path(__file__).parent / "golden"

# A few fixed epochs on a small net, for tests of everything but quality.
QUICK = {
    "hidden_layer_sizes": (16,),
    "n_members": 2,
    "max_epochs": 3,
    "early_stopping": False,
    "random_state": 0,
}
MAKERS = {
    "linear ordinal": LinearOrdinalLogitClassifier,
    "linear abstaining": LinearAbstainingClassifier,
    "ordinal net": partial(OrdinalLogitClassifier, **QUICK),
    "abstaining net": partial(AbstainingClassifier, **QUICK),
}


def simulate(n_rows=300, n_features=3, n_levels=4, seed=0):
    """Draw from a proportional-odds model with coefficients 1.5, -1, 0.5, 0, 0, ..."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    latent = X[:, :3] @ [1.5, -1, 0.5][:n_features] + rng.logistic(size=n_rows)
    return X, np.digitize(latent, np.linspace(-3, 3, n_levels + 1)[1:-1])


@cache
def golden():
    """Return R's results, and the table that they are for."""
    return json.loads((GOLDEN / "clm.json").read_text()), pd.read_csv(GOLDEN / "table.csv")


def jacobian(function, x, step=1e-6):
    """Differentiate by central differences; the last axis runs over x."""
    moves = step * np.eye(len(x))
    return np.stack([(function(x + m) - function(x - m)) / (2 * step) for m in moves], axis=-1)


def run_python(code, *arguments):
    """Run code in a new process, and return what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
