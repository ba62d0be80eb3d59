"""How many unfamiliar rows a gambling net answers, and what its decoys cost on real ones."""

import numpy as np

from sklearn_ordinal import AbstainingClassifier

from . import tables
from .common import geometric_mean, show

COVERAGE = 0.8
# Decoys imitate noise and shuffled columns. The check of each column sees the first two kinds.
KINDS = ["times 100", "one 999999", "noise", "shuffled", "columns swapped", "negated"]


def nonsense(X, rng):
    """Return made-up rows of each of the `KINDS`."""
    one_cell = X.copy()
    one_cell[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] = 999999
    noise = rng.uniform(X.min(axis=0), X.max(axis=0), X.shape)
    return 100 * X, one_cell, noise, rng.permuted(X, axis=0), rng.permuted(X, axis=1), -X


def answered(model, real, others):
    """Return the share of other rows that pass the threshold that is set on the real ones."""
    threshold = np.quantile(model.predict_confidence(real), 1 - COVERAGE)
    return [float(np.mean(model.predict_confidence(rows) >= threshold)) for rows in others]


def measures(model, X, y):
    shares = answered(model, X, nonsense(X[:500], np.random.default_rng(0)))
    return dict(zip(KINDS, shares, strict=True)) | tables.nominal_measures(model, X, y)


def left_out_class(folder):
    """Train without the last class, on the tables that have over three."""
    rows = []
    for name in tables.among(folder, ["vehicle", "segment", "drybean", "hotel"]):
        X, y, X_test, y_test = tables.split(folder, name, 0)
        known, new = y < y.max(), y_test == y.max()
        rows.append([name])
        for weight in ("auto", 0):
            model = AbstainingClassifier(decoy_weight=weight, random_state=0)
            rows[-1] += answered(model.fit(X[known], y[known]), X_test[~new], [X_test[new]])
    show("Rows of a class left out of training that are answered", ["", "decoys", "none"], rows)


def run(folder, splits=None):
    # fireman's columns are independent, so its decoys cannot be told from real rows.
    names = [*tables.index(folder, "nominal"), *tables.among(folder, ["fireman"])]
    scores = ["AURC", "log loss"]
    found, plain = (
        tables.evaluate(
            folder, names, AbstainingClassifier(decoy_weight=w), splits=splits, measure=measures
        )
        for w in ("auto", 0)
    )
    shares, ratios = (
        found[KINDS].groupby("table").mean(),
        tables.ratios(found[scores], plain[scores]),
    )
    rows = [[name, *shares.loc[name], *ratios.loc[name]] for name in names]
    rows.append(["mean", *shares.mean(), *geometric_mean(ratios.to_numpy())])
    rows.append(["no decoys", *plain[KINDS].groupby("table").mean().mean(), 1.0, 1.0])
    show(f"Answered at {COVERAGE:.0%} coverage; scores over no decoys", ["", *KINDS, *scores], rows)
    left_out_class(folder)
