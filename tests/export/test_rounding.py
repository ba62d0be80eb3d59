"""Rows on an edge, a split or a cut-off, where the last bit decides. One row is exported on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sklearn_ordinal import LinearOrdinalLogitClassifier, TunedRejectClassifier, export

from ..helpers import simulate
from .helpers import assert_same, run

pytestmark = pytest.mark.slow

SMOOTH, Y = simulate(2000)
GRID = np.round(7 * SMOOTH + 40)
LINEAR = LinearOrdinalLogitClassifier(alpha=1e-2)
BINS = preprocessing.KBinsDiscretizer(8, strategy="uniform")
BOOSTING = ensemble.HistGradientBoostingClassifier(max_iter=3)
SCALER = preprocessing.StandardScaler()


def forest(n_trees=10, **options):
    return ensemble.RandomForestClassifier(n_trees, random_state=0, **options)


def assert_decides_alike(model, X, y=Y, tolerance=1e-6):
    return assert_same(model.fit(X[:300], y[:300]), X[:1], X, tolerance)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "rest", [[BINS, LINEAR], [forest()], [BOOSTING]], ids=["bins", "forest", "boosting"]
)
@pytest.mark.parametrize(
    "scaler",
    [
        SCALER,
        preprocessing.MinMaxScaler((0.1, 0.7), clip=True),
        preprocessing.RobustScaler(unit_variance=True),
        preprocessing.MaxAbsScaler(),
    ],
)
def test_a_scaler_before_edges_and_splits(scaler, rest, dtype):
    assert_decides_alike(make_pipeline(scaler, *rest), GRID.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_quantiles", [1, 2, 64, 1000])
def test_quantiles_with_ties_and_missing_values_stay_in_float64(n_quantiles, dtype, monkeypatch):
    monkeypatch.setattr("skl2onnx.convert_sklearn", None)  # it would take most of a minute
    X = np.column_stack([GRID[:, 0], SMOOTH[:, 1], SMOOTH[:, 2].clip(-1, 1), np.ones(len(Y))])
    X[::7, 1] = np.nan
    X, step = X.astype(dtype), preprocessing.QuantileTransformer(n_quantiles=n_quantiles)
    model = make_pipeline(step, SimpleImputer(), LINEAR).fit(X[:1000], Y[:1000])
    new = np.vstack([X, X + 0.5, X * 1e6, -X, step.quantiles_]).astype(dtype)
    exported, _ = assert_same(model, X[:1], new, 1e-12 if dtype is np.float64 else 1e-6)
    assert run(exported, X[:1] + dtype(np.inf))[3].all()


def test_quantiles_before_splits():
    assert_decides_alike(
        make_pipeline(preprocessing.QuantileTransformer(n_quantiles=99), forest()), GRID
    )


def test_sparse_rows_and_a_frame_of_mixed_precisions():
    scaler = preprocessing.StandardScaler(with_mean=False)
    assert_decides_alike(make_pipeline(scaler, forest()), sparse.csr_matrix(GRID, dtype=np.float32))
    frame = pd.DataFrame(GRID, columns=list("abc")).astype({"a": np.float32, "b": int})
    frame.loc[::5, "a"] = np.nan
    filled = make_pipeline(SimpleImputer(), SCALER)
    columns = make_column_transformer((filled, ["a"]), (SCALER, ["b", "c"]))
    assert_decides_alike(make_pipeline(columns, BINS, LINEAR), frame)


def test_bins_that_round_their_input():
    bins = preprocessing.KBinsDiscretizer(8, strategy="uniform", dtype=np.float32)
    model = make_pipeline(bins, LINEAR).fit(GRID / 10, Y)
    assert_same(model, GRID[:1], np.transpose(list(bins.bin_edges_)).astype(float) - 1e-9, 1e-6)


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
@pytest.mark.parametrize(("sample", "served"), [(np.float32, float), (float, np.float32)])
def test_inputs_in_another_precision_are_refused_where_it_decides(wrap, sample, served):
    def inputs(*steps):
        model = make_pipeline(*steps).fit(wrap(GRID.astype(sample)), Y)
        exported = export.to_onnx(model, wrap(GRID[:1].astype(sample)))
        return export.onnx_inputs(exported, wrap(GRID.astype(served)))

    assert inputs(SCALER, LINEAR)
    assert inputs(forest(2))
    with pytest.raises(ValueError, match="other side of an edge"):
        inputs(SCALER, forest(2))


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        forest(100),
        forest(min_samples_leaf=3, class_weight="balanced"),
        ensemble.ExtraTreesClassifier(10, random_state=0),
        ensemble.BaggingClassifier(max_samples=6, max_features=2, random_state=0),
        ensemble.VotingClassifier(
            [("a", forest(4)), ("b", "drop"), ("c", forest(2))], voting="soft", weights=[1, 5, 4]
        ),
        DecisionTreeClassifier(min_samples_leaf=10),
        DecisionTreeClassifier(min_samples_leaf=300),
    ],
)
def test_votes_are_counted_to_the_last_bit(model):
    exported = assert_decides_alike(model, GRID, np.array(list("dbca"))[Y])
    assert_array_equal(run(exported, GRID)[1], model.predict_proba(GRID))


@pytest.mark.parametrize("threshold", [0.3, 0.7, 0.9])
def test_a_cut_off_on_a_share_of_votes(threshold):
    model = FixedThresholdClassifier(forest(), threshold=threshold)
    assert_decides_alike(model, GRID, Y > 1)
    assert (model.predict_proba(GRID)[:, 1] == threshold).any()


@pytest.mark.parametrize("options", [{"cv": 3}, {"costs": abs(np.arange(4) - np.c_[:4])}])
def test_ties_under_a_wrappers_rule(options):
    model = TunedRejectClassifier(forest(), coverage=0.8, random_state=0, **options)
    assert_decides_alike(model, GRID)


def test_rows_that_a_forest_refuses_are_rejected():
    exported = export.to_onnx(forest(2).fit(GRID, Y), GRID[:1])
    rows = np.array([[1e39, 0, 0], [np.inf, 0, 0], [np.nan, 0, 0]])
    assert np.isnan(run(exported, rows)[2]).tolist() == [True, True, False]
    exported = export.to_onnx(forest(2).fit(GRID, Y), sparse.csr_matrix(GRID[:1]))
    assert np.isnan(run(exported, rows)[2]).all()


def test_float64_digits_do_not_reach_a_forest_and_neighbours_do_not_tie_off_a_grid():
    assert_decides_alike(make_pipeline(PCA(), forest()), GRID)
    assert_decides_alike(KNeighborsClassifier(4), SMOOTH)


@pytest.mark.parametrize(
    ("steps", "dtype", "words"),
    [
        ([PCA(), forest()], np.float32, "RandomForestClassifier cannot be exported after PCA"),
        ([PCA(), SCALER, BINS, LINEAR], float, "KBinsDiscretizer cannot be exported after PCA"),
        ([PCA(), BOOSTING], float, "Classifier cannot be exported after PCA"),
        (
            [
                preprocessing.PowerTransformer(),
                LinearOrdinalLogitClassifier(alpha=1, categorical_features=[0]),
            ],
            float,
            "categories or segments cannot be exported after PowerTransformer",
        ),
        ([CalibratedClassifierCV(make_pipeline(SCALER, forest(2)), cv=2)], float, "outer Pipeline"),
        ([OneVsRestClassifier(forest())], float, "OneVsRestClassifier cannot be exported"),
        ([SCALER, KNeighborsClassifier()], np.float32, "equally near"),
    ],
)
def test_what_would_decide_otherwise_on_some_rows_is_refused(steps, dtype, words):
    rows = GRID[:300].astype(dtype)
    with pytest.raises(ValueError, match=words):
        export.to_onnx(make_pipeline(*steps).fit(rows, Y[:300]), rows[:1])


@pytest.mark.parametrize(
    ("sample", "served"), [("int16", "int64"), ("int64", "int8"), ("Float32", "float32")]
)
def test_a_column_that_changes_the_precision_of_its_neighbours_is_refused(sample, served):
    frame = pd.DataFrame(GRID, columns=list("abc"), dtype=np.float32)
    model = make_pipeline(SCALER, BINS, LINEAR)
    exported = assert_decides_alike(model, frame.astype({"b": sample}))
    with pytest.raises(ValueError, match=r"\['b'\] have another width"):
        export.onnx_inputs(exported, frame.astype({"b": served}))
