"""Labels and weights as users bring them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import compute_sample_weight

from sklearn_ordinal import (
    ConformalOrdinalClassifier,
    LabelOrderWarning,
    LinearOrdinalLogitClassifier,
)
from sklearn_ordinal.exceptions import LabelWarning
from sklearn_ordinal.metrics import get_scorer, mean_absolute_rank_error

from ..helpers import simulate

X, y = simulate()
WORDS = ["poor", "fair", "good", "best"]
NAMES = np.array(WORDS)[y]


def categorical(values, levels):
    return pd.Categorical(values, categories=levels, ordered=True)


BANDS = list(pd.IntervalIndex.from_breaks([0, 5, 10, 15, 100]))
LABELS = {
    "from one": ([1, 2, 3, 4], np.array),
    "uneven": ([1, 2, 5, 10], np.array),
    "negative": ([-2, -1, 0, 1], np.array),
    "huge": ([1, 2**40, 2**60, 2**60 + 1], np.array),
    "unsigned": ([0, 1, 2, 255], lambda v: np.array(v, dtype=np.uint8)),
    "half stars": ([0.5, 1.0, 4.5, 5.0], np.array),
    "grades": ([2.7, 3.0, 3.3, 3.7], list),
    "numerals": (["1", "2", "10", "20"], np.array),
    "numerals in pandas": (["1", "2", "10", "20"], pd.Series),
    "boxed numbers": ([1, 2, 10, 20], lambda v: np.array(v, dtype=object)),
    "nullable": ([1, 2, 10, 20], lambda v: pd.Series(v, dtype="Int64")),
    "Categorical": (WORDS, lambda v: categorical(v, WORDS)),
    "Series": (WORDS, lambda v: pd.Series(categorical(v, WORDS))),
    "descending": ([4, 3, 2, 1], lambda v: pd.Series(categorical(v, [4, 3, 2, 1]))),
    "StringDType": (["1", "2", "10", "20"], lambda v: np.array(v, dtype=np.dtypes.StringDType())),
    "cut": (BANDS, lambda v: pd.cut(pd.Series([band.mid for band in v]), [0, 5, 10, 15, 100])),
    "bare intervals": (BANDS, list),
    "index": (WORDS, lambda v: pd.CategoricalIndex(categorical(v, WORDS))),
    "Arrow": (WORDS, lambda v: pa.array(categorical(v, WORDS))),
    "Arrow in chunks": (
        WORDS,
        lambda v: pa.chunked_array(pa.array(categorical(part, WORDS)) for part in (v[:2], v[2:])),
    ),
    "Arrow in pandas": (
        WORDS,
        lambda v: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(categorical(v, WORDS)))),
    ),
    "bare Arrow in pandas": (
        WORDS,
        lambda v: pd.arrays.ArrowExtensionArray(pa.array(categorical(v, WORDS))),
    ),
    "Enum": (WORDS, lambda v: pl.Series(v, dtype=pl.Enum(WORDS))),
}


@pytest.mark.parametrize("name", LABELS)
def test_ordered_labels_give_the_fit_of_their_ranks(make_ordinal, name):
    levels, container = LABELS[name]
    labels = container([levels[rank] for rank in y])
    model, clean = make_ordinal().fit(X, labels), make_ordinal().fit(X, y)
    assert model.order_.tolist() == levels
    assert model.classes_.tolist() == sorted(levels)
    assert_allclose(model.predict_proba(X), clean.predict_proba(X)[:, np.argsort(levels)])
    assert model.predict(X).tolist() == [levels[rank] for rank in clean.predict(X)]
    assert model.score(X, labels) == clean.score(X, y)


@pytest.mark.parametrize("name", LABELS)
def test_unordered_labels_give_the_fit_of_their_codes(make_abstaining, name):
    levels, container = LABELS[name]
    labels = container([levels[rank] for rank in y])
    classes, codes = np.unique(np.array(levels)[y], return_inverse=True)
    model, clean = make_abstaining().fit(X, labels), make_abstaining().fit(X, codes)
    assert_allclose(model.predict_proba(X), clean.predict_proba(X))
    assert model.predict(X).tolist() == classes[clean.predict(X)].tolist()
    assert model.score(X, labels) == clean.score(X, codes)


def test_booleans(make):
    model = make().fit(X, y > 1)
    assert model.predict(X).dtype == bool
    assert_allclose(model.predict_proba(X), make().fit(X, y // 2).predict_proba(X))


@pytest.mark.parametrize("name", LABELS)
def test_wrappers_and_metrics_keep_the_order_too(name):
    levels, container = LABELS[name]
    labels, linear = container([levels[rank] for rank in y]), LinearOrdinalLogitClassifier()
    found, clean = (
        ConformalOrdinalClassifier(linear, random_state=0).fit(X, each) for each in (labels, y)
    )
    assert found.predict_interval(X).tolist() == [
        [levels[low], levels[high]] for low, high in clean.predict_interval(X)
    ]
    assert get_scorer("neg_rps")(found, X, labels) == get_scorer("neg_rps")(clean, X, y)
    error = mean_absolute_rank_error(labels, found.predict(X), order=found.order_)
    assert error == np.abs(clean.predict(X) - y).mean()


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.table, pa.record_batch, pl.from_pandas])
def test_a_frame_of_one_column_keeps_its_order(frame):
    column = frame(pd.DataFrame({"y": categorical(NAMES, WORDS)}))
    column = column.cast(pl.Enum(WORDS)) if isinstance(column, pl.DataFrame) else column
    wrapper = ConformalOrdinalClassifier(LinearOrdinalLogitClassifier())
    with pytest.warns(DataConversionWarning):
        orders = [model.fit(X, column).order_.tolist() for model in (wrapper, wrapper.estimator)]
    assert orders == [WORDS, WORDS]
    with pytest.warns(DataConversionWarning):
        assert mean_absolute_rank_error(column, ["poor"] * 300) == y.mean()


def test_quantile_bins_in_a_search():
    bins = pd.qcut(X[:, 0] + y, 4)
    search = GridSearchCV(
        LinearOrdinalLogitClassifier(),
        {"alpha": [0, 9]},
        scoring=get_scorer("neg_mae"),
        cv=KFold(2),
    )
    scores = [search.fit(X, each).cv_results_["mean_test_score"] for each in (bins, bins.codes)]
    assert_allclose(*scores)


def test_order_outranks_the_dtype(make_ordinal):
    model = make_ordinal(order=WORDS[::-1]).fit(X, categorical(NAMES, WORDS))
    assert model.order_.tolist() == WORDS[::-1]


def test_a_class_with_a_single_row(make):
    labels = np.append(y[:-1], 4)
    stopping = (
        {"early_stopping": True, "max_epochs": 60, "n_iter_no_change": 2}
        if "lr" in make().get_params()
        else {}
    )
    model = make(**stopping).fit(X, labels)
    assert 0 < model.predict_proba(X)[:, 4].mean() < 0.05


@pytest.mark.slow
def test_two_hundred_levels(make):
    many, _ = simulate(1000)
    labels = (
        np.argsort(np.argsort(many[:, 0] + np.random.default_rng(1).logistic(size=1000) / 4)) // 5
    )
    options = {"max_epochs": 20} if "lr" in make().get_params() else {}
    model = make(**options).fit(many, labels)
    assert_allclose(model.predict_proba(many).sum(axis=1), 1)
    assert np.corrcoef(model.predict_proba(many) @ np.arange(200), labels)[0, 1] > 0.85


@pytest.mark.parametrize(
    "container",
    [np.array, pd.Categorical, lambda v: pl.Series(v, dtype=pl.Categorical)],
)
def test_the_order_of_words_is_learnt_and_told(make_ordinal, container):
    with pytest.warns(
        LabelOrderWarning, match=r"\['best', 'good', 'fair', 'poor'\] or its reverse"
    ):
        assert make_ordinal().fit(X, container(NAMES)).order_.tolist() == WORDS[::-1]


def test_two_strings_need_no_order(make_ordinal):
    assert make_ordinal().fit(X, np.where(y > 1, "yes", "no")).order_.tolist() == [
        "no",
        "yes",
    ]


def test_labels_that_are_typed_in_two_ways_are_one(make):
    typed = np.where(np.arange(300) % 4, NAMES, np.char.add(np.char.title(NAMES), " "))
    options = {"order": WORDS} if "order" in make().get_params() else {}
    clean, untidy = make(**options).fit(X, NAMES), make(**options).fit(X, typed)
    assert untidy.classes_.tolist() == sorted(WORDS)
    assert_allclose(untidy.predict_proba(X), clean.predict_proba(X))
    assert clean.score(X, typed) == clean.score(X, NAMES)


BEFORE = np.random.default_rng(1).integers(0, 300, len(y))
CHANGE = (BEFORE + y - 1) / 10 - BEFORE / 10
TENTHS = [-0.1, 0, 0.1, 0.2]


@pytest.mark.parametrize("container", [np.array, list, pd.Series, pl.Series])
def test_labels_that_differ_by_rounding_are_one(make_linear, container):
    model, clean = make_linear().fit(X, container(CHANGE)), make_linear().fit(X, y)
    assert len(set(CHANGE)) > 12
    assert model.classes_.tolist() == TENTHS
    assert_allclose(model.predict_proba(X), clean.predict_proba(X))
    for score in (type(model).score, *map(get_scorer, ["neg_mae", "neg_rps", "neg_aurc"])):
        assert score(model, X, container(CHANGE)) == pytest.approx(score(clean, X, y))


def test_rounded_labels_match_an_order_also_in_a_wrapper():
    for model in (
        LinearOrdinalLogitClassifier(order=TENTHS),
        ConformalOrdinalClassifier(LinearOrdinalLogitClassifier()),
    ):
        assert model.fit(X, CHANGE).order_.tolist() == TENTHS


def test_labels_that_may_differ_by_rounding_are_refused():
    single = np.float32((BEFORE + y) / 10) - np.float32(BEFORE / 10)
    for labels, order in ((single, None), (single.astype(float), None), (CHANGE, set(CHANGE))):
        with pytest.raises(ValueError, match="only by rounding"):
            LinearOrdinalLogitClassifier(order=order and sorted(order)).fit(X, labels)
    doses = [0, 1e-6, 1e-3, 1000]
    assert LinearOrdinalLogitClassifier().fit(X, np.take(doses, y)).order_.tolist() == doses


def test_labels_that_order_names_stay_apart(make_ordinal):
    levels = ["a", "A ", "b", "c"]
    labels = np.array(levels)[y]
    assert make_ordinal(order=levels).fit(X, labels).order_.tolist() == levels


@pytest.mark.parametrize("empty", [0, 2, 4])
@pytest.mark.parametrize("how", ["absent", "weightless", "class_weight"])
def test_an_empty_level_has_probability_zero(make, how, empty):
    labels, rows, weights = y + (y >= empty), X, None
    if how != "absent":
        labels, rows = np.append(labels, empty), np.vstack([X, X[0]])
        weights = labels != empty if how == "weightless" else None
    model = make(class_weight={empty: 0} if how == "class_weight" else None)
    with pytest.warns(LabelWarning, match=rf"\[{empty}\].*probability 0"):
        model.fit(rows, categorical(labels, range(5)), weights)
    clean = make().fit(X, y)
    expected = np.insert(clean.predict_proba(X), empty, 0, axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    if hasattr(model, "order_"):
        assert_allclose(
            model.predict_cumulative_proba(X),
            expected.cumsum(axis=1)[:, :-1],
            atol=1e-7,
        )
        assert empty not in model.predict_interval(X, 0.999)
    else:
        assert_allclose(
            model.predict_bets(X),
            np.insert(clean.predict_bets(X), empty, 0, axis=1),
            atol=1e-7,
        )


def test_fixed_cutpoints_keep_an_empty_levels_interval(make_ordinal):
    model = make_ordinal(order=range(5), cutpoints=[-2, -1, 1, 2]).fit(X, y)
    assert_array_equal(model.cutpoints_, [-2, -1, 1, 2])
    assert model.predict_proba(X).min() > 0


@pytest.mark.parametrize(
    "labels",
    [
        np.where(np.arange(300) < 2, np.nan, y),
        [None, np.nan, *NAMES[2:].tolist()],
        np.array([pd.NA, None, *NAMES[2:]], dtype=object),
        pd.Series([None, None, *y[2:]], dtype="Int64"),
        categorical([None, None, *NAMES[2:]], WORDS),
        pl.Series([None, None, *NAMES[2:].tolist()], dtype=pl.Enum(WORDS)),
    ],
)
def test_missing_labels_are_counted(make, labels):
    with pytest.raises(ValueError, match="2 missing labels"):
        make().fit(X, labels)


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        (np.ones(300), None, "one class"),
        (y, y == 1, "one class"),
        (X[:, 0], None, "continuous"),
        (X[:, 0].round(1), None, "continuous"),
        ([1, "a"] * 150, None, "all numbers or all strings"),
        (y, y - 1, "negative"),
        (y, 0 * y, "All weights are zero"),
        (y, np.full(300, np.nan), "sample_weight contains NaN"),
        (y, np.ones(3), r"shape \(3,\)"),
    ],
)
def test_bad_targets_and_weights(make, labels, weights, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, labels, weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": WORDS[:3]}, r"\['best'\] are not in order"),
        ({"order": [*WORDS, "fair"]}, r"duplicates: \['fair'\]"),
        ({"order": "poor"}, "list of the labels"),
        ({"order": [0, 1, 2, 3]}, "are not in order"),
        ({"order": WORDS, "cutpoints": [0, 1]}, "length 3"),
        ({"order": WORDS, "cutpoints": [0, 2, 1]}, "increasing"),
        (
            {"order": WORDS, "class_weight": {"Poor": 2}},
            r"class_weight names \['Poor'\]",
        ),
    ],
)
def test_bad_orders(make_ordinal, options, message):
    with pytest.raises(ValueError, match=message):
        make_ordinal(**options).fit(X, NAMES)


@pytest.mark.slow
def test_an_id_column_is_refused_at_once(make):
    rows, ids = np.zeros((2_000_000, 1)), np.arange(2_000_000)
    if make is LinearOrdinalLogitClassifier:
        with pytest.raises(MemoryError, match=r"GiB.*ID column"):
            make(cutpoints="symmetric").fit(rows, ids)
    else:
        with pytest.raises(ValueError, match=r"at most 2,000.*ID column"):
            make().fit(rows, ids)


@pytest.mark.slow
def test_a_result_too_large_for_memory_is_refused():
    rows, _ = simulate(100_000, 1)
    model = LinearOrdinalLogitClassifier().fit(rows, np.arange(100_000))
    with pytest.raises(MemoryError, match="fewer rows"):
        model.predict_proba(np.zeros((3_000_000, 1)))


WEIGHTS = np.random.default_rng(0).integers(0, 4, size=300)


def test_zero_weights_equal_dropped_rows(make):
    kept = WEIGHTS > 0
    wild = np.where(kept[:, None], X, 1e200)
    assert_allclose(
        make().fit(wild, y, kept).predict_proba(X),
        make().fit(X[kept], y[kept]).predict_proba(X),
        atol=1e-7,
    )


def test_whole_weights_equal_repeated_rows(make_linear):
    repeated = make_linear().fit(X.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS))
    assert_allclose(
        make_linear().fit(X, y, WEIGHTS).predict_proba(X),
        repeated.predict_proba(X),
        atol=1e-8,
    )


@pytest.mark.parametrize(
    "weights",
    [1e9 * WEIGHTS, 1e-9 * WEIGHTS, pd.Series(WEIGHTS, index=range(300, 0, -1))],
)
def test_the_weights_unit_and_container_change_nothing(make, weights):
    assert_allclose(
        make().fit(X, y, weights).predict_proba(X),
        make().fit(X, y, WEIGHTS).predict_proba(X),
        atol=1e-6,
    )


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}])
def test_class_weight_equals_row_weights(make, class_weight):
    by_row = make().fit(X, y, compute_sample_weight(class_weight, y)).predict_proba(X)
    assert_allclose(make(class_weight=class_weight).fit(X, y).predict_proba(X), by_row, atol=1e-6)
    assert np.abs(by_row - make().fit(X, y).predict_proba(X)).max() > 1e-3


@pytest.mark.parametrize(
    "labels", [np.array(["", "a", "b", "b"]), np.array(["NaT", 1, 2, 3], "m8[D]")]
)
def test_a_blank_or_nat_is_a_missing_label_and_no_class(labels):
    with pytest.raises(ValueError, match="missing labels"):
        LinearOrdinalLogitClassifier().fit(X, labels[y])


def test_a_blank_label_is_a_level_if_order_lists_it():
    order = ["", "*", "**", "***"]
    model = LinearOrdinalLogitClassifier(order=order).fit(X, np.array(order)[y])
    assert model.score(X, np.array(order)[y]) == LinearOrdinalLogitClassifier().fit(X, y).score(
        X, y
    )


def test_an_ordered_dtype_does_not_make_levels_of_rounding_errors():
    noisy = (y + 1) / 10 + X[:, 0] - X[:, 0]
    with pytest.raises(ValueError, match="dtype lists labels that differ only by rounding"):
        LinearOrdinalLogitClassifier().fit(X, pd.Categorical(noisy, ordered=True))


def test_an_order_that_contradicts_its_own_dtype_is_refused():
    labels = categorical(NAMES, WORDS)
    with pytest.raises(ValueError, match="its own dtype orders them otherwise"):
        LinearOrdinalLogitClassifier(order=categorical(WORDS[::-1], WORDS)).fit(X, labels)
    model = LinearOrdinalLogitClassifier(order=labels.unique().sort_values()).fit(X, labels)
    assert model.order_.tolist() == WORDS
