"""Promises from few labels. A real table is the population: some rows fit, the rest measure."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from sklearn_ordinal import AbstainingClassifier, TunedRejectClassifier
from sklearn_ordinal.metrics import coverage_at_risk

from . import tables
from .common import show

DELTA, MAX_ROWS, SIZES = 0.05, 15_000, (1000, 3000)
# The risk to promise on each table. The miss rate is that of its rarest class.
RISKS = {"magic": 0.05, "adult": 0.05, "phoneme": 0.05, "drybean": 0.02, "lending": 0.02}
MISS = 0.1
DRAWS = {"LightGBM": 20, "forest": 12, "tree": 30, "net": 5}


def _learner(name):
    from lightgbm import LGBMClassifier

    return {
        "LightGBM": LGBMClassifier(learning_rate=0.05, num_leaves=15, verbose=-1, n_jobs=1),
        "forest": RandomForestClassifier(random_state=0),
        "tree": DecisionTreeClassifier(min_samples_leaf=20, max_features=0.3, random_state=0),
        "net": AbstainingClassifier(random_state=0),
    }[name]


@cache
def population(folder, table):
    frame = tables.read(folder, table).sample(frac=1, random_state=0)[:MAX_ROWS]
    return tables.encode(folder, table, frame, frame[:1])[:2]


@Memory(tables.CACHE, verbose=0).cache
def _fit(folder, table, learner, rows):
    X, y = population(folder, table)
    model = _learner(learner).fit(X[rows], y[rows])
    return model.classes_, model.predict_proba(X)


class OnRows(ClassifierMixin, BaseEstimator):
    """A learner whose X holds row numbers, so that one fit serves every promise."""

    def __init__(self, folder, table, learner):
        self.folder, self.table, self.learner = folder, table, learner

    def fit(self, X, y):
        self.classes_, self.proba_ = _fit(self.folder, self.table, self.learner, X[:, 0])
        return self

    def predict_proba(self, X):
        return self.proba_[X[:, 0]]

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _mapie(chance, truth, new, risk, target):
    """Return, for each of MAPIE's settings, which new rows it calls positive; None for no pass."""
    from mapie.risk_control import BinaryClassificationController
    from mapie.risk_control.fwer_control import FWERFixedSequenceTesting

    def grid(start):
        shares = np.linspace(start, 1, 200)
        return np.unique(np.quantile(new, shares if risk == "recall" else 1 - shares))

    settings = {
        "default": {},
        "5 starts": {"list_predict_params": grid(0.01), "fwer_method": FWERFixedSequenceTesting(5)},
        **{
            f"from {start}": {"list_predict_params": grid(start), "fwer_method": "fixed_sequence"}
            for start in (0, 0.1, 0.25, 0.5)
        },
    }
    for name, options in settings.items():
        controller = BinaryClassificationController(
            lambda p: np.c_[1 - p, p], risk, target, 1 - DELTA, **options
        )
        valid = controller.calibrate(chance, truth).valid_predict_params
        yield (
            name,
            new >= (np.max(valid, initial=0) if risk == "recall" else np.min(valid, initial=2)),
        )


def _draw(folder, table, learner, size, seed):
    """Yield a record for each promise and way of calibrating."""
    y = population(folder, table)[1]
    rare, common = np.argsort(np.bincount(y))[[0, -1]].tolist()
    known, rest = np.split(np.random.default_rng(seed).permutation(len(y))[:, None], [size])
    risk, truth = RISKS[table], y[rest[:, 0]]
    promises = {
        "risk": {"max_risk": risk},
        "miss": {"max_miss": {rare: MISS}},
        "precision": {"max_risk": {common: risk}},
        "risk and miss": {"max_risk": risk, "max_miss": {rare: MISS}},
        "coverage": {"coverage": 0.8},
    }
    for name, promise in promises.items():
        for way, cv in {"split": 0.25, "cv=5": 5}.items():
            inner = OnRows(folder, table, learner)
            model = TunedRejectClassifier(inner, cv=cv, delta=DELTA, random_state=seed, **promise)
            labels, rejected = model.fit(known, y[known[:, 0]]).predict_with_reject(rest)
            wrong = (labels != truth) & ~rejected
            counted = ~rejected & ((labels == common) | (name != "precision"))
            failed = "max_risk" in promise and wrong[counted].sum() > risk * counted.sum()
            failed |= "max_miss" in promise and wrong[truth == rare].mean() > MISS
            most = coverage_at_risk(truth, labels, model.predict_confidence(rest), risk=risk)
            yield name, way, failed, counted.mean(), most
            if way == "split" and name in ("miss", "precision") and len(model.classes_) == 2:
                # The same model, and the same rows to calibrate on.
                rng = np.random.RandomState(seed)
                held = known[rng.permutation(size)[: size // 4]]
                label, kind = (rare, "recall") if name == "miss" else (common, "precision")
                chance, new = (model.predict_proba(rows)[:, label] for rows in (held, rest))
                target = 1 - (MISS if name == "miss" else risk)
                for setting, positive in _mapie(
                    chance, 1 * (y[held[:, 0]] == label), new, kind, target
                ):
                    answered = ~positive | (labels == rare) if name == "miss" else positive
                    yield name, f"MAPIE {setting}", np.nan, answered.mean(), np.nan


def measure(folder, table, learner):
    with warnings.catch_warnings(action="ignore"):
        records = [
            (table, learner, size, *record)
            for size in SIZES
            for seed in range(DRAWS[learner])
            for record in _draw(folder, table, learner, size, seed)
        ]
    names = ["table", "learner", "rows", "promise", "way", "failed", "answered", "most"]
    return pd.DataFrame(records, columns=names).astype({"failed": float})


def report(found):
    def table(title, frame):
        frame = frame.round(3).reset_index()
        show(title, list(frame.columns), frame.to_numpy().tolist())

    ours = found[found.failed.notna() & (found.promise != "coverage")]
    for keys in (["promise", "way"], ["table", "way"]):
        table("Share of draws that fail", ours.pivot_table("failed", keys, "learner"))
    cases = ["promise", "table", "learner", "rows"]
    means = found.pivot_table("answered", cases, "way")
    summary = means[["split", "cv=5"]].assign(
        MAPIE=means.filter(like="MAPIE").max(axis=1),
        most=found[(found.way == "cv=5") & (found.promise == "risk")].groupby(cases).most.mean(),
    )
    table("Share answered; MAPIE at its best setting for each line", summary)
    kinds = {"all": summary.drop(columns="MAPIE"), "binary": summary.dropna(subset="MAPIE")}
    for title, lines in kinds.items():
        table(f"Means over {title} tables", lines.groupby(["promise", "learner", "rows"]).mean())


def run(folder):
    names = tables.among(folder, RISKS)
    report(pd.concat([measure(folder, name, learner) for name in names for learner in DRAWS]))
