"""Every parameter that names columns takes the same forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer

import sklearn_ordinal as so
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal._data.columns import find_columns
from sklearn_ordinal._data.features import Features
from sklearn_ordinal._selective.wrapping.schema import used_columns

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=600), "g": rng.integers(4, size=600)})
y = np.digitize(X.x + X.g % 2 + rng.logistic(size=600), [-1, 1])

USES = {
    "categorical_features": lambda g: Linear(categorical_features=g).fit(X, y).coef_,
    "nominal_features": lambda g: Linear(nominal_features=g).fit(X, y).predict_proba(X),
    "scale_features": lambda g: Linear(scale_features=g).fit(X, y).predict_proba(X),
    "by": lambda g: so.TunedRejectClassifier(Linear(), by=g, random_state=0).fit(X, y).threshold_,
    "random_intercepts": lambda g: so.MixedOrdinalClassifier(random_intercepts=g).fit(X, y).coef_,
    "features": lambda g: so.inference.marginal_effects(Linear().fit(X, y), X, features=g)[
        "estimate"
    ],
}


@pytest.mark.parametrize("parameter", USES)
def test_a_name_a_position_a_list_and_a_mask_agree(parameter):
    expected = USES[parameter](["g"])
    for given in ("g", 1, -1, np.int64(1), [1], X.columns[1:], [False, True], X.dtypes == "int64"):
        assert_allclose(USES[parameter](given), expected)


@pytest.mark.parametrize("parameter", USES)
@pytest.mark.parametrize("given", ["h", 2, True, [True], ["g", None]])
def test_anything_else_is_refused_with_the_names(parameter, given):
    with pytest.raises(ValueError, match=rf"{parameter} must be .* names are \['x', 'g'\]"):
        USES[parameter](given)


def test_monotone_signs_go_by_position_too():
    by_name, by_position = (Linear(monotonic_cst={key: -1}).fit(X, y) for key in ("x", 0))
    assert by_name.coef_[0] == by_position.coef_[0] == 0


@pytest.mark.parametrize(
    ("index", "names", "expected"),
    [
        (["c", "a", "b"], ["a", "b", "c"], [2]),
        ([2, 0, 1], None, [2]),
        ([2, 0, 1], ["2", "0", "1"], [0]),
        ([0, 1, 2], ["2", "0", "1"], [0]),
        ([7, 8, 9], None, [0]),
        (["c", "a", "b"], None, [0]),
        (["a", "a", "b"], ["a", "a", "b"], [0]),
    ],
)
def test_a_mask_that_is_labelled_by_the_columns_is_read_by_its_labels(index, names, expected):
    mask = pd.Series([True, False, False], index=index)
    assert find_columns("nominal_features", mask, 3, names) == expected


def test_a_column_transformers_mask_stays_positional():
    mask = pd.Series([True, False], index=["g", "x"])
    reader = make_column_transformer(("passthrough", mask)).fit(X)
    assert reader.transform(X)[:, 0].tolist() == X.x.tolist()
    assert used_columns(Features(X), reader) == [0]
