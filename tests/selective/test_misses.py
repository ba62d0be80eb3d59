"""Promises by label, against populations whose true rates are known."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_ordinal as so
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal.exceptions import CertificationWarning, FeatureWarning
from sklearn_ordinal.metrics import get_scorer, miss_rate, selective_risk


def loans(rng, n_rows, shift=-4.0):
    """Return the true probabilities of "bad" and "good", and the labels."""
    bad = expit(2 * rng.normal(size=n_rows) + shift)
    return np.c_[bad, 1 - bad], np.where(rng.random(n_rows) < bad, "bad", "good")


def grades(rng, n_rows):
    proba = softmax(-((rng.normal(2, 1.3, (n_rows, 1)) - np.arange(5)) ** 2) / 1.5, axis=1)
    return proba, (rng.random((n_rows, 1)) > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)


def true_rates(model, proba, tolerance=0):
    """Return each class's miss rate, and the risk, from the true probabilities."""
    labels, rejected = model.predict_with_reject(proba)
    ranks = np.searchsorted(model.classes_, labels)[:, None]
    wrong = proba * (np.abs(ranks - np.arange(proba.shape[1])) > tolerance) * ~rejected[:, None]
    return wrong.sum(axis=0) / proba.sum(axis=0), wrong.sum() / max((~rejected).sum(), 1)


def at_most_delta(failed, delta=0.05):
    return stats.binomtest(int(sum(failed)), len(failed), delta, "greater").pvalue > 0.01


def test_the_threshold_is_the_order_statistic_of_the_binomial_bound():
    proba, y = loans(np.random.default_rng(0), 4000)
    model = Tuned("precomputed", max_miss={"bad": 0.1}).fit(proba, y)
    scores = np.sort(proba[y == "bad", 0])
    allowed = max(k for k in range(99) if stats.beta.ppf(0.95, k + 1, len(scores) - k) <= 0.1)
    assert model.miss_threshold_["bad"] == pytest.approx(scores[allowed], rel=1e-3)
    labels, rejected = model.predict_with_reject(proba)
    assert_array_equal(rejected, (proba[:, 0] >= model.miss_threshold_["bad"]) & (labels != "bad"))
    assert miss_rate(y, labels, rejected, label="bad") == allowed / len(scores)
    assert (model.miss_bound_, model.threshold_) == ({"bad": 0.1}, 0)


def test_tiny_probabilities_rank_as_well_as_any():
    proba, y = loans(np.random.default_rng(0), 4000)
    tiny = np.c_[proba[:, 0] ** 6, 1 - proba[:, 0] ** 6]
    usual, other = (Tuned("precomputed", max_miss={"bad": 0.1}).fit(p, y) for p in (proba, tiny))
    passed = [
        ~m.predict_with_reject(p).rejected & (m.predict(p) == "good")
        for m, p in ((usual, proba), (other, tiny))
    ]
    assert_array_equal(*passed)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
@pytest.mark.parametrize(
    ("world", "options"),
    [
        (loans, {"max_miss": {"bad": 0.1}}),
        (loans, {"max_miss": {"bad": 0.2}, "max_risk": 0.025}),
        (loans, {"max_miss": {"bad": 0.1}, "max_risk": 0.1}),
        (loans, {"max_miss": {"bad": 0.2}, "coverage": 0.5}),
        (grades, {"max_miss": 0.3}),
        (grades, {"max_miss": {4: 0.05}, "tolerance": 1}),
        (grades, {"max_miss": {0: 0.05, 4: 0.05}, "max_risk": 0.07, "tolerance": 1}),
    ],
)
def test_all_promises_hold_together(world, options):
    rng = np.random.default_rng(0)
    population, failed, coverage = world(rng, 30_000)[0], [], []
    for _ in range(400):
        model = Tuned("precomputed", **options).fit(*world(rng, 2000))
        misses, risk = true_rates(model, population, options.get("tolerance", 0))
        misses = dict(zip(model.classes_.tolist(), misses, strict=True))
        broken = any(misses[label] > rate for label, rate in model.miss_bound_.items())
        failed.append(broken or risk > options.get("max_risk", 1))
        coverage.append(model.coverage_)
        assert np.isnan(model.risk_bound_) or risk < model.risk_bound_ + 0.01
    assert at_most_delta(failed)
    assert np.mean(coverage) > 0.2


