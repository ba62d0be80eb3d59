"""The controller on real streams, beside other ways to keep a promise."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from sklearn_ordinal import RiskController, TunedRejectClassifier

from . import streams
from .common import show

BATCH, DELAY, AUDIT_RATE, N_RUNS = 100, 500, 0.1, 10
# The promised risk is this share of the model's error on the later rows; likewise for misses.
RISK_SHARE, MISS_SHARE = 0.6, 0.4


class Scored(ClassifierMixin, BaseEstimator):
    """Reads the probabilities from X, whose last column is the segment."""

    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1] - 1)
        return self

    def predict_proba(self, X):
        return X[:, :-1]

    def predict(self, X):
        return X[:, :-1].argmax(axis=1)


class Case(NamedTuple):
    """A certified model, and the later rows.

    ``losses`` has each answer's loss under each promise, whose sum should be at most ``allowed``.
    """

    model: TunedRejectClassifier
    X: np.ndarray
    y: np.ndarray
    losses: np.ndarray
    allowed: float
    hindsight: int

    @property
    def wrong(self):
        return self.X[:, :-1].argmax(axis=1) != self.y


@cache
def score(name):
    """Return the held-out and the later rows as `Scored` takes them, each with their labels."""
    X, y = streams.read(name)
    n_first, column = int(streams.FIRST * len(y)), streams.SEGMENTS.get(name)
    train, held = train_test_split(np.arange(n_first), random_state=0)
    trees = LGBMClassifier(n_estimators=60, num_leaves=15, verbose=-1, n_jobs=1)
    proba = trees.fit(X.iloc[train], y[train]).predict_proba(X)
    scored = np.c_[proba, X[column].factorize()[0] if column else 0 * y]
    return scored[held], y[held], scored[n_first:], y[n_first:]


def hindsight(confidence, losses, allowed=0):
    """Return the most rows that one threshold could have answered."""
    order = np.argsort(-confidence)
    within = np.cumsum(losses[order]) <= allowed
    within[:-1] &= np.diff(confidence[order]) < 0
    return np.flatnonzero(within).max(initial=-1) + 1


def certify(X, y, **promise):
    # The rows are scores, whose ties are no copies.
    model = TunedRejectClassifier(FrozenEstimator(Scored().fit(X, y)), random_state=0, **promise)
    return model.fit(X, y, groups=np.arange(len(y)))


def risk_case(name, by_segment=False):
    *held, X, y = score(name)
    confidence, wrong = X[:, :-1].max(axis=1), X[:, :-1].argmax(axis=1) != y
    risk = max(round(RISK_SHARE * wrong.mean(), 2), 0.02)
    parts = X[:, -1] == np.unique(X[:, -1])[:, None] if by_segment else np.ones((1, len(y)), bool)
    best = sum(hindsight(confidence[rows], wrong[rows] - risk) for rows in parts)
    model = certify(*held, max_risk=risk, by=X.shape[1] - 1 if by_segment else None)
    return Case(model, X, y, parts * (wrong - risk), 0, best)


def miss_case(name):
    """Protect the rarest class that has 8% of the later rows."""
    *held, X, y = score(name)
    counts = np.bincount(y)
    label = int(np.where(counts > 0.08 * len(y), counts, len(y)).argmin())
    other = X[:, :-1].argmax(axis=1) != label
    missed = 1.0 * (other & (y == label))
    rate = max(round(MISS_SHARE * missed.sum() / counts[label], 2), 0.02)
    best = (~other).sum() + hindsight(-X[other, label], missed[other], rate * counts[label])
    return Case(
        certify(*held, max_miss={label: rate}), X, y, missed[None], rate * counts[label], best
    )


def arrivals(delays):
    """Yield the rows whose labels have just come, and the next rows to decide."""
    batch = ((np.arange(len(delays)) + delays) // BATCH + 1).astype(int)
    for start in range(0, len(delays), BATCH):
        yield np.flatnonzero(batch == start // BATCH), slice(start, start + BATCH)


def controlled(case, rate, delays, seed):
    controller = RiskController(case.model, audit_rate=rate, random_state=seed)
    ids, (answered, asked) = np.zeros(len(delays), int), np.zeros((2, len(delays)), bool)
    for due, now in arrivals(delays):
        due = due[asked[due]]
        _, rejected, audited, ids[now] = controller.update(ids[due], case.y[due]).decide(
            case.X[now]
        )
        answered[now], asked[now] = ~rejected, rejected | audited
    return answered


def fixed(case, rate, delays, seed):
    return ~case.model.predict_with_reject(case.X).rejected


def sliding(case, rate, delays, seed, window=2000, every=1000):
    """Renew the certificate on the latest audits, which alone are a random sample."""
    model, X, y, rejected = case.model, case.X, case.y, []
    audits = np.flatnonzero(np.random.default_rng(seed).random(len(y)) < rate)
    for start in range(0, len(y), every):
        rows = audits[audits + delays[audits] < start][-window:]
        if len(rows) >= 300 and len(set(y[rows])) == len(model.classes_):
            model = certify(X[rows], y[rows], max_risk=model.max_risk)
        rejected.append(model.predict_with_reject(X[start : start + every]).rejected)
    return ~np.concatenate(rejected)


def adaptive(case, rate, delays, seed, step=0.005):
    """Move the threshold as Gibbs and Candes (2021) do, by each audited answer's error."""
    audited = np.random.default_rng(seed).random(len(delays)) < rate
    answered, confidence = np.zeros(len(delays), bool), case.X[:, :-1].max(axis=1)
    threshold = min(case.model.threshold_, np.quantile(confidence[:BATCH], 0.9))
    for due, now in arrivals(delays):
        threshold += step * (case.losses[0, due] * answered[due] * audited[due]).sum()
        answered[now] = confidence[now] >= threshold
    return answered


