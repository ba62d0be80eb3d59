"""Transformers before the estimator."""

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from sklearn_ordinal import Formula, LinearOrdinalLogitClassifier, TunedRejectClassifier, export

from ..helpers import simulate
from .helpers import LEVELS, assert_same, raw_table, run

pytestmark = pytest.mark.slow

X, Y = simulate()
NEW = simulate(seed=1)[0]


def linear(**options):
    return LinearOrdinalLogitClassifier(alpha=1e-3, **options)


def with_gaps(seed):
    frame, y = raw_table(seed=seed)
    frame.loc[::6, "age"] = np.nan
    town = frame.town.astype(object)
    return frame.assign(town=town.where(town.notna(), np.nan)), y


def test_scaling_stays_in_float64(make):
    assert_same(make_pipeline(StandardScaler(), make()).fit(X + 1e7, Y), X + 1e7, NEW + 1e7, 1e-6)


@pytest.mark.parametrize(
    "steps",
    [
        [MinMaxScaler(), PolynomialFeatures(include_bias=False), PCA(4)],
        [make_pipeline(RobustScaler(), SelectKBest(k=2)), "passthrough"],
        [make_union(StandardScaler(), PCA(1))],
        [
            FeatureUnion(
                [("a", Binarizer()), ("b", "drop"), ("c", "passthrough")],
                transformer_weights={"c": 2},
            )
        ],
        [ColumnTransformer([("a", PCA(1), slice(2)), ("b", "passthrough", [False, True, True])])],
        [ColumnTransformer([("a", "passthrough", [2, 0])], transformer_weights={"a": 3})],
    ],
)
def test_steps_on_arrays(steps):
    assert_same(make_pipeline(*steps, linear()).fit(X, Y), X, NEW, 1e-5)


@pytest.mark.parametrize(
    "text",
    [
        OneHotEncoder(),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        OrdinalEncoder(encoded_missing_value=-1),
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first")),
        make_pipeline(SimpleImputer(strategy="constant", add_indicator=True), OneHotEncoder()),
    ],
)
@pytest.mark.parametrize("columns", [["town"], ["town", "visits", "member"]])
def test_the_usual_column_transformer(text, columns):
    frame, y = with_gaps(0)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    step = make_column_transformer((numbers, make_column_selector("age|income")), (text, columns))
    model = make_pipeline(step, linear(order=LEVELS)).fit(frame, y)
    assert_same(model, frame[1:2], with_gaps(1)[0], 1e-5)


def test_text_passes_through_to_the_estimator_and_to_its_segments():
    frame, y = with_gaps(0)
    step = make_column_transformer(
        (SimpleImputer(), ["age"]), remainder="passthrough", verbose_feature_names_out=False
    )
    final = TunedRejectClassifier(linear(order=LEVELS), by="town", random_state=0)
    model = make_pipeline(step.set_output(transform="pandas"), final).fit(frame, y)
    assert_same(model, frame, with_gaps(1)[0], 1e-5)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "options",
    [
        {"handle_unknown": "ignore", "drop": "if_binary"},
        {"handle_unknown": "ignore", "drop": "first", "max_categories": 3},
        {"handle_unknown": "infrequent_if_exist", "max_categories": 3},
        {"handle_unknown": "infrequent_if_exist", "min_frequency": 90, "drop": "first"},
    ],
)
def test_one_hot_with_rare_and_unknown_values(options):
    frame, y = with_gaps(0)
    step = make_column_transformer((OneHotEncoder(**options), ["town", "visits", "member", "size"]))
    new = with_gaps(1)[0].astype({"visits": float})
    new.loc[::3, "town"], new.loc[::4, "visits"] = "Lima", 1.5
    assert_same(make_pipeline(step, linear(order=LEVELS)).fit(frame, y), frame, new)


@pytest.mark.parametrize(
    ("step", "cell"),
    [
        (OneHotEncoder(), 77),
        (OrdinalEncoder(), 77),
        (Binarizer(), np.nan),
        (MinMaxScaler(clip=True), np.inf),
    ],
)
def test_a_row_that_a_step_refuses_is_rejected(step, cell):
    rows = X.round()
    model = make_pipeline(step, linear(threshold=0)).fit(rows, Y)
    new = np.array([rows[0], [cell, 0, 0]])
    with pytest.raises(ValueError, match=r"unknown|NaN|infinity"):
        model.predict(new)
    _, _, confidence, rejected = run(export.to_onnx(model, rows), new)
    assert rejected.tolist() == np.isnan(confidence).tolist() == [False, True]


def test_a_step_whose_graph_has_branches_and_functions():
    rows, new = (np.where(each > 1.5, np.nan, each)[:60] for each in (X, NEW))
    assert_same(make_pipeline(KNNImputer(), linear()).fit(rows, Y[:60]), rows, new, 1e-5)


def test_a_sampler_acts_only_in_fitting():
    model = make_sampling_pipeline(RandomUnderSampler(random_state=0), StandardScaler(), linear())
    assert_same(model.fit(X, Y), X, NEW)


def test_a_step_without_a_converter_is_refused_by_name():
    step = make_column_transformer((FunctionTransformer(np.tanh), [0]), remainder="passthrough")
    with pytest.raises(ValueError, match=r"FunctionTransformer cannot be exported.*fails"):
        export.to_onnx(make_pipeline(step, linear()).fit(X, Y), X)


def test_a_formula_is_refused_by_name():
    frame, y = raw_table()
    with pytest.raises(ValueError, match=r"Formula cannot be exported\. Apply it before"):
        export.to_onnx(make_pipeline(Formula("age"), linear(order=LEVELS)).fit(frame, y), frame)


def test_a_step_that_is_converted_wrongly_is_refused_by_name():
    # Within another estimator skl2onnx converts the imputer, and leaves its indicators out.
    rows = np.where(X > 1.5, np.nan, X)
    inner = make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression())
    with pytest.raises(ValueError, match="OneVsRestClassifier cannot be exported"):
        export.to_onnx(OneVsRestClassifier(inner).fit(rows, Y), rows)
