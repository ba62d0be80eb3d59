"""The default estimators against CatBoost and logistic regression, on real tables."""

from functools import partial

import pandas as pd
import torch  # noqa: F401  (threadpoolctl limits only what is loaded)
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearOrdinalLogitClassifier,
    OrdinalLogitClassifier,
)
from sklearn_ordinal.inference import brant_test, nominal_test

from . import tables
from .common import geometric_mean, show

SEEDS = range(3)
NETS = {"ordinal": OrdinalLogitClassifier(), "nominal": AbstainingClassifier()}
MEASURES = {"ordinal": ["RPS", "MAE"], "nominal": ["AURC", "log loss"]}
RAW = ["loans", "hotel", "lending", "insteval", "adult", "eucalyptus", "help", "attrition"]


def summarise(ratios, label=""):
    return [
        [f"median{label}", *ratios.median()],
        [f"geometric mean{label}", *geometric_mean(ratios.to_numpy())],
        [f"worst{label}", *ratios.max()],
    ]


def against_catboost(folder, kind):
    names, measures = tables.index(folder, kind), MEASURES[kind]
    found = tables.evaluate(folder, names, NETS[kind])
    baseline = tables.evaluate(folder, names, tables.catboost, keep_as="catboost")
    trees = tables.evaluate(folder, names, tables.TREES, keep_as="trees")
    ratios = tables.ratios(found[measures], baseline[measures])
    ratios["trees"] = tables.ratios(trees[measures[0]], baseline[measures[0]])
    means = found.groupby("table").mean()
    means["peer"] = baseline.seconds.groupby("table").mean()
    others = ["rows", measures[0], "seconds", "peer", "warnings"]
    rows = [[name, *ratios.loc[name], *means.loc[name, others]] for name in ratios.index]
    untuned = ratios[ratios.index.isin(tables.untuned(folder, kind))]
    rows += [row + [""] * 5 for row in summarise(ratios) + summarise(untuned, ", untuned")]
    header = ["", *measures, f"trees' {measures[0]}", *others[:3], "CatBoost's seconds", "warnings"]
    show(f"{type(NETS[kind]).__name__}: three ratios to CatBoost, then means", header, rows)


class CatBoostOnFrames(BaseEstimator):
    """CatBoost, told of the categories. It takes a gap in one as text, and a date as a number."""

    def fit(self, X, y):
        categories = list(X.select_dtypes("category"))
        self.model_ = tables.catboost(cat_features=categories).fit(self._prepare(X), y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(self._prepare(X))

    def predict_proba(self, X):
        return self.model_.predict_proba(self._prepare(X))

    @staticmethod
    def _prepare(X):
        text = {name: X[name].astype(object).map(str) for name in X.select_dtypes("category")}
        return X.assign(**text, **X.select_dtypes("datetime").astype("int64"))


def raw_frames(folder):
    """The nets on raw frames, over the encoded matrix and over CatBoost on the same frame."""
    ratios = {}
    for name in tables.among(folder, RAW):
        kind = tables.index(folder)[name]["kind"]
        run = partial(tables.evaluate, folder, [name])
        raw, encoded = (run(NETS[kind], present=p) for p in (tables.as_frames, tables.encode))
        peer = run(CatBoostOnFrames(), splits=[0], present=tables.as_frames, keep_as="catboost-raw")
        measure = MEASURES[kind][0]
        ratios[name] = [tables.ratios(raw[measure], x[measure])[name] for x in (encoded, peer)]
    ratios = pd.DataFrame(ratios).T
    rows = [[name, *row] for name, row in ratios.iterrows()] + summarise(ratios)
    show("RPS or AURC on raw frames", ["", "over encoded", "over CatBoost, split 0"], rows)


def run(folder):
    for kind in NETS:
        against_catboost(folder, kind)
    fireman(folder)


def fireman(folder):
    """All of fireman, with its published split, whose validation rows in between go unused."""
    if tables.among(folder, ["fireman"]):
        frame = tables.read(folder, "fireman")
        X, y, *test = tables.encode(folder, "fireman", frame[:30922], frame[32550:])
        fits = (OrdinalLogitClassifier(random_state=seed).fit(X, y) for seed in SEEDS)
        rows = [[seed, tables.ordinal_measures(fit, *test)["MAE"]] for seed, fit in enumerate(fits)]
        show("fireman, whole", ["seed", "MAE"], rows)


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
        name: tables.evaluate(folder, ["diamonds"], model).MAE for name, model in models.items()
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
