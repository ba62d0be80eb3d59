"""Weights and groups in every promise, against formulas and populations of known truth."""

from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal._data.copies import read_groups
from sklearn_ordinal._selective.rules.design import Design
from sklearn_ordinal.inference import robust_covariance

from ..helpers import simulate

GOALS = [
    {"max_risk": 0.1},
    {"max_risk": {0: 0.05}},
    {"max_miss": {1: 0.2}},
    {"coverage": 0.7},
    {"review_cost": 0.2},
]
quiet = pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")


def cases(rng, n_rows, shift=-2.0, noise=0.0):
    """Return a model's probabilities, and labels whose log-odds differ from them by ``noise``."""
    score = 2 * rng.normal(size=n_rows) + shift
    return np.c_[expit(-score), expit(score)], (rng.random(n_rows) < expit(score + noise)) * 1


def test_the_effective_counts_equal_a_direct_computation():
    rng = np.random.default_rng(0)
    weights, groups = rng.random(300) * (rng.random(300) < 0.9), rng.integers(40, size=300)
    steps, errors = rng.integers(6, size=300), rng.random(300) < groups / 80
    right, wrong = Design(weights, groups).counts(steps, np.where(errors, steps, 5), 5)
    for step in range(5):
        own = weights * (steps <= step)
        sizes, faults = np.bincount(groups, own), np.bincount(groups, own * errors)
        extra = max(sizes[sizes > 0].mean(), 1)
        sizes, faults = np.append(sizes, extra), np.append(faults, extra)
        rate = faults.sum() / sizes.sum()
        size = rate * (1 - rate) * sizes.sum() ** 2 / ((faults - rate * sizes) ** 2).sum()
        size = min(size, (own.sum() + 1) ** 2 / (own @ own + 1))
        assert_allclose([right[step], wrong[step]], [size * (1 - rate), size * rate - 1])


@pytest.mark.parametrize("n_errors", [0, 7])
def test_groups_of_equal_rows_give_clopper_and_pearsons_bound_on_the_groups(n_errors):
    groups = np.arange(50).repeat(4)
    bound = Design(np.ones(200), groups).upper_bound(groups < n_errors, groups >= 0, 0.05)
    assert bound == pytest.approx(stats.beta.ppf(0.97, n_errors + 1, 50 - n_errors))


@pytest.mark.parametrize("goal", GOALS)
def test_equal_weights_single_rows_and_rows_of_no_weight_change_nothing(goal):
    proba, y = cases(np.random.default_rng(0), 3000)
    kept = np.arange(3000) % 3 > 0
    plain = Tuned("precomputed", **goal).fit(proba[kept], y[kept])
    model = Tuned("precomputed", **goal)
    model.fit(proba, np.where(kept, y, 1 - y), sample_weight=0.3 * kept, groups=np.arange(3000))
    assert_array_equal(model.predict_with_reject(proba), plain.predict_with_reject(proba))
    assert (model.risk_bound_, model.risk_) == (plain.risk_bound_, pytest.approx(plain.risk_))


def undersampled(rng, n_rows):
    proba, y = cases(rng, n_rows)
    kept = (y == 1) | (rng.random(n_rows) < 0.1)
    return (proba[kept], y[kept]), {"sample_weight": np.where(y[kept], 1, 10)}


def test_coverage_costs_and_ranges_are_the_populations_after_undersampling():
    rng = np.random.default_rng(0)
    (rows, weights), (proba, y) = undersampled(rng, 60_000), cases(rng, 50_000)
    model = Tuned("precomputed", coverage=0.7).fit(*rows, **weights)
    labels, rejected = model.predict_with_reject(proba)
    assert 1 - rejected.mean() == pytest.approx(0.7, abs=0.015)
    assert model.risk_ == pytest.approx((labels != y)[~rejected].mean(), abs=0.005)
    cheapest = Tuned("precomputed", review_cost=0.2).fit(*rows, **weights)
    assert cheapest.threshold_ == pytest.approx(0.8, abs=0.04)
    low, high = Conformal("precomputed").fit(*rows, **weights).predict_interval(proba, 0.95).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.95, abs=0.005)


def clustered(rng, n_groups):
    groups = np.arange(n_groups).repeat(np.ceil(rng.lognormal(2, 1, n_groups)).astype(int))
    return cases(rng, len(groups), noise=rng.normal(size=n_groups)[groups]), {"groups": groups}


