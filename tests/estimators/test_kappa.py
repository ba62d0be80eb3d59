"""The decision that aims at quadratic kappa."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import MixedOrdinalClassifier, TunedRejectClassifier
from sklearn_ordinal.metrics import get_scorer

from ..export.helpers import LEVELS, assert_same, raw_table
from ..helpers import LINKS, MAKERS, simulate

# The two strong effects are hidden, so the labels are noisy and the median varies little.
(X, y), (X_new, y_new) = simulate(1500, 4), simulate(9000, 4, seed=1)
X, X_new = X[:, 2:], X_new[:, 2:]
WORDS = np.array(["poor", "fair", "good", "best"])
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y)) * (1 + (X[:, 0] > 1))


def kappa(guess):
    return cohen_kappa_score(y_new, guess, weights="quadratic")


def stretched(model, rows, labels, new):
    """The formula, with nothing of the estimator's but its probabilities."""
    old, new = (model.predict_proba(each) @ np.arange(4) for each in (rows, new))
    return np.round(labels.mean() + (new - old.mean()) * labels.std() / old.std()).clip(0, 3)


def test_it_rounds_the_stretched_mean_rank(make_ordinal):
    model = make_ordinal(decision="kappa").fit(X, y)
    assert_array_equal(model.predict(X_new), stretched(model, X, y, X_new))
    assert model.predict(X_new[:1]) == model.predict(X_new)[0]


def test_it_nears_the_best_cuts_in_hindsight():
    model = Linear(decision="kappa").fit(X, y)
    found, mean = kappa(model.predict(X_new)), model.predict_mean(X_new) - y.mean()
    best = max(kappa(np.round(y.mean() + mean * s).clip(0, 3)) for s in np.arange(1, 12, 0.5))
    assert found > best - 0.005
    assert found > kappa(model.set_params(decision="median").predict(X_new)) + 0.05


def test_a_mixed_model_counts_the_groups_effects():
    groups = np.arange(len(y)) % 30
    rows, labels = np.column_stack([X, groups]), (y + (groups > 20)).clip(max=3)
    model = MixedOrdinalClassifier(random_intercepts=[2], decision="kappa").fit(rows, labels)
    assert_array_equal(model.predict(rows), stretched(model, rows, labels, rows))


@pytest.mark.parametrize("store", [np.array, sparse.csr_array, da.from_array])
def test_weights_repeat_rows_however_they_are_stored(store):
    far = X + np.array([1e6, 0])  # which the solver centres
    others = map(da.from_array if store is da.from_array else np.array, (y, WEIGHTS))
    model = Linear(decision="kappa").fit(store(far), *others)
    repeated = Linear(decision="kappa").fit(far.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS))
    assert_array_equal(model.predict(far), repeated.predict(far))


def test_an_empty_level_keeps_its_rank_and_is_never_predicted():
    labels = np.array([0, 1, 3, 4])[y]
    with pytest.warns(UserWarning, match="never occur"):
        model = Linear(order=range(5), decision="kappa").fit(X, labels)
    mean = model.predict_mean(X)
    guess = labels.mean() + (mean - mean.mean()) * labels.std() / mean.std()
    assert_array_equal(model.predict(X), np.array([0, 1, 3, 4])[np.digitize(guess, [0.5, 2, 3.5])])


def test_a_constant_model_predicts_the_rounded_mean():
    model = Linear(decision="kappa").fit(np.ones((len(y), 1)), y.clip(max=2))
    assert model.predict([[1]]) == round(y.clip(max=2).mean())


def test_it_is_stored_and_needs_a_fit_of_its_own(make_ordinal):
    model = make_ordinal(decision="kappa").fit(X, y)
    expected = model.predict(X)
    loaded = pickle.loads(pickle.dumps(model.set_params(decision="mode")))
    assert_array_equal(loaded.set_params(decision="kappa").predict(X), expected)
    model.fit(X, y).set_params(decision="kappa")
    with pytest.raises(ValueError, match="Call fit again"):
        model.predict_with_reject(X)


def test_partial_fit_refuses_it():
    with pytest.raises(ValueError, match="partial_fit cannot use it"):
        MAKERS["ordinal net"](decision="kappa").partial_fit(X, y)


def test_a_search_over_a_pipeline_prefers_it():
    pipeline = make_pipeline(StandardScaler(), Linear(order=WORDS))
    grid = {"linearordinallogitclassifier__decision": ["mode", "median", "kappa"]}
    assert GridSearchCV(pipeline, grid, scoring=get_scorer("qwk")).fit(X, WORDS[y]).best_index_ == 2


@pytest.mark.parametrize("options", [{}, {"cv": 2, "tolerance": 1}, {"cv": 5}])
def test_wrappers_keep_it_and_their_coverage(options):
    inner = Linear(order=WORDS, decision="kappa")
    model = TunedRejectClassifier(inner, coverage=0.6, random_state=0, **options).fit(X, WORDS[y])
    labels, rejected = model.predict_with_reject(X_new)
    assert (labels == inner.fit(X, WORDS[y]).predict(X_new)).mean() > 0.9
    assert (labels == inner.set_params(decision="median").predict(X_new)).mean() < 0.7
    assert rejected.mean() == pytest.approx(0.4, abs=0.07)  # 2.5 standard errors of one split


@pytest.mark.parametrize(
    "model",
    [
        *(Linear(order=LEVELS, link=link, decision="kappa") for link in LINKS),
        MAKERS["ordinal net"](order=LEVELS, decision="kappa", payoff="auto"),
        TunedRejectClassifier(
            Linear(order=LEVELS, decision="kappa"), coverage=0.7, cv=4, random_state=0
        ),
    ],
)
def test_onnx_decides_alike(model):
    rows, labels = raw_table()
    assert_same(model.fit(rows, labels), rows, raw_table(seed=1)[0])
