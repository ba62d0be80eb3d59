"""Other packages' estimators and containers, inside both wrappers."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostClassifier
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedShuffleSplit,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal import (
    predict_cumulative_proba,
    predict_interval,
    predict_unfamiliar,
    predict_with_reject,
)
from sklearn_ordinal.exceptions import CertificationWarning
from sklearn_ordinal.metrics import aurc, get_scorer, mean_absolute_rank_error

from ..helpers import simulate

X, y = simulate(400)
WORDS = ["poor", "fair", "good", "best"]
WATCHED = {"eval_set": [(X[:50], y[:50])], "sample_weight": 1 + y}
LIBRARIES = {
    "lightgbm": (LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1), WATCHED),
    "xgboost": (XGBClassifier(n_estimators=10, n_jobs=1), WATCHED | {"verbose": False}),
    "catboost": (
        CatBoostClassifier(iterations=10, verbose=0, thread_count=1, allow_writing_files=False),
        WATCHED | {"early_stopping_rounds": 5},
    ),
    "imbalanced-learn": (
        make_sampling_pipeline(RandomOverSampler(random_state=0), StandardScaler(), Linear()),
        {},
    ),
}
both_wrappers = pytest.mark.parametrize("wrapper", [Tuned, Conformal])


@pytest.mark.filterwarnings("ignore:.*(eval_set|valid feature names)")  # LightGBM's own
@both_wrappers
@pytest.mark.parametrize("library", LIBRARIES)
def test_libraries_with_their_fit_parameters(library, wrapper):
    estimator, params = LIBRARIES[library]
    model = wrapper(estimator, random_state=0).fit(X, y, **params)
    inner, proba = model.estimator_, model.estimator_.predict_proba(X)
    assert not params or inner.evals_result_
    labels, rejected = predict_with_reject(pickle.loads(pickle.dumps(model)), X)
    assert_array_equal(labels, np.ravel(inner.predict(X)))
    low, high = predict_interval(model, X).T
    assert np.mean((low <= y) & (y <= high)) > 0.85
    assert (
        wrapper is Conformal
        or 0.02 < np.average(rejected, weights=params.get("sample_weight")) < 0.2
    )
    assert_allclose(predict_cumulative_proba(model, X), proba.cumsum(axis=1)[:, :-1], atol=1e-6)
    for each in (model, inner):
        assert get_scorer("neg_mae")(each, X, y) == -mean_absolute_rank_error(y, labels)
        assert get_scorer("neg_rps")(each, X, y) > -0.2
    if params:
        assert get_scorer("neg_aurc")(model, X, y) == -aurc(y, labels, proba.max(axis=1))


@both_wrappers
@pytest.mark.parametrize(
    ("estimator", "levels"),
    [
        (LIBRARIES["xgboost"][0], [1, 2, 3, 4]),
        (LIBRARIES["xgboost"][0], WORDS),
        (LogisticRegression(), [0.5, 1, 1.5, 2]),
        (LogisticRegression(), list(pd.interval_range(0, 20, 4))),
    ],
)
def test_labels_that_the_estimator_would_refuse(estimator, levels, wrapper):
    labels = pd.Series(pd.Categorical.from_codes(y, levels, ordered=True))
    found, ranks = (wrapper(estimator, random_state=0).fit(X, each) for each in (labels, y))
    assert np.mean(found.predict(X) == np.array(levels)[ranks.predict(X)]) > 0.99
    if wrapper is Conformal:
        assert (
            np.mean(predict_interval(found, X) == np.array(levels)[ranks.predict_interval(X)])
            > 0.99
        )


def test_resampling_outside_the_wrapper_is_refused():
    model = make_sampling_pipeline(RandomOverSampler(), Tuned(Linear())).fit(X, y)
    with pytest.raises(ValueError, match="RandomOverSampler resampled"):
        predict_with_reject(model, X)


@both_wrappers
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("piped", [False, True])
def test_groups_reach_an_inner_search(wrapper, routing, piped):
    seen = []

    class Watched(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append(np.bincount(groups))
            return super().split(X, y, groups)

    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(Linear(), {}, cv=Watched(2))
        inner = make_pipeline(StandardScaler(), search) if piped else search
        wrapper(inner, random_state=0).fit(X, y, groups=np.arange(400) // 5)
    assert set(seen[0]) == {0, 5}
    assert seen[0].sum() == 300


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_groups_reach_an_inner_calibration_and_the_estimator_in_it(cv, routing):
    seen = []

    class Grouped(LogisticRegression):
        def fit(self, X, y, groups=None):
            seen.append(set(np.bincount(groups)))
            return super().fit(X, y)

    with config_context(enable_metadata_routing=routing):
        inner = Grouped().set_fit_request(groups=True) if routing else Grouped()
        pipeline = make_pipeline(StandardScaler(), CalibratedClassifierCV(inner, cv=cv))
        model = Tuned(pipeline, random_state=0).fit(X, y, groups=np.arange(400) % 80)
    assert seen == [{0, 5}] * (3 if cv else 5)
    assert repr(model.estimator_[-1].cv) == repr(cv)


def test_a_stratified_splitter_gives_way_to_a_random_one():
    with pytest.warns(CertificationWarning, match="by their labels"):
        model = Tuned(Linear(), cv=StratifiedShuffleSplit(test_size=0.25), random_state=0).fit(X, y)
    assert model.threshold_ == Tuned(Linear(), cv=0.25, random_state=0).fit(X, y).threshold_


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_divides_a_group_is_refused():
    with pytest.raises(ValueError, match="both sides"):
        Tuned(Linear(), cv=KFold()).fit(X, y, groups=np.arange(400) % 50)


@both_wrappers
def test_a_precomputed_kernel_is_refused_unless_frozen(wrapper):
    pairs, inner = pairwise_distances(X), KNeighborsClassifier(metric="precomputed")
    for estimator in (inner, CalibratedClassifierCV(SVC(kernel="precomputed"))):
        with pytest.raises(ValueError, match="precomputed kernel"):
            wrapper(estimator).fit(pairs, y)
    frozen = FrozenEstimator(inner.fit(pairs[:200, :200], y[:200]))
    model = wrapper(frozen).fit(pairs[200:, :200], y[200:])
    assert_array_equal(model.predict(pairs[:, :200]), inner.predict(pairs[:, :200]))


def raw_frame():
    return pd.DataFrame(X, columns=["a", "b", "chunks"]).assign(
        town=np.array(["Oslo", "Rome", None])[np.arange(400) % 3],
        member=np.arange(400) % 2 == 0,
        day=pd.date_range("2020-01-01", periods=400),
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        pa.RecordBatch.from_pandas,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow").set_axis(range(400, 0, -1)),
    ],
)
def test_raw_frames_of_any_package_give_the_same_answers(convert):
    frame = raw_frame()
    labels = pd.Categorical.from_codes(y, WORDS, ordered=True)
    found = []
    for table in (frame, convert(frame)):
        tuned = Tuned(Linear(), by="town", novelty="auto", novelty_rate=0.05, random_state=0)
        model = Conformal(tuned, by="member", random_state=0).fit(table, labels)
        assert model.feature_names_in_.tolist() == list(frame)
        model = pickle.loads(pickle.dumps(model))
        outputs = *predict_with_reject(model, table), predict_unfamiliar(model, table)
        found.append(np.column_stack([*outputs, model.predict_interval(table)]))
    assert_array_equal(*found)


@both_wrappers
def test_dask_is_refused_in_fit_and_taken_in_predict(wrapper):
    lazy = da.from_array(X, chunks=(100, 3))
    with pytest.raises(TypeError, match="does not take Dask"):
        wrapper(Linear()).fit(lazy, y)
    model = wrapper(Linear(), random_state=0).fit(X, y)
    assert_array_equal(np.asarray(predict_with_reject(model, lazy)), predict_with_reject(model, X))
    assert_array_equal(predict_interval(model, lazy), predict_interval(model, X))


def test_the_confidence_is_the_probability_of_the_label_that_is_predicted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1))
    rare = np.where(2 * x[:, 0] + rng.logistic(size=2000) > 3, "yes", "no")
    cut = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    model = Tuned(make_pipeline(StandardScaler(), cut), random_state=0).fit(x, rare)
    chance = model.predict_proba(x)[:, 1]
    assert ((chance > 0.1) & (chance < 0.5)).any()
    assert_allclose(model.predict_confidence(x), np.where(chance >= 0.1, chance, 1 - chance))


@pytest.mark.parametrize("wrapper", [Tuned, Conformal])
def test_a_regressor_is_refused(wrapper):
    with pytest.raises(TypeError, match="needs a classifier, but Ridge is a regressor"):
        wrapper(make_pipeline(StandardScaler(), Ridge())).fit([[0], [1]] * 9, [0, 1] * 9)