@quiet
@pytest.mark.slow
@pytest.mark.parametrize(("world", "size"), [(undersampled, 8000), (clustered, 300)])
@pytest.mark.parametrize("goal", [{"max_risk": 0.1}, {"max_risk": {1: 0.3}}, GOALS[2]])
def test_the_promises_hold_and_much_is_answered(world, size, goal):
    rng, found = np.random.default_rng(0), []
    (proba, y), extra = world(rng, 40 * size)
    weights = extra.get("sample_weight", 1)
    for _ in range(100):
        rows, extra = world(rng, size)
        labels, rejected = (
            Tuned("precomputed", **goal).fit(*rows, **extra).predict_with_reject(proba)
        )
        ((name, rate),) = goal.items()
        among = y == 1 if name == "max_miss" else ~rejected & (np.isscalar(rate) | (labels == 1))
        excess = ((labels != y) & ~rejected) - (rate if np.isscalar(rate) else rate[1])
        found.append([(weights * among) @ excess > 0, np.mean(~rejected)])
    failed, answered = np.mean(found, axis=0)
    assert failed <= 0.05
    assert answered > 0.4


@quiet
def test_errors_that_would_weigh_more_are_allowed_for_where_none_is_seen():
    # Sixty right answers of weight 1 are likely even at 15% risk, if an error weighs 10.
    y = np.arange(1000) < 60
    model = Tuned("precomputed", max_risk={True: 0.1})
    assert model.fit(np.eye(2)[y * 1], y).threshold_[1] == 0
    assert model.fit(np.eye(2)[y * 1], y, sample_weight=np.where(y, 1, 10)).threshold_[1] == np.inf


@pytest.mark.parametrize(("label", "risk", "in_sample"), [(1, 0.3, 3 / 73), (0, 0.05, 10 / 29)])
def test_one_answers_risk_after_undersampling_has_the_exact_test(label, risk, in_sample):
    # The sample's odds of an error are the population's, times or over 10.
    rows, weights = undersampled(np.random.default_rng(0), 8000)
    model = Tuned("precomputed", max_risk={label: risk}).fit(*rows, **weights)
    plain = Tuned("precomputed", max_risk={label: in_sample}).fit(*rows)
    assert_array_equal(model.threshold_, plain.threshold_)
    assert 0.5 < model.threshold_[label] < 1
    assert model.risk_bound_ == {label: risk}


@quiet
def test_errors_of_several_weights_are_not_counted_as_alike():
    # Of the answers 0, 3% are wrong in the sample. If the class 2 weighs 10, that is 24%.
    y, predicted = (
        np.repeat([0, 2, 1, 2], [970, 30, 500, 500]),
        np.repeat([0, 1, 2], [1000, 500, 500]),
    )
    model = Tuned("precomputed", max_risk={0: 0.1})
    assert (
        model.fit(np.eye(3)[predicted], y, sample_weight=np.where(y == 1, 10, 1)).threshold_[0] == 0
    )
    model.fit(np.eye(3)[predicted], y, sample_weight=np.where(y == 2, 10, 1))
    assert model.threshold_[0] == np.inf


def test_a_segment_of_light_rows_is_certified_as_if_alone():
    proba, y = cases(np.random.default_rng(0), 4000)
    light = np.arange(4000) < 2000
    model = Tuned("precomputed", max_risk=0.05, by=2)
    expected = model.fit(np.c_[proba, light], y).threshold_
    model.fit(np.c_[proba, light], y, sample_weight=np.where(light, 0.01, 3.5))
    assert_array_equal(model.threshold_, expected)


def test_weights_that_balance_the_classes_keep_the_promise_on_the_plain_rows_too():
    rng = np.random.default_rng(0)
    (proba, y), (new, truth) = cases(rng, 8000, noise=-1), cases(rng, 50_000, noise=-1)
    model = Tuned("precomputed", max_risk={1: 0.3})
    model.fit(proba, y, sample_weight=compute_sample_weight("balanced", y))
    labels, rejected = model.predict_with_reject(new)
    assert 0.15 < 1 - truth[~rejected & (labels == 1)].mean() < 0.3


