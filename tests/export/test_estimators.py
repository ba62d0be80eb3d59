"""The four estimators in onnxruntime."""

import json
import pickle

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from sklearn_ordinal import LinearAbstainingClassifier, LinearOrdinalLogitClassifier, export
from sklearn_ordinal.exceptions import CrossingWarning, FeatureWarning, LabelWarning

from ..helpers import LINKS, MAKERS, run_python, simulate
from .helpers import LEVELS, assert_same, raw_table, run, session_of

X, Y = simulate()
NEW = simulate(200, seed=1)[0] * np.geomspace(0.3, 30, 200)[:, None]
COSTS = np.array([[0, 1, 2, 3], [3, 0, 1, 2], [6, 3, 0, 1], [9, 6, 3, 0]])


def test_arrays(make):
    model = make(threshold=0.4).fit(X, Y)
    exported, _ = assert_same(model, X[:1], NEW)
    onnx.checker.check_model(exported, full_check=True)
    session = session_of(exported)
    assert [each.name for each in session.get_inputs()] == ["X"]
    names = [each.name for each in session.get_outputs()]
    assert names == ["label", "probabilities", "confidence", "rejected"]
    assert [part.shape for part in session.run(None, {"X": X[:1]})] == [(1,), (1, 4), (1,), (1,)]
    assert [len(part) for part in session.run(None, {"X": X[:0]})] == [0] * 4


@pytest.mark.filterwarnings("ignore:The column .town. has values that fit did not see")
def test_raw_frames(make):
    frame, y = raw_table()
    new = raw_table(seed=1)[0]
    if get_tags(make()).input_tags.allow_nan:
        frame.loc[::7, "age"] = new.loc[::5, "age"] = new.loc[::9, "net income"] = np.nan
        new.loc[::11, "town"], new.loc[::13, "day"] = "Lima", None
    options = {"order": LEVELS} if "order" in make().get_params() else {}
    exported, _ = assert_same(make(**options).fit(frame, y), frame[:1], new)
    onnx.checker.check_model(exported, full_check=True)
    assert [each.name for each in exported.graph.input] == list(frame)
    assert json.loads(exported.metadata_props[0].value) == sorted(LEVELS)


@pytest.mark.parametrize("link", LINKS)
def test_links(make_ordinal, link):
    _, rejected = assert_same(make_ordinal(link=link, threshold=0.4).fit(X, Y), X, NEW)
    assert not rejected.all()


@pytest.mark.parametrize("link", LINKS)
def test_rows_far_in_the_tails(link):
    model = LinearOrdinalLogitClassifier(link=link).fit(X, Y)
    assert_same(model, X, NEW[:60] * np.geomspace(10, 1e150, 60)[:, None])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("linear ordinal", {"decision": "median", "confidence": "distance"}),
        ("linear ordinal", {"tolerance": 1, "threshold": 0.9}),
        ("linear ordinal", {"costs": COSTS, "confidence": "cost", "threshold": 0.9}),
        ("linear ordinal", {"scale_features": [1], "cutpoints": "equidistant"}),
        ("linear ordinal", {"cutpoints": [-1, 0, 2], "learn_scale": True}),
        ("linear abstaining", {"costs": COSTS, "confidence": "cost"}),
        ("linear abstaining", {"confidence": "reservation"}),
        ("linear abstaining", {"confidence": "kelly", "likelihood_weight": 0, "alpha": 0.01}),
        ("ordinal net", {"decision": "median", "learn_scale": False, "n_members": 1}),
        ("ordinal net", {"payoff": 3, "confidence": "reservation", "scale_inputs": False}),
        ("ordinal net", {"payoff": 3, "confidence": "kelly", "costs": COSTS}),
        ("ordinal net", {"monotonic_cst": [1, 0, -1]}),
        ("ordinal net", {"monotonic_cst": [1, -1, 0]}),
        ("ordinal net", {"monotonic_cst": [1, -1, 1], "payoff": 3, "decision": "median"}),
        ("ordinal net", {"payoff": 3, "decision": "median", "cutpoints": [-10, 0, 20]}),
        ("abstaining net", {"confidence": "reservation", "hidden_layer_sizes": (8, 8)}),
        ("abstaining net", {"confidence": "probability", "hidden_layer_sizes": ()}),
    ],
)
def test_rules_and_options(name, options):
    assert_same(MAKERS[name](**options).fit(X, Y), X, NEW)


