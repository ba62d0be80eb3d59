"""Every nesting gives the outputs of what is inside it, from one evaluation."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import (
    RiskMonitor,
    predict_confidence,
    predict_cumulative_proba,
    predict_interval,
    predict_latent,
    predict_with_reject,
)
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal.exceptions import CertificationWarning
from sklearn_ordinal.metrics import get_scorer

from ..helpers import MAKERS, simulate

X, y = simulate(400)
WORDS = ["poor", "fair", "good", "best"]
NAMES = np.array(WORDS)[y]
OTHER = simulate(400, seed=1)
HELD = OTHER[0], np.array(WORDS)[OTHER[1]]
NESTINGS = {
    "pipeline": lambda model: make_pipeline(FunctionTransformer(), model),
    "search": lambda model: GridSearchCV(make_pipeline(model), {}, cv=2),
    "conformal": lambda model: Conformal(model, random_state=0),
    "frozen": lambda model: FrozenEstimator(model),
}


def nest(fitted, *names):
    for name in names:
        fitted = NESTINGS[name](FrozenEstimator(fitted)).fit(*HELD)
    return fitted


@pytest.mark.parametrize("outer", NESTINGS)
@pytest.mark.parametrize("middle", NESTINGS)
def test_threshold_confidence_and_order_survive_any_nesting(outer, middle):
    inner = Linear(order=WORDS, confidence="distance")
    tuned = Tuned(inner, coverage=0.3, random_state=0).fit(X, NAMES)
    model, inner = nest(tuned, middle, outer), tuned.estimator_
    rejected = predict_with_reject(model, X).rejected
    assert_array_equal(rejected, inner.predict_confidence(X) < tuned.threshold_)
    assert 0.6 < rejected.mean() < 0.8
    assert_array_equal(predict_confidence(model, X), inner.predict_confidence(X))
    assert_array_equal(predict_latent(model, X), inner.predict_latent(X))
    assert_array_equal(predict_cumulative_proba(model, X), inner.predict_cumulative_proba(X))
    assert get_scorer("neg_mae")(model, X, NAMES) == get_scorer("neg_mae")(inner, X, NAMES)


def test_the_outermost_conformal_ranges_win_over_the_models_own():
    conformal = Conformal(Linear(order=WORDS), random_state=0).fit(X, NAMES)
    model = Tuned(FrozenEstimator(nest(conformal, "pipeline"))).fit(*HELD)
    found = predict_interval(model, X, 0.8)
    assert_array_equal(found, conformal.predict_interval(X, 0.8))
    own = conformal.estimator_.predict_interval(X, 0.8)
    assert (found != own).any()
    assert_array_equal(predict_interval(nest(conformal.estimator_, "search"), X, 0.8), own)


@pytest.mark.parametrize(
    "call",
    [
        predict_with_reject,
        predict_confidence,
        predict_interval,
        predict_latent,
        predict_cumulative_proba,
        lambda model, X: get_scorer("neg_aurc")(model, X, y),
        lambda model, X: get_scorer("neg_reject_cost", cost=0.3)(model, X, y),
        lambda model, X: RiskMonitor(model).update(X, y),
        lambda model, X: model.predict(X),
    ],
)
def test_each_call_evaluates_transformers_and_model_once(call, monkeypatch):
    calls = []

    def counted(name):
        return FunctionTransformer(lambda rows: calls.append(name) or rows)

    tuned = Tuned(make_pipeline(counted("inner"), Linear()), reject_label=-1, random_state=0)
    model = make_pipeline(counted("outer"), Conformal(tuned, random_state=0)).fit(X, y)
    evaluate = Linear._evaluate
    monkeypatch.setattr(Linear, "_evaluate", lambda *a: calls.append("model") or evaluate(*a))
    calls.clear()
    call(model, X)
    assert calls == ["outer", "inner", "model"]


def test_a_subclass_keeps_its_own_confidence():
    class Doubtful(Linear):
        def predict_confidence(self, X):
            return super().predict_confidence(X) / 2

    model = Tuned(Doubtful(), random_state=0).fit(X, y)
    assert_array_equal(model.predict_confidence(X), model.estimator_.predict_confidence(X))


def test_not_all_that_has_cv_results_is_a_search():
    model = RFECV(LogisticRegression(), cv=2).fit(X, y)
    assert_array_equal(predict_confidence(model, X), model.predict_proba(X).max(axis=1))


def test_what_is_frozen_anywhere_inside_is_copied():
    scaler, inner = StandardScaler().fit(X), Linear().fit(*OTHER)
    search = GridSearchCV(make_pipeline(FrozenEstimator(scaler), Linear()), {}, cv=2)
    models = [Tuned(search), Conformal(Tuned(make_pipeline(FrozenEstimator(inner))))]
    before = [model.fit(X, y).predict_proba(X) for model in models]
    scaler.fit(5 * X), inner.fit(-X, y)
    assert_array_equal([model.predict_proba(X) for model in models], before)


@pytest.mark.parametrize("wrapper", [Tuned, Conformal])
def test_a_frozen_net_is_stored_once_and_stays_private(wrapper):
    net = MAKERS["ordinal net"](hidden_layer_sizes=(128, 128), max_epochs=1).fit(*OTHER)
    model = wrapper(FrozenEstimator(net)).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 1.3 * len(pickle.dumps(net))
    loaded = pickle.loads(stored)
    loaded.estimator.estimator.fit(-X, y)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("keep", [lambda model: model, copy.deepcopy])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("coverage", lambda model: model.set_params(coverage=0.2)),
        ("estimator__alpha", lambda model: model.set_params(estimator__alpha=1.0)),
        ("confidence", lambda model: model.estimator_.set_params(confidence="distance")),
        ("the fit of", lambda model: model.estimator_.fit(X, y)),
    ],
)
def test_a_change_after_calibration_is_named(name, change, keep):
    model = Tuned(Linear(), coverage=0.9, random_state=0).fit(X, y)
    change(model)
    model = keep(model)
    # A changed parameter of the wrapper is not in force, but a changed model would be.
    told = pytest.warns(CertificationWarning, match=f"{name}.* changed after")
    with pytest.raises(ValueError, match=name) if name in ("confidence", "the fit of") else told:
        model.predict_with_reject(X)
    assert not model.fit(X, y).predict_with_reject(X).rejected.all()


@pytest.mark.parametrize("cv", [0.25, 2])
@pytest.mark.parametrize(
    "change",
    [lambda cut: cut.set_params(threshold=0.01), lambda cut: cut.estimator_.fit(-X, y > 1)],
)
def test_a_changed_cut_off_or_a_refit_of_another_packages_model_is_refused(change, cv):
    cut = FixedThresholdClassifier(LogisticRegression(), threshold=0.5)
    model = Tuned(make_pipeline(StandardScaler(), cut), cv=cv).fit(X, y > 1)
    change(model._source.members[-1].estimator[-1])
    for each in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="changed after"):
            each.predict_with_reject(X)


def test_a_wrappers_order_and_its_estimators_never_silently_disagree():
    model = Conformal(Linear(), order=WORDS, random_state=0).fit(X, NAMES)
    assert model.estimator_.order_.tolist() == WORDS
    with pytest.raises(ValueError, match="but the estimator has"):
        Conformal(Linear(order=WORDS), order=WORDS[::-1]).fit(X, NAMES)


@pytest.mark.parametrize("wrapper", [Tuned, Conformal])
def test_codes_from_cross_val_predict_pass_through(wrapper):
    found, expected = (
        cross_val_predict(model, X, labels, cv=2, method="predict_proba")
        for model, labels in [
            (wrapper(Linear(), order=WORDS, random_state=0), NAMES),
            (wrapper(Linear(), random_state=0), y),
        ]
    )
    assert_allclose(found, expected[:, np.argsort(WORDS)], atol=1e-6)


def test_another_packages_classifier_is_not_taken_for_ours_by_its_attributes():
    class Lookalike(LogisticRegression):
        _outputs = impute = None

    found, expected = (
        Tuned(kind(), random_state=0).fit(X, y).predict_with_reject(X)
        for kind in (Lookalike, LogisticRegression)
    )
    assert_array_equal(found, expected)