@pytest.mark.parametrize("wrapper", [Tuned, Conformal])
def test_a_table_of_counts_gives_what_its_rows_give_or_is_refused(wrapper):
    X, y = simulate(3000, 2)
    table, counts = np.unique(np.c_[X.round(), y], axis=0, return_counts=True)
    X, y = table[:, :2], table[:, 2].astype(int)
    with pytest.raises(ValueError, match="weight_type='counts'"):
        wrapper(Linear()).fit(X, y, sample_weight=counts)
    expected = wrapper(Linear(), random_state=0).fit(X.repeat(counts, axis=0), y.repeat(counts))
    for model in (wrapper(Linear(), weight_type="counts"), wrapper(Linear(weight_type="counts"))):
        model.set_params(random_state=0).fit(X, y, sample_weight=counts)
        name = "threshold_" if wrapper is Tuned else "conformity_scores_"
        assert_allclose(getattr(model, name), getattr(expected, name))
    for wrong in (counts / 2, counts * 10**6):
        with pytest.raises(ValueError, match="needs whole weights that sum to at most"):
            model.fit(X, y, sample_weight=wrong)


def test_weights_reach_a_pipeline_and_its_calibration_however_they_are_addressed():
    X, y = simulate(600)
    weights, last = np.random.default_rng(0).uniform(0.5, 2, 600), LogisticRegression()
    scaler = StandardScaler()
    model = Tuned(make_pipeline(scaler, last), coverage=0.5, random_state=0)
    expected = model.fit(X, y, logisticregression__sample_weight=weights).coverage_
    assert model.fit(X, y, sample_weight=weights).coverage_ == expected != model.fit(X, y).coverage_
    with config_context(enable_metadata_routing=True):
        scaler.set_fit_request(sample_weight=False), last.set_fit_request(sample_weight=True)
        assert model.fit(X, y, sample_weight=weights).coverage_ == expected


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda keys: pd.DataFrame(keys).to_numpy(),
        lambda keys: list(zip(*keys.values(), strict=True)),
        lambda keys: pd.MultiIndex.from_frame(pd.DataFrame(keys)),
    ],
)
def test_groups_may_have_several_columns(container):
    keys = {"clinic": list("aabba"), "patient": [2**60, 2**60 + 1, 2**60, 2**60, 2**60]}
    assert read_groups(container(keys), 5).tolist() == [0, 1, 2, 2, 0]
    with pytest.raises(ValueError, match="5 entries for 6 rows"):
        read_groups(container(keys), 6)


@pytest.mark.parametrize("cv", [0.25, 3])
@pytest.mark.parametrize("novelty", [None, "auto"])
def test_rows_of_no_weight_teach_no_transformer_check_or_class(cv, novelty):
    X, y = simulate(2000)
    junk = X[:300] + np.array([0, 999, 0])
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = Tuned(pipeline, max_miss=0.4, cv=cv, novelty=novelty, random_state=0)
    expected = model.fit(X, y).predict_with_reject(np.r_[junk, X])
    model.fit(np.r_[junk, X], np.r_[[-9] * 300, y], sample_weight=np.arange(2300) >= 300)
    assert_array_equal(model.predict_with_reject(np.r_[junk, X]), expected)
    assert model.predict_unfamiliar(junk).all()
    assert -9 not in model.classes_


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(("kind", "n_held"), [("counts", 300), ("sampling", 200)])
def test_a_predefined_split_names_the_rows_as_they_were_given(kind, n_held):
    X, y = simulate(900)
    cv = PredefinedSplit(np.where(np.arange(900) < 600, -1, 0))
    model = Conformal(Linear(), cv=cv, weight_type=kind)
    model.fit(X, y, sample_weight=np.arange(900) % 3, groups=np.arange(900))
    assert len(model.conformity_scores_) == n_held
    assert_allclose(
        model.estimator_.coef_, Linear().fit(X[:600], y[:600], np.arange(600) % 3).coef_, rtol=1e-5
    )


@pytest.mark.parametrize(
    "key",
    [
        Decimal,
        lambda i: UUID(int=i),
        lambda i: pd.Period("2020-01", "M") + i,
        lambda i: pd.Timestamp(i, unit="D").date(),
    ],
)
def test_groups_may_be_of_any_one_type(key):
    (X, y), codes = simulate(300), np.arange(300) % 60
    keys, model = pd.Series([key(i) for i in codes.tolist()]), Linear().fit(X, y)
    assert_array_equal(read_groups(keys, 300), codes)
    assert_allclose(*(robust_covariance(model, X, y, groups=each) for each in (keys, codes)))
    with pytest.raises(ValueError, match="groups has 1 missing"):
        read_groups(keys.mask(keys.index == 3), 300)
