"""Nets on frames as they were loaded."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from torch import nn

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier, TunedRejectClassifier
from sklearn_ordinal._neural.ensemble import by_member
from sklearn_ordinal.exceptions import FeatureWarning

from ..helpers import QUICK, simulate


def draw(n_rows, seed=0):
    """Each column but the first adds one term to the latent score."""
    rng = np.random.default_rng(seed)
    shops = rng.integers(150, size=n_rows)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=n_rows),
            "income": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
            "town": rng.choice(["Oslo", "Bergen", "Alta", None], n_rows),
            "shop": [f"shop {chr(97 + i % 26)}{chr(97 + i // 26)}" for i in shops],
            "day": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
        }
    )
    terms = {
        "income": frame.income.isna(),
        "town": frame.town.isna() | (frame.town == "Oslo"),
        "shop": shops % 2 == 0,
        "day": frame.day.dt.day_of_week >= 5,
    }
    latent = 2.5 * sum(np.asarray(term, dtype=float) for term in terms.values())
    return frame, np.digitize(latent + rng.logistic(size=n_rows), [2.5, 5.5]), terms


X, y, _ = draw(400)


def test_gaps_categories_and_weekdays_carry_information(make_net):
    model = make_net(max_epochs=12).fit(*draw(2500)[:2])
    new, _, terms = draw(2000, seed=1)
    mean = model.predict_proba(new) @ np.arange(3)
    assert min(np.corrcoef(mean, term)[0, 1] for term in terms.values()) > 0.3


@pytest.mark.parametrize("module", [None, partial(nn.LazyLinear, 4)])
def test_the_container_and_the_batch_change_nothing(make_net, module):
    model = make_net(module=module).fit(X, y)
    expected = model.predict_proba(X)
    backward = pd.CategoricalDtype(["Oslo", "Bergen", "Alta"])
    for other in (pl.from_pandas(X), pa.Table.from_pandas(X), X.astype({"town": backward})):
        assert_allclose(model.predict_proba(other), expected)
    assert_allclose(model.predict_proba(X[5:6]), expected[5:6], atol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_an_id_column_is_harmless(make_net):
    with_id = X.assign(id=[f"customer {i:x}z" for i in range(len(X))])
    with pytest.warns(FeatureWarning, match=r"\['id'\] unused.*IDs"):
        model = make_net().fit(with_id, y)
    assert len(model.categories_["id"]) == 0
    assert_array_equal(model.predict_proba(with_id), model.predict_proba(with_id.assign(id="new")))
    plain = make_net().fit(X, y).predict_proba(X)
    assert log_loss(y, model.predict_proba(with_id)) == pytest.approx(log_loss(y, plain), rel=0.02)


def test_an_unseen_value_is_a_rare_one(make_net):
    model = make_net().fit(X, y)
    rare = X.shop.value_counts().idxmin()
    assert rare not in model.categories_["shop"]
    assert_array_equal(*(model.predict_proba(X.assign(shop=value)) for value in (rare, "new")))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_first_gap_at_predict_counts_as_the_median(make_net, method):
    rows, labels = simulate(301, 6)
    model = getattr(make_net(), method)(rows, labels)
    gap, median = rows.copy(), rows.copy()
    gap[:, 0], median[:, 0] = np.nan, np.median(rows[:, 0])
    assert_allclose(model.predict_proba(gap), model.predict_proba(median), atol=1e-5)


def test_partial_fit_learns_gaps_and_declared_values_that_the_first_batch_lacks(make_net):
    frame, labels, terms = draw(1000)
    frame["shop"] = frame.shop.astype("category")
    first = frame.income.notna() & ~terms["shop"]
    model = make_net().partial_fit(frame[first], labels[first], classes=range(3))
    for _ in range(12):
        model.partial_fit(frame, labels)
    mean = model.predict_proba(frame) @ np.arange(3)
    assert min(np.corrcoef(mean, terms[name])[0, 1] for name in ("income", "shop")) > 0.3


@pytest.mark.parametrize("column", [np.nan, "same", [f"row {i:x}z" for i in range(400)]])
def test_a_table_without_information_gives_the_class_shares(make_net, column):
    frame = pd.DataFrame({"a": column}, index=X.index)
    with pytest.warns(FeatureWarning, match=r"\['a'\] unused"):
        proba = make_net(max_epochs=40, lr=0.05).fit(frame, y).predict_proba(frame)
    assert_allclose(proba[0], np.bincount(y) / len(y), atol=0.03)


def test_no_columns_and_gaps_in_images_are_refused(make_net):
    with pytest.raises(ValueError, match="no columns"):
        make_net().fit(X[[]], y)
    with pytest.raises(ValueError, match="missing values"):
        make_net(module=nn.Flatten()).fit(np.full((400, 2, 2), np.nan), y)


def test_in_a_search_and_a_wrapper():
    search = GridSearchCV(AbstainingClassifier(**QUICK), {"lr": [0.01]}, cv=2, error_score="raise")
    model = TunedRejectClassifier(search, random_state=0).fit(X, y)
    assert 0 < model.predict_with_reject(X).rejected.mean() < 1


def words(n_rows, seed):
    rng = np.random.default_rng(seed)
    counts = sparse.random_array((n_rows, 600), density=0.02, format="csr", random_state=rng)
    return counts, np.digitize(counts @ np.resize([1, -1], 600), [-0.8, 0.8])


def test_wide_sparse_rows_are_learnt_whatever_holds_them(make_net):
    (rows, labels), (new, truth) = words(2000, 0), words(500, 1)
    proba = make_net(max_epochs=6).fit(rows, labels).predict_proba(new)
    assert log_loss(truth, proba) < 0.8 * np.log(3)
    dense = make_net(max_epochs=6).fit(rows.toarray(), labels).predict_proba(new.toarray())
    assert_allclose(dense, proba, atol=1e-4)


@pytest.mark.parametrize("table", [(X, y), words(300, 0)], ids=["frame", "sparse"])
def test_numpy_and_torch_sum_the_same_vectors(table):
    model = OrdinalLogitClassifier(**QUICK).fit(*table)
    network, block = model._model.network, model._encode(table[0])
    assert network.layout.n_vectors > 50
    expected = by_member(model.module_, network, block).detach()
    assert_allclose(network.outputs(block), expected, atol=1e-5)