@pytest.mark.slow
def test_misses_are_promised_for_new_groups():
    rng = np.random.default_rng(0)
    population, failed = loans(rng, 30_000, -2)[0], []
    for _ in range(300):
        proba, y = (np.repeat(part, 8, axis=0) for part in loans(rng, 400, -2))
        model = Tuned("precomputed", max_miss={"bad": 0.1})
        model.fit(proba, y, groups=np.arange(3200) // 8)
        failed.append(true_rates(model, population)[0][0] > 0.1)
    assert sum(failed) > 0
    assert at_most_delta(failed)


def test_a_precision_for_some_answers_leaves_the_others_alone():
    rng = np.random.default_rng(0)
    model = Tuned("precomputed", max_risk={"good": 0.02}).fit(*loans(rng, 5000))
    proba, y = loans(rng, 100_000)
    labels, rejected = model.predict_with_reject(proba)
    assert not rejected[labels == "bad"].any()
    assert 0.01 < selective_risk(y, labels, rejected, label="good") < 0.02
    assert model.risk_bound_ == {"good": 0.02}


def test_too_few_rows_of_a_class_give_the_number_needed_and_no_miss():
    proba, y = loans(np.random.default_rng(0), 300)
    message = rf"'bad' needs 59 and has {(y == 'bad').sum()}"
    with pytest.warns(CertificationWarning, match=message):
        model = Tuned("precomputed", max_miss={"bad": 0.05}).fit(proba, y)
    labels, rejected = model.predict_with_reject(np.r_[proba, [[0, 1]]])
    assert_array_equal(rejected, labels == "good")


def test_a_risk_that_is_met_by_giving_up_a_class_draws_a_warning():
    proba, y = loans(np.random.default_rng(0), 4000, -5)
    with pytest.warns(CertificationWarning, match=r"rows of \['bad'\].*max_miss=\{'bad': "):
        Tuned("precomputed", max_risk=0.05).fit(proba, y)
    Tuned("precomputed", max_risk=0.05, max_miss={"bad": 0.1}).fit(proba, y)


def table(rng, n_rows):
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "town": rng.choice(["Oslo", "Rome"], n_rows)})
    latent = np.where(X.town == "Oslo", 4, 1) * X.x + rng.logistic(size=n_rows)
    return X, np.array(["fine", "mild", "severe"])[np.digitize(latent, [0, 2])]


@pytest.mark.parametrize("cv", [0.5, 3])
def test_it_holds_in_each_segment_beside_the_guard(cv):
    rng = np.random.default_rng(0)
    linear = so.LinearOrdinalLogitClassifier(order=["fine", "mild", "severe"])
    options = {"by": "town", "novelty": "auto", "cv": cv, "random_state": 0}
    model = Tuned(linear, max_miss={"severe": 0.05}, tolerance=1, **options)
    model = pickle.loads(pickle.dumps(model.fit(*table(rng, 6000))))
    X, y = table(rng, 40_000)
    scorer = get_scorer("neg_miss_rate", label="severe", tolerance=1)
    oslo, rome = (-scorer(model, X[X.town == t], y[X.town == t]) for t in ("Oslo", "Rome"))
    assert oslo < 0.05
    assert 0.01 < rome < 0.05 + 2 * np.sqrt(0.05 / (y[X.town == "Rome"] == "severe").sum())
    with pytest.warns(FeatureWarning):
        assert model.predict_with_reject(X[:50].assign(town="Bath")).rejected.all()
    loose = model.predict_with_reject(X, threshold=0)
    assert_array_equal(loose, model.predict_with_reject(X))


def test_a_search_scores_the_coverage_that_a_promise_leaves():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = 3 * X[:, 0] + rng.logistic(size=3000) > 3
    tuned = Tuned(LogisticRegression(), max_miss={True: 0.1}, random_state=0)
    scoring = {"coverage": get_scorer("coverage"), "miss": get_scorer("neg_miss_rate", label=True)}
    grid = {"tunedrejectclassifier__max_miss": [{True: 0.05}, {True: 0.2}]}
    search = GridSearchCV(make_pipeline(StandardScaler(), tuned), grid, scoring=scoring, cv=3)
    with warnings.catch_warnings(action="ignore", category=CertificationWarning):
        search.set_params(refit="coverage").fit(X, y)
    assert search.best_index_ == 1
    assert (-search.cv_results_["mean_test_miss"] < [0.05, 0.2]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_miss": {"Bad": 0.1}}, r"max_miss names \['Bad'\], but the labels are"),
        ({"max_risk": {0: 0.1}}, r"max_risk names \[0\]"),
        ({"max_miss": {"bad": 5}}, r"max_miss\['bad'\] must be a number in \(0, 1\)"),
        ({"max_miss": {}}, "max_miss must be a number"),
    ],
)
def test_wrong_rates_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Tuned("precomputed", **options).fit(*loans(np.random.default_rng(0), 500))
