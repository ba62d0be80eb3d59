"""Raw tables, against the same tables encoded by hand."""

import datetime as dt
import io
import pickle
import tracemalloc
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_ordinal import (
    AbstainingClassifier,
    ConformalOrdinalClassifier,
    LinearAbstainingClassifier,
    TunedRejectClassifier,
    predict_with_reject,
)
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal._data.profile import Pooling, fit_encoding
from sklearn_ordinal.exceptions import FeatureWarning

from ..helpers import simulate

X, y = simulate(400)
rng = np.random.default_rng(1)
TOWN = np.array(["Rome", "Oslo", "Bern", None])[np.digitize(X[:, 1], [-0.7, 0, 0.9])]
DAYS, WAIT = rng.integers(19_000, 20_000, 400), rng.integers(0, 96, 400)
RAW = pd.DataFrame(
    {
        "dose": X[:, 0],
        "town": TOWN,
        "smoker": X[:, 2] > 0,
        "day": pd.to_datetime(DAYS, unit="D"),
        "wait": pd.to_timedelta(WAIT, unit="h"),
    }
)
BY_HAND = np.column_stack(
    [X[:, 0], TOWN == "Oslo", TOWN == "Rome", RAW.town.isna(), X[:, 2] > 0, DAYS, WAIT / 24]
)
NAMES = ["dose", "town[Oslo]", "town[Rome]", "town[(missing)]", "smoker", "day", "wait"]
CONTAINERS = {
    "pandas": lambda f: f,
    "objects": lambda f: f.astype(object),
    "nullable": lambda f: f.convert_dtypes(),
    "arrow in pandas": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda f: f.astype({"town": "category"}),
    "seconds": lambda f: f.astype({"day": "M8[s]", "wait": "m8[ms]"}),
    "dates": lambda f: f.assign(day=f.day.dt.date),
    "periods": lambda f: f.assign(day=f.day.dt.to_period("D")),
    "decimals": lambda f: f.assign(dose=f.dose.map(Decimal)),
    "blank text": lambda f: f.assign(town=f.town.fillna(" ")),
    "shuffled index": lambda f: f.set_axis(np.arange(len(f))[::-1] // 2),
    "polars": pl.from_pandas,
    "polars categories": lambda f: pl.from_pandas(f).cast({"town": pl.Categorical, "day": pl.Date}),
    "pyarrow": lambda f: pa.table(f.reset_index(drop=True)),
    "record batch": lambda f: pa.record_batch(f.reset_index(drop=True)),
    "dictionary": lambda f: pa.table(f.reset_index(drop=True).astype({"town": "category"})),
    "dictionary in pandas": lambda f: CONTAINERS["dictionary"](f).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_fit_of_the_table_encoded_by_hand(name):
    table, expected = CONTAINERS[name](RAW), Linear().fit(BY_HAND, y)
    model = Linear().fit(table, y)
    assert (model.coef_names_.tolist(), model.n_features_in_) == (NAMES, 5)
    assert model.categories_["town"].tolist() == ["Bern", "Oslo", "Rome", None]
    assert_allclose(model.coef_, expected.coef_, rtol=1e-8)
    stored = pickle.dumps(model)
    assert len(stored) - model._remembered.nbytes < 5000  # the hashes are bounded, and no rows
    assert not any(library in stored for library in (b"pandas", b"polars", b"pyarrow"))
    for rows in (slice(None), *(slice(i, i + 1) for i in (0, RAW.town.isna().argmax()))):
        for new in (RAW[rows], CONTAINERS[name](RAW[rows])):
            found = pickle.loads(stored).predict_proba(new)
            assert_allclose(found, expected.predict_proba(BY_HAND[rows]), atol=1e-9)


@pytest.mark.parametrize("rows", [RAW.to_numpy(), RAW.to_numpy().tolist()], ids=["array", "list"])
def test_arrays_and_lists_of_objects(make_linear, rows):
    model = make_linear().fit(rows, y)
    assert model.coef_names_[1] == "x1[Oslo]"
    assert_allclose(model.coef_, make_linear().fit(BY_HAND, y).coef_, atol=1e-7)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv])
def test_a_file_gives_one_model_whoever_reads_it(read):
    table = read(io.BytesIO(RAW.iloc[:, :3].to_csv(index=False).encode()))
    assert_allclose(Linear().fit(table, y).coef_, Linear().fit(BY_HAND[:, :5], y).coef_)


