"""Dask collections mean what they would in memory. These tests need no cluster."""

import datetime as dt

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier, predict_confidence
from sklearn_ordinal.metrics import get_scorer

from ..helpers import simulate

X, y = simulate(600)
COLUMNS, WORDS = list("abc"), ["poor", "fair", "good", "best"]
FRAME = pd.DataFrame(X, columns=COLUMNS).assign(y=np.take(WORDS, y), key=np.arange(600) % 7)
MODELS = [
    Linear(order=WORDS),
    TunedRejectClassifier(Linear(order=WORDS), coverage=0.7, cv=2, random_state=0),
]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def outputs(model, rows):
    own = model.predict(rows), *model.predict_with_reject(rows), predict_confidence(model, rows)
    proba = model.predict_proba(rows)
    return [*own, proba[1] if isinstance(proba, dd.DataFrame) else proba[:, 1]]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("as_frame", [False, True])
def test_lazy_predictions_outlive_a_refit(model, as_frame):
    rows = FRAME[COLUMNS] if as_frame else X
    model.fit(rows, FRAME.y)
    lazy = outputs(model, dd.from_pandas(rows, 2) if as_frame else da.from_array(X, (300, 3)))
    expected = outputs(model, rows)
    model.fit(-rows, FRAME.y)
    for found, wanted in zip(dask.compute(*lazy), expected, strict=True):
        (assert_allclose if wanted.dtype.kind == "f" else assert_array_equal)(found, wanted)


def test_lazy_predictions_outlive_changes_in_place():
    model = Linear(costs=np.abs(np.subtract.outer(range(4), range(4)))).fit(X, y)
    lazy, expected = model.predict(da.from_array(X, (300, 3))), model.predict(X)
    model.costs[:, 0], model.coef_[:] = 0, 0
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("step", ["merge", "shuffle", "set_index", "filter"])
def test_predictions_stay_with_their_rows(model, step):
    model.fit(FRAME[COLUMNS], FRAME.y)
    lazy = dd.from_pandas(FRAME, 3)
    moved = {
        "merge": lambda: lazy.merge(dd.from_pandas(pd.DataFrame({"key": range(7), "w": 1}), 2)),
        "shuffle": lambda: lazy.shuffle("key", ignore_index=True),
        "set_index": lambda: lazy.set_index("key"),
        "filter": lambda: lazy[lazy.index.to_series() > 250],
    }[step]()
    found = moved.assign(
        **dict(zip("vwxzp", outputs(model, moved[COLUMNS]), strict=True))
    ).compute()
    for name, wanted in zip("vwxzp", outputs(model, found[COLUMNS]), strict=True):
        (assert_allclose if wanted.dtype.kind == "f" else assert_array_equal)(found[name], wanted)
    for score in map(get_scorer, ["neg_rps", "neg_selective_risk"]):
        expected = score(model, found[COLUMNS], found.y)
        assert score(model, moved[COLUMNS], moved.y) == pytest.approx(expected)


def test_labels_from_another_frame_in_another_order_are_not_scored():
    model = Linear(order=WORDS).fit(FRAME[COLUMNS], FRAME.y)
    with pytest.raises(ValueError, match="same index in different orders"):
        model.score(dd.from_pandas(FRAME, 2)[COLUMNS], dd.from_pandas(FRAME[::-1], 2, sort=False).y)


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 10],
        [0.5, None, 2.5],
        list(map(dt.timedelta, range(3))),
        list(pd.period_range("2020", periods=3, freq="M")),
    ],
)
def test_columns_that_dask_turned_into_text_are_refused(values):
    column = pd.Series([values[i % 3] for i in range(600)], dtype=object)
    lazy = dd.from_pandas(FRAME.assign(c=column), 2)
    with pytest.raises(ValueError, match=r"column 'c' holds the texts.*Dask turns objects"):
        Linear(order=WORDS).fit(lazy[COLUMNS], lazy.y)
    model = Linear(order=WORDS, categorical_features=["c"]).fit(lazy[COLUMNS], lazy.y)
    assert len(model.categories_["c"]) == 3


@pytest.mark.parametrize("levels", [[1, 2, 10, 20], [False, False, True, True]])
def test_labels_that_dask_turned_into_text_are_refused(levels):
    lazy = dd.from_pandas(FRAME.assign(y=pd.Series(np.take(levels, y), dtype=object)), 2)
    with pytest.raises(ValueError, match="y holds the texts"):
        Linear().fit(lazy[COLUMNS], lazy.y)
    assert Linear().fit(lazy[COLUMNS], lazy.y.astype("category")).classes_.dtype == object


def test_labels_that_differ_by_rounding_are_one_across_partitions():
    before = np.arange(600)
    lazy = dd.from_pandas(FRAME.assign(y=(before + y) / 10 - before / 10), 3)
    model = Linear().fit(lazy[COLUMNS], lazy.y)
    assert model.classes_.tolist() == [0, 0.1, 0.2, 0.3]
    assert_allclose(model.coef_, Linear().fit(X, y).coef_)
