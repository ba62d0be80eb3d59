"""Labels that meta-estimators have replaced by codes."""

import warnings
from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import KFold, cross_val_predict

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal._data.codes import order_codes
from sklearn_ordinal.exceptions import LabelWarning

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
    with pytest.raises(ValueError, match="codes that can be read either way"):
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
