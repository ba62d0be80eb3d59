"""The true risk and coverage of both wrappers, over a grid of awkward conditions.

The population is a finite table, from which rows or groups are drawn, so the truth is
a mean over that table.
"""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal import predict_interval, predict_with_reject

from .given import draw, tuned

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
MAX_RISK, COVERAGE, LEVEL, DELTA = 0.2, 0.6, 0.8, 0.1


class Rounding(ClassifierMixin, BaseEstimator):
    """Predicts its lowest label, in float32, with a last bit that depends on the batch."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[0])

    def predict_proba(self, X):
        proba = np.zeros((len(X), len(self.classes_)), dtype=np.float32)
        proba[:, :2] = np.column_stack([X[:, 0], 1 - X[:, 0]])
        return np.nextafter(proba, 1) if len(X) == 1 else proba


def population(rare, ties, size):
    """Return rows of shape (n_groups, size, 1), and labels; a group's rows are all alike."""
    rng, n_groups = np.random.default_rng(0), 20_000
    confidence = rng.uniform(0.5, 1, n_groups)
    confidence = confidence.round(1).clip(0.55, 0.95) if ties else confidence
    y = (rng.random(n_groups) > confidence) * 1
    y = np.where(rng.random(n_groups) < 0.08 * rare, rng.integers(2, 300, n_groups), y)
    return np.repeat(confidence[:, None, None], size, axis=1), np.repeat(y[:, None], size, axis=1)


def served(function, model, X, row_by_row):
    if not row_by_row:
        return function(model, X)
    kinds, kind = np.unique(X, return_inverse=True)
    return np.concatenate([function(model, np.array([[each]])) for each in kinds])[kind.ravel()]


def rejections(model, X):
    return predict_with_reject(model, X).rejected


def ranges(model, X):
    return predict_interval(model, X, LEVEL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rare", "serving", "size", "nested"),
    list(product([False, True], ["distinct", "ties", "ties, row by row"], [1, 3], [False, True])),
)
def test_the_promises_hold(rare, serving, size, nested):
    rows, labels = population(rare, "ties" in serving, size)
    X, y, single = rows[:2000, 0], labels[:2000, 0], "row by row" in serving
    rows, labels, rng, found = rows[:2000], labels[:2000], np.random.default_rng(1), []
    for seed in range(30):
        chosen = rng.integers(len(rows), size=1000)
        data = rows[chosen].reshape(-1, 1), labels[chosen].ravel()
        groups = {"groups": np.repeat(np.arange(1000), size)} if size > 1 else {}
        shared = {"cv": 0.5, "random_state": seed}
        inner = make_pipeline(FunctionTransformer(), Rounding()) if nested else Rounding()
        certified = Tuned(inner, max_risk=MAX_RISK, delta=DELTA, **shared).fit(*data, **groups)
        covering = Tuned(inner, coverage=COVERAGE, delta=DELTA, **shared).fit(*data, **groups)
        conformal = Conformal(inner, order=range(300), **shared).fit(*data, **groups)
        bound = covering.risk_bound_
        if nested:
            certified = Conformal(FrozenEstimator(certified), order=range(300)).fit(X[:9], y[:9])
            conformal = Tuned(FrozenEstimator(conformal)).fit(X[:9], y[:9])
        first, second = (~served(rejections, each, X, single) for each in (certified, covering))
        low, high = served(ranges, conformal, X, single).T
        failures = (y[first] > 0).sum() > MAX_RISK * first.sum(), (y[second] > 0).mean() > bound
        found.append([*failures, first.mean(), second.mean(), np.mean((low <= y) & (y <= high))])
    *failed, answered, coverage, covered = np.mean(found, axis=0)
    assert max(failed) * 30 <= stats.binom.ppf(0.99, 30, DELTA)
    assert answered > 0.1
    assert coverage > COVERAGE - 0.015
    assert covered > LEVEL - 0.012


def test_no_held_out_row_is_chosen_by_its_label():
    rows, labels = population(rare=True, ties=False, size=1)
    X, y = rows[:1000, 0], labels[:1000, 0]
    with_rare, merged = (
        Tuned(Rounding(), coverage=0.5, random_state=0).fit(X, each) for each in (y, y.clip(0, 1))
    )
    assert len(with_rare.estimator_.classes_) < len(with_rare.classes_) == len(set(y))
    assert (with_rare.risk_, with_rare.threshold_) == (merged.risk_, merged.threshold_)
    assert with_rare.predict_proba(X).shape == (1000, len(set(y)))


@pytest.mark.parametrize(
    "goal", [{"coverage": 0.3}, {"coverage": 0.7}, {"max_risk": 0.2}, {"review_cost": 0.25}]
)
def test_decisions_do_not_depend_on_the_batch(goal):
    rows, labels = population(rare=False, ties=True, size=1)
    X, y = rows[:2000, 0], labels[:2000, 0]
    model = Conformal(Tuned(Rounding(), random_state=0, **goal), random_state=0).fit(X, y)
    assert 0 < rejections(model, X).mean() < 1
    for function in (rejections, ranges):
        assert_array_equal(served(function, model, X, True), function(model, X))


@pytest.mark.slow
@pytest.mark.parametrize("chances", [(0.4, 0), (0, 0.4), (0.2, 0.2)])
def test_the_bound_for_a_coverage_holds_with_two_tied_scores(chances):
    rng, failures = np.random.default_rng(0), 0
    for _ in range(1500):
        X, y = draw(rng, 100, lambda c: np.where(c > 0.5, *chances))
        X[:, 0] = np.where(X[:, 0] > 0.5, 0.9, 0.6)
        model = tuned(coverage=0.5).fit(X, y)
        failures += model.risk_bound_ < (chances[0] if model.threshold_ > 0.6 else np.mean(chances))
    assert failures / 1500 <= 0.05
