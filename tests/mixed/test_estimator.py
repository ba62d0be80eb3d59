"""The mixed estimator among scikit-learn's tools and the package's own."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_ordinal import (
    ConformalOrdinalClassifier,
    MixedOrdinalClassifier,
    TunedRejectClassifier,
    predict_with_reject,
)
from sklearn_ordinal.metrics import get_scorer

from .data import estimates, fit, simulate, wine

X, y = simulate()
MODEL = fit(X, y)


# The checks' last column seldom repeats a value, and their string labels have no order.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([MixedOrdinalClassifier(random_intercepts=-1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("value", ["nonsense", -3.5, np.nan])
def test_every_wrong_parameter_is_named_with_its_value(value):
    for name in MODEL.get_params():
        with pytest.raises(ValueError, match=rf"(?s){name} must .*; got {value!r}"):
            clone(MODEL).set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize("groups", [None, [], [()], True, 3, ["g0", "judge"], [("g0", None)]])
def test_groupings_must_name_columns(groups):
    with pytest.raises(ValueError, match=r"random_intercepts must .* names are \['x', 'z', 'g0'\]"):
        fit(X, y, groups)


def test_groupings_that_cannot_be_fitted_are_refused():
    with pytest.raises(ValueError, match="lists a grouping twice"):
        fit(X, y, ["g0", 2])
    with pytest.raises(ValueError, match="n_quadrature=5 needs a single grouping"):
        fit(X, y, ["g0", "z"], n_quadrature=5)
    with pytest.raises(ValueError, match="X has no column names; in a Pipeline, set_output"):
        fit(X.to_numpy(), y)


TEXT = X.assign(g0="judge " + X.g0.astype(str))
CONTAINERS = {
    "text": TEXT,
    "category": TEXT.assign(g0=pd.Categorical(TEXT.g0, ["absent", *TEXT.g0.unique()])),
    "large integers": X.assign(g0=X.g0 + 2**62),
    "dates": X.assign(g0=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.g0, "D")),
    "polars": pl.from_pandas(TEXT),
    "polars categorical": pl.from_pandas(TEXT).cast({"g0": pl.Categorical}),
    "arrow": pa.Table.from_pandas(TEXT),
    "array": X.to_numpy(),
    "objects": TEXT.to_numpy(),
    "sparse": sparse.csr_array(X.to_numpy()),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_container_and_the_groups_type_do_not_matter(name):
    model = fit(CONTAINERS[name], y, -1)
    assert_allclose(estimates(model), estimates(MODEL), atol=1e-6)
    assert_allclose(model.predict_proba(CONTAINERS[name]), MODEL.predict_proba(X), atol=1e-6)


def test_categories_get_coefficients_and_groups_do_not():
    frame, labels = wine()
    model = fit(frame, labels, "judge")
    assert model.coef_names_.tolist() == ["temp[warm]", "contact[yes]"]
    assert model.n_features_in_ == 3
    coded = frame.assign(temp=np.where(frame.temp == "warm", 7, 2))
    listed = fit(coded, labels, "judge", categorical_features=["temp", "judge"])
    assert_allclose(estimates(listed), estimates(model))


def test_a_row_is_predicted_alike_whatever_rows_come_with_it():
    new = X[:6].assign(g0=[0, 1, 99, 2, 98, 3])
    alone = np.vstack([MODEL.predict_proba(new[i : i + 1]) for i in range(6)])
    assert_allclose(MODEL.predict_proba(new), alone, rtol=1e-12)
    assert_allclose(MODEL.predict_proba(X.astype({"g0": str})), MODEL.predict_proba(X))


def test_unknown_groups_are_rejected_more_often():
    rows, labels = simulate(sd=(2.0,))
    model = fit(rows, labels)
    known, unknown = (model.predict_with_reject(r).rejected for r in (rows, rows.assign(g0=-1)))
    assert unknown.mean() > known.mean() + 0.1
    assert_array_equal(known, model.predict_proba(rows).max(axis=1) < 0.5)


def test_costs_choose_the_label():
    costs, new = np.triu(np.ones((4, 4)), 1) + 5 * np.tril(np.ones((4, 4)), -1), X.copy()
    new.loc[::2, "g0"] = -1
    model = fit(X, y, costs=costs, confidence="cost")
    expected = model.predict_proba(new) @ costs
    assert_array_equal(model.predict(new), expected.argmin(axis=1))
    assert_allclose(model.predict_confidence(new), 1 - expected.min(axis=1) / 5)


def test_a_pickle_holds_plain_data_and_no_rows():
    stored = pickle.dumps(MODEL)
    assert b"sklearn_ordinal._" not in stored
    again = pickle.loads(stored)
    assert again.random_effects_ == MODEL.random_effects_
    assert_array_equal(again.predict_proba(X), MODEL.predict_proba(X))
    assert len(pickle.dumps(fit(*simulate(3000)))) < 1.05 * len(stored)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = fit(X, y)
    with pytest.raises(ValueError, match="missing values"):
        model.fit(X.assign(x=np.nan, more=1), y)
    assert_array_equal(model.predict_proba(X), MODEL.predict_proba(X))


def test_an_unfinished_fit_warns_and_has_no_errors():
    with pytest.warns(ConvergenceWarning, match=r"Raise max_iter \(now 2\)"):
        model = fit(X, y, max_iter=2)
    assert not model.converged_
    assert np.isnan(model.standard_errors_).all()


def test_a_grouped_search_over_a_pipeline():
    scale = make_column_transformer(
        (StandardScaler(), ["x", "z"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale, clone(MODEL)).set_output(transform="pandas")
    search = GridSearchCV(
        pipeline,
        {"mixedordinalclassifier__alpha": [0, 10]},
        scoring=get_scorer("neg_rps"),
        cv=GroupKFold(3),
    ).fit(TEXT, y, groups=X.g0)
    assert search.best_params_ == {"mixedordinalclassifier__alpha": 0}
    assert_allclose(search.predict_proba(TEXT), MODEL.predict_proba(X), atol=1e-6)


def test_labels_that_a_meta_estimator_recodes_keep_their_order():
    words, folds = ["low", "mid", "high", "top"], {"cv": GroupKFold(2), "groups": X.g0}
    expected = cross_val_predict(MODEL, X, y, method="predict_proba", **folds)
    named = clone(MODEL).set_params(order=words)
    found = cross_val_predict(named, X, np.array(words)[y], method="predict_proba", **folds)
    assert_allclose(found, expected[:, np.argsort(words)], atol=1e-6)


def test_both_wrappers_keep_their_promise_on_new_rows_of_the_same_groups():
    rows, labels = simulate(6000, (60,), (2.0,))
    rows["g0"] = "judge " + rows.g0.astype(str)
    train, new, truth = (rows[:3000], labels[:3000]), rows[3000:], labels[3000:]
    tuned = TunedRejectClassifier(clone(MODEL), max_risk=0.25, random_state=0).fit(*train)
    predicted, rejected = predict_with_reject(tuned, new)
    assert 0.1 < rejected.mean() < 0.9
    assert (predicted != truth)[~rejected].mean() < 0.25
    conformal = ConformalOrdinalClassifier(clone(MODEL), random_state=0).fit(*train)
    low, high = conformal.predict_interval(new).T
    assert 0.87 < ((low <= truth) & (truth <= high)).mean() < 0.97
