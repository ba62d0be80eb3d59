"""Which rows train and which calibrate: cross-fitting, and rows that only train."""

import pickle

import dask.array as da
import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_ordinal as so
from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal.exceptions import CertificationWarning

BOTH = pytest.mark.parametrize("wrapper", [Tuned, Conformal])


def draw(n_rows, seed=0, width=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    return X, np.digitize(3 * X[:, 0] + rng.logistic(size=n_rows), [-1.5, 1.5])


X, y = draw(600)
NUMBERED = np.c_[X, np.arange(600)]
REVIEWED = np.arange(600) % 3 == 0


class Spy(LogisticRegression):
    """Notes the rows that it trains on, and those that it is asked about."""

    def fit(self, X, y, sample_weight=None):
        self.trained_, self.asked_ = set(X[:, -1].astype(int)), set()
        self.weights_ = sample_weight
        return super().fit(X[:, :-1], y)

    def decision_function(self, X):
        self.asked_ |= set(X[:, -1].astype(int))
        return super().decision_function(X[:, :-1])


def spies(model):
    return getattr(model, "estimators_", None) or [model.estimator_]


@BOTH
def test_every_row_calibrates_once_and_trains_the_other_folds(wrapper):
    groups = np.arange(600) // 3
    model = wrapper(Spy(), cv=4).fit(NUMBERED, y, groups=groups, sample_weight=np.arange(1, 601))
    assert sorted(row for spy in spies(model) for row in spy.asked_) == list(range(600))
    for spy in spies(model):
        assert spy.trained_ == set(range(600)) - spy.asked_ == set(spy.weights_ - 1)
        assert not set(groups[list(spy.trained_)]) & set(groups[list(spy.asked_)])


@BOTH
def test_the_folds_are_averaged_and_survive_pickling(wrapper, make):
    model = wrapper(make(), cv=2, random_state=0).fit(X, y)
    mean = np.mean([each.predict_proba(X) for each in model.estimators_], axis=0)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), mean)
    assert_array_equal(model.predict(X), mean.argmax(axis=1))
    assert not hasattr(model, "estimator_")


@BOTH
@pytest.mark.parametrize("cv", [KFold(4), StratifiedKFold(4)])
def test_a_splitter_that_partitions_the_rows_cross_fits(wrapper, cv):
    model = wrapper(Spy(), cv=cv).fit(NUMBERED, y)
    assert [spy.asked_ for spy in spies(model)] == [set(held) for _, held in cv.split(X, y)]


def test_of_other_splitters_the_last_split_is_used_and_too_many_are_refused():
    assert (
        len(Tuned(Spy(), cv=RepeatedKFold(n_repeats=2)).fit(NUMBERED, y).estimator_.asked_) == 120
    )
    with pytest.raises(ValueError, match="over 100 splits"):
        Tuned(Linear(), cv=LeaveOneOut()).fit(X, y)


def test_jobs_change_nothing():
    serial, parallel = (Tuned(Linear(), cv=3, n_jobs=n, random_state=0) for n in (None, 2))
    with parallel_config("threading"):
        assert serial.fit(X, y).threshold_ == parallel.fit(X, y).threshold_


def test_the_estimators_own_rule_decides_on_the_mean():
    costs = [[0, 1, 2], [3, 0, 1], [6, 3, 0]]
    model = Tuned(Linear(costs=costs, confidence="cost"), cv=3, review_cost=0.7).fit(X, y)
    expected = model.predict_proba(X) @ costs
    assert_array_equal(model.predict(X), expected.argmin(axis=1))
    assert_allclose(model.predict_confidence(X), 1 - expected.min(axis=1) / 6)
    model = Tuned(Linear(decision="median", order=[2, 1, 0]), cv=3).fit(X / 9, y[::-1])
    below = model.predict_proba(X)[:, ::-1].cumsum(axis=1) < 0.5
    assert_array_equal(model.predict(X), 2 - below.sum(axis=1))


def test_a_cut_off_of_its_own_stands():
    cut = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    model = Tuned(cut, cv=3, max_risk=0.2, random_state=0).fit(X, y == 2)
    chance = model.predict_proba(X)[:, 1]
    between = (chance > 0.15) & (chance < 0.5)
    assert model.predict(X)[between].all()
    assert_allclose(model.predict_confidence(X)[between], chance[between])


def test_a_class_of_one_row_and_lazy_rows():
    rare = np.r_[y[:-1], 3]
    model = Tuned(Linear(), cv=3, random_state=0).fit(X, rare)
    assert model.order_.tolist() == [0, 1, 2, 3]
    lazy = model.predict_with_reject(da.from_array(X, (200, 3)))
    assert_array_equal(da.compute(*lazy), model.predict_with_reject(X))
    with pytest.raises(TypeError, match="no one latent score"):
        so.predict_latent(model, X)


