"""Rows unlike the training rows are rejected by default, and ordinary ones are not."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

import sklearn_ordinal as so
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned

from ..export.helpers import run
from ..helpers import MAKERS

pytestmark = pytest.mark.filterwarnings("ignore:The column .* fit did not see")


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "income": rng.lognormal(10, 1, n_rows)})
    X["age"], X["town"] = rng.integers(18, 90, n_rows), rng.choice(["Oslo", "Rome"], n_rows)
    return X, np.digitize(2 * X.x + rng.logistic(size=n_rows), [-1, 1])


(X, y), (NEW, _) = draw(2000, 0), draw(500, 1)
ODD = pd.concat(
    [
        NEW[:1].assign(**{name: value})
        for name, value in [
            ("x", 100),
            ("income", -999),
            ("age", 0),
            ("town", "Roma"),
            ("town", None),
        ]
    ]
    + [NEW[:1]],
    ignore_index=True,
)
REASONS = [f"unfamiliar: {name}" for name in ("x", "income", "age", "town", "town")] + [""]


def encoded(model):
    columns = (
        (OneHotEncoder(handle_unknown="ignore"), ["town"]),
        (SimpleImputer(), ["x", "income", "age"]),
    )
    return make_pipeline(make_column_transformer(*columns), model)


def tuned(model, **options):
    return Tuned(model, coverage=1.0, random_state=0, **options)


FOREIGN = encoded(LogisticRegression(solver="newton-cholesky", C=0.01))
MODELS = {name: make(threshold=0) for name, make in MAKERS.items()} | {
    "search": GridSearchCV(Linear(threshold=0), {"alpha": [0]}, cv=2),
    "wrapped": tuned(Linear()),
    "folds": tuned(Linear(), cv=2),
    "wrapped pipeline": tuned(encoded(Linear())),
    "foreign": tuned(FOREIGN),
    "foreign folds": tuned(FOREIGN, cv=2),
    "frozen": tuned(FrozenEstimator(clone(FOREIGN).fit(*draw(500, 2)))),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_odd_cell_is_rejected_and_its_column_named_in_python_onnx_and_dask(name):
    model = pickle.loads(pickle.dumps(clone(MODELS[name]).fit(X, y)))
    expected = np.array(REASONS) != ""
    assert so.explain_decisions(model, ODD)["reason"].tolist() == REASONS
    assert not so.predict_confidence(model, ODD)[expected].any()
    assert not so.predict_unfamiliar(model, NEW).any()
    assert len(model.predict(ODD)) == len(ODD)
    assert_array_equal(so.predict_unfamiliar(model, dd.from_pandas(ODD, 2)).compute(), expected)
    if name in ("linear ordinal", "abstaining net", "folds", "foreign"):
        assert_array_equal(run(so.export.to_onnx(model, NEW), ODD)[3], expected)


def test_a_fit_on_dask_and_a_mixed_model_have_limits_too():
    lazy = dd.from_pandas(X.assign(y=y), 3)
    on_dask = Linear(threshold=0).fit(lazy[list(X)], lazy.y)
    assert so.explain_decisions(on_dask, ODD)["reason"].tolist() == REASONS
    mixed = so.MixedOrdinalClassifier(random_intercepts="judge", threshold=0)
    mixed.fit(X.assign(judge=X.index % 20), y)
    assert so.explain_decisions(mixed, ODD.assign(judge=999))["reason"].tolist() == REASONS


def test_another_packages_model_needs_its_categories_spelt_as_in_fit():
    model, shouted = tuned(FOREIGN).fit(X, y), NEW.assign(town=NEW.town.str.upper())
    assert model.predict_unfamiliar(shouted).all()
    assert not model.predict_unfamiliar(NEW[NEW.columns[::-1]].assign(unused=-999)).any()


@pytest.mark.parametrize(
    "model", [MAKERS["ordinal net"](), tuned(HistGradientBoostingClassifier(max_iter=2))]
)
def test_new_and_missing_values_are_familiar_where_they_are_usual(model):
    rng = np.random.default_rng(0)
    shops = np.where(rng.random(2500) < 0.05, np.arange(2500), rng.integers(5, size=2500))
    rows = pd.concat([X, NEW], ignore_index=True).assign(town=pd.Categorical(shops.astype(str)))
    rows.loc[::10, "x"], rows.loc[7, "age"] = np.nan, np.nan
    model, new = clone(model).fit(rows[:2000], y), rows[2000:]
    assert not so.predict_unfamiliar(model, new).any()
    assert so.predict_unfamiliar(model, new.assign(age=np.nan)).all()
    assert so.predict_unfamiliar(model, new.assign(town=new.town.where(new.age < 0))).all()


@pytest.mark.parametrize("n_rows", [60, 500, 20_000])
def test_heavy_tails_rare_indicators_and_ids_pass_in_a_wide_table(n_rows):
    rng, size = np.random.default_rng(0), (n_rows + 4000, 20)
    parts = rng.standard_cauchy(size), rng.lognormal(0, 3, size), rng.poisson(0.002, size)
    rows = np.column_stack([*parts, np.arange(size[0]), 2e9 + 3600 * np.arange(size[0])])
    model = tuned(HistGradientBoostingClassifier(max_iter=1)).fit(
        rows[:n_rows], np.arange(n_rows) % 2
    )
    assert model.predict_unfamiliar(rows[n_rows:]).mean() < (0.005 if n_rows > 100 else 0.05)


def test_no_date_is_too_late():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(2000) % 30, "D")
    for model in (Linear(), MAKERS["ordinal net"]()):
        model.fit(X.assign(day=days), y)
        assert not so.predict_unfamiliar(model, NEW.assign(day=pd.Timestamp("2090-01-01"))).any()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_a_zero_is_far_from_a_column_of_years_in_any_container(container):
    rows = np.c_[X.x, X.age + 1930]
    odd = np.array([[0, 2000], [0, 0], [99, 2000.0]])
    for model in (Linear(), tuned(LogisticRegression())):
        found = so.predict_unfamiliar(model.fit(container(rows), y), container(odd))
        assert found.tolist() == [False, True, True]


def test_rows_without_weight_set_no_limit_and_a_missing_boolean_is_unfamiliar():
    rows = X.assign(x=X.x.mask(X.index == 0, 1e6), smokes=X.age % 2 == 0)
    model = Linear().fit(rows, y, sample_weight=X.index > 0)
    assert so.predict_unfamiliar(model, rows[:2]).tolist() == [True, False]
    assert so.predict_unfamiliar(model, rows[1:3].assign(smokes=[None, True])).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("inner", [Linear(), FOREIGN])
def test_a_conformal_range_is_whole_for_an_unfamiliar_row(inner):
    ranges = (
        so.ConformalOrdinalClassifier(inner, random_state=0).fit(X, y).predict_interval(ODD, 0.5)
    )
    assert (np.ptp(ranges, axis=1) == 2).tolist() == [True] * 5 + [False]


@pytest.mark.parametrize("model", [Linear(), tuned(FOREIGN)])
def test_a_rule_gives_every_column_in_which_a_row_is_unfamiliar(model):
    rows = ODD.assign(x=[100, 100, 0, 0, 0, 0])
    found = clone(model).fit(X, y)._outputs(rows).rejections[0]
    names, mask = found.rule.columns(found.outputs, found.X, np.array([1, 3, 5]))
    assert names == ["x", "income", "town"]
    assert mask.tolist() == [[True, True, False], [False, False, True], [False] * 3]


@pytest.mark.parametrize("model", [Linear(), tuned(FOREIGN)])
@pytest.mark.parametrize("column", ["age", "income"])
def test_sorting_by_a_column_leaves_its_limit(model, column):
    rows = X.round({"income": -2}).sort_values(column)
    model = clone(model).fit(rows, y[rows.index])
    assert so.predict_unfamiliar(model, NEW[:5].assign(**{column: 40 * X[column].max()})).all()


def test_few_numbers_that_happen_not_to_repeat_are_no_row_numbers():
    rows = np.random.default_rng(0).choice(200, (30, 1), replace=False)
    assert so.predict_unfamiliar(Linear().fit(rows, y[:30]), [[9999]]).all()


@pytest.mark.filterwarnings("ignore:coverage=1.0 is out of reach")  # held-out rows have typos too
@pytest.mark.parametrize("model", [Linear(alpha=0.1), MAKERS["ordinal net"](), tuned(FOREIGN)])
@pytest.mark.parametrize(("n_rows", "n_typos"), [(2000, 6), (2000, 25), (300, 8)])
def test_typos_do_not_let_a_renamed_level_through(model, n_rows, n_typos):
    rows = X[:n_rows].copy()
    rows.loc[: n_typos - 1, "town"] = [f"R{chr(97 + i)}me." for i in range(n_typos)]
    found = so.predict_unfamiliar(clone(model).fit(rows, y[:n_rows]), NEW.replace("Rome", "Roma"))
    assert found[NEW.town == "Rome"].all()
    assert found[NEW.town == "Oslo"].mean() < 0.02


@pytest.mark.parametrize("scaler", [MaxAbsScaler(), StandardScaler(with_mean=False)])
def test_rare_words_are_familiar_after_scaling(scaler):
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(3, 1, 1500).astype(int) + 1
    notes = [" ".join(f"w{word}" for word in rng.zipf(1.3, n)) for n in lengths]
    model = make_pipeline(TfidfVectorizer(), scaler, tuned(DummyClassifier()))
    assert so.predict_unfamiliar(model.fit(notes[:1000], y[:1000]), notes[1000:]).mean() < 0.01


@pytest.mark.filterwarnings("ignore:The column 'note' holds free text")
@pytest.mark.parametrize("n_words", [4, 12])
def test_text_is_no_category_however_many_raters_repeat_it(n_words):
    rng, words = np.random.default_rng(0), [f"{a}{b}o" for a in "bcdfg" for b in "aeiou"]
    notes = [" ".join(row) for row in rng.choice(words, (200, n_words))]
    rows, new = X[:100].assign(note=notes[:100]), NEW[:100].assign(note=notes[100:])
    rows = rows[["x", "note"]].loc[rows.index.repeat(5)]
    words_model = make_pipeline(
        make_column_transformer((TfidfVectorizer(), "note")), Linear(alpha=1)
    )
    for model in (Linear(), MAKERS["ordinal net"](), tuned(words_model)):
        model.fit(rows, y[rows.index])
        assert so.predict_unfamiliar(model, new[["x", "note"]]).mean() < 0.05


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.SeparationWarning")
def test_a_usual_new_category_is_not_taken_for_a_reference_that_one_row_had():
    towns = X.town.mask(X.index < 60, [f"A{'a' * i}" for i in range(2000)])
    model = Linear(alpha=1e-4).fit(X[["x"]].assign(town=towns), y)
    new, usual = (NEW[["x"]].assign(town=town) for town in ("Lima", towns.mode()[0]))
    assert not so.predict_unfamiliar(model, new).any()
    assert_array_equal(model.predict_proba(new), model.predict_proba(usual))
    assert_array_equal(run(so.export.to_onnx(model, usual), new)[0], model.predict(usual))


def test_a_table_of_many_blocks_is_checked_row_by_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 20))
    model = so.LinearOrdinalLogitClassifier().fit(X[:2000], rng.integers(3, size=2000))
    far = np.sort(rng.choice(len(X), 50, replace=False))
    X[far, far % 20] = 1000
    assert np.flatnonzero(so.predict_unfamiliar(model, X)).tolist() == far.tolist()