def test_categories_match_by_value_and_the_dtypes_first_is_the_reference(make):
    def towns(*order):
        return RAW.astype({"town": pd.CategoricalDtype(order)})

    model = make().fit(towns("Lima", "Rome", "Oslo", "Bern"), y)
    assert model.categories_["town"].tolist() == ["Rome", "Oslo", "Bern", None]
    assert_array_equal(model.predict_proba(towns("Oslo", "Bern", "Rome")), model.predict_proba(RAW))


def test_numerals_match_whether_they_load_as_text_or_as_numbers():
    doors = pd.DataFrame({"doors": np.array(["2", "3", "5more"])[np.digitize(X[:, 0], [0, 1])]})
    model = Linear().fit(doors, y)
    expected = model.predict_proba(pd.DataFrame({"doors": ["2", "3"]}))
    for values in ([2, 3], [2.0, 3.0]):
        assert_array_equal(model.predict_proba(pd.DataFrame({"doors": values})), expected)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("how", [[1], [False, True, False]])
def test_numbers_listed_as_categories(container, how):
    code = np.digitize(X[:, 1], [-1, 1])
    table = container(np.column_stack([X[:, 0], np.array([-5, 0, 0.1])[code], X[:, 2]]))
    expected = Linear().fit(np.column_stack([X[:, 0], code == 1, code == 2, X[:, 2]]), y)
    assert_allclose(Linear(categorical_features=how).fit(table, y).coef_, expected.coef_)


@pytest.mark.parametrize("fitted_on", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "holey"),
    [
        (Linear(), [1]),
        (LinearAbstainingClassifier(), [0, 1]),
        (AbstainingClassifier(max_epochs=2, early_stopping=False, random_state=0), [0, 1]),
    ],
)
def test_missing_cells_mean_the_same_in_a_sparse_matrix(model, holey, fitted_on):
    table = np.column_stack([X[:, 0] + 10, np.digitize(X[:, 1], [-1, 1]), X[:, 2]])
    for j in holey:
        table[j::9, j] = np.nan
    model.set_params(categorical_features=[1]).fit(fitted_on(table), y)
    assert model.categories_[1].tolist() == [0, 1, 2, None]
    given = sparse.csr_array(table)
    assert_allclose(model.predict_proba(given), model.predict_proba(table), atol=1e-9)
    assert_array_equal(given.toarray(), table)


def test_a_categorical_dtype_of_numbers_is_a_factor_unless_told_otherwise():
    table = pd.DataFrame({"a": pd.Categorical(np.digitize(X[:, 0], [-1, 1])), "b": TOWN})
    assert Linear().fit(table, y).coef_names_[:2].tolist() == ["a[1]", "a[2]"]
    names = Linear(categorical_features=None).fit(table, y).coef_names_
    assert names[:2].tolist() == ["a", "b[Oslo]"]


def test_large_integer_categories_stay_distinct():
    codes = pd.Series([2**60, 2**60 + 1, None, 2**60], dtype="Int64")
    assert fit_encoding(codes.to_frame(), [0])[1].ravel().tolist() == [0, 1, 2, 0]


