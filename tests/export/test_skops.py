"""Storing and loading without pickle."""

import inspect
import pickle
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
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

# Written by make_skops.py under release 0.2, whose files name these private modules.
RELEASED = Path(__file__).with_name("stored_by_0.2.skops")
PRIVATE_NAMES = [
    "sklearn_ordinal._estimators." + name
    for name in (
        "conformal.ConformalOrdinalClassifier",
        "formula.Formula",
        "linear_abstaining.LinearAbstainingClassifier",
        "linear_ordinal.LinearOrdinalLogitClassifier",
        "mixed.MixedOrdinalClassifier",
        "monitor.RiskMonitor",
        "neural_abstaining.AbstainingClassifier",
        "neural_ordinal.OrdinalLogitClassifier",
        "tuned_reject.TunedRejectClassifier",
    )
]


def reloaded(model):
    """Load with no trust in anything but the public estimators."""
    return skops.io.loads(skops.io.dumps(model), trusted=ESTIMATORS)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_files_name_the_public_class(estimator):
    required = [p for p in inspect.signature(estimator).parameters.values() if p.default is p.empty]
    stored = skops.io.dumps(estimator(**{p.name: None for p in required}))
    assert skops.io.get_untrusted_types(data=stored) == [f"sklearn_ordinal.{estimator.__name__}"]
    assert pickle.loads(pickle.dumps(estimator)) is estimator
    assert f"class {estimator.__name__}(" in inspect.getsource(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_files_of_the_last_release_open_with_the_names_that_it_asked_for():
    assert skops.io.get_untrusted_types(file=RELEASED) == PRIVATE_NAMES
    stored = skops.io.load(RELEASED, trusted=PRIVATE_NAMES)
    rows = pd.DataFrame(stored["rows"])
    for model, proba, labels in stored["models"]:
        for each in (model, reloaded(model)):
            assert_allclose(each.predict_proba(rows), proba, rtol=1e-6)
            assert_array_equal(each.predict(rows), labels)
    assert stored["monitor"].update(rows, stored["y"]).n_labelled_ == 2 * stored["n_labelled"]


@pytest.mark.parametrize(
    "options",
    [
        {"order": pd.Series(LEVELS).unique()},
        {"order": pd.Categorical(LEVELS, LEVELS[::-1])},
        {"order": pd.Categorical(LEVELS, ["unused", *LEVELS], ordered=True)},
        {"order": pd.Series(LEVELS, dtype="category", name="grade")},
        {"order": pd.Index(LEVELS, dtype="string")},
        {"costs": pd.DataFrame([[0, 1, 2], [3, 0, 1], [6, 3, 0]], LEVELS, LEVELS)},
        {"categorical_features": X.columns[[2, 4, 5]]},
        {"categorical_features": X.nunique() < 9},
        {"monotonic_cst": pd.Series({"age": 1}, dtype="Int64")},
        {"cutpoints": pd.Series([-1, 1.5])},
    ],
    ids=lambda options: "".join(options),
)
def test_parameters_from_pandas(options):
    model = clone(LINEAR).set_params(**options).fit(X[:300], Y[:300])
    ((name, given),), loaded = options.items(), reloaded(model)
    assert repr(getattr(loaded, name)) == repr(given)
    assert_array_equal(loaded.predict(X[:300]), model.predict(X[:300]))
    assert_array_equal(clone(loaded).fit(X[:300], Y[:300]).coef_, model.coef_)


def test_boolean_keys_and_a_missing_reject_label():
    inner = so.LinearOrdinalLogitClassifier(class_weight={False: 1, True: 3})
    model = so.TunedRejectClassifier(inner, by=X.columns[[3]], reject_label=pd.NA, random_state=0)
    loaded = reloaded(model.fit(X, Y == "high"))
    assert loaded.estimator.class_weight == inner.class_weight
    assert loaded.reject_label is pd.NA
    assert_array_equal(loaded.predict(X).astype(str), model.predict(X).astype(str))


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
