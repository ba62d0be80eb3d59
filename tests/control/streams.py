"""Streams whose errors are known, and a loop that serves them."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import sklearn_ordinal as so

RISK = 0.1


class Stated(ClassifierMixin, BaseEstimator):
    """Answers its first class, with the confidence that the row states."""

    def __init__(self, classes=(0, 1)):
        self.classes = classes

    def fit(self, X=None, y=None):
        self.classes_ = np.array(self.classes)
        return self

    def predict_proba(self, X):
        return np.pad(np.c_[X, 1 - np.asarray(X)], [(0, 0), (0, len(self.classes) - 2)])

    def predict(self, X):
        return np.full(len(X), self.classes_[0])


def control(audit_rate=0.1, seed=0, store=None, **options):
    model = Stated(**options).fit()
    return so.RiskController(
        model, max_risk=RISK, audit_rate=audit_rate, store=store, random_state=seed
    )


def stream(n_rows, factor=1.0, seed=0):
    """Return confidences, and labels that are wrong `factor` times as often as those imply."""
    rng = np.random.default_rng(seed)
    doubt = 0.5 * rng.random(n_rows) ** 2
    return 1 - doubt[:, None], (rng.random(n_rows) < factor * doubt).astype(int)


def serve(controller, X, y, *, delay=0, size=100, returned=True):
    """Return which rows were answered. `returned` marks the rows whose labels ever come."""
    y, delays = np.asarray(y), np.where(returned, np.broadcast_to(delay, len(y)), np.inf)
    ids, answered, due = np.zeros(len(y), int), np.zeros(len(y), bool), np.full(len(y), np.inf)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        batch = controller.decide(X[rows])
        ids[rows], answered[rows] = batch.ids, ~batch.rejected
        due[rows] = np.where(batch.rejected | batch.audited, start + delays[rows], np.inf)
        back = np.flatnonzero(due[: rows.stop] <= start)
        due[back] = np.inf
        controller.update(ids[back], y[back])
    return answered


def excess(y, answered):
    return y[answered].sum() - RISK * answered.sum()


def value(controller, row, column="value"):
    table = controller.summary()
    return table[column][table.index.index(row)]
