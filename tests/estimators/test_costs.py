"""Decisions of least expected cost."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import (
    LinearOrdinalLogitClassifier,
    MultipleImputationClassifier,
    TunedRejectClassifier,
    predict_with_reject,
)
from sklearn_ordinal.exceptions import LabelWarning

from ..helpers import simulate

X, y = simulate()
WORDS = ["poor", "fair", "good", "best"]
NAMES = np.array(WORDS)[y]
# Rating too low costs three times as much as rating too high.
SHORTFALL = np.subtract.outer(np.arange(4), np.arange(4))
COSTS = np.where(SHORTFALL > 0, 3 * SHORTFALL, -SHORTFALL)
FRAME = pd.DataFrame(COSTS, WORDS, WORDS)


def test_costs_set_after_fitting_choose_the_cheapest_label(make):
    model = make().fit(X, y)
    proba, before = model.predict_proba(X), model.predict(X)
    model.set_params(costs=COSTS, confidence="cost")
    labels, expected = model.predict(X), proba @ COSTS
    assert_array_equal(labels, expected.argmin(axis=1))
    assert labels.mean() > before.mean()
    assert_allclose(model.predict_confidence(X), 1 - expected.min(axis=1) / 9)
    model.set_params(confidence="probability")
    assert_allclose(model.predict_confidence(X), proba[np.arange(300), labels])


def test_a_right_model_reaches_the_least_possible_cost():
    rows, truth = simulate(20_000)
    cdf = expit(np.array([-1.5, 0, 1.5]) - (rows @ [1.5, -1, 0.5])[:, None])
    # With these costs the best decision is the upper quartile.
    best = COSTS[truth, (cdf < 0.75).sum(axis=1)].mean()
    model = LinearOrdinalLogitClassifier(costs=COSTS).fit(rows, truth)
    assert COSTS[truth, model.predict(rows)].mean() == pytest.approx(best, rel=0.005)


@pytest.mark.parametrize("costs", [COSTS, FRAME, FRAME.iloc[::-1, [1, 3, 0, 2]]])
def test_arrays_follow_the_order_and_frames_their_labels(make_ordinal, costs):
    expected = np.array(WORDS)[make_ordinal(costs=COSTS).fit(X, y).predict(X)]
    model = make_ordinal(order=WORDS, costs=costs)
    assert_array_equal(model.fit(X, NAMES).predict(X), expected)
    assert_array_equal(VotingClassifier([("a", model)]).fit(X, NAMES).predict(X), expected)


def test_unordered_labels_follow_classes(make_abstaining):
    model = make_abstaining(costs=FRAME).fit(X, NAMES)
    table = FRAME.loc[model.classes_, model.classes_].to_numpy()
    expected = model.classes_[(model.predict_proba(X) @ table).argmin(axis=1)]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.set_params(costs=table).predict(X), expected)


def test_a_level_that_never_occurs_can_be_the_cheapest():
    squares = np.subtract.outer(np.arange(3), np.arange(3)) ** 2
    with pytest.warns(LabelWarning, match="never occur"):
        model = LinearOrdinalLogitClassifier(order=range(3), costs=squares).fit(X, y // 2 * 2)
    assert_array_equal(model.predict(X), (model.predict_proba(X) @ np.arange(3)).round())


def test_costs_inside_a_search_inside_a_wrapper():
    inner = make_pipeline(StandardScaler(), LinearOrdinalLogitClassifier(costs=COSTS))
    search = GridSearchCV(inner, {"linearordinallogitclassifier__confidence": ["cost"]}, cv=2)
    model = TunedRejectClassifier(search, coverage=0.5, random_state=0).fit(X, y)
    labels, rejected = predict_with_reject(model, X)
    expected = model.predict_proba(X) @ COSTS
    assert_array_equal(labels, expected.argmin(axis=1))
    assert expected.min(axis=1)[~rejected].max() < expected.min(axis=1)[rejected].min()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"confidence": "cost"}, "needs costs"), ({"costs": COSTS[:3, :3]}, "there are 4 labels")],
)
def test_wrong_costs_fail_in_fit(make, options, message):
    with pytest.raises(ValueError, match=message):
        make(**options).fit(X, y)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: MultipleImputationClassifier(model, random_state=0),
        lambda model: TunedRejectClassifier(model, cv=3, random_state=0),
        lambda model: TunedRejectClassifier(
            LinearOrdinalLogitClassifier(), costs=model.costs, random_state=0
        ),
    ],
    ids=["imputed", "cross-fitted", "on a wrapper"],
)
def test_a_review_is_weighed_against_costs_at_any_depth(wrap):
    # If an error cost 1, no review at this price would pay.
    inner = wrap(LinearOrdinalLogitClassifier(costs=100 * COSTS))
    assert TunedRejectClassifier(inner, review_cost=2, random_state=0).fit(X, y).coverage_ < 0.5
