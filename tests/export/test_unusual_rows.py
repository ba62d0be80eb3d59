"""Other packages' steps, exported on a few ordinary rows and served with others."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    KBinsDiscretizer,
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
    TargetEncoder,
)

from sklearn_ordinal import LinearOrdinalLogitClassifier, export

from ..helpers import simulate
from . import oldest
from .helpers import assert_same, raw_table, run, session_of

pytestmark = pytest.mark.slow

X, Y = simulate()
X = X.round(1)
# A missing value that tells the label gives a tree an infinite threshold.
HOLES = np.where((Y[:, None] == 0) & (X > 0.5), np.nan, X)
CLIP = {"clip": True} if "clip" in MaxAbsScaler().get_params() else {}
FOREST = RandomForestClassifier(4, max_depth=5, random_state=0)


def before_linear(*steps):
    return make_pipeline(*steps, LinearOrdinalLogitClassifier(alpha=1e-2))


def with_cells(*values):
    """Rows that have one of the values, in each column in turn."""
    rows = np.resize(X, (3 * len(values), 3))
    rows[np.arange(len(rows)), np.arange(len(rows)) % 3] = np.repeat(values, 3)
    return rows


def rejects(exported):
    return json.loads({each.key: each.value for each in exported.metadata_props}["rejects"])


# Halfway between two values of X, where trees split, and to either side.
SPLITS = np.arange(-20, 20) / 20
UNUSUAL = with_cells(0, 40, -1e6, *SPLITS, *np.nextafter(SPLITS, 9), *np.float32(SPLITS))
MISSING = np.vstack([with_cells(*[np.nan] * 9), np.full(3, np.nan)])


@pytest.mark.parametrize("rows", [X, HOLES], ids=["complete", "holes"])
@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        HistGradientBoostingClassifier(max_iter=4),
        make_pipeline(StandardScaler(), BaggingClassifier(n_estimators=2, random_state=0)),
    ],
)
def test_trees_split_as_in_python(model, rows):
    exported, _ = assert_same(model.fit(rows, Y), X[:2], np.vstack([UNUSUAL, MISSING]), 1e-6)
    assert [len(part) for part in session_of(exported).run(None, {"X": X[:0]})] == [0] * 4


@pytest.mark.parametrize(
    "model",
    [
        before_linear(Binarizer(threshold=0.5)),
        before_linear(KBinsDiscretizer(4, strategy="uniform")),
        before_linear(KBinsDiscretizer(4, strategy="uniform", encode="ordinal")),
        before_linear(MaxAbsScaler(**CLIP)),
        before_linear(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-5)),
        before_linear(TargetEncoder()),
        LogisticRegression(),
    ],
)
def test_thresholds_new_values_and_an_empty_batch(model):
    exported, _ = assert_same(model.fit(X, Y), X[:2], UNUSUAL, 1e-6)
    assert [len(part) for part in session_of(exported).run(None, {"X": X[:0]})] == [0] * 4


@pytest.mark.parametrize(
    ("model", "rows", "row", "kind"),
    [
        (before_linear(KNNImputer()), simulate()[0], [np.nan] * 3, "only missing values"),
        (before_linear(Normalizer()), X, [0, 0, 0], "only zeros"),
        (before_linear(PowerTransformer("box-cox")), np.exp(X), [1, 0, 1], "not positive"),
        (GradientBoostingClassifier(n_estimators=2), X, [0, np.nan, 0], "a missing value"),
        (GradientBoostingClassifier(n_estimators=2), X, [1e39, 0, 0], "a value over 1e+30 times"),
    ],
)
def test_a_row_that_would_differ_is_rejected_and_spoils_no_other(model, rows, row, kind):
    exported = export.to_onnx(model.fit(rows[:80], Y[:80]), rows[:5])
    _, proba, _, rejected = run(exported, np.vstack([row, rows[80:]]))
    assert rejected[0]
    assert np.isnan(proba[0]).all()
    assert_allclose(proba[1:], model.predict_proba(rows[80:]), atol=1e-5)
    assert any(kind in each for each in rejects(exported))


def test_labels_that_saturated_probabilities_cannot_tell_are_rejected():
    model = SGDClassifier(loss="log_loss", random_state=0).fit(X, Y)
    exported = export.to_onnx(model, np.vstack([X[:2] / 10, X[:5]]))
    label, proba, *_ = run(exported, 9 * X)
    answered, wanted = np.isfinite(proba[:, 0]), model.predict(9 * X)
    assert (wanted != model.predict_proba(9 * X).argmax(axis=1)).any()
    assert answered.mean() > 0.3
    assert label[answered].tolist() == wanted[answered].tolist()


def test_an_imputer_that_fills_otherwise_is_refused():
    # Without its one continuous column, a row has equally near neighbours.
    rows = np.column_stack([X[:80].round(), np.linspace(0, 1, 80)])
    with pytest.raises(ValueError, match=r"KNNImputer cannot be exported.*for missing values"):
        export.to_onnx(before_linear(KNNImputer()).fit(rows, Y[:80]), rows[:5])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (before_linear(Normalizer("max")), "Normalizer"),
        (HistGradientBoostingClassifier(max_iter=3, categorical_features=[0]), "HistGradient"),
    ],
)
def test_a_step_that_differs_on_ordinary_values_is_refused_by_name(model, name):
    rows = abs(X * 3).round()
    with pytest.raises(ValueError, match=rf"{name}\w* cannot be exported.*as for the row"):
        export.to_onnx(model.fit(rows, Y), rows[:2])


def towns(values, container):
    cells = [values[i] for i in (Y + (X[:, 1] > 0)) % len(values)]
    if container == "polars":
        return pl.DataFrame({"x": X[:, 0], "town": [c if c == c else None for c in cells]})
    return pd.DataFrame({"x": X[:, 0], "town": pd.Series(cells, dtype=object)})


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize(
    "known", [[], ["None"], ["nan", np.nan], ["", np.nan], [""], [None]], ids=str
)
@pytest.mark.parametrize("impute", [[], [SimpleImputer(strategy="constant")]], ids=len)
def test_text_that_looks_missing(container, known, impute):
    encode = make_pipeline(*impute, OneHotEncoder(handle_unknown="ignore", sparse_output=False))
    model = before_linear(make_column_transformer((encode, ["town"]), remainder="passthrough"))
    model.fit(towns(["Oslo", "Rome", *known], container), Y)
    served = ["Oslo", "Lima", "", *known] + [np.nan] * (None not in known)
    assert_same(model, towns(["Oslo"], container), towns(served, container))


def test_an_encoder_that_tells_none_from_nan_is_refused():
    frame = towns(["Oslo", None, np.nan], "pandas")
    model = before_linear(make_column_transformer((OneHotEncoder(), ["town"]))).fit(frame, Y)
    with pytest.raises(ValueError, match=r"OneHotEncoder cannot be exported.*'town'"):
        export.to_onnx(model, frame[:1])


@pytest.mark.parametrize(
    ("fitted", "served"),
    [
        (["TRUE", "FALSE", "NA"], [True, False, None]),
        (["01", "02", "03"], [1, 2, 3]),
        ([1, 2, 3], ["1.0", "2", "3"]),
        ([True, False, True], ["TRUE", "false", "True"]),
        (["2020-01-05", "2020-03-01", "2021-01-01"], pd.to_datetime(["2020-03-01"] * 3)),
    ],
)
@pytest.mark.parametrize("step", ["passthrough", "scaler"])
def test_inputs_match_values_across_types_as_python_does(fitted, served, step):
    frame = towns(fitted, "pandas").infer_objects()
    if step == "scaler":
        step = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough")
        step.set_output(transform="pandas")
    final = LinearOrdinalLogitClassifier(categorical_features=[1])
    model = make_pipeline(step, final).fit(frame, Y)
    exported, _ = assert_same(model, frame, frame[:3].assign(town=served))
    with pytest.raises(ValueError, match="column 'town' had"):
        export.onnx_inputs(exported, frame[:1].assign(town=pd.Timedelta(days=7)))


def test_numbers_and_dates_may_come_as_text_in_the_sample_too():
    frame = raw_table()[0][["age", "member", "day"]][:300]
    model = LinearOrdinalLogitClassifier().fit(frame.assign(day=frame.day.dt.floor("s")), Y)
    spelt = frame.assign(day=frame.day.dt.floor("s")).astype(str)
    assert_same(model, spelt[:5], spelt)


def test_text_for_another_packages_encoder_must_stay_text():
    frame, encoder = towns(["1", "2"], "pandas"), OneHotEncoder(handle_unknown="ignore")
    model = before_linear(make_column_transformer((encoder, ["town"]))).fit(frame, Y)
    with pytest.raises(ValueError, match="'town' had text values in fit, but now it holds number"):
        export.onnx_inputs(export.to_onnx(model, frame), frame.assign(town=1))


@pytest.mark.parametrize(
    ("column", "value"),
    [("day", 20200105), ("day", pd.Timedelta(days=3)), ("age", pd.Timestamp("2020"))],
)
def test_inputs_that_would_mean_something_else_are_refused(column, value):
    frame = raw_table()[0][["age", "day"]]
    exported = export.to_onnx(LinearOrdinalLogitClassifier().fit(frame[:300], Y), frame)
    with pytest.raises(ValueError, match=f"column '{column}' had"):
        export.onnx_inputs(exported, frame.assign(**{column: value}))


@pytest.mark.parametrize("step", [None, "passthrough"])
@pytest.mark.parametrize(("zone", "other"), [("Asia/Tokyo", None), (None, "UTC")])
def test_a_time_zone_is_neither_lost_nor_gained(zone, other, step):
    local = pd.Timestamp("2024-01-01") + pd.to_timedelta(12 * X[:, 0], "h")
    frame, changed = (pd.DataFrame({"at": local.tz_localize(each)}) for each in (zone, other))
    step = step and make_column_transformer((step, ["at"])).set_output(transform="pandas")
    model = before_linear(step).fit(frame, Y)
    served = frame.assign(at=frame["at"].dt.tz_convert("Europe/Oslo")) if zone else frame
    exported, _ = assert_same(model, frame[:1], served)
    assert ("UTC" in exported.graph.input[0].doc_string) == bool(zone)
    for rows in (changed, changed.astype(str)):
        with pytest.raises(ValueError, match="time zone"):
            export.onnx_inputs(exported, rows)


def test_dates_and_text_that_another_package_reads_as_numbers_are_refused():
    dates = pd.DataFrame({"at": pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 0], "D")})
    for rows, words in [(dates, "times in 'at'"), (X.astype(str), "numbers as text")]:
        with pytest.raises(ValueError, match=words):
            export.to_onnx(FOREST.fit(rows, Y), rows[:1])


@pytest.mark.skipif(not oldest.FOLDER, reason="make test-slow installs the oldest onnxruntime")
def test_the_second_runtime_is_the_oldest_that_the_package_names():
    named = re.search(r"onnxruntime>=(\S+)", (Path(__file__).parents[2] / "setup.cfg").read_text())
    assert oldest.server()[1] == f"{named[1]}.0"