@pytest.mark.slow
def test_the_coverage_holds_for_an_unstable_learner():
    learner = HistGradientBoostingClassifier(max_iter=30, learning_rate=0.5, min_samples_leaf=3)
    new = draw(5000, 99, 8)[0]
    models = [
        Tuned(learner, coverage=0.8, cv=5, random_state=seed).fit(*draw(500, seed, 8))
        for seed in range(8)
    ]
    answered = [1 - model.predict_with_reject(new).rejected.mean() for model in models]
    assert np.mean(answered) == pytest.approx(0.8, abs=0.025)


def test_cross_fitted_ranges_cover():
    new, truth = draw(20_000, 1)
    low, high = Conformal(Linear(), cv=5, random_state=0).fit(X, y).predict_interval(new).T
    assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_a_split_that_certifies_nothing_suggests_it_and_a_change_is_noticed():
    with pytest.warns(CertificationWarning, match="cv=5"):
        Tuned(Linear(), max_risk=0.03, random_state=0).fit(X, y)
    model = Tuned(Linear(), max_risk=0.1, cv=5, random_state=0).fit(X, y)
    model.estimators_[3].set_params(decision="median")
    with pytest.raises(ValueError, match=r"estimators_\[3\].decision"):
        model.predict(X)
    assert not hasattr(model.set_params(cv=0.5, max_risk=0.3).fit(X, y), "estimators_")


@pytest.mark.parametrize("estimator", ["precomputed", FrozenEstimator(Linear().fit(X, y))])
def test_what_is_not_fitted_is_not_cross_fitted(estimator):
    with pytest.raises(ValueError, match="cv=5 cross-fits"):
        Tuned(estimator, cv=5).fit(X, y)


@BOTH
@pytest.mark.parametrize("cv", [0.25, 4, TimeSeriesSplit(3)])
def test_reviewed_rows_train_and_never_calibrate(wrapper, cv):
    model = wrapper(Spy(), cv=cv).fit(NUMBERED, y, train_only=REVIEWED)
    for spy in spies(model):
        assert set(np.flatnonzero(REVIEWED)) <= spy.trained_
        assert len(spy.asked_) == 100
        assert not spy.asked_ & spy.trained_


@pytest.mark.parametrize("cv", [0.25, 4, GroupKFold(4)])
def test_a_reviewed_row_does_not_give_its_held_out_group_away(cv):
    groups = np.arange(600) // 3
    model = Tuned(Spy(), cv=cv).fit(NUMBERED, y, train_only=REVIEWED, groups=groups)
    for spy in spies(model):
        held = np.isin(groups, groups[list(spy.asked_)])
        assert spy.trained_ == set(np.flatnonzero(~held))
        assert spy.asked_ == set(np.flatnonzero(held & ~REVIEWED))


@pytest.mark.parametrize("routing", [False, True])
def test_it_reaches_the_wrappers_through_a_search_and_a_pipeline(routing):
    nested = make_pipeline(FunctionTransformer(), Conformal(Tuned(Spy())))
    search = GridSearchCV(nested, {"conformalordinalclassifier__cv": [0.3]}, cv=2)
    name = "train_only" if routing else "conformalordinalclassifier__train_only"
    with config_context(enable_metadata_routing=routing):
        search.fit(NUMBERED, y, **{name: REVIEWED})
    spy = search.best_estimator_[-1].estimator_.estimator_
    assert set(np.flatnonzero(REVIEWED)) <= spy.trained_
    assert not REVIEWED[list(spy.asked_)].any()


def test_they_set_neither_a_frozen_models_threshold_nor_the_guards():
    frozen = FrozenEstimator(Linear().fit(X[REVIEWED], y[REVIEWED]))
    expected = Tuned(frozen).fit(X[~REVIEWED], y[~REVIEWED]).threshold_
    assert Tuned(frozen).fit(X, y, train_only=REVIEWED).threshold_ == expected
    rows, labels = draw(3000)
    odd = np.arange(3000) < 900
    rows[odd] = np.random.default_rng(0).uniform(-50, 50, (900, 3))
    model = Tuned(Linear(), novelty="auto", novelty_rate=0.1, coverage=0.5, random_state=0)
    model.fit(rows, labels, train_only=odd)
    assert model.predict_unfamiliar(draw(5000, 1)[0]).mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("mask", [REVIEWED[1:], np.arange(600), np.ones(600, bool), "yes"])
def test_a_wrong_mask_is_refused(mask):
    with pytest.raises(ValueError, match="train_only m"):
        Tuned(Linear()).fit(X, y, train_only=mask)


def test_what_needs_one_model_names_the_folds_as_the_cause():
    model = make_pipeline(Tuned(Linear(), cv=3)).fit(X, y)
    for ask in (so.inference.summary, lambda model: so.predict_latent(model, X)):
        with pytest.raises(TypeError, match=r"a model for each fold.*estimators_"):
            ask(model)
