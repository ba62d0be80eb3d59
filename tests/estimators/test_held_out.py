"""Tuned thresholds and conformal intervals, against simulations with known truth."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupShuffleSplit, TimeSeriesSplit, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_ordinal import (
    ConformalOrdinalClassifier,
    LinearAbstainingClassifier,
    LinearOrdinalLogitClassifier,
    TunedRejectClassifier,
    predict_with_reject,
)
from sklearn_ordinal.exceptions import CertificationWarning

from ..helpers import simulate
from ..selective.given import Given, draw, tuned

WORDS = np.array(["poor", "fair", "good", "best"])


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
@pytest.mark.slow
def test_the_promise_holds_and_answers_most_of_what_it_could():
    # At threshold t the true risk is 0.1 (1 - t), so 0.05 allows half the rows.
    rng = np.random.default_rng(0)
    thresholds = np.array(
        [
            tuned(max_risk=0.05, delta=0.1)
            .fit(*draw(rng, 5000, lambda c: 0.2 * (1 - c)))
            .threshold_
            for _ in range(300)
        ]
    )
    assert np.mean(thresholds < 0.5) <= 0.1
    assert np.mean(1 - np.minimum(thresholds, 1)) > 0.36


def test_coverage_holds_on_new_rows_and_its_bound_is_clopper_pearsons():
    rng = np.random.default_rng(0)
    models = [tuned(coverage=0.8).fit(*draw(rng, 49, lambda c: 0.3)) for _ in range(300)]
    assert np.mean([1 - model.threshold_ for model in models]) == pytest.approx(0.8, abs=0.01)
    errors = round(40 * models[0].risk_)
    assert models[0].coverage_ == 40 / 49
    assert stats.binom.cdf(errors, 39, models[0].risk_bound_) == pytest.approx(0.05)
    assert tuned(coverage=1).fit(*draw(rng, 49, lambda c: 0.3)).threshold_ == 0


def test_a_failed_certificate_rejects_all_and_its_advice_works():
    rng = np.random.default_rng(0)
    X, y = draw(rng, 100_000, lambda c: 0.01)
    model = tuned(max_risk=0.02).fit(X, y)
    assert (model.coverage_, model.risk_bound_) == (1, 0.02)
    with pytest.warns(CertificationWarning, match="every row will be rejected") as caught:
        model.fit(X[:400], y[:400])
    assert model.predict_with_reject(np.array([[1.0, 0]])).rejected.all()
    assert_array_equal(
        [model.threshold_, model.coverage_, model.risk_, model.risk_bound_],
        [np.inf, 0, np.nan, np.nan],
    )
    risk, rows = re.search(
        r"is about ([\d.]+)\. .* about ([\d,]+) rows", str(caught[0].message)
    ).groups()
    assert tuned(max_risk=1.05 * float(risk)).fit(X[:400], y[:400]).coverage_ > 0
    assert 400 < int(rows.replace(",", "")) < 20_000
    with pytest.warns(CertificationWarning, match="would not help"):
        tuned(max_risk=0.02).fit(*draw(rng, 2000, lambda c: 0.3))


def test_per_class_protects_a_minority():
    rng = np.random.default_rng(0)
    X, _ = draw(rng, 40_000, lambda c: 0)
    X[:, 1] = rng.random(len(X)) < 0.1
    wrong = rng.random(len(X)) < X[:, 1] * 0.3 * (1 - X[:, 0])
    y = np.where(wrong, 1 - X[:, 1], X[:, 1]).astype(int)
    assert tuned(max_risk=0.05).fit(X, y).threshold_ == 0
    model = tuned(max_risk=0.05, per_class=True).fit(X, y)
    assert model.threshold_[0] == 0
    assert 2 / 3 < model.threshold_[1] < 0.9
    assert_array_equal(
        model.predict_with_reject(X).rejected,
        (X[:, 1] == 1) & (X[:, 0] < model.threshold_[1]),
    )


@pytest.mark.parametrize("foreign", [False, True])
def test_tolerance_on_a_mixed_table(foreign):
    X, y = simulate(6000)
    frame = pd.DataFrame(X, columns=list("abc")).assign(town=["Oslo", "Rome"] * 3000)
    labels = pd.Series(pd.Categorical(WORDS[y], WORDS, ordered=True))
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    inner = make_pipeline(
        encoder,
        LogisticRegression() if foreign else LinearOrdinalLogitClassifier(tolerance=1),
    )
    model = TunedRejectClassifier(inner, max_risk=0.06, tolerance=1, cv=0.5, random_state=0).fit(
        frame[:4000], labels[:4000]
    )
    assert model.order_.tolist() == WORDS.tolist()
    found, rejected = predict_with_reject(model, frame[4000:])
    off = np.abs(pd.Categorical(found, WORDS).codes - y[4000:])[~rejected]
    assert np.mean(off > 1) < 0.06 < np.mean(off > 0)


def test_refitting_the_frozen_original_leaves_the_certificate_intact():
    X, y = simulate(2000)
    inner = LogisticRegression().fit(X[:500], y[:500])
    model = TunedRejectClassifier(FrozenEstimator(inner), coverage=0.5).fit(X[500:], y[500:])
    before = model.predict_with_reject(X)
    inner.fit(-X, y)
    assert_array_equal(model.predict_with_reject(X), before)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [0.3, GroupShuffleSplit(2)])
def test_groups_stay_together_and_weights_follow_their_rows(cv, routing):
    X, y = draw(np.random.default_rng(0), 120, lambda c: 0.5)
    groups = np.arange(120) // 10
    with config_context(enable_metadata_routing=routing):
        inner = Given().set_fit_request(sample_weight=True) if routing else Given()
        model = TunedRejectClassifier(inner, cv=cv).fit(X, y, groups=groups, sample_weight=X[:, 0])
        if routing:
            assert np.isfinite(
                cross_validate(model, X, y, params={"groups": groups}, cv=2)["test_score"]
            ).all()
    seen, weights = model.estimator_.seen_
    assert set(np.bincount(groups, np.isin(X[:, 0], seen[:, 0]))) == {0, 10}
    assert_array_equal(weights, seen[:, 0])


def test_contradictory_requests():
    X, y = draw(np.random.default_rng(0), 50, lambda c: 0.5)
    with pytest.raises(ValueError, match="not both"):
        tuned(coverage=0.9, max_risk=0.1).fit(X, y)
    with pytest.raises(ValueError, match="would have no effect"):
        tuned().fit(X, y, eval_set=[])


@pytest.mark.parametrize("level", [0.7, 0.9])
def test_conformal_intervals_cover_under_a_wrong_model(level):
    X, y = simulate(20_000, n_levels=9)
    order = list("hbgadcfei")
    labels = np.array(order)[y]
    # Repeating the columns makes naive Bayes far too sure of itself.
    X = np.tile(X, 4)
    frozen, rates = FrozenEstimator(GaussianNB().fit(X[:500], labels[:500])), []
    for start in range(1000, 20_000, 200):
        model = ConformalOrdinalClassifier(frozen, order=order).fit(
            X[start : start + 99], labels[start : start + 99]
        )
        test = slice(start + 99, start + 200)
        low, high = np.vectorize(order.index)(model.predict_interval(X[test], level)).T
        guess = np.vectorize(order.index)(model.predict(X[test]))
        assert ((low <= guess) & (guess <= high)).all()
        rates.append(np.mean((low <= y[test]) & (y[test] <= high)))
    assert_allclose(np.mean(rates), level, atol=0.02)


def test_too_few_rows_for_a_level_give_the_whole_range():
    X, y = simulate(200)
    model = ConformalOrdinalClassifier(LinearOrdinalLogitClassifier(), random_state=0).fit(X, y)
    with pytest.warns(CertificationWarning, match="at least 99 held-out rows"):
        assert (model.predict_interval(X, 0.99) == [0, 3]).all()
    with warnings.catch_warnings(action="error"):
        assert np.diff(model.predict_interval(X, 0.5)).mean() < 1


def test_few_groups_are_named_as_the_cause():
    X, y = draw(np.random.default_rng(0), 400, lambda c: 0.3)
    with pytest.warns(CertificationWarning, match="groups are so few"):
        tuned(coverage=0.5).fit(X, y, groups=np.arange(400) % 2)
    with pytest.warns(CertificationWarning, match="from 2 held-out groups.* Hold out more"):
        tuned(max_risk=0.1).fit(X, y * 0 + 1, groups=np.arange(400) % 2)


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.LabelWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LinearOrdinalLogitClassifier(costs=1 - np.eye(5)),
        LinearOrdinalLogitClassifier(class_weight={0: 2, 4: 2}),
        LinearOrdinalLogitClassifier(cutpoints=[-1.5, 0, 1.5, 9]),
        LinearAbstainingClassifier(class_weight={0: 2, 4: 2}),
    ],
)
def test_parameters_may_name_a_label_that_only_held_out_rows_have(estimator):
    X, y = simulate()
    y[-1] = 4
    model = TunedRejectClassifier(estimator, review_cost=0.5, cv=TimeSeriesSplit(2)).fit(X, y)
    assert model.predict_proba(X)[:, 4].mean() < 0.01
    assert model.score(X, y) > 0.4
