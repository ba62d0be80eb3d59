"""Storing and loading without pickle."""

import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sklearn_ordinal as so

from .helpers import LEVELS, raw_table

X, Y = raw_table(1200)
LINEAR = so.LinearOrdinalLogitClassifier(order=LEVELS)
ESTIMATORS = [
    member
    for member in map(vars(so).get, so.__all__)
    if isinstance(member, type) and issubclass(member, BaseEstimator)
]

# skops records the file that defines a class, so stored models need these to stay importable.
HOMES = {
    "AbstainingClassifier": "neural_abstaining",
    "ConformalOrdinalClassifier": "conformal",
    "Formula": "formula",
    "LinearAbstainingClassifier": "linear_abstaining",
    "LinearOrdinalLogitClassifier": "linear_ordinal",
    "MixedOrdinalClassifier": "mixed",
    "OrdinalLogitClassifier": "neural_ordinal",
    "RiskMonitor": "monitor",
    "TunedRejectClassifier": "tuned_reject",
}


def reloaded(model):
    """Load with no trust in anything but the public estimators."""
    return skops.io.loads(skops.io.dumps(model), trusted=ESTIMATORS)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_paths_in_stored_files_stay(estimator):
    assert estimator.__module__ == f"sklearn_ordinal._estimators.{HOMES[estimator.__name__]}"


def test_estimators(make):
    model = make().fit(X, (Y == "high") + 1 * (Y != "low"))
    loaded = reloaded(model)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict_with_reject(X), model.predict_with_reject(X))


def test_a_summary_and_a_formula():
    model = make_pipeline(so.Formula("age * member + bs(visits, df=4)"), LINEAR).fit(X, Y)
    loaded = reloaded(model)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert str(so.inference.summary(loaded)) == str(so.inference.summary(model))


def test_thresholds_segments_and_guard_and_their_monitor():
    frozen = FrozenEstimator(so.LinearOrdinalLogitClassifier(order=LEVELS).fit(*raw_table(seed=1)))
    options = {"by": "town", "novelty": "auto", "reject_label": "ask", "random_state": 0}
    model = so.TunedRejectClassifier(frozen, **options).fit(X, Y)
    new = X.assign(age=X.age * (1 + X.member))
    assert_array_equal(reloaded(model).predict(new), model.predict(new))
    monitor = so.RiskMonitor(model).update(X, Y)
    assert str(reloaded(monitor).update(X, Y).report()) == str(monitor.update(X, Y).report())


def test_conformal_ranges():
    model = so.ConformalOrdinalClassifier(LINEAR, random_state=0).fit(X, Y)
    assert_array_equal(reloaded(model).predict_interval(X), model.predict_interval(X))
