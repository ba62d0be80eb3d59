"""Copies of a row stay on one side of a wrapper's split, and count once."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import ConformalOrdinalClassifier
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned

from ..helpers import simulate

(X, y), (NEW, TRUTH) = simulate(600), simulate(3000, seed=1)
COPIES = np.random.default_rng(0).integers(600, size=3600)
# It knows each training row by heart.
FOREST = ExtraTreesClassifier(10, random_state=0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("cv", [0.25, 3, KFold(4, shuffle=True, random_state=0)])
def test_the_held_out_error_is_that_of_new_rows(cv, container):
    model = Tuned(FOREST, coverage=1, cv=cv, random_state=0).fit(container(X[COPIES]), y[COPIES])
    assert model.risk_ == pytest.approx(1 - model.score(container(NEW), TRUTH), abs=0.12)


def test_an_id_that_each_copy_has_got_does_not_hide_them():
    frame = (
        pd.DataFrame(X[COPIES])
        .assign(row=range(3600), key=[f"k{i}" for i in range(3600)])
        .rename(columns=str)
    )
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["0", "1", "2"])), FOREST)
    assert Tuned(pipeline, coverage=1, random_state=0).fit(frame, y[COPIES]).risk_ > 0.4


def test_a_frozen_model_counts_each_row_once_and_equal_rows_by_chance_all_count():
    frozen = FrozenEstimator(Linear().fit(NEW, TRUTH))
    model = ConformalOrdinalClassifier(frozen)
    assert len(model.fit(X[COPIES], y[COPIES]).conformity_scores_) == len(set(COPIES))
    assert len(model.fit(NEW.round(), TRUTH).conformity_scores_) == 3000


def test_a_frozen_model_that_is_given_codes_is_refused():
    words = np.array(["a", "b", "c", "d"])
    frozen = FrozenEstimator(Linear(order=words).fit(NEW, words[TRUTH]))
    with pytest.raises(ValueError, match="look like codes"):
        Tuned(frozen).fit(X, y)
