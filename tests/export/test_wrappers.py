"""Tuned thresholds, segments and guards in onnxruntime."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import (
    ConformalOrdinalClassifier,
    LinearOrdinalLogitClassifier,
    MixedOrdinalClassifier,
    TunedRejectClassifier,
    export,
)
from sklearn_ordinal._data.features import as_given
from sklearn_ordinal._selective.decisions.outputs import Ground, Rejection
from sklearn_ordinal.exceptions import CertificationWarning, FeatureWarning

from ..helpers import simulate
from .helpers import LEVELS, assert_same, raw_table, run

pytestmark = pytest.mark.slow

X, Y = simulate(1200)
NEW = simulate(300, seed=1)[0]
LINEAR = LinearOrdinalLogitClassifier()


def tuned(estimator=LINEAR, **options):
    return TunedRejectClassifier(estimator, **{"coverage": 0.7, "random_state": 0} | options)


@pytest.mark.parametrize("novelty", [None, "auto"])
@pytest.mark.parametrize(
    "estimator", [LINEAR, LogisticRegression(), make_pipeline(StandardScaler(), LINEAR)]
)
def test_unchecked_features(estimator, novelty):
    model = tuned(estimator, unchecked_features=2, novelty=novelty).fit(X, Y)
    _, rejected = assert_same(model, X, np.r_[NEW + 100 * np.eye(3)[2], NEW + 100 * np.eye(3)[1]])
    assert rejected[:300].mean() < 0.05
    assert rejected[300:].all()


def test_each_estimator(make):
    _, rejected = assert_same(tuned(make(confidence="probability")).fit(X, Y), X, NEW)
    assert 0.2 < rejected.mean() < 0.4


@pytest.mark.parametrize(
    "options",
    [
        {"per_class": True},
        {"by": "town"},
        {"by": -2},
        {"by": ["member", "town"], "per_class": True},
        {"by": "visits", "novelty": "auto", "novelty_rate": 0.1, "reject_label": "ask"},
        {"coverage": None, "max_risk": 0.25},
    ],
)
def test_thresholds_on_a_raw_frame(options):
    frame, y = raw_table(4000)
    model = tuned(LinearOrdinalLogitClassifier(order=LEVELS), **options).fit(frame, y)
    _, rejected = assert_same(model, frame[:1], raw_table(seed=1)[0])
    assert 0 < rejected.mean() < 1


COSTS = np.array([[0, 1, 2, 3], [3, 0, 1, 2], [6, 3, 0, 1], [9, 6, 3, 0]])
RISK = {"coverage": None, "max_risk": 0.45}


@pytest.mark.parametrize("estimator", [LINEAR, LogisticRegression()], ids=["ours", "other"])
@pytest.mark.parametrize(
    "options",
    [
        {"coverage": None, "max_miss": {0: 0.1, 3: 0.2}},
        {"coverage": None, "max_miss": 0.2, "tolerance": 1},
        {"coverage": None, "max_risk": {0: 0.55, 3: 0.55}},
        {"costs": COSTS},
        {"tolerance": 1},
        {"cv": 4},
        {"cv": 3, "costs": COSTS, "novelty": "auto", "novelty_rate": 0.1},
        {"cv": 2, "max_miss": {0: 0.2}, **RISK},
    ],
    ids=lambda options: "-".join(options),
)
def test_promises_rules_and_folds(estimator, options):
    _, rejected = assert_same(tuned(estimator, **options).fit(X, Y), X[:5], NEW, 1e-6)
    assert 0 < rejected.mean() < 1


@pytest.mark.parametrize("options", [{}, {"decision": "median", "confidence": "distance"}])
def test_folds_and_misses_by_segment_on_a_raw_frame(options):
    frame, y = raw_table(2000)
    inner = LinearOrdinalLogitClassifier(order=LEVELS, **options)
    model = tuned(inner, cv=3, by="member", coverage=None, max_miss={"low": 0.05}).fit(frame, y)
    assert 0 < assert_same(model, frame[:1], raw_table(seed=1)[0])[1].mean() < 1


def test_folds_of_nets(make_net):
    assert_same(tuned(make_net(), cv=2).fit(X[:300], Y[:300]), X[:5], NEW, 1e-6)


def test_precomputed_probabilities():
    proba = LinearOrdinalLogitClassifier().fit(X, Y).predict_proba(X)
    frame = pd.DataFrame(proba[:, ::-1], columns=list("3210"))
    for rows in (proba, frame):
        model = tuned("precomputed", costs=COSTS).fit(rows, Y)
        exported, rejected = assert_same(model, rows[:2], rows)
        assert 0 < rejected.mean() < 1
        assert np.isnan(run(exported, rows * 1.1)[2]).all()


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
        FixedThresholdClassifier(
            make_pipeline(StandardScaler(), LINEAR), threshold=0.2, pos_label=0
        ),
        TunedThresholdClassifierCV(LogisticRegression(), cv=2),
        TunedThresholdClassifierCV(
            LogisticRegression(), scoring=make_scorer(f1_score, pos_label=0), cv=2
        ),
    ],
)
def test_a_cut_off_and_the_confidence_in_its_answer(model):
    exported, _ = assert_same(model.fit(X, 1 * (Y == 3)), X[:1], NEW, 1e-6)
    assert run(exported, NEW)[2].min() < 0.5


def test_a_new_segment_is_rejected():
    frame, y = raw_table(1200)
    model = tuned(LinearOrdinalLogitClassifier(order=LEVELS), by=["town", "visits"], coverage=1.0)
    exported = export.to_onnx(model.fit(frame, y), frame)
    new = frame[:3].assign(town=["Lima", "Oslo", "Oslo"], visits=[1, 9, 1], age=90.0)
    with pytest.warns(FeatureWarning):
        wanted = model.predict_with_reject(new).rejected
    assert run(exported, new)[3].tolist() == wanted.tolist() == [True, True, False]


def test_nothing_is_answered_where_nothing_was_certified():
    with pytest.warns(CertificationWarning):
        model = tuned(coverage=None, max_risk=1e-4).fit(X, Y)
    assert assert_same(model, X, 100 * NEW)[1].all()


def test_the_guard_turns_away_rows_of_high_confidence_also_from_inside_another_wrapper():
    model = tuned(novelty="auto").fit(X, Y)
    rows = NEW * np.geomspace(0.5, 20, len(NEW))[:, None]
    for outer in (model, tuned(FrozenEstimator(model)).fit(NEW, simulate(300, seed=1)[1])):
        rejected = assert_same(outer, X, rows)[1]
        assert rejected[-20:].all()
    assert not model.estimator_.predict_with_reject(rows[-20:]).rejected.all()


@pytest.mark.parametrize(("marker", "kind"), [(-1, "i"), (np.nan, "f"), ("ask", "O")])
def test_the_reject_label_is_the_label(marker, kind):
    model = tuned(reject_label=marker).fit(X, Y)
    label, *_, rejected = run(export.to_onnx(model, X), NEW)
    assert label.dtype.kind == kind
    assert_array_equal(label.astype(str), model.predict(NEW).astype(str))
    assert set(label[rejected].astype(str)) == {str(marker)}


def test_nesting():
    search = GridSearchCV(make_pipeline(StandardScaler(), LINEAR), {"standardscaler": [None]}, cv=2)
    assert_same(make_pipeline(StandardScaler(), tuned(search, per_class=True)).fit(X, Y), X, NEW)


@pytest.mark.parametrize("y", [Y, np.array(list("dbca"))[Y], Y > 1])
@pytest.mark.parametrize(
    "other", [LogisticRegression(), RandomForestClassifier(5, max_depth=4, random_state=0)]
)
def test_classifiers_of_other_packages(other, y):
    assert_same(tuned(other, per_class=True).fit(X, y), X, NEW, 1e-5)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (tuned(novelty=IsolationForest(n_estimators=5)), r"novelty=IsolationForest\(\)"),
        (tuned(novelty=IsolationForest(n_estimators=5), cv=2), r"novelty=IsolationForest\(\)"),
        (tuned(MixedOrdinalClassifier(random_intercepts=3), cv=2), "MixedOrdinal"),
        (make_pipeline(StandardScaler(), ConformalOrdinalClassifier(LINEAR)), "ConformalOrdinal"),
        (tuned(MixedOrdinalClassifier(random_intercepts=3)), "MixedOrdinal"),
    ],
)
def test_refusals_name_the_part(model, name):
    rows = np.column_stack([X, np.digitize(Y + X[:, 2] * 3, np.arange(-4, 8))])
    model.fit(rows, Y)
    with pytest.raises(ValueError, match=rf"{name}\w* cannot be exported"):
        export.to_onnx(model, rows)


def test_a_rule_that_the_graph_lacks_is_never_dropped_in_silence():
    class Wary(TunedRejectClassifier):
        def _outputs(self, X, **options):
            outputs = super()._outputs(X, **options)
            return outputs.add(Rejection(Ground.PROMISE, as_given(X)[:, 0] > self.limit))

        limit = np.inf

    model = Wary(LINEAR, random_state=0).fit(X, Y)
    model.limit = 1
    with pytest.raises(ValueError, match=r"Wary cannot be exported: it decides \d+ of 300 rows"):
        export.to_onnx(model, NEW)
    model.limit = np.sort(NEW[:, 0])[-2]
    with pytest.raises(ValueError, match="decides 1 of 300 rows"):
        export.to_onnx(model, NEW)


def test_a_stale_calibration_is_warned_of():
    model = tuned().fit(X, Y).set_params(coverage=0.2)
    with pytest.warns(CertificationWarning, match="changed after"):
        export.to_onnx(model, X)
