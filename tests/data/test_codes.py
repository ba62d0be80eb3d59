"""Labels that meta-estimators have replaced by codes."""

import warnings
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import (
    LinearOrdinalLogitClassifier,
    TunedRejectClassifier,
    predict_cumulative_proba,
    predict_interval,
    predict_mean,
)
from sklearn_ordinal._data.codes import order_codes
from sklearn_ordinal.exceptions import LabelWarning
from sklearn_ordinal.metrics import get_scorer, ranked_probability_score

from ..helpers import simulate

X, y = simulate()
STARS = [1, 2, 3, 4, 5]


def proba(model, labels):
    return cross_val_predict(model, X, labels, cv=KFold(3), method="predict_proba")


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.LabelOrderWarning")
def test_codes_are_ordered_exactly_when_every_reading_agrees():
    subsets = [s for size in range(2, 5) for s in combinations(range(5), size)]
    for levels in permutations("abcde"):
        for seen in subsets:
            readings = {
                tuple(sorted(seen, key=lambda code: levels.index(known[code])))
                for size in range(seen[-1] + 1, 6)
                for known in combinations("abcde", size)
            }
            try:
                found = order_codes(np.array(seen), np.array(levels))
            except ValueError:
                assert len(readings) > 1
            else:
                assert {tuple(code for code in found if code in seen)} == readings


@pytest.mark.parametrize("unused", STARS)
def test_a_level_that_nobody_chose(make_ordinal, unused):
    stars = np.delete(STARS, unused - 1)[y]
    assert_allclose(proba(make_ordinal(order=STARS), stars), proba(make_ordinal(), y))
    voting = VotingClassifier([("a", make_ordinal(order=STARS))], voting="soft").fit(X, stars)
    assert_allclose(voting.predict_proba(X), make_ordinal().fit(X, y).predict_proba(X))


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.parametrize("rare", [3, 5])
def test_a_fold_that_lacks_a_level(rare):
    stars = np.delete(STARS, rare - 1)[y]
    stars[0] = rare
    with warnings.catch_warnings(action="ignore", category=LabelWarning):
        found = proba(LinearOrdinalLogitClassifier(order=STARS), stars)
    assert_allclose(found, proba(LinearOrdinalLogitClassifier(), stars), atol=1e-7)


@pytest.mark.parametrize("cutpoints", ["flexible", [-2, 0, 1, 2]])
def test_labels_that_could_be_codes_are_kept_and_the_doubt_is_named(cutpoints):
    model = LinearOrdinalLogitClassifier(order=STARS, cutpoints=cutpoints)
    with pytest.warns(LabelWarning, match="read as labels of order.*codes.*leave order out"):
        assert model.fit(X, y + 1).classes_.tolist() == STARS


def test_descending_codes_without_the_top_one():
    model = LinearOrdinalLogitClassifier(order=STARS[::-1]).fit(X, y)
    assert model.order_.tolist() == [3, 2, 1, 0]
    with pytest.raises(ValueError, match="y holds codes"):
        model.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": ["awful", "poor", "fair", "good", "best"]}, "their order depends on which"),
        ({"order": STARS, "class_weight": {1: 5}}, "class_weight cannot be applied"),
        ({"order": STARS, "cutpoints": [0, 1, 2, 3]}, "Fixed cutpoints cannot be applied"),
    ],
)
def test_readings_that_differ_are_refused(make_ordinal, options, message):
    with pytest.raises(ValueError, match=message):
        make_ordinal(**options).fit(X, y)


METAS = {
    "voting": lambda model: VotingClassifier([("a", make_pipeline(model))], voting="soft"),
    "stacking": lambda model: StackingClassifier([("a", model)], cv=2),
    "bagging": lambda model: BaggingClassifier(model, 2, random_state=0),
    "calibration": lambda model: CalibratedClassifierCV(model, cv=2, ensemble=False),
}
ORDERS = [list(each) for each in permutations("abc")]
THREE = y.clip(max=2)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("signal", [0, 1])
def test_codes_are_scikit_learns_whatever_the_rows_say(order, signal):
    rows = X if signal else np.random.default_rng(1).normal(size=X.shape)
    model, words = LinearOrdinalLogitClassifier(order=order), np.take(order, THREE)
    found = cross_val_predict(model, rows, words, cv=KFold(2), method="predict_proba")
    assert_allclose(found[:150], model.fit(rows[150:], words[150:]).predict_proba(rows[:150]))


@pytest.mark.parametrize("meta", METAS)
@pytest.mark.parametrize("order", [["small", "medium", "large"], ["low", "mid", "high"]])
def test_scorers_find_the_order_inside_meta_estimators(meta, order):
    words = np.take(order, THREE)
    model = METAS[meta](LinearOrdinalLogitClassifier(order=order)).fit(X, words)
    expected = ranked_probability_score(words, model.predict_proba(X), order=order)
    assert get_scorer("neg_rps")(model, X, words) == -expected
    assert expected < 0.16


def test_scorers_find_the_order_of_a_frozen_member_and_refuse_two():
    words = np.take(order := ["low", "mid", "high"], THREE)
    ours = LinearOrdinalLogitClassifier().fit(X, pd.Categorical(words, order, ordered=True))
    calibrated = CalibratedClassifierCV(FrozenEstimator(ours)).fit(X, words)
    assert get_scorer("c_index")(calibrated, X, words) > 0.75
    with pytest.raises(ValueError, match="dtype of y gives the order"):
        get_scorer("qwk")(ours, X, pd.Categorical(words, sorted(order), ordered=True))
    members = [(each[0], LinearOrdinalLogitClassifier(order=each)) for each in (order, order[::-1])]
    with pytest.raises(ValueError, match="but another has"):
        get_scorer("qwk")(VotingClassifier(members).fit(X, words), X, words)


def test_ranks_beside_words_give_no_reversed_sign(make_ordinal):
    model = make_ordinal(order=["small", "medium", "large"]).fit(X, THREE)
    assert not hasattr(model, "coef_")
    assert not hasattr(model, "cutpoints_")
    for name in ("latent", "mean", "cumulative_proba", "interval"):
        with pytest.raises(ValueError, match="which end of the order is high"):
            getattr(model, f"predict_{name}")(X)
    with pytest.raises(ValueError, match="which end of the order is high"):
        model.set_params(link="cloglog").fit(X, THREE)
    assert make_ordinal(order=list("abc")).fit(X, THREE).predict_latent(X).shape == (300,)


@pytest.mark.parametrize("function", [predict_mean, predict_cumulative_proba, predict_interval])
def test_ranks_beside_words_give_no_reversed_sign_through_a_wrapper(function):
    inner = LinearOrdinalLogitClassifier(order=["small", "medium", "large"])
    with pytest.raises(ValueError, match="which end of the order is high"):
        function(TunedRejectClassifier(inner, coverage=0.5, cv=2).fit(X, THREE), X)
