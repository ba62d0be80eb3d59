"""A column whose type changes between fit and predict."""

import datetime as dt
import io
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import MixedOrdinalClassifier
from sklearn_ordinal._data.profile import Pooling, fit_encoding

DAYS = [dt.datetime(2024, 1, 5), dt.datetime(2024, 2, 11)]
READERS = {
    "pandas": pd.read_csv,
    "pandas on arrow": partial(pd.read_csv, engine="pyarrow", dtype_backend="pyarrow"),
    "polars": pl.read_csv,
    "polars with dates": partial(pl.read_csv, try_parse_dates=True),
    "polars as text": partial(pl.read_csv, infer_schema=False),
    "pyarrow": pyarrow.csv.read_csv,
}


def encode(fitted, served, listed=("a",)):
    """Return the fitted values, and the served ones, as the fitted encoding reads them."""
    table = pd.DataFrame({"a": pd.Series(fitted).repeat(2)})
    encoding, matrix = fit_encoding(table, list(listed), pooling=Pooling(2, 100))
    return matrix[::2, 0], encoding.transform(pd.DataFrame({"a": served}))[:, 0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["TRUE", "FALSE"], [True, False]),
        (["true", "false", "NA"], [True, False, None]),
        (["TRUE", "FALSE"], ["True", "False"]),
        (["01", "02", "-3"], [1, 2, -3]),
        (["01", "02"], ["1", "2"]),
        (["1.0", "2.50", "1e3"], [1.0, 2.5, 1000.0]),
        (["1.0", " 2"], [1, 2]),
        (["0.1", "0.2"], np.float32([0.1, 0.2])),
        (["2024-01-05", "2024/02/11"], DAYS),
        (["2024-01-05T01:00:00+01:00", "2024-02-11T00:00:00Z"], DAYS),
        (["06:00", "1 days 06:00:00"], pd.to_timedelta([6, 30], "h")),
        (["a", "b"], [b"a", b"b"]),
        ([1, 0], [True, False]),
    ],
)
def test_categories_that_spell_the_same_thing_match_both_ways(one, other):
    for fitted, served in ((one, other), (other, one)):
        expected, found = encode(fitted, served)
        assert sorted(expected) == list(range(len(fitted)))
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("fitted", "served", "types"),
    [
        (["a", "b"], [0, 1], "text.*number"),
        (["1", "2"], [0, 1], "text.*number"),
        (["yes", "no"], [True, False], "text.*boolean"),
        (["1", "01"], [1], "text.*number"),
        ([0, 1], ["a", "b"], "number.*text"),
        ([True, False, None], ["yes", "no"], "boolean.*text"),
        (["Jan 05, 2024", "Feb 11, 2024"], DAYS, "text.*time"),
        ([2**60, 2**60 + 1], [2.0**60], "integers.*floats"),
    ],
)
def test_a_changed_type_that_does_not_match_is_refused(fitted, served, types):
    with pytest.raises(ValueError, match=rf"'a' had {types}.*dtype"):
        encode(fitted, served)


@pytest.mark.parametrize(
    ("fitted", "served"),
    [
        (["1.1", "1.9"], ["1.10"]),
        (["1", "01"], ["001"]),
        ([1, 2], [2.5]),
        ([1, 2], ["NA"]),
        (["a", "b"], [np.nan]),
        (DAYS, [dt.date(2025, 1, 1)]),
    ],
)
def test_a_new_value_is_no_changed_type(fitted, served):
    assert encode(fitted, served)[1].tolist() == [-1]


@pytest.mark.parametrize(
    ("fitted", "served"),
    [
        ([1.5, 2, np.nan], ["1.5", "2", "NA"]),
        ([True, False], ["TRUE", "false"]),
        ([True, False], [1, 0]),
        (DAYS, ["2024-01-05", "2024-02-11 00:00:00"]),
        (pd.to_datetime(DAYS, utc=True), ["2024-01-05T01:00+01:00", "2024-02-11 00:00:00 UTC"]),
        (pd.to_timedelta([6, -1], "h"), ["06:00:00", "-1 days +23:00:00"]),
    ],
)
def test_other_columns_are_read_from_plain_text(fitted, served):
    assert_array_equal(*encode(fitted, served, listed=()))


@pytest.mark.parametrize(
    ("fitted", "served", "message"),
    [
        ([1.5, 2], ["NA", "1,5"], "number values.*'1,5'.*to_numeric"),
        ([True, False], [1, 2], "boolean values.*number values, such as 2"),
        ([True, False], ["TRUE", "maybe"], "boolean values.*text values, such as 'maybe'"),
        (DAYS, ["01/02/2024"], "time values.*'01/02/2024'.*to_datetime"),
        (DAYS, [20240105], "time values.*number values"),
        ([np.nan], ["late", None], "was empty in fit.*text values. Drop it"),
    ],
)
def test_other_columns_are_never_guessed(fitted, served, message):
    with pytest.raises(ValueError, match=f"'a' .*{message}"):
        encode(fitted, served, listed=())


@pytest.mark.parametrize("fit_with", READERS)
def test_batches_of_a_file_are_encoded_alike_whoever_reads_them(fit_with):
    lines = ["TRUE,01,2024-01-05,1.0", "FALSE,02,2024-02-11,2.5", "NA,x9,never,NA"]

    def read(reader, rows):
        return READERS[reader](io.BytesIO("\n".join(["flag,branch,day,dose", *rows]).encode()))

    encoding, matrix = fit_encoding(read(fit_with, lines * 2), "all", pooling=Pooling(2, 100))
    assert matrix.min() == 0
    for reader in READERS:
        for rows in ([0], [2], [0, 1], [1, 2]):
            found = encoding.transform(read(reader, [lines[i] for i in rows]))
            assert_array_equal(found, matrix[rows], err_msg=f"{reader}, {rows}")


def test_models_and_groups_match_and_refuse(make):
    rng = np.random.default_rng(0)
    code = rng.integers(1, 9, 300)
    y = np.digitize(code / 2 + rng.logistic(size=300), [1.5, 3])
    X = pd.DataFrame({"x": rng.normal(size=300), "branch": [f"{each:02}" for each in code]})
    for model in (make().fit(X, y), MixedOrdinalClassifier(random_intercepts="branch").fit(X, y)):
        assert_allclose(model.predict_proba(X.assign(branch=code)), model.predict_proba(X))
        with pytest.raises(ValueError, match=r"'branch' had text values.*number values, and \[0\]"):
            model.predict(X.assign(branch=code - 1))


def test_arrow_string_views_are_text():
    table = pa.table({"town": pa.array([None, "a", "b", "a"], pa.string_view())})
    assert fit_encoding(table)[1].ravel().tolist() == [2, 0, 1, 0]


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"odd": [{"a": 1}, {"a": 2}]}),
        pl.DataFrame({"odd": [[1, 2], [3, 4]]}, {"odd": pl.Array(pl.Int8, 2)}),
        pa.table({"odd": [[1], None]}),
        pa.table({"odd": pa.array([1, 2], pa.time64("ns"))}),
        pd.DataFrame({"odd": [{"a": 1}, {"a": 2}]}),
    ],
)
def test_a_column_that_cannot_be_read_is_named(table):
    with pytest.raises(TypeError, match=r"'odd' has .*drop that column"):
        Linear().fit(table, [0, 1])


def test_one_long_cell_does_not_lengthen_the_others():
    rows = [["a" * 5000 if i == 0 else "bc"[i % 2], float(i)] for i in range(2000)]
    tracemalloc.start()
    fit_encoding(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
