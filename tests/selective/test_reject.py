import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from sklearn_ordinal import (
    Decisions,
    LinearOrdinalLogitClassifier,
    predict_confidence,
    predict_with_reject,
)

from ..helpers import simulate

X, y = simulate()


@pytest.mark.parametrize(
    ("labels", "value", "kind"),
    [
        (["no", "yes"], "ask a person", "U"),
        (["no", "yes"], -1, "O"),
        ([True, False], -1, "O"),
        ([1, 2], True, "O"),
        ([1, 2], "review", "O"),
        ([1, 2], None, "O"),
        ([1, 2], 0.5, "f"),
        (np.array([1, 2], dtype=np.uint8), -1, "i"),
        ([2**60 + 1, 2], 0.5, "O"),
    ],
)
def test_filled_keeps_labels_and_marker(labels, value, kind):
    filled = Decisions(np.array(labels), np.array([False, True])).filled(value)
    assert filled.dtype.kind == kind
    assert filled.tolist() == [labels[0], value]


def test_reaching_through_any_nesting():
    inner = make_pipeline(
        FunctionTransformer(np.tanh),
        LinearOrdinalLogitClassifier(confidence="distance", threshold=0.8),
    )
    search = GridSearchCV(
        Pipeline([("skip", "passthrough"), ("inner", inner)]), {"skip": [None]}, cv=2
    )
    model = make_pipeline(FrozenEstimator(make_pipeline(StandardScaler(), search).fit(X, y)))
    Z = np.tanh(StandardScaler().fit_transform(X))
    expected = LinearOrdinalLogitClassifier(confidence="distance").fit(Z, y).predict_confidence(Z)
    assert_allclose(predict_confidence(model, X), expected)
    assert_array_equal(predict_with_reject(model, X).rejected, expected < 0.8)
    assert_array_equal(predict_with_reject(model, X, 0.7).rejected, expected < 0.7)


def test_a_foreign_classifier():
    model = LogisticRegression().fit(X, y)
    assert_array_equal(
        predict_with_reject(model, X).rejected, model.predict_proba(X).max(axis=1) < 0.5
    )
    with pytest.raises(TypeError, match="CalibratedClassifierCV"):
        predict_confidence(LinearSVC().fit(X, y), X)
    with pytest.raises(NotFittedError):
        predict_confidence(make_pipeline(StandardScaler(), LogisticRegression()), X)
    with pytest.raises(ValueError, match="refit=True"):
        predict_confidence(GridSearchCV(model, {}, refit=False).fit(X, y), X)
