"""Duplicates keep the promise whether they are copies or traffic; seen rows are refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_ordinal import ConformalOrdinalClassifier, MultipleImputationClassifier
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal._data.copies import find_duplicates
from sklearn_ordinal._data.features import Features

from ..helpers import MAKERS, simulate

(X, y), (NEW, TRUTH) = simulate(600), simulate(3000, seed=1)
COPIES = np.random.default_rng(0).integers(600, size=3600)
# It knows each training row by heart.
FOREST = ExtraTreesClassifier(10, random_state=0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("cv", [0.25, 3, KFold(4, shuffle=True, random_state=0)])
def test_the_held_out_error_is_that_of_new_rows(cv, container):
    model = Tuned(FOREST, coverage=1, cv=cv, random_state=0).fit(container(X[COPIES]), y[COPIES])
    assert model.risk_ == pytest.approx(1 - model.score(container(NEW), TRUTH), abs=0.12)


def test_an_id_that_each_copy_has_got_does_not_hide_them():
    frame = (
        pd.DataFrame(X[COPIES])
        .assign(row=range(3600), key=[f"k{i}" for i in range(3600)])
        .rename(columns=str)
    )
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["0", "1", "2"])), FOREST)
    assert Tuned(pipeline, coverage=1, random_state=0).fit(frame, y[COPIES]).risk_ > 0.4


def test_a_frozen_model_counts_each_row_once_and_equal_rows_by_chance_all_count():
    frozen = FrozenEstimator(Linear().fit(NEW[:500], TRUTH[:500]))
    model = ConformalOrdinalClassifier(frozen)
    assert len(model.fit(X[COPIES], y[COPIES]).conformity_scores_) == len(set(COPIES))
    assert len(model.fit(NEW.round(), TRUTH).conformity_scores_) == 3000


def test_a_frozen_model_that_is_given_codes_is_refused():
    words = np.array(["a", "b", "c", "d"])
    frozen = FrozenEstimator(Linear(order=words).fit(NEW, words[TRUTH]))
    with pytest.raises(ValueError, match="look like codes"):
        Tuned(frozen).fit(X, y)


def items(rng, n_items, hardness):
    """Return items whose labels are noisier where ``hardness`` is high."""
    rows = rng.normal(size=(n_items, 3))
    return rows, rows[:, 0] * np.where(hardness, 1.5, 8) + rng.logistic(size=n_items) > 0


def risk(model, rows, labels, weights=None):
    found, rejected = model.predict_with_reject(rows)
    weights = ~rejected * (1 if weights is None else weights)
    assert weights.any()
    return np.average(found != labels, weights=weights)


@pytest.mark.parametrize("repeated_are_hard", [False, True])
@pytest.mark.parametrize("learner", [Linear(), ExtraTreesClassifier(30, random_state=0)])
def test_the_promise_holds_however_the_rows_will_come(learner, repeated_are_hard):
    rng, repeated = np.random.default_rng(0), np.arange(4000) < 1000
    (old, y_old), (new, y_new) = (items(rng, 4000, repeated == repeated_are_hard) for _ in "ab")
    often = np.where(repeated, 12, 1)
    model = Tuned(learner, max_risk=0.22, cv=0.5, random_state=0)
    model.fit(old.repeat(often, axis=0), y_old.repeat(often))
    # New items once each, new items that repeat, and the same items again.
    assert max(risk(model, new, y_new), risk(model, new, y_new, often)) < 0.22
    assert risk(model, old, y_old, often) < 0.22


def test_one_very_common_row_costs_little():
    rows, labels = items(np.random.default_rng(0), 4000, False)
    blank = np.r_[rows, np.tile([2, 0, 0], (1000, 1))], np.r_[labels, np.ones(1000, bool)]
    plain, common = (Tuned(Linear(), max_risk=0.03, cv=0.5, random_state=0) for _ in "ab")
    assert common.fit(*blank).coverage_ == pytest.approx(
        plain.fit(rows, labels).coverage_, abs=0.05
    )


def test_groups_overrule():
    model = ConformalOrdinalClassifier(FrozenEstimator(Linear().fit(NEW, TRUTH)))
    assert len(model.fit(X[COPIES], y[COPIES], groups=range(3600)).conformity_scores_) == 3600


LEVELS = np.random.default_rng(0).integers(4, size=(3000, 6))
NOTES = np.array([f"this is note number {i}" for i in range(600)])


@pytest.mark.parametrize(
    ("table", "found"),
    [
        (LEVELS, False),
        (pd.get_dummies(pd.DataFrame(LEVELS[:, :3]).astype(str)), False),
        (np.arange(3000)[:, None] % 80, False),
        (NEW[:, :1].round(1), False),
        (pd.DataFrame({"state": [f"New {i % 50}" for i in range(3000)]}), False),
        (np.indices([4] * 3).reshape(3, -1).T.repeat(10, axis=0), False),
        (LEVELS[:500].repeat(5, axis=0), True),
        (X[COPIES, :1], True),
        (pd.DataFrame({"note": NOTES[COPIES]}), True),
        (NOTES[COPIES].tolist(), True),
        (np.c_[X[COPIES], np.arange(3600)], True),
    ],
)
def test_only_rows_that_agree_beyond_chance_are_duplicates(table, found):
    table = table if isinstance(table, list) else Features(table)
    labels = np.random.default_rng(0).integers(
        3, size=len(table) if isinstance(table, list) else table.shape[0]
    )
    assert (find_duplicates(table, labels) is not None) == found


@pytest.mark.parametrize(("n_levels", "found"), [(4, False), (12, False), (40, True), (300, True)])
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(drop="first"),
        make_pipeline(OneHotEncoder(sparse_output=False), StandardScaler()),
    ],
)
def test_one_hot_rows_have_the_duplicates_of_their_categories(encoder, n_levels, found):
    levels = np.random.default_rng(0).integers(n_levels, size=(600, 3))[COPIES]
    for table in (levels, encoder.fit_transform(levels)):
        assert (find_duplicates(Features(table), np.arange(3600) % 3) is not None) == found


@pytest.mark.parametrize(("n_levels", "n_items"), [(15, 1500), (40, 4000)])
def test_copies_among_rows_of_few_patterns_keep_the_promise(n_levels, n_items):
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(n_levels, size=(2 * n_items, 3)), rng.normal(size=(3, n_levels))
    labels = effects[range(3), levels].sum(axis=1) + rng.logistic(size=2 * n_items) > 0
    rows = np.arange(n_items).repeat(rng.geometric(0.25, n_items))
    noisy = labels[rows] ^ (rng.random(len(rows)) < 0.01)
    model = Tuned(FOREST, coverage=1.0, random_state=0).fit(levels[rows], noisy)
    truth = np.mean(model.predict(levels[n_items:]) != labels[n_items:])
    assert model.risk_ > truth - 0.05


@pytest.mark.parametrize("name", ["linear ordinal", "abstaining net"])
@pytest.mark.parametrize("rows", [np.arange(1500), np.arange(400)[::-1], np.arange(1300, 3000)])
def test_a_frozen_model_of_ours_is_refused_its_training_rows(name, rows):
    model = make_pipeline(StandardScaler(), MAKERS[name]()).fit(NEW[:1500], TRUTH[:1500])
    with pytest.raises(ValueError, match="was fitted on some or all of these rows"):
        Tuned(FrozenEstimator(model)).fit(NEW[rows], TRUTH[rows])
    assert Tuned(FrozenEstimator(model)).fit(NEW, TRUTH, train_only=np.arange(3000) < 1500)


@pytest.mark.parametrize("table", [X[COPIES], NEW.round(), NEW.round(1)])
def test_other_rows_that_equal_some_training_rows_are_not_refused(table):
    labels = table[:, 0] + np.random.default_rng(0).logistic(size=len(table)) > 0
    frozen = FrozenEstimator(Linear().fit(table[:2000], labels[:2000]))
    assert Tuned(frozen).fit(table[2000:], labels[2000:]).coverage_ > 0.89
    with pytest.raises(ValueError, match="was fitted on"):
        Tuned(frozen).fit(table[:2000], labels[:2000])


@pytest.mark.parametrize("cv", [0.25, 3, "frozen"])
@pytest.mark.parametrize("groups", [None, COPIES])
def test_categories_that_come_with_each_new_group_are_usual(cv, groups):
    def frame(rows, first):
        shops = [f"shop {first + i // 2 * (i % 2)}" for i in range(len(rows))]
        return pd.DataFrame(rows).rename(columns=str).assign(shop=shops, kind=rows[:, 0] > 0)

    old, new = (frame(*each).astype({"kind": str}) for each in ((X, 0), (NEW, 1000)))
    encoder = OneHotEncoder(handle_unknown="ignore"), ["shop", "kind"]
    inner = make_pipeline(
        make_column_transformer(encoder, remainder="passthrough"), LogisticRegression()
    )
    model = Tuned(FrozenEstimator(inner.fit(new, TRUTH))) if cv == "frozen" else Tuned(inner, cv=cv)
    model.set_params(random_state=0).fit(old.iloc[COPIES], y[COPIES], groups=groups)
    assert model.predict_with_reject(new).rejected.mean() < 0.15
    assert model.predict_unfamiliar(new.assign(kind="other")).all()


@pytest.mark.parametrize(
    "model",
    [
        Tuned(Linear(), cv=3),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(Linear(), cv=2)),
        MultipleImputationClassifier(Linear(), n_imputations=2),
    ],
)
def test_a_frozen_model_of_several_fits_is_refused_its_training_rows(model):
    rows = NEW[:1200].copy()
    if isinstance(model, MultipleImputationClassifier):
        rows[::3, 1] = np.nan
    frozen = FrozenEstimator(model.fit(rows[:600], TRUTH[:600]))
    with pytest.raises(ValueError, match="was fitted on some or all of these rows"):
        Tuned(frozen).fit(rows[:600], TRUTH[:600])
    assert Tuned(frozen).fit(rows[600:], TRUTH[600:1200]).coverage_ > 0.89


@pytest.mark.parametrize("around", [CalibratedClassifierCV, FixedThresholdClassifier])
def test_a_frozen_model_inside_one_that_is_fitted_is_refused_its_training_rows(around):
    model = Tuned(around(FrozenEstimator(Linear().fit(X, y > 1))), random_state=0)
    with pytest.raises(ValueError, match="was fitted on some or all of these rows"):
        model.fit(X, y > 1)
    assert model.fit(NEW, TRUTH > 1).coverage_ > 0.89


@pytest.mark.parametrize("step", [StandardScaler(), OneHotEncoder(handle_unknown="ignore")])
def test_a_refitted_transformer_voids_the_promise(step):
    model = Tuned(make_pipeline(step, LogisticRegression())).fit(X.round(), y)
    model.estimator_[0].fit(X.round() + 1)
    with pytest.raises(ValueError, match=r"the fit of .* changed after"):
        model.predict_with_reject(X.round())


def test_a_rule_on_few_patterns_loses_nothing():
    rows = np.random.default_rng(0).normal(size=(4000, 2)).round()
    model = Tuned(FOREST, max_risk=0.02, random_state=0).fit(rows, rows.sum(axis=1) > 0)
    assert model.coverage_ > 0.98