@pytest.mark.parametrize("decision", ["mode", "median"])
def test_crossing_cutpoints_are_merged_as_in_python(decision):
    model = LinearOrdinalLogitClassifier(nominal_features=[0], decision=decision).fit(X, Y)
    exported = export.to_onnx(model, X[:5])
    with pytest.warns(CrossingWarning):
        wanted = model.predict(NEW), model.predict_proba(NEW)
    label, proba, *_ = run(exported, NEW)
    assert_array_equal(label, wanted[0])
    assert_allclose(proba, wanted[1], atol=1e-9)


def test_the_rule_is_the_one_set_when_exporting():
    model = LinearOrdinalLogitClassifier().fit(X, Y)
    before = pickle.dumps(model.set_params(threshold=0.6, costs=COSTS))
    _, rejected = assert_same(model, X, NEW)
    assert 0 < rejected.mean() < 1
    assert pickle.dumps(model) == before


def test_an_empty_level_keeps_its_column(make_ordinal):
    with pytest.warns(LabelWarning, match="never occur"):
        model = make_ordinal(order=[30, 25, 20, 10, 0]).fit(X, 10 * Y)
    assert_same(model, X, NEW)


@pytest.mark.parametrize("y", [Y > 1, Y / 2, Y.astype(np.uint8), Y + 2**60, Y.astype(str)])
def test_kinds_of_labels(y):
    exported, _ = assert_same(LinearOrdinalLogitClassifier().fit(X, y), X, NEW)
    kind = {"u": "i", "U": "O"}.get(y.dtype.kind, y.dtype.kind)
    assert run(exported, X)[0].dtype.kind == kind


def test_intervals_become_text():
    model = LinearOrdinalLogitClassifier().fit(X, pd.cut(Y, [-1, 0, 2, 3]))
    assert run(export.to_onnx(model, X), NEW)[0].tolist() == list(map(str, model.predict(NEW)))


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        np.ndarray.tolist,
        pl.DataFrame,
        pd.DataFrame,
        lambda rows: rows.astype(np.float32),
        lambda rows: rows.round().astype(int),
        lambda rows: rows[:, :1],
        lambda rows: pl.DataFrame(rows).to_arrow(),
        lambda rows: np.array([[a, "yes" if b > 0 else "no"] for a, b, _ in rows], dtype=object),
    ],
)
def test_containers(convert):
    many, y = simulate(1200)
    assert_same(LinearOrdinalLogitClassifier().fit(convert(many), y), convert(many), convert(NEW))


@pytest.mark.parametrize(
    "values",
    [
        [0.1, 0.2, 7],
        np.array([0.1, 0.2, 7], dtype=np.float32),
        [2**60, 2**60 + 1, 5],
        ["2", "02", "nan"],
        [True, False, None],
        pd.to_datetime(["2020-01-01", "2021-01-01", None]),
        pd.interval_range(0, 3),
    ],
)
def test_kinds_of_categories(values):
    frame = pd.DataFrame({"x": X[:, 0], "c": pd.Series(values).iloc[(Y + (X[:, 1] > 0)) % 3].array})
    model = LinearAbstainingClassifier(categorical_features=["c"]).fit(frame, Y)
    assert_same(model, frame[:1], frame)


def test_hundreds_of_categories(make):
    rows = np.arange(len(X))
    frame = pd.DataFrame({"x": X[:, 0], "c": (rows % 140).astype(str), "d": rows % 50 / 4})
    penalty = {"alpha": 0.01} if "alpha" in make().get_params() else {}
    model = make(categorical_features=["c", "d"], **penalty)
    assert_same(model.fit(frame, Y), frame[:1], frame)


