"""The reasons agree with the decisions, and name what is wrong with a row."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_ordinal as so
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["x", "size"], index=np.arange(5000) + 7)
X["town"] = rng.choice(["Oslo", "Rome", "Bern"], 5000, p=[0.5, 0.494, 0.006])
X["weight"], X["volume"] = X["size"].to_numpy() + 0.1 * rng.normal(size=(2, 5000))
y = np.array(["low", "mid", "top"])[np.digitize(4 * X.x + rng.logistic(size=5000), [-2, 3])]
ORDER = ["low", "mid", "top"]


@pytest.fixture(scope="module", params=[0.5, 3])
def model(request):
    promises = {"max_risk": 0.13, "max_miss": {"top": 0.03}, "by": "town", "novelty": "auto"}
    tuned = Tuned(Linear(order=ORDER), cv=request.param, random_state=0, **promises)
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(FunctionTransformer(), tuned).fit(X, y)


def test_every_reason_follows_from_the_row(model):
    rows = pd.concat([X, X[:5].assign(town="Bath")])
    with warnings.catch_warnings(action="ignore"):
        table = so.explain_decisions(model, rows).to_frame()
        labels, rejected = so.predict_with_reject(model, rows)
        unfamiliar, proba = so.predict_unfamiliar(model, rows), model.predict_proba(rows)
    assert table.index.equals(rows.index)
    assert_array_equal(table.label, labels)
    assert_array_equal(table.rejected, rejected)
    assert_array_equal(table.reason != "", rejected)
    assert_array_equal(table.runner_up, model.classes_[proba.argsort(axis=1)[:, 1]])
    assert_array_equal(table.reason.str.startswith("unfamiliar"), unfamiliar)
    assert set(table.reason[(rows.town == "Bern").to_numpy() & ~unfamiliar]) == {
        "uncertified segment"
    }
    oslo = (rows.town == "Oslo").to_numpy() & ~unfamiliar
    assert set(table.threshold[oslo]) == {model[-1].threshold_[1]}
    at_stake = (proba[:, 2] >= model[-1].miss_threshold_["top"][1]) & (labels != "top")
    unsure = np.where(table.confidence < table.threshold, "low confidence", "")
    expected = np.where(at_stake, "could be top, which must not be missed", unsure)
    assert_array_equal(table.reason[oslo], expected[oslo])
    assert len(set(expected[oslo])) == 3


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("x", lambda rows: 1000.0),
        ("town", lambda rows: "Bath"),
        ("weight", lambda rows: -rows.weight),  # usual alone, but not beside size and volume
    ],
)
def test_the_column_that_was_spoilt_is_blamed(model, column, change):
    rows = X[X["size"].abs().between(1, 2)][:200].assign(**{column: change})
    with warnings.catch_warnings(action="ignore"):
        reasons = so.explain_decisions(model, pl.from_pandas(rows))["reason"]
    assert (reasons == f"unfamiliar: {column}").mean() > 0.9


def test_a_new_segment_and_a_detector_that_names_no_column():
    rows = np.c_[X.x, X.town == "Oslo"]
    model = Tuned(Linear(order=ORDER), by=1, random_state=0).fit(rows, y)
    assert so.explain_decisions(model, [[0, 2]])["reason"].tolist() == ["new segment"]
    model.set_params(by=None, novelty=IsolationForest(n_estimators=20, random_state=0)).fit(rows, y)
    assert so.explain_decisions(model, [[8, 1]])["reason"].tolist() == ["unfamiliar"]


@pytest.mark.parametrize(
    ("model", "threshold"),
    [
        (GridSearchCV(Linear(order=ORDER, threshold=0.8), {"alpha": [0]}, cv=2), 0.8),
        (so.ConformalOrdinalClassifier(Linear(order=ORDER, threshold=0.7)), 0.7),
        (LogisticRegression(), 0.5),
    ],
)
def test_any_other_model_has_its_own_threshold(model, threshold):
    table = so.explain_decisions(model.fit(X[["x"]], y), X[["x"]])
    assert set(table["threshold"]) == {threshold}
    assert_array_equal(table["reason"] == "low confidence", table["confidence"] < threshold)
