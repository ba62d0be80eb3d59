"""Thresholds of least cost, and a predict that abstains."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import Formula, RiskMonitor, predict_unfamiliar, predict_with_reject
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal.metrics import get_scorer, mean_cost

from ..helpers import simulate
from .given import draw, tuned

X, y = simulate(600)
SHORTFALL = np.subtract.outer(np.arange(4), np.arange(4))
COSTS = np.where(SHORTFALL > 0, 3 * SHORTFALL, -SHORTFALL)


@pytest.mark.parametrize(("review_cost", "best"), [(0.2, 0.8), (0.6, 0.4), (2, 0)])
def test_review_cost_finds_chows_threshold(review_cost, best):
    rows, errors = draw(np.random.default_rng(0), 50_000, lambda confidence: 1 - confidence)
    model = tuned(review_cost=review_cost).fit(rows, errors)
    assert model.threshold_ == pytest.approx(best, abs=0.03)
    assert (1 - model.threshold_) / 2 < model.risk_bound_ < 0.6


def test_review_cost_is_weighed_against_the_estimators_costs():
    inner = Linear(costs=COSTS, confidence="cost").fit(*simulate(600, seed=1))
    model = Tuned(FrozenEstimator(inner), review_cost=1.0).fit(X, y)
    labels, confidence = inner.predict(X), inner.predict_confidence(X)
    least = min(np.where(confidence < t, 1, COSTS[y, labels]).mean() for t in confidence)
    assert 0.1 < model.coverage_ < 0.9
    assert get_scorer("neg_reject_cost", cost=1.0, costs=COSTS)(model, X, y) == pytest.approx(
        -least
    )


def test_the_scorer_reads_a_table_in_the_models_order():
    words = np.array(["poor", "fair", "good", "best"])
    scorer = get_scorer("neg_cost", costs=COSTS)
    search = GridSearchCV(Linear(order=words), {"costs": [None, COSTS]}, scoring=scorer, cv=2)
    assert search.fit(X, words[y]).best_index_ == 1
    ranks = Linear(costs=COSTS).fit(X, y).predict(X)
    assert -search.score(X, words[y]) == mean_cost(y, ranks, costs=COSTS) == COSTS[y, ranks].mean()


@pytest.mark.parametrize("marker", [-1, "review"])
@pytest.mark.parametrize("outer", [lambda m: make_pipeline(StandardScaler(), m), Conformal])
def test_reject_label_changes_predict_alone(marker, outer):
    plain, marking = (
        outer(Tuned(Linear(), coverage=0.6, reject_label=each, random_state=0))
        for each in (None, marker)
    )
    for model in (plain, marking):
        model.set_params(**{"random_state": 0} if outer is Conformal else {}).fit(X, y)
    decisions = predict_with_reject(plain, X)
    assert_array_equal(marking.predict(X), decisions.filled(marker))
    assert_array_equal(predict_with_reject(marking, X), decisions)
    assert marking.score(X, y) == plain.score(X, y)
    for name in ("neg_mae", "qwk", "neg_rps", "neg_aurc"):
        assert get_scorer(name)(marking, X, y) == get_scorer(name)(plain, X, y)


def test_reject_label_can_be_set_later_but_is_never_a_label():
    model = Tuned(Linear(), coverage=0.5, random_state=0).fit(X, y)
    assert 0.4 < np.mean(model.set_params(reject_label=-1).predict(X) == -1) < 0.6
    with pytest.raises(ValueError, match="not among the labels"):
        model.set_params(reject_label=2).predict(X)


@pytest.mark.parametrize("outer", [lambda model: model, Conformal])
@pytest.mark.parametrize("options", [{}, {"cv": 2, "novelty": "auto", "novelty_rate": 0.02}])
@pytest.mark.parametrize(
    "inner", [Linear(), LogisticRegression(), make_pipeline(StandardScaler(), Linear())]
)
def test_no_value_is_unfamiliar_in_an_unchecked_column(inner, options, outer):
    frame = pd.DataFrame({"x": X[:, 0], "month": np.arange(600) % 3 + 1})
    for unchecked, expected in ((None, 1), ("month", 0)):
        model = outer(Tuned(inner, unchecked_features=unchecked, random_state=0, **options))
        model.fit(frame, y)
        later = predict_unfamiliar(model, frame.assign(month=12))
        assert later.mean() == pytest.approx(expected, abs=0.06)
        assert predict_unfamiliar(model, frame.assign(x=500)).all()


def test_a_frozen_model_keeps_its_own_checks_also_through_a_pickle():
    model = Tuned(FrozenEstimator(Linear().fit(*simulate(seed=1))), unchecked_features=[2]).fit(
        X, y
    )
    far = X + 100 * np.eye(3)[2]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert not each.predict_unfamiliar(far).any()
        assert predict_unfamiliar(each.estimator, far).all()


@pytest.mark.parametrize(
    "nest", [FrozenEstimator, make_pipeline, lambda step: FrozenEstimator(make_pipeline(step))]
)
def test_a_nested_formula_rejects_new_levels_unless_their_column_is_unchecked(nest):
    frame = pd.DataFrame({"x": X[:, 0], "month": np.resize(["Jan", "Feb", "Mar"], 600)})
    formula = nest(Formula("x + month").fit(frame))
    inner, later = make_pipeline(formula, LogisticRegression()), frame.assign(month="Apr")
    model = Tuned(inner, unchecked_features="month", random_state=0).fit(frame, y)
    assert not model.predict_unfamiliar(later).any()
    assert model.set_params(unchecked_features=None).fit(frame, y).predict_unfamiliar(later).all()


@pytest.mark.parametrize("cv", [0.25, 3])
def test_a_monitor_counts_a_formulas_new_levels_as_unfamiliar(cv):
    frame = pd.DataFrame({"x": X[:, 0], "month": np.resize(["Jan", "Feb", "Mar"], 600)})
    model = make_pipeline(Formula("x + month"), Tuned(Linear(), cv=cv, random_state=0))
    monitor = RiskMonitor(model.fit(frame, y)).update(frame.assign(month="Apr"), y)
    assert monitor.drift_alarm_
    assert monitor.report()["observed"][1:].tolist() == [0, 1]