def test_wide_sparse_rows(make_net):
    wide = sparse.random(600, 400, density=0.02, format="csr", random_state=0)
    assert_same(make_net().fit(wide[:300], Y), wide[:300], 5 * wide[300:])


def test_gaps_in_text_however_a_service_spells_them():
    frame, y = raw_table()
    model = LinearOrdinalLogitClassifier(order=LEVELS).fit(frame[["town"]], y)
    cells = np.array([[None], [np.nan], [pd.NA], [""], [" \t"], ["Lima"], ["Rome"]], dtype=object)
    found = session_of(export.to_onnx(model, frame[["town"]])).run(None, {"town": cells})[1]
    with pytest.warns(FeatureWarning, match="Lima"):
        wanted = model.predict_proba(pd.DataFrame(cells, columns=["town"]))
    assert_allclose(found, wanted, atol=1e-12)
    assert len(np.unique(found.round(9), axis=0)) == 3


def test_a_row_that_python_refuses_is_rejected_and_spoils_no_other(make):
    model, rows = make(threshold=0).fit(X, Y), X[:4].copy()
    rows[[0, 1, 2], [0, 1, 2]] = np.inf, -np.inf, np.nan
    _, proba, confidence, rejected = run(export.to_onnx(model, X), rows)
    for i, row in enumerate(rows):
        try:
            wanted, refused = model.predict_proba([row])[0], False
        except ValueError:
            wanted, refused = np.full(4, np.nan), True
        assert_allclose(proba[i], wanted, atol=1e-6)
        assert np.isnan(confidence[i]) == refused
    assert rejected.tolist() == [True, True, True, False]


def test_bad_calls():
    frame = pd.DataFrame(X, columns=["a", "b", "confidence"])
    with pytest.raises(NotFittedError):
        export.to_onnx(LinearOrdinalLogitClassifier(), X)
    with pytest.raises(ValueError, match=r"\['confidence'\].*Rename"):
        export.to_onnx(LinearOrdinalLogitClassifier().fit(frame, Y), frame)
    model = LinearOrdinalLogitClassifier().fit(frame[["a", "b"]], Y)
    with pytest.raises(ValueError, match="same order"):
        export.to_onnx(model, frame[["b", "a"]])
    with pytest.raises(ValueError, match="columns that to_onnx got"):
        export.onnx_inputs(export.to_onnx(model, frame[["a", "b"]]), frame[["b", "a"]])


def test_a_subclass_that_predicts_otherwise_is_not_exported_as_its_parent():
    class Shifted(LinearOrdinalLogitClassifier):
        def _encode(self, X):
            return super()._encode(X) + 1

    class Blunt(LinearOrdinalLogitClassifier):
        def predict(self, X):
            return np.minimum(super().predict(X), 2)

    for subclass in (Shifted, Blunt):
        with pytest.raises(ValueError, match=f"{subclass.__name__} cannot be exported"):
            export.to_onnx(subclass().fit(X, Y), X)


def test_a_users_module_is_refused_by_name(make_net):
    import torch

    model = make_net(module=torch.nn.Linear(3, 4)).fit(X, Y)
    with pytest.raises(ValueError, match="module=Linear cannot be exported"):
        export.to_onnx(model, X)


def test_free_text_is_refused_by_name(make_net):
    frame = pd.DataFrame({"x": X[:, 0], "review": [f"grade{k} of four" for k in Y]})
    model = make_net(text_features=["review"]).fit(frame, Y)
    with pytest.raises(ValueError, match=r"\['review'\] are read as words"):
        export.to_onnx(model, frame)


def test_a_service_needs_only_onnxruntime(tmp_path):
    model = LinearOrdinalLogitClassifier().fit(X, Y)
    onnx.save(export.to_onnx(model, X), tmp_path / "model.onnx")
    code = (
        "import sys, onnxruntime\n"
        "session = onnxruntime.InferenceSession(sys.argv[1])\n"
        "print(session.run(['label'], {'X': [[9., 0, 0], [-9., 0, 0]]})[0])"
    )
    assert run_python(code, tmp_path / "model.onnx").strip() == "[3 0]"
