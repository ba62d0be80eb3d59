"""Any model's probabilities pass through the same decision rule as ours."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_ordinal as so
from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned

ORDER = ["low", "mid", "high", "top"]
COSTS = np.array([[0, 1, 2, 3], [3, 0, 1, 2], [6, 3, 0, 1], [9, 6, 3, 0]])
rng = np.random.default_rng(0)
X = rng.normal(size=(2500, 2))
y = np.array(ORDER)[np.digitize(2 * X[:, 0] + rng.logistic(size=2500), [-1, 0, 1])]
TRAINING, X, y = (X[:500], y[:500]), X[500:], y[500:]
OURS = Linear(order=ORDER).fit(*TRAINING)
PROBA = OURS.predict_proba(X)


@pytest.mark.parametrize(
    ("goal", "inner", "outer"),
    [
        ({"max_risk": 0.2}, {}, {}),
        ({"max_risk": 0.1, "tolerance": 1}, {"tolerance": 1}, {}),
        ({"review_cost": 0.8}, {"costs": COSTS, "confidence": "cost"}, {"costs": COSTS}),
        ({"coverage": 0.7}, {"costs": COSTS}, {"costs": pd.DataFrame(COSTS, ORDER, ORDER)}),
    ],
)
def test_the_wrappers_rule_equals_the_estimators(goal, inner, outer):
    own = FrozenEstimator(clone(OURS).set_params(**inner).fit(*TRAINING))
    expected = Tuned(own, **goal).fit(X, y)
    for estimator, rows in [("precomputed", PROBA), (FrozenEstimator(OURS), X)]:
        model = Tuned(estimator, order=ORDER, **goal, **outer).fit(rows, y)
        model = pickle.loads(pickle.dumps(model))
        assert_allclose(model.predict_confidence(rows), expected.predict_confidence(X))
        assert_array_equal(model.predict_with_reject(rows), expected.predict_with_reject(X))
    assert 0 < expected.coverage_ < 1


@pytest.mark.parametrize("estimator", [LogisticRegression(), so.LinearAbstainingClassifier()])
def test_a_model_without_order_is_ranked_within_the_tolerance(estimator):
    model = Tuned(estimator, tolerance=1, order=ORDER, random_state=0).fit(X, y)
    ranks = np.array([ORDER.index(label) for label in model.classes_])
    near = np.abs(ranks - np.array([ORDER.index(label) for label in model.predict(X)])[:, None]) < 2
    assert_allclose(model.predict_confidence(X), (model.predict_proba(X) * near).sum(axis=1))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_read_by_its_labels_and_may_hold_segments(frame):
    columns = dict(zip(OURS.classes_.tolist(), PROBA.T, strict=True)) | {"side": X[:, 1] > 0}
    model = Tuned("precomputed", by="side").fit(frame(dict(reversed(columns.items()))), y)
    expected = Tuned("precomputed", by=0).fit(np.c_[X[:, 1] > 0, PROBA], y)
    assert_array_equal(model.threshold_, expected.threshold_)
    assert_array_equal(model.predict_proba(frame(columns)), PROBA)


def test_labels_that_y_lacks_come_from_the_columns():
    codes = np.minimum(np.searchsorted(OURS.classes_, y), 2)
    assert Tuned("precomputed").fit(PROBA, codes).classes_.tolist() == [0, 1, 2, 3]
    stars = pd.DataFrame(PROBA, columns=["1", "2", "3", "4"])
    model = Tuned("precomputed").fit(stars[["4", "2", "3", "1"]], codes + 1)
    assert_array_equal(model.predict(PROBA), PROBA.argmax(axis=1) + 1)
    assert_array_equal(model.predict(stars), PROBA.argmax(axis=1) + 1)


def test_ranges_from_a_step_that_gives_probabilities():
    steps = FunctionTransformer(OURS.predict_proba), Conformal("precomputed", order=ORDER)
    expected = Conformal(FrozenEstimator(OURS)).fit(X, y).predict_interval(X)
    assert_array_equal(so.predict_interval(make_pipeline(*steps).fit(X, y), X), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.log(PROBA), "Apply a softmax"),
        (PROBA / 2, "divide each row by its sum"),
        (np.where(X[:, :1] > 2, np.nan, PROBA), r"has \[nan, "),
        (PROBA[:, 0], "column_stack"),
        (PROBA[:, :3], "one column for each of the labels"),
        (pd.DataFrame(PROBA), r"named by the labels, but \['0', '1', '2', '3'\] lacks"),
    ],
)
def test_what_is_no_table_of_probabilities_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        Tuned("precomputed").fit(rows, y)
