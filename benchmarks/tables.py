"""The benchmark tables, their protocol, and the measures taken on them.

The folder holds ``index.json`` and one ``NAME.csv.gz`` for each table, whose last column,
``target``, holds ranks from 0. The index lists each table's ``name``, its ``kind``
("ordinal" or "nominal"), its number of ``rows``, and its ``categorical`` columns.
"""

import json
import os
import time
import warnings
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from sklearn_ordinal.metrics import aurc, ranked_probability_score

MAX_ROWS = 5000
# Tables with fewer rows get ten splits instead of three.
SMALL = 1000
# Results that `evaluate` was asked to keep, one file for each model, table and split.
CACHE = Path(os.environ.get("BENCHMARK_CACHE", "build/benchmarks"))
# Every third table of each kind in the full set, in order of size.
UNTUNED = {
    *("wisconsin", "stock", "wine_red", "abalone", "ailerons", "loans", "diamonds"),
    *("scat", "vehicle", "spambase", "lending", "drybean", "letter"),
}
DATES = {"hotel": ["arrival_date"]}


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def catboost(_n_classes=None, **options):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        verbose=0, thread_count=1, allow_writing_files=False, random_state=0, **options
    )


def index(folder, kind=None):
    entries = json.loads((Path(folder) / "index.json").read_text())
    return {entry["name"]: entry for entry in entries if kind in (None, entry["kind"])}


def among(folder, names):
    """Return those of the names that the folder has."""
    return [name for name in names if name in index(folder)]


def untuned(folder, kind):
    """Return the tables that no tuning may look at."""
    return [name for name in index(folder, kind) if name in UNTUNED]


def seeds(folder, name):
    """Return the seeds of the reported splits. Tuning uses seeds from 100 up."""
    return range(10 if index(folder)[name]["rows"] < SMALL else 3)


@cache
def read(folder, name):
    return pd.read_csv(Path(folder) / f"{name}.csv.gz", keep_default_na=False, na_values=[""])


def encode(folder, name, train, test):
    """One-hot encode categories; impute and standardise numbers."""
    encoder = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=50),
            index(folder)[name]["categorical"],
        ),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    X = encoder.fit_transform(train.drop(columns="target"))
    return Split(X, train.target.to_numpy(), encoder.transform(test), test.target.to_numpy())


def as_frames(folder, name, train, test):
    """Leave the values as they are, and give categories and dates their dtypes."""
    dtypes = dict.fromkeys(index(folder)[name]["categorical"], "category")
    dtypes |= dict.fromkeys(DATES.get(name, []), "datetime64[s]")
    X, X_test = (part.drop(columns="target").astype(dtypes) for part in (train, test))
    return Split(X, train.target.to_numpy(), X_test, test.target.to_numpy())


def split(folder, name, seed, present=encode):
    """Sample a large table down, and split it 70/30, stratified."""
    frame = read(folder, name)
    if len(frame) > MAX_ROWS:
        frame, _ = train_test_split(
            frame, train_size=MAX_ROWS, stratify=frame.target, random_state=seed
        )
    parts = train_test_split(frame, test_size=0.3, stratify=frame.target, random_state=seed)
    return present(folder, name, *parts)


def ordinal_measures(model, X, y):
    proba = model.predict_proba(X)
    median = (proba.cumsum(axis=1)[:, :-1] < 0.5).sum(axis=1)
    return {
        "RPS": ranked_probability_score(y, proba, order=model.classes_),
        "MAE": np.abs(median - y).mean(),
    }


def nominal_measures(model, X, y):
    """Measure log loss and AURC: by the default confidence, and by each other kind."""
    proba, labels = model.predict_proba(X), model.predict(X).ravel()
    found = {"log loss": log_loss(y, proba), "error": (labels != y).mean()}
    if not hasattr(model, "predict_confidence"):
        return {**found, "AURC": aurc(y, labels, proba.max(axis=1))}
    found["AURC"] = aurc(y, labels, model.predict_confidence(X))
    for kind in ("probability", "kelly", "reservation"):
        found[kind] = aurc(y, labels, copy(model).set_params(confidence=kind).predict_confidence(X))
    return found


def _run(folder, name, seed, make, label_noise, present, measure):
    data = split(folder, name, seed, present)
    n_classes, rng = data.y.max() + 1, np.random.default_rng(seed)
    y = np.where(
        rng.random(len(data.y)) < label_noise,
        rng.integers(n_classes, size=len(data.y)),
        data.y,
    )
    model = clone(make) if hasattr(make, "fit") else make(n_classes)
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.process_time()
        model.fit(data.X, y)
        seconds = time.process_time() - start
    ordinal = index(folder)[name]["kind"] == "ordinal"
    measure = measure or (ordinal_measures if ordinal else nominal_measures)
    found = measure(model, data.X_test, data.y_test)
    return {
        "table": name,
        "seed": seed,
        **found,
        "rows": len(y),
        "seconds": seconds,
        "warnings": len(caught),
    }


def _cached(keep_as, folder, name, seed, *arguments):
    if keep_as is None:
        return _run(folder, name, seed, *arguments)
    path = CACHE / Path(folder).name / keep_as / f"{name}-{seed}.json"
    if not path.exists():
        found = _run(folder, name, seed, *arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def evaluate(
    folder, names, make, *, splits=None, label_noise=0.0, present=encode, measure=None, keep_as=None
):
    """Fit a model on each table and split, one core to a fit.

    ``make`` is an estimator, or a function of the number of classes. ``splits`` are the
    protocol's seeds by default. With ``keep_as``, results are cached under that name.
    """
    jobs = (
        delayed(_cached)(keep_as, folder, name, seed, make, label_noise, present, measure)
        for name in names
        for seed in splits or seeds(folder, name)
    )
    return pd.DataFrame(Parallel(n_jobs=-1, batch_size=1)(jobs)).set_index(["table", "seed"])


def ratios(found, baseline):
    """Return each table's mean over the splits that both have, divided by the baseline's."""
    shared = found.index.intersection(baseline.index)
    means = (part.loc[shared].groupby("table", sort=False).mean() for part in (found, baseline))
    return next(means) / next(means)
