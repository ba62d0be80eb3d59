"""Retraining on what reviewers send back, and the alarm on drift without labels."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression

from sklearn_ordinal import RiskMonitor, TunedRejectClassifier

from . import tables
from .common import show

RISK, AUDIT = 0.05, 0.1
N_FIRST, N_SERVED, N_ROUNDS = 2000, 4000, 5
WAYS = {
    "train_only": 0.25,
    "train_only, cv=5": 5,
    "reviews appended": 0.25,
    "answers appended too": 0.25,
}


def _loop(X, y, way, seed):
    """Yield coverage and risk, on rows that are never served, before each round and at the end."""
    from lightgbm import LGBMClassifier

    rng = np.random.default_rng(seed)
    ends = N_FIRST + N_SERVED * np.arange(N_ROUNDS + 1)
    known, *batches, rest = np.split(rng.permutation(len(y)), ends)
    labels, train_only = y[known], np.zeros(N_FIRST, dtype=bool)
    learner = LGBMClassifier(n_estimators=60, num_leaves=15, verbose=-1, n_jobs=1)
    model = TunedRejectClassifier(learner, max_risk=RISK, cv=WAYS[way], random_state=seed)
    for batch in [*batches, None]:
        model.fit(X[known], labels, train_only=train_only if "train_only" in way else None)
        answers, rejected = model.predict_with_reject(X[rest])
        yield 1 - rejected.mean(), ((answers != y[rest]) & ~rejected).sum() / max(sum(~rejected), 1)
        if batch is not None:
            answers, rejected = model.predict_with_reject(X[batch])
            audited = rng.random(N_SERVED) < AUDIT
            checked = audited | rejected
            kept = checked | (way == "answers appended too")
            known = np.append(known, batch[kept])
            labels = np.append(labels, np.where(checked, y[batch], answers)[kept])
            train_only = np.append(train_only, ~audited[kept])


def rounds(folder, ways=WAYS, n_seeds=20):
    frame = tables.read(folder, "adult")
    X, y = tables.encode(folder, "adult", frame, frame[:1])[:2]
    for way in ways:
        with warnings.catch_warnings(action="ignore"):
            found = np.array([list(_loop(X, y, way, seed)) for seed in range(n_seeds)])
        means, failed = found.mean(axis=0), (found[..., 1] > RISK).mean(axis=0)
        rows = [[i, *means[i], failed[i]] for i in range(N_ROUNDS + 1)]
        show(f"{way}: {n_seeds} seeds", ["round", "coverage", "risk", "share failed"], rows)


def drift(folder, cases=((0.25, 60), (5, 15))):
    """Stream 100,000 ordinary rows, and then ones of which a tenth have an absurd value."""
    frame = tables.read(folder, "magic")
    X, y = tables.encode(folder, "magic", frame, frame[:1])[:2]
    rows = []
    for cv, n_seeds in cases:
        false, delays = [], []
        for seed in range(n_seeds):
            rng = np.random.default_rng(seed)
            known, rest = np.split(rng.permutation(len(y)), [N_FIRST])
            options = {"coverage": 0.7, "novelty": "auto", "cv": cv, "random_state": seed}
            model = TunedRejectClassifier(LogisticRegression(), **options).fit(X[known], y[known])
            monitor = RiskMonitor(model).update(X[rng.choice(rest, 100_000)])
            false.append(monitor.drift_alarm_)
            delay = 0
            while not monitor.drift_alarm_ and delay < 5000:
                batch = X[rng.choice(rest, 25)]
                batch[rng.random(25) < 0.1, 0] = 1000
                delay += len(batch)
                monitor.update(batch)
            delays += [delay] * (not false[-1])
        rows.append([cv, n_seeds, np.mean(false), np.median(delays), max(delays)])
    show("Drift", ["cv", "streams", "false alarms", "median delay", "longest"], rows)
