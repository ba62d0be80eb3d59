"""The default estimators against boosted trees and logistic regression, on real tables."""

from functools import partial

import numpy as np
import torch  # noqa: F401  (threadpoolctl limits only what is loaded)
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sklearn_ordinal import (
    AbstainingClassifier,
    ConformalOrdinalClassifier,
    LinearOrdinalLogitClassifier,
    OrdinalLogitClassifier,
)
from sklearn_ordinal.inference import brant_test, nominal_test

from . import tables
from .common import best_time, geometric_mean, race, show

SEEDS = range(3)
# Three splits leave the geometric means uncertain by several percent.
MANY_SEEDS = range(10)


def against_trees(folder, kind, model, measures):
    names = tables.index(folder, kind)
    found, trees = (
        tables.evaluate(folder, names, MANY_SEEDS, each) for each in (model, tables.TREES)
    )
    ratios, means = (
        tables.ratios(found[measures], trees[measures]),
        found.groupby("table").mean(),
    )
    rows = [
        [
            name,
            int(means.rows[name]),
            *means.loc[name, measures],
            *ratios.loc[name],
            means.seconds[name],
            int(found.warnings[name].sum()),
        ]
        for name in names
    ]
    first = (part[measures].loc[:, SEEDS, :] for part in (found, trees))
    summaries = {"geometric mean": ratios, "first three splits": tables.ratios(*first)}
    if "car" in names:
        # It has no noise, so a handful of errors decides its ratio.
        summaries["without car"] = ratios.drop("car")
    for name, part in summaries.items():
        rows.append([name, "", "", "", *geometric_mean(part.to_numpy()), "", ""])
    header = [
        "table",
        "rows",
        *measures,
        *(f"{m} / trees" for m in measures),
        "seconds",
        "warnings",
    ]
    show(f"{type(model).__name__}, {len(MANY_SEEDS)} splits", header, rows)


def fireman(folder):
    frame = tables.read(folder, "fireman")
    # The published split; its validation rows, in between, go unused.
    data = tables.encode(folder, "fireman", frame[:30922], frame[32550:])
    rows = []
    for seed in SEEDS:
        model, seconds = best_time(
            lambda s=seed: OrdinalLogitClassifier(random_state=s).fit(data.X, data.y),
            most=1,
        )
        rows.append(
            [
                seed,
                tables.ordinal_measures(model, data.X_test, data.y_test)["MAE"],
                seconds,
            ]
        )
    show("fireman, whole", ["seed", "MAE", "seconds"], rows)


def fit_time(folder):
    """Time 5,000 rows of each table that has them, alone on one core."""
    fits = {}
    for name, entry in tables.index(folder).items():
        if entry["rows"] > 5000:
            frame = tables.read(folder, name).sample(frac=1, random_state=0)
            data = tables.encode(folder, name, frame[:5000], frame[5000:])
            kind = OrdinalLogitClassifier if entry["kind"] == "ordinal" else AbstainingClassifier
            fits[name] = partial(kind(random_state=0).fit, data.X, data.y)
    with threadpool_limits(1):
        found = race(fits, np.inf, most=2)
    rows = [
        [name, model.n_features_in_, len(model.history_), seconds]
        for name, (model, seconds) in found.items()
    ]
    show("A default fit on 5,000 rows, one core", ["table", "columns", "epochs", "seconds"], rows)


def run(folder):
    against_trees(folder, "ordinal", OrdinalLogitClassifier(), ["RPS", "MAE"])
    against_trees(folder, "nominal", AbstainingClassifier(), ["AURC", "log loss"])
    fireman(folder)
    fit_time(folder)


def intervals(folder):
    """Conformal intervals at 90%."""
    rows = []
    for name in ("wine_white", "abalone", "fireman"):
        for kind in (LinearOrdinalLogitClassifier, OrdinalLogitClassifier):
            found = []
            for seed in SEEDS:
                data, inner = tables.split(folder, name, seed), kind()
                if kind is OrdinalLogitClassifier:
                    inner.set_params(random_state=seed)
                model = ConformalOrdinalClassifier(inner, random_state=seed).fit(data.X, data.y)
                low, high = model.predict_interval(data.X_test, 0.9).T
                found.append(
                    [
                        np.mean((low <= data.y_test) & (data.y_test <= high)),
                        np.mean(high - low + 1),
                    ]
                )
            rows.append([name, len(model.order_), kind.__name__, *np.mean(found, axis=0)])
    show(
        "Conformal intervals, level 0.9",
        ["table", "levels", "model", "coverage", "mean labels"],
        rows,
    )


def diamonds(folder):
    """Proportional odds where it fails. The last seven columns are the measurements."""
    measured = range(-7, 0)
    models = {
        "multinomial LogisticRegression": LogisticRegression(max_iter=1000),
        "proportional": LinearOrdinalLogitClassifier(),
        "measurements nominal": LinearOrdinalLogitClassifier(nominal_features=measured),
        "measurements nominal and scale": LinearOrdinalLogitClassifier(
            nominal_features=measured, scale_features=measured
        ),
        "all nominal": LinearOrdinalLogitClassifier(nominal_features="all"),
    }
    found = {
        name: tables.evaluate(folder, ["diamonds"], SEEDS, model).MAE
        for name, model in models.items()
    }
    peer = found["multinomial LogisticRegression"].mean()
    rows = [[name, *errors, errors.mean(), errors.mean() / peer] for name, errors in found.items()]
    show(
        "diamonds: MAE",
        ["", *(f"split {s}" for s in SEEDS), "mean", "/ multinomial"],
        rows,
    )
    data = tables.split(folder, "diamonds", 0)
    model = LinearOrdinalLogitClassifier().fit(data.X, data.y)
    tests = {test.__name__: test(model, data.X, data.y) for test in (nominal_test, brant_test)}
    columns = ["statistic", "df", "p"]
    rows = [[name, *(table[c][-1] for c in columns)] for name, table in tests.items()]
    show("diamonds: proportional odds, split 0", ["", *columns], rows)
