"""The default estimators against CatBoost, LightGBM and logistic regression, on real tables."""

from functools import partial

import numpy as np
import pandas as pd
import torch  # noqa: F401  (threadpoolctl limits only what is loaded)
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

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


class LightGBM(BaseEstimator):
    """LightGBM on one thread, with a low learning rate, subsampling and early stopping."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        import lightgbm

        X, X_held, y, y_held = train_test_split(
            _dates_as_numbers(X), y, test_size=0.1, random_state=self.random_state
        )
        self.classes_ = np.arange(max(y.max(), y_held.max()) + 1)
        settings = {
            "objective": "multiclass" if len(self.classes_) > 2 else "binary",
            "num_class": len(self.classes_) if len(self.classes_) > 2 else 1,
            "learning_rate": 0.05,
            "colsample_bytree": 0.7,
            "subsample": 0.8,
            "subsample_freq": 1,
            "reg_lambda": 5,
            "cat_smooth": 50,
            "early_stopping_rounds": 30,
            "n_jobs": 1,
            "seed": self.random_state,
            "verbose": -1,
        }
        rows = lightgbm.Dataset(X, y)
        self.model_ = lightgbm.train(settings, rows, 10_000, [rows.create_valid(X_held, y_held)])
        return self

    def predict_proba(self, X):
        proba = self.model_.predict(_dates_as_numbers(X))
        return proba if proba.ndim == 2 else np.column_stack([1 - proba, proba])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def _dates_as_numbers(X):
    return X.assign(**X.select_dtypes("datetime").astype("int64")) if hasattr(X, "assign") else X


def against_peers(folder, kind):
    names, measures = tables.index(folder, kind), MEASURES[kind]
    run = partial(tables.evaluate, folder, names)
    found = run(NETS[kind])
    peers = {
        "CatBoost": run(tables.catboost, keep_as="catboost"),
        "LightGBM": run(LightGBM()),
    }
    columns = {}
    for name, peer in peers.items():
        columns |= {f"{c} / {name}": tables.ratios(found[c], peer[c]) for c in measures}
    # Not over CatBoost's, which are cached from another run.
    columns["time / LightGBM"] = tables.ratios(found.seconds, peers["LightGBM"].seconds)
    ratios, means = pd.DataFrame(columns), found.groupby("table").mean()
    others = ["rows", "seconds", "warnings"]
    rows = [[name, *ratios.loc[name], *means.loc[name, others]] for name in ratios.index]
    untuned = ratios[ratios.index.isin(tables.untuned(folder, kind))]
    rows += [row + [""] * 3 for row in summarise(ratios) + summarise(untuned, ", untuned")]
    show(type(NETS[kind]).__name__, ["", *columns, *others], rows)


class CatBoostOnFrames(BaseEstimator):
    """CatBoost, told of the categories. It takes a missing one as text."""

    def __init__(self, task_type="CPU"):
        self.task_type = task_type

    def fit(self, X, y):
        categories = list(X.select_dtypes("category"))
        self.model_ = tables.catboost(cat_features=categories, task_type=self.task_type)
        self.model_.fit(self._prepare(X), y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(self._prepare(X))

    def predict_proba(self, X):
        return self.model_.predict_proba(self._prepare(X))

    @staticmethod
    def _prepare(X):
        text = {name: X[name].astype(object).map(str) for name in X.select_dtypes("category")}
        return _dates_as_numbers(X.assign(**text))


def raw_frames(folder):
    """The nets on raw frames, over the encoded matrix and over LightGBM on the same frame."""
    ratios = {}
    for name in tables.among(folder, RAW):
        kind = tables.index(folder)[name]["kind"]
        run = partial(tables.evaluate, folder, [name])
        raw, encoded = (run(NETS[kind], present=p) for p in (tables.as_frames, tables.encode))
        peer = run(LightGBM(), present=tables.as_frames)
        measure = MEASURES[kind][0]
        ratios[name] = [tables.ratios(raw[measure], x[measure])[name] for x in (encoded, peer)]
    ratios = pd.DataFrame(ratios).T
    rows = [[name, *row] for name, row in ratios.iterrows()] + summarise(ratios)
    show("RPS or AURC on raw frames", ["", "over encoded", "over LightGBM"], rows)


def run(folder):
    for kind in NETS:
        against_peers(folder, kind)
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
