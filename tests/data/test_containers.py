"""Containers that look like Dask's, and Dask's where it cannot be used."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal.metrics import mean_absolute_rank_error

from ..helpers import simulate

X, y = simulate()


@pytest.mark.parametrize("rows", [X, da.from_array(X, 100)], ids=["numpy", "dask"])
def test_an_xarray_is_an_array(make_linear, rows):
    table = xarray.DataArray(rows)
    found = make_linear().fit(table, xarray.DataArray(y)).predict_proba(table)
    assert_allclose(found, make_linear().fit(X, y).predict_proba(X))


def test_columns_named_as_dasks_attributes():
    frame = pd.DataFrame(X, columns=["chunks", "ndim", "dtype"]).assign(y=y)
    expected = LinearOrdinalLogitClassifier().fit(X, y).predict_proba(X)
    for table in (frame, dd.from_pandas(frame, npartitions=2)):
        rows = table.drop(columns="y")
        found = LinearOrdinalLogitClassifier().fit(rows, table.y).predict_proba(rows)
        assert_allclose(np.asarray(found), expected, atol=1e-6)


def test_lazy_rows_are_refused_where_they_are_not_supported(make_net, make_linear):
    lazy = da.from_array(X, 100), da.from_array(y, 100)
    for call in (make_net().fit, make_net().fit(X, y).partial_fit):
        with pytest.raises(TypeError, match="Dask collection for X"):
            call(*lazy)
    with pytest.raises(TypeError, match="Dask collection for y"):
        make_linear().fit(X, lazy[1])


def test_lazy_labels_keep_their_order():
    words = ["poor", "fair", "good", "best"]
    frame = pd.DataFrame({"y": pd.Categorical.from_codes(y, words, ordered=True), "guess": "poor"})
    lazy = dd.from_pandas(frame, npartitions=3)
    assert mean_absolute_rank_error(lazy.y, lazy.guess) == y.mean()