def test_time_zones_change_nothing(make):
    zoned = RAW.assign(day=RAW.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    model = make().fit(zoned, y)
    other = zoned.assign(day=zoned.day.dt.tz_convert("America/Lima"))
    for table in (other, other.astype(object), pl.from_pandas(other), pa.table(other)):
        assert_array_equal(model.predict_proba(table), model.predict_proba(zoned))
    with pytest.raises(ValueError, match=r"'day' mixes times.*tz_localize"):
        model.predict_proba(RAW)


def test_a_time_of_day_is_a_duration():
    for frame in (pd.DataFrame, pl.DataFrame):
        assert fit_encoding(frame({"t": [dt.time(6), dt.time(18)]}))[1].tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize(
    ("column", "value", "reference"), [("town", "Lima", "Bern"), ("smoker", None, False)]
)
def test_an_unseen_value_is_the_reference(column, value, reference):
    model = Linear().fit(RAW, y)
    with pytest.warns(FeatureWarning, match=rf"'{column}'.*\[{value!r}\].*{reference!r}"):
        found = model.predict_proba(RAW.assign(**{column: value}))
    assert_array_equal(found, model.predict_proba(RAW.assign(**{column: reference})))


def test_a_boolean_with_gaps_has_three_values():
    smoker = RAW.smoker.astype("boolean").mask(DAYS % 5 == 0).to_frame()
    for table in (smoker, smoker.astype(object), pl.from_pandas(smoker)):
        assert Linear().fit(table, y).coef_names_.tolist() == ["smoker[True]", "smoker[(missing)]"]


@pytest.mark.parametrize("container", ["pandas", "objects", "nullable", "polars", "pyarrow"])
def test_the_linear_ordinal_model_refuses_gaps_by_column(container):
    table = RAW.assign(dose=RAW.dose.mask(RAW.index < 3), day=RAW.day.mask(RAW.index < 1))
    message = r"3 in the column 'dose', 1 in the column 'day'.*SimpleImputer"
    for call in (Linear().fit, Linear().fit(RAW, y).score):
        with pytest.raises(ValueError, match=message):
            call(CONTAINERS[container](table), y)


def test_infinity_is_refused_by_column(make):
    with pytest.raises(ValueError, match="infinity: 1 in the column 'dose'"):
        make().fit(RAW.assign(dose=RAW.dose.mask(RAW.index == 7, -np.inf)), y)


MEASUREMENTS = {
    "#DIV/0!": [*X[1:, 0], "#DIV/0!"],
    "broken": [*X[1:, 0].astype(str), "broken"],
    "n/a": [*map(str, DAYS[1:] % 4), "n/a"],
    "1,200": ["1,200", *(f"{day:,}" for day in DAYS[1:])],
    "12%": ["12%", *(f"{hours}%" for hours in WAIT[1:])],
    "$5.50": ["$5.50", *(f"${hours}.00" for hours in WAIT[1:])],
    "3,5": ["3,5", *(f"-{hours},5" for hours in WAIT[1:])],
    "<0.5": ["<0.5", *(f"{hours} mg/l" for hours in WAIT[1:])],
    "EUR 5.50": ["EUR 5.50", *(f"R$ {hours},00" for hours in WAIT[1:])],
    "12 kg": ["12 kg", *(f"{hours} kg" for hours in WAIT[1:])],
    "7": ["7", *map(str, WAIT[1:])],
}


@pytest.mark.parametrize("cell", MEASUREMENTS)
def test_measurements_as_text_are_refused(make_linear, cell):
    table = RAW.assign(dose=pd.Series(MEASUREMENTS[cell], dtype=object))
    # A fitted model knows that the column has numbers, and so reads plain numerals.
    for call in (Linear().fit, Linear().fit(RAW, y).score)[: 2 - (cell in ("7", "n/a"))]:
        with pytest.raises(ValueError, match=r"'dose'.*pandas\.to_numeric") as caught:
            call(table, y)
        assert repr(cell) in str(caught.value)
    assert len(fit_encoding(table, ["dose"])[0].categories[0]) == table.dose.nunique()


@pytest.mark.parametrize(
    "values",
    [
        range(1, 13),
        [f"{n}-{n + 4}" for n in range(0, 100, 5)],
        [f"{n} years" for n in range(20)],
        [f"MAT {n}" for n in range(100, 150)],
    ],
)
def test_grades_and_bands_are_categories(values):
    table = pd.DataFrame({"a": list(map(str, values)) * 20})
    assert len(fit_encoding(table)[0].categories[0]) == len(values)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S"])
def test_iso_dates_as_text_give_the_result_of_dates(make, form):
    clean = RAW.assign(day=RAW.day.dt.floor("s"))
    typed = clean.assign(day=clean.day.dt.strftime(form))
    assert_allclose(
        make().fit(typed, y).predict_proba(typed), make().fit(clean, y).predict_proba(clean)
    )
    with pytest.raises(ValueError, match=r"'day' had time values.*pandas\.to_datetime"):
        Linear().fit(RAW, y).predict(RAW.assign(day=RAW.day.dt.strftime("%d/%m/%Y")))


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%b %d, %Y",
        "%d %B %Y",
        "%A, %B %dth, %Y at %H:%M PM",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d%b%Y:%H:%M:%S",
        "%d. März %Y",
        "%d de enero de %Y",
        "%Y %b %d",
        "%Y年%m月%d日",
    ],
)
def test_other_spellings_of_dates_are_refused_by_name(form):
    table = pd.DataFrame({"day": [day.strftime(form) for day in RAW.day]})
    with pytest.raises(ValueError, match=r"'day' has dates as text.*pandas\.to_datetime"):
        fit_encoding(table, text_features="auto", pooling=Pooling(2, 100))


def test_case_and_outer_spaces_change_nothing(make):
    typed = RAW.assign(town=RAW.town.mask(DAYS % 4 == 0, RAW.town.str.upper() + " "))
    clean, untidy = make().fit(RAW, y), make().fit(typed, y)
    assert_array_equal(untidy.categories_["town"], clean.categories_["town"])
    for model in (clean, untidy):
        assert_array_equal(model.predict_proba(typed), clean.predict_proba(RAW))


