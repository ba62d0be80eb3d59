"""The controller on real streams, beside other ways to keep a promise; and its cost."""

import pickle
import time
import warnings

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.model_selection import train_test_split

from sklearn_ordinal import RiskController, TunedRejectClassifier

from . import streams
from .common import race, show

BATCH, N_RUNS = 100, 20
# The promised risk is this share of the model's error on the later rows.
SHARE = 0.6


def certify(proba, y, risk):
    return TunedRejectClassifier("precomputed", max_risk=risk, random_state=0).fit(proba, y)


def prepare(name):
    """Return a certificate from the first rows, and the later rows' probabilities and labels."""
    X, y = streams.read(name)
    n_first = int(streams.FIRST * len(y))
    X_fit, X_held, y_fit, y_held = train_test_split(X[:n_first], y[:n_first], random_state=0)
    trees = LGBMClassifier(n_estimators=60, num_leaves=15, verbose=-1, n_jobs=1).fit(X_fit, y_fit)
    proba, y = trees.predict_proba(X[n_first:]), y[n_first:]
    risk = max(round(SHARE * np.mean(proba.argmax(axis=1) != y), 2), 0.02)
    return certify(trees.predict_proba(X_held), y_held, risk), proba, y


def hindsight(confidence, wrong, risk):
    """Return the most rows that one threshold could have answered."""
    order = np.argsort(-confidence)
    within = np.cumsum(wrong[order] - risk) <= 0
    within[:-1] &= np.diff(confidence[order]) < 0
    return np.flatnonzero(within).max(initial=-1) + 1


def batches(n_rows, delay):
    """Yield the rows whose labels have just come, and the next rows to decide."""
    for start in range(0, n_rows, BATCH):
        due = np.arange(max(start - delay - BATCH, 0), max(start - delay, 0))
        yield due, slice(start, start + BATCH)


def controlled(model, proba, y, rate, delay, seed):
    controller, rejected = RiskController(model, audit_rate=rate, random_state=seed), []
    for due, now in batches(len(y), delay):
        rejected.append(controller.update(due, y[due]).decide(proba[now]).rejected)
    return ~np.concatenate(rejected)


def fixed(model, proba, y, rate, delay, seed):
    return ~model.predict_with_reject(proba).rejected


def sliding(model, proba, y, rate, delay, seed, window=2000, every=1000):
    """Renew the certificate on the latest audits, which alone are a random sample."""
    audits = np.flatnonzero(np.random.default_rng(seed).random(len(y)) < rate)
    rejected = []
    for start in range(0, len(y), every):
        rows = audits[audits < start - delay][-window:]
        if len(rows) >= 300 and len(set(y[rows])) == proba.shape[1]:
            model = certify(proba[rows], y[rows], model.max_risk)
        rejected.append(model.predict_with_reject(proba[start : start + every]).rejected)
    return ~np.concatenate(rejected)


def adaptive(model, proba, y, rate, delay, seed, step=0.005):
    """Move the threshold as Gibbs and Candes (2021) do, by each audited answer's error."""
    audited, answered = np.random.default_rng(seed).random(len(y)) < rate, np.zeros(len(y), bool)
    wrong, confidence = proba.argmax(axis=1) != y, proba.max(axis=1)
    threshold = min(model.threshold_, np.quantile(confidence[:BATCH], 0.9))
    for due, now in batches(len(y), delay):
        threshold += step * ((wrong[due] - model.max_risk) * answered[due] * audited[due]).sum()
        answered[now] = confidence[now] >= threshold
    return answered


def run(folder):
    warnings.simplefilter("ignore")
    prepared = {name: prepare(name) for name in streams.TUNED_ON | streams.UNSEEN}
    methods = controlled, fixed, sliding, adaptive
    header = [f"{method.__name__} {what}" for method in methods for what in ("share", "excess")]
    for rate, delay, n_runs in (1, 0, 1), (0.1, 500, N_RUNS):
        rows, found = [], []
        for name, (model, proba, y) in prepared.items():
            wrong, risk = proba.argmax(axis=1) != y, model.max_risk
            best, figures = hindsight(proba.max(axis=1), wrong, risk), []
            for method in methods:
                seeds = range(1 if method is fixed else n_runs)
                runs = np.array([method(model, proba, y, rate, delay, seed) for seed in seeds])
                # A share of next to nothing would mean nothing.
                share = runs.mean() * len(y) / best if best > 0.05 * len(y) else np.nan
                figures += [share, (runs @ (wrong - risk)).mean()]
            found.append(figures)
            rows.append([name, len(y), risk, best / len(y), *figures])
        unseen = np.isin(list(prepared), list(streams.UNSEEN))
        for label, part in ("all", np.array(found)), ("unseen", np.array(found)[unseen]):
            for summary in np.nanmean, np.nanmedian, np.nanmax, np.nansum:
                rows.append([f"{summary.__name__[3:]}, {label}", "", "", "", *summary(part, 0)])
        title = f"Audits of {rate:.0%}, and labels {delay} rows late"
        show(title, ["", "rows", "risk", "hindsight", *header], rows)


def cost(folder):
    """Serve ten million rows, and time single ones along the way."""
    rng, rows = np.random.default_rng(0), []

    def draw(n_rows):
        chance = rng.random(n_rows)
        return np.c_[1 - chance, chance], (rng.random(n_rows) < chance).astype(int)

    controller = RiskController(model := certify(*draw(5000), 0.1), random_state=0)
    singles, served = draw(200)[0][:, None], 0
    for n_rows in 10**5, 10**6, 10**7:
        start, n_new = time.perf_counter(), n_rows - served
        for _ in range(n_new // 1000):
            proba, y = draw(1000)
            controller.update(controller.decide(proba).ids, y)
        seconds, served, stored = time.perf_counter() - start, n_rows, pickle.dumps(controller)
        calls = {"model": model.predict_with_reject, "controller": pickle.loads(stored).decide}
        found = race({k: lambda f=f: list(map(f, singles)) for k, f in calls.items()}, most=8)
        added = (found["controller"][1] - found["model"][1]) / len(singles)
        rows.append([n_rows, len(stored) / 1e6, 1e6 * seconds / n_new, 1e3 * added])
    header = ["rows served", "pickle, MB", "microseconds a row", "ms added to one row"]
    show("The controller's cost", header, rows)
