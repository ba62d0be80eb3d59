"""Bets against Kelly's closed form."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearAbstainingClassifier,
    OrdinalLogitClassifier,
)
from sklearn_ordinal.metrics import get_scorer, risk_at_coverage

from ..helpers import MAKERS, QUICK, simulate


@pytest.mark.parametrize(
    ("make", "atol"),
    [
        (LinearAbstainingClassifier, 1e-5),
        # Without held-out rows, since a temperature would move the bets off the loss's optimum.
        *(
            (partial(AbstainingClassifier, early_stopping=False, random_state=seed), 0.01)
            for seed in range(2)
        ),
    ],
)
@pytest.mark.slow
def test_constant_features_give_kellys_bets(make, atol):
    X, y = np.ones((1000, 1)), np.repeat([0, 1], [900, 100])
    model = make(payoff=1.5, likelihood_weight=0).fit(X, y)
    assert_allclose(model.predict_bets(X[:1]), [[0.7, 0, 0.3]], atol=atol)
    assert_allclose(model.predict_proba(X[:1]), [[0.9, 0.1]], atol=atol)
    assert_allclose(model.set_params(confidence="kelly").predict_confidence(X[:1]), 0.9, atol=atol)
    assert_allclose(
        model.set_params(confidence="reservation").predict_confidence(X[:1]),
        0.7,
        atol=atol,
    )


@pytest.mark.parametrize("weight", [0.1, 1, 5])
@pytest.mark.parametrize("payoff", [1.9, 2.5, 3.5])
def test_probabilities_are_the_shares_although_bets_are_not(payoff, weight):
    X, y = np.ones((100, 1)), np.repeat([0, 1, 2, 3], [60, 25, 10, 5])
    model = LinearAbstainingClassifier(payoff=payoff, likelihood_weight=weight).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[0.6, 0.25, 0.1, 0.05]], atol=1e-6)
    assert model.predict_bets(X[:1]).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "kind", [LinearAbstainingClassifier, AbstainingClassifier, OrdinalLogitClassifier]
)
@pytest.mark.slow
def test_a_lower_payoff_reserves_more(kind):
    X, y = simulate(600)
    options = {} if kind is LinearAbstainingClassifier else {**QUICK, "max_epochs": 40}
    reserved = [
        kind(payoff=o, **options).fit(X, y).predict_bets(X)[:, -1].mean() for o in (1.5, 2.5, 3.8)
    ]
    assert np.diff(reserved).max() < -0.1


def test_a_payoff_above_the_number_of_classes_warns(make_abstaining):
    with pytest.warns(UserWarning, match="never pays to reserve"):
        make_abstaining(payoff=4.5).fit(*simulate())


def test_an_ordinal_net_bets_only_with_a_payoff():
    X, y = simulate()
    assert not hasattr(OrdinalLogitClassifier(**QUICK).fit(X, y), "predict_bets")
    with pytest.raises(ValueError, match="confidence must be one of 'probability', 'distance', "):
        OrdinalLogitClassifier(confidence="kelly").fit(X, y)
    model = OrdinalLogitClassifier(payoff="auto", confidence="reservation", **QUICK).fit(X, y)
    staked = model.predict_confidence(X)[:, None]
    assert_allclose(model.predict_bets(X), np.hstack([staked * model.predict_proba(X), 1 - staked]))


@pytest.mark.slow
def test_the_default_net_on_digits():
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), test_size=0.3, random_state=0
    )
    model = AbstainingClassifier(random_state=0).fit(X, y)
    assert model.score(X_test, y_test) > 1 - 0.035
    assert (
        risk_at_coverage(
            y_test,
            model.predict(X_test),
            model.predict_confidence(X_test),
            coverage=0.8,
        )
        < 0.005
    )


@pytest.mark.parametrize(
    ("name", "options", "n_levels", "expected"),
    [
        ("linear abstaining", {"payoff": 1.25}, 4, 0.8),
        ("abstaining net", {"payoff": 2.5}, 4, 0.4),
        ("ordinal net", {"payoff": 2.5}, 4, 0.4),
        ("linear abstaining", {}, 4, 0.5),
        ("linear abstaining", {}, 2, 2 / 3),
        ("linear ordinal", {}, 2, 2 / 3),
        ("linear abstaining", {"payoff": 1.25, "confidence": "reservation"}, 2, 0.5),
        ("linear abstaining", {"payoff": 1.25, "threshold": 0.6}, 4, 0.6),
    ],
)
def test_the_threshold_follows_the_payoff(name, options, n_levels, expected):
    rows, labels = simulate(n_levels=n_levels)
    model = MAKERS[name](**options).fit(rows, labels)
    assert model.threshold_ == pytest.approx(expected)
    rejected = model.predict_with_reject(rows).rejected
    assert (rejected == (model.predict_confidence(rows) < expected)).all()


@pytest.mark.parametrize("cost", [0.1, 0.4])
def test_a_search_finds_the_payoff_of_chows_rule(cost):
    pipeline = make_pipeline(StandardScaler(), MAKERS["linear abstaining"]())
    grid = {"linearabstainingclassifier__payoff": [1 / 0.9, 1 / 0.6, 2.9]}
    search = GridSearchCV(pipeline, grid, scoring=get_scorer("neg_reject_cost", cost=cost), cv=3)
    rows, labels = simulate(3000, n_levels=3)
    assert search.fit(rows, labels).best_estimator_[-1].payoff_ == pytest.approx(1 / (1 - cost))
