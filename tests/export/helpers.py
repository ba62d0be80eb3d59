"""A raw table, and the comparison of an export with its model."""

from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_ordinal import export, predict_confidence, predict_with_reject
from sklearn_ordinal._selective.wrapping.nested import final_estimator

from . import oldest

LEVELS = ["low", "mid", "high"]


@cache
def _table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(40, 10, n_rows),
            "net income": rng.lognormal(10, 1, n_rows).astype(np.float32),
            "visits": rng.integers(5, size=n_rows),
            "member": rng.random(n_rows) < 0.4,
            "town": rng.choice(np.array(["Oslo", "Zürich", "Rome", None], object), n_rows),
            "size": pd.Categorical(rng.choice([1, 2.5, 4, np.nan], n_rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.random(n_rows) * 900, "D"),
        }
    )
    latent = (X.age - 40) / 5 + 2 * (X.town == "Oslo") - X.member + X["size"].isna()
    y = np.digitize(latent + rng.logistic(size=n_rows), [-1, 1.5])
    return X, np.array(LEVELS)[y]


def raw_table(n_rows=400, seed=0):
    X, y = _table(n_rows, seed)
    return X.copy(), y.copy()


def session_of(exported):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def run(exported, X):
    """Return the outputs, which must be the same row by row, and in the oldest onnxruntime."""
    session, inputs = session_of(exported), export.onnx_inputs(exported, X)
    parts = slice(None), slice(1), slice(-1, None), slice(0)
    batches = [{name: rows[part] for name, rows in inputs.items()} for part in parts]
    found = [session.run(None, batch) for batch in batches]
    for results in [found, *oldest.run(exported, batches)]:
        for part, (label, proba, _, rejected) in zip(parts, results, strict=True):
            assert_array_equal(label[~rejected], found[0][0][part][~rejected])
            assert_allclose(proba, found[0][1][part], rtol=0, atol=1e-5)
            assert_array_equal(rejected, found[0][3][part])
    return found[0]


def assert_same(model, X, new, tolerance=None):
    """Export on X, and compare on other rows than those that the export checked itself on."""
    # A net takes its cosines in float32, whose last bit differs between libraries.
    tolerance = tolerance or (1e-6 if hasattr(final_estimator(model), "history_") else 1e-9)
    exported = export.to_onnx(model, X)
    label, proba, confidence, rejected = run(exported, new)
    assert_allclose(proba, model.predict_proba(new), rtol=0, atol=tolerance)
    assert_allclose(confidence, predict_confidence(model, new), rtol=0, atol=tolerance)
    assert_array_equal(label, model.predict(new))
    assert_array_equal(rejected, predict_with_reject(model, new).rejected)
    return exported, rejected