@pytest.mark.parametrize(
    "values", [["aa", "Aa", "AA"], ["mW", "MW", "kW"], pd.Categorical(["rome", "Rome", "Oslo"])]
)
@pytest.mark.filterwarnings("ignore:Some values of the column 'a' differ only by case")
def test_case_counts_in_codes_and_in_declared_levels(values):
    encoding, matrix = fit_encoding(pd.DataFrame({"a": pd.Series(values).repeat(9)}))
    assert len(encoding.categories[0]) == len(np.unique(matrix)) == 3


@pytest.mark.parametrize("typed", ["S\xe3o\xa0Paulo", "S\xe3o  Paulo", "Sa\u0303o Paulo"])
def test_values_that_print_alike_are_one(typed):
    encoding, _ = fit_encoding(pd.DataFrame({"town": ["S\xe3o Paulo", typed, "S\xe3o Paulo"] * 9}))
    assert encoding.categories[0].tolist() == ["S\xe3o Paulo"]


def test_an_id_is_named_and_left_out(make_linear):
    with pytest.warns(FeatureWarning, match="'key' has 400 values in 400 rows"):
        model = make_linear().fit(RAW.assign(key=[f"row-{i}" for i in range(400)]), y)
    assert b"row-" not in pickle.dumps(model)
    expected = make_linear().fit(RAW, y).predict_proba(RAW)
    assert_allclose(model.predict_proba(RAW.assign(key="new")), expected)


def test_pooling_keeps_the_frequent_values_and_the_gap():
    table = pd.DataFrame({"a": [*"aaabbbccd", None], "b": [np.nan, *range(9)]})
    _, matrix = fit_encoding(table, pooling=Pooling(min_rows=2, max_categories=2))
    assert matrix[:, 0].tolist() == [0, 0, 0, 1, 1, 1, -1, -1, -1, 2]
    assert np.isnan(matrix[0, 1])


def test_many_categories_give_a_sparse_design():
    codes = np.arange(60_000) % 3000
    table = pd.DataFrame({"x": codes / 7, "shop": [f"shop {code:04}" for code in codes]})
    tracemalloc.start()
    encoding, matrix = fit_encoding(table)
    design = encoding.design(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * table.size
    expected = np.column_stack([codes[:3000] / 7, np.eye(3000)[:, 1:]])
    assert_array_equal(design[:3000].toarray(), expected)


def test_nominal_and_scale_features_take_a_factor_by_name():
    model = Linear(nominal_features=["town"], scale_features=["town", "smoker"])
    expected = Linear(nominal_features=[1, 2, 3], scale_features=[1, 2, 3, 4])
    model.fit(RAW.iloc[:, :3], y), expected.fit(BY_HAND[:, :5], y)
    assert_allclose(model.nominal_coef_, expected.nominal_coef_)
    assert_allclose(model.scale_coef_, expected.scale_coef_)


@pytest.mark.slow
def test_dask_partitions_share_one_encoding(make_linear):
    # Sorted, so that each partition lacks some towns.
    frame = RAW.assign(y=y).sort_values("town", ignore_index=True)
    lazy = dd.from_pandas(frame, npartitions=4)
    model, expected = make_linear().fit(lazy[list(RAW)], lazy.y), make_linear().fit(RAW, y)
    assert model.coef_names_.tolist() == NAMES
    found = model.predict_proba(lazy[list(RAW)]).compute()
    assert_allclose(found, expected.predict_proba(frame[list(RAW)]), atol=1e-6)


@pytest.mark.parametrize("wrapper", [TunedRejectClassifier, ConformalOrdinalClassifier])
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_raw_frames_inside_a_search_inside_a_wrapper(wrapper, container):
    def decisions(table):
        pipeline = make_pipeline(FunctionTransformer(), Linear())
        search = GridSearchCV(pipeline, {"linearordinallogitclassifier__alpha": [0, 1]}, cv=2)
        return predict_with_reject(wrapper(search, random_state=0).fit(table, y), table)

    assert_array_equal(decisions(CONTAINERS[container](RAW)), decisions(BY_HAND))


def test_inspection_works_on_the_users_columns(make):
    model = make().fit(RAW, y)
    drops = permutation_importance(model, RAW, y, scoring="neg_log_loss", random_state=0)
    assert drops.importances_mean.argmax() == 0
    known = RAW.dropna()
    curve = partial_dependence(model, known, ["town"], categorical_features=["town"])
    for town, found in zip(curve["grid_values"][0], curve["average"].T, strict=True):
        assert_allclose(found, model.predict_proba(known.assign(town=town)).mean(axis=0))


def test_a_lazy_polars_frame_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        Linear().fit(pl.LazyFrame({"a": X[:, 0]}), y)
