"""The C-index."""

import numpy as np
import pytest
from scipy.stats import somersd
from sklearn.metrics import roc_auc_score

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal.metrics import concordance_index, get_scorer

from ..helpers import simulate

WORDS = ["poor", "fair", "good", "best"]


@pytest.mark.parametrize("n_levels", [2, 3, 11, 200])
def test_it_equals_a_count_of_all_pairs(n_levels):
    rng = np.random.default_rng(n_levels)
    y, weights = 3 * rng.integers(n_levels, size=300), rng.integers(4, size=300) / 3
    score = (y / n_levels + rng.normal(size=300)).round(1)
    pairs = np.outer(weights, weights) * (y[:, None] > y)
    expected = np.average((1 + np.sign(score[:, None] - score)) / 2, weights=pairs)
    assert concordance_index(y, score, sample_weight=weights) == pytest.approx(expected)


def test_it_agrees_with_somers_d_and_the_roc_curve():
    X, y = simulate()
    score = X[:, 0].round(1)
    assert 2 * concordance_index(y, score) - 1 == pytest.approx(somersd(y, score).statistic)
    assert concordance_index(y > 1, score) == pytest.approx(roc_auc_score(y > 1, score))
    assert concordance_index([1, 1], [0, 1]) == 0.5


def test_words_need_an_order_which_the_scorer_finds():
    X, y = simulate()
    labels = np.array(WORDS)[y]
    model = LinearOrdinalLogitClassifier(order=WORDS).fit(X.round(), labels)
    expected = concordance_index(y, model.predict_latent(X.round()).round(9))
    assert get_scorer("c_index")(model, X.round(), labels) == pytest.approx(expected)
    with pytest.raises(ValueError, match="Pass order"):
        concordance_index(["low", "high"], [0, 1])
