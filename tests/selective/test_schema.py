"""A wrapper notices a frame that has changed since the fit, whatever is inside it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import TunedRejectClassifier as Tuned

rng = np.random.default_rng(0)
X = pd.DataFrame({"vip": rng.integers(2, size=2000), "web": rng.integers(2, size=2000)})
X = X.assign(x=rng.normal(size=2000), branch=rng.choice(["01", "02"], 2000))
y = (3 * X.x * (1 - 0.8 * X.vip) + rng.logistic(size=2000) > 0).astype(int)


def picking(*encoded):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(("passthrough", ["x"]), (encoder, list(encoded)))
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize("wrapper", [Tuned, Conformal])
def test_a_model_that_reads_by_position_gets_no_other_order(wrapper):
    model = wrapper(LGBMClassifier(n_estimators=3, verbose=-1)).fit(X[["vip", "x"]], y)
    with pytest.raises(ValueError, match=r"columns \['x', 'vip'\].* in fit were \['vip', 'x'\]"):
        pickle.loads(pickle.dumps(model)).predict(X[["x", "vip"]])


def test_a_model_that_picks_by_name_takes_any_order_and_ignores_the_rest():
    model = Tuned(picking("vip"), by=0, coverage=0.5, random_state=0).fit(X, y)
    expected = model.predict_with_reject(X)
    for served in (X[["web", "vip", "x"]], X.assign(branch=1, more=0)):
        assert_array_equal(model.predict_with_reject(served), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_a_column_of_another_type_is_refused(frame):
    model = Tuned(picking("branch", "vip"), random_state=0).fit(frame(X), y)
    with pytest.raises(ValueError, match=r"'branch' had text values .* holds number .* dtype="):
        model.predict(frame(X.astype({"branch": int})))
    assert_array_equal(model.predict(frame(X.astype({"vip": bool}))), model.predict(frame(X)))


def test_segments_match_by_what_they_spell():
    model = Tuned(picking("vip"), by=["branch", "vip"], random_state=0).fit(X, y)
    served = X.astype({"branch": int})
    assert_array_equal(model.predict_with_reject(served), model.predict_with_reject(X))
    with pytest.raises(ValueError, match=r"'branch' had text values .* \[7\] match no"):
        model.predict_with_reject(served.assign(branch=7))
    assert model.predict_with_reject(X.assign(branch="07")).rejected.all()
