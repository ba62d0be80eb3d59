"""Predictions in the labels' own units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import MixedOrdinalClassifier, TunedRejectClassifier, predict_mean

from ..helpers import simulate

X, y = simulate()
WORDS = ["poor", "fair", "good", "best"]


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        ([0, 2.5, 5, 100], [0, 2.5, 5, 100]),
        ([4, 3, 2, 1], [4, 3, 2, 1]),
        (["1", "2", "10", "20"], [1, 2, 10, 20]),
        (WORDS, [0, 1, 2, 3]),
    ],
)
def test_the_mean_is_of_numbers_or_else_of_ranks(make_ordinal, levels, values):
    model = make_ordinal(order=levels).fit(X, np.array(levels)[y])
    expected = model.predict_proba(X) @ np.array(values)[np.argsort(levels)]
    assert_allclose(model.predict_mean(X), expected, atol=1e-6)


def test_the_mean_of_a_mixed_model_with_an_empty_level():
    rows = np.column_stack([X, np.arange(len(y)) % 9])
    model = MixedOrdinalClassifier(random_intercepts=[3], order=["none", *WORDS])
    with pytest.warns(UserWarning, match="never occur"):
        model.fit(rows, np.array(WORDS)[y])
    expected = model.predict_proba(rows) @ np.argsort(model.order_)
    assert_allclose(model.predict_mean(rows), expected)


@pytest.mark.parametrize("cv", [None, 3])
def test_the_mean_through_a_pipeline_and_a_wrapper(cv):
    inner = make_pipeline(StandardScaler(), Linear(order=WORDS))
    options = {} if cv is None else {"cv": cv}
    model = TunedRejectClassifier(inner, coverage=0.5, random_state=0, **options)
    model.fit(X, np.array(WORDS)[y])
    assert_allclose(predict_mean(model, X), model.predict_proba(X) @ np.argsort(WORDS))


def test_the_mean_rank_needs_the_direction():
    with pytest.raises(ValueError, match="which end of the order is high"):
        Linear().fit(X, np.where(y > 1, "high", "low")).predict_mean(X)