def compare(title, cases, methods, delays=lambda case: DELAY, rate=AUDIT_RATE):
    """Show each method's share of hindsight and its worst promise's excess, as means of runs."""
    found = {}
    for name, case in cases.items():
        late, found[name] = np.broadcast_to(delays(case), len(case.y)), []
        for method in methods:
            seeds = range(100, 101 if method is fixed or rate == 1 else 100 + N_RUNS)
            runs = np.mean([method(case, rate, late, seed) for seed in seeds], axis=0)
            # A share of next to nothing would mean nothing.
            share = runs.sum() / case.hindsight if case.hindsight > 0.05 * len(late) else np.nan
            found[name] += [share, (case.losses @ runs).max() - case.allowed]
    rows = [
        [name, len(case.y), case.hindsight / len(case.y), *found[name]]
        for name, case in cases.items()
    ]
    for label, names in ("all", list(found)), ("unseen", found.keys() & streams.UNSEEN.keys()):
        for summary in np.nanmedian, np.nanmax, np.nansum:
            figures = summary([found[name] for name in names], axis=0)
            rows.append([f"{summary.__name__[3:]}, {label}", "", "", *figures])
    header = [f"{method.__name__} {what}" for method in methods for what in ("share", "excess")]
    show(title, ["", "rows", "hindsight", *header], rows)


def run(folder):
    warnings.simplefilter("ignore")
    cases = {name: risk_case(name) for name in streams.TUNED_ON | streams.UNSEEN}
    methods, rng = (controlled, fixed, sliding, adaptive), np.random.default_rng(0)
    compare("Every label, at once", cases, methods, lambda case: 0, rate=1)
    compare("Audits, 500 rows late", cases, methods)
    compare("Errors five times later", cases, methods[::3], lambda c: DELAY * (1 + 4 * c.wrong))
    compare("Random delays", cases, methods[:1], lambda c: rng.exponential(DELAY, len(c.y)))


def promises(folder):
    warnings.simplefilter("ignore")
    cases = {name: risk_case(name, by_segment=True) for name in streams.SEGMENTS}
    compare("The risk in each segment", cases, (controlled, fixed))
    cases = {name: miss_case(name) for name in streams.TUNED_ON | streams.UNSEEN}
    compare("Misses", cases, (controlled, fixed))


def outage(folder, rows_a_day=200, n_days=700, away=range(30, 60)):
    """Reviewers who could do a quarter more than their usual work label nothing for a month.

    Each stream's later rows are shuffled and repeated, so that the usual work is well defined.
    """
    warnings.simplefilter("ignore")
    rows = []
    for name in streams.UNSEEN:
        case = risk_case(name)
        drawn = np.random.default_rng(0).integers(len(case.y), size=n_days * rows_a_day)

        def days(capacity, case=case, drawn=drawn):
            controller = RiskController(case.model, random_state=0)
            for day, ids in enumerate(np.arange(len(drawn)).reshape(n_days, -1)):
                batch = controller.decide(case.X[drawn[ids]], ids=ids)
                done = controller.queue(capacity(day))
                controller.update(done, case.y[drawn[done]])
                yield np.mean(~batch.rejected), np.sum(batch.rejected | batch.audited), len(done)

        usual, work, _ = np.mean(list(days(lambda day: None)), axis=0)
        capacity = int(1.25 * work)
        share, asked, done = np.transpose(list(days(lambda d, n=capacity: n * (d not in away))))
        backlog, weekly = np.cumsum(asked - done), np.convolve(share, np.ones(7) / 7, "valid")
        back, clear = (
            np.append(each[away.stop :], True).argmax()
            for each in (weekly > 0.8 * usual, backlog == 0)
        )
        rows.append(
            [name, usual, share[away.stop :].mean(), back, backlog.max(), clear, backlog[-1]]
        )
    header = ["usual share", "share after", "days to 80%", "backlog", "days to clear", "at the end"]
    show("A month's outage", ["", *header], rows)
