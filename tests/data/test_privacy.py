"""No stored object holds free text, IDs, or the values of a column that its model drops."""

import lzma
import pickle
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import sklearn_ordinal as so
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal._data.cells import read_cells
from sklearn_ordinal._data.hashed import HashedValues, digest, hash_values
from sklearn_ordinal._data.matching import KnownValues

from ..export.helpers import run
from .make_leaky import MARK, new_rows, people

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_ordinal.exceptions.FeatureWarning", "ignore:novelty_rate"
)

X, y = people()
NEW = new_rows()


def tuned(model, **options):
    return so.TunedRejectClassifier(model, coverage=0.9, random_state=0, **options)


def foreign(*more):
    steps = (OneHotEncoder(handle_unknown="ignore"), ["town"]), ("passthrough", ["x"]), *more
    return make_pipeline(make_column_transformer(*steps), LogisticRegression())


def only_x(X):
    return X[["x"]]


NET = so.OrdinalLogitClassifier(max_epochs=1, early_stopping=False, n_members=1, random_state=0)
# These models have no use for the column "faith", which has two values.
DROPPING = {
    "foreign": tuned(foreign(), novelty="auto"),
    "words": tuned(foreign((HashingVectorizer(n_features=8), "review")), novelty="auto", cv=2),
    "frozen": tuned(FrozenEstimator(foreign().fit(X, y)), novelty="auto"),
    "function": tuned(make_pipeline(FunctionTransformer(only_x), Linear()), novelty="auto"),
    "formula": tuned(make_pipeline(so.Formula("x + town"), Linear()), novelty="auto"),
    "conformal": so.ConformalOrdinalClassifier(foreign(), random_state=0),
}
READING = {
    "linear": Linear(alpha=0.01),
    "abstaining": so.LinearAbstainingClassifier(max_iter=3, tol=1),
    "net": NET,
    "net without words": clone(NET).set_params(text_features=None),
    "mixed": so.MixedOrdinalClassifier(random_intercepts="town", alpha=1.0, tol=1),
    "dot": make_pipeline(so.Formula("."), Linear(alpha=0.01)),
    "guarded": tuned(Linear(alpha=0.01), novelty="auto"),
}


@pytest.mark.parametrize("name", [*DROPPING, *READING])
def test_no_marked_value_is_stored_and_a_loaded_model_decides_alike(name):
    columns = [column for column in X if name in DROPPING or column != "faith"]
    model = clone((DROPPING | READING)[name]).fit(X[columns], y)
    stored = pickle.dumps(model)
    assert MARK.encode() not in stored.lower()
    rows = NEW[columns].dropna()
    assert_array_equal(*(so.predict_confidence(m, rows) for m in (model, pickle.loads(stored))))


def test_categorical_dtypes_and_batches_are_hashed_too():
    rows = X.drop(columns="faith").astype(dict.fromkeys(X.columns[2:-1], "category"))
    for model in (Linear(alpha=0.01).fit(rows, y), clone(NET).partial_fit(rows, y)):
        assert MARK.encode() not in pickle.dumps(model)


def test_skops_onnx_and_a_monitor_hold_no_marked_value():
    model = clone(DROPPING["foreign"]).fit(X, y)
    loaded = skops.io.loads(
        stored := skops.io.dumps(model), trusted=skops.io.get_untrusted_types(data=stored)
    )
    # From two rows, which lack a town: its text comes from the model's own encoder.
    exported = so.export.to_onnx(loaded, X[:2])
    assert_array_equal(run(exported, NEW)[3], model.predict_with_reject(NEW).rejected)
    monitor = pickle.dumps(so.RiskMonitor(model).update(X, y))
    assert MARK.encode() not in stored + exported.SerializeToString() + monitor


def test_a_hashed_id_predicts_as_a_listed_one_and_is_not_exported():
    rows = X[["x", "customer"]]
    hashed, listed = (
        Linear(alpha=0.01, categorical_features=each).fit(rows, y) for each in (None, "customer")
    )
    shouted = rows.assign(customer=rows.customer.str.upper() + " ")
    assert_allclose(hashed.predict_proba(shouted), listed.predict_proba(rows))
    assert MARK in listed.coef_names_[-1]
    with pytest.raises(ValueError, match="'customer' are known only by their hashes"):
        so.export.to_onnx(hashed, rows)


def test_ordinary_categories_keep_their_names():
    jobs = [f"head of unit {chr(97 + i % 26) * (2 + i // 26)}" for i in range(40)]
    rows = pd.DataFrame({"job": np.resize(jobs, 6000), "shop": np.arange(6000) % 301})
    rows["shop"] = "shop " + rows.shop.astype(str)
    for model in (Linear(alpha=1.0), clone(NET)):
        found = model.fit(rows, np.arange(6000) % 3).categories_
        assert all(set(found[name]) == set(rows[name]) for name in rows)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        ["Oslo", "Rome", "01", "TRUE", "1.10", "2024-01-31", "\ud83d", None],
        ["aa", "Aa", "AA", "NA", "1", "1.0", "7"],
    ],
)
def test_hashes_match_what_the_values_match(values, exact):
    names, hashes = hash_values(values)
    plain, hashed = KnownValues("c", values, exact), HashedValues("c", names, exact, hashes)
    texts = [" OSLO", "aA", "AA ", "1", "7.0", "true", "1.1", "2024/1/31", "n/a", "new", 7, None]
    column = read_cells(np.array(values + texts, dtype=object), "c")
    assert_array_equal(hashed.find(column)[0], plain.find(column)[0])
    for value in (1, 7.0, 1.1, False):
        assert hashed.code(value, "number") == plain.code(value, "number")


def test_the_digest_is_part_of_the_stored_format():
    assert digest("Oslo") == "#" + blake2b(b"1Oslo", digest_size=8).hexdigest()
    assert digest(1.0) == digest(True) == "#" + blake2b(b"01", digest_size=8).hexdigest()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_models_of_release_0_4_decide_as_they_did_and_are_clean_when_stored_again():
    stored = lzma.decompress((Path(__file__).parent / "leaky_0.4.pickle.xz").read_bytes())
    for columns, model, reasons, confidence in pickle.loads(stored):
        assert MARK.encode() in model
        again = pickle.dumps(pickle.loads(model))
        assert MARK.encode() not in again
        found = so.explain_decisions(pickle.loads(again), NEW[columns])
        assert found["reason"].tolist() == reasons
        assert_allclose(found["confidence"], confidence, atol=1e-9)
