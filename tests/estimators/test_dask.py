"""The linear estimators on a real cluster of two worker processes."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_ordinal import (
    LinearAbstainingClassifier,
    LinearOrdinalLogitClassifier,
    SeparationWarning,
    TunedRejectClassifier,
    predict_confidence,
    predict_unfamiliar,
)
from sklearn_ordinal._data.dask import PartitionedRows
from sklearn_ordinal.metrics import get_scorer

from ..helpers import simulate

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dask")]

X, y = simulate(24_000)
X = X * [1, 1e3, 1] + [0, 1.7e9, 0]
# Sorted by label, so that partitions lack classes; one is empty too.
X, y = X[np.argsort(y)], np.sort(y)
CHUNKS = (5000, 0, 15_000, 4000)
WEIGHTS = np.where(np.arange(24_000) < 20_000, np.arange(24_000) % 3, 1.5)
WORDS = ["poor", "fair", "good", "best"]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def arrays(*columns):
    return [
        da.from_array(column, (CHUNKS, *(2,) * (column.ndim - 1))).persist() for column in columns
    ]


def test_arrays_give_the_fit_in_memory(client, make_linear):
    lazy = arrays(X, y, WEIGHTS)
    model, expected = (
        make_linear(class_weight="balanced").fit(*lazy),
        make_linear(class_weight="balanced").fit(X, y, WEIGHTS),
    )
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    proba = model.predict_proba(lazy[0])
    assert isinstance(proba, da.Array)
    assert_allclose(proba.compute(), expected.predict_proba(X), atol=1e-6)
    assert_array_equal(
        model.predict_with_reject(lazy[0]).filled(-1),
        model.predict_with_reject(X).filled(-1),
    )
    assert model.score(*lazy) == model.score(X, y, WEIGHTS)


def test_frames_keep_names_and_label_order(client):
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        y=pd.Categorical.from_codes(y, WORDS, ordered=True)
    )
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy = lazy[lazy.index.to_series() >= 6000].persist()
    frame = frame[6000:]
    options = {"link": "probit", "nominal_features": ["c"], "scale_features": ["a"]}
    model = LinearOrdinalLogitClassifier(**options).fit(lazy[list("abc")], lazy.y)
    expected = LinearOrdinalLogitClassifier(**options).fit(frame[list("abc")], frame.y)
    assert model.order_.tolist() == WORDS
    assert model.summary().index == expected.summary().index
    assert_allclose(model.summary()["estimate"], expected.summary()["estimate"], rtol=1e-6)
    assert_allclose(model.standard_errors_, expected.standard_errors_, rtol=1e-4)
    assert_array_equal(
        model.predict(lazy[list("abc")]).compute(), expected.predict(frame[list("abc")])
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[list("bac")])


def test_faults_in_a_partition_are_reported(client):
    model, bad = LinearOrdinalLogitClassifier(), X.copy()
    bad[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*arrays(bad, y))
    with pytest.raises(TypeError, match="y must be one too"):
        model.fit(*arrays(X), y)
    with pytest.warns(SeparationWarning, match=r"\[3\]"):
        model.fit(*arrays(np.column_stack([X, np.arange(len(y)) < 5]), y))


def test_a_worker_lost_in_mid_fit(client, monkeypatch):
    mean, passes = PartitionedRows.mean, []
    victim = next(iter(client.run(os.getpid).values()))

    def mean_then_kill(self, function):
        passes.append(function)
        if len(passes) == 3:
            psutil.Process(victim).kill()
        return mean(self, function)

    monkeypatch.setattr(PartitionedRows, "mean", mean_then_kill)
    model = LinearOrdinalLogitClassifier().fit(*arrays(X, y))
    assert len(passes) > 3
    assert victim not in client.run(os.getpid).values()
    assert_allclose(model.coef_, LinearOrdinalLogitClassifier().fit(X, y).coef_, atol=1e-6)


def test_lazy_parquet_files(client, tmp_path):
    # Left to itself, Dask merges the files for y, the narrower selection.
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=WEIGHTS)
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    model = LinearOrdinalLogitClassifier().fit(lazy[list("abc")], lazy.y, lazy.w)
    assert_allclose(model.coef_, LinearOrdinalLogitClassifier().fit(X, y, WEIGHTS).coef_, atol=1e-6)


def test_rows_keep_their_labels_when_each_computation_orders_them_anew():
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, key=np.arange(len(y)))
    lazy = dd.from_pandas(frame, npartitions=6).shuffle("key", shuffle_method="disk")
    given, in_memory = ((data[list("abc")], data.y) for data in (lazy, frame))
    with dask.config.set(scheduler="threads", num_workers=4):
        model, expected = (LinearOrdinalLogitClassifier().fit(*d) for d in (given, in_memory))
        assert_allclose(model.coef_, expected.coef_, atol=1e-6)
        for score in (type(model).score, *map(get_scorer, ["neg_mae", "neg_rps", "neg_aurc"])):
            assert score(model, *given) == pytest.approx(score(model, *in_memory))
        found, wanted = (model.predict_with_reject(d[0]).filled(-1) for d in (given, in_memory))
    assert_array_equal(np.sort(found), np.sort(wanted))


@pytest.mark.parametrize(
    "model",
    [
        LinearOrdinalLogitClassifier(order=WORDS),
        LinearAbstainingClassifier(),
        TunedRejectClassifier(LinearAbstainingClassifier(), coverage=0.8, cv=3, random_state=0),
    ],
)
def test_no_output_is_computed_apart_from_the_others(model):
    def outputs(X):
        own = model.predict(X), model.predict_proba(X), *model.predict_with_reject(X)
        return *own, predict_confidence(model, X), predict_unfamiliar(model, X)

    model.fit(X[::10], np.take(WORDS, y[::10]))
    lazy = outputs(da.from_array(X, chunks=(CHUNKS, -1)))
    assert all(isinstance(each, da.Array) for each in lazy)
    for found, expected in zip(dask.compute(*lazy, scheduler="sync"), outputs(X), strict=True):
        assert found.dtype == expected.dtype
        assert (np.allclose if found.dtype.kind == "f" else np.array_equal)(found, expected)
