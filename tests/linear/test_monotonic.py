"""Monotonic constraints on the linear ordinal model."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LinearOrdinalLogitClassifier as Model
from sklearn_ordinal import TunedRejectClassifier
from sklearn_ordinal.exceptions import CrossingWarning

from ..helpers import LINKS, simulate
from .test_cumulative_fit import mean_loss, parameters

SIGNS = np.array([1, 1, -1, -1, 1, 0])


def correlated(n_rows=300):
    X, y = simulate(n_rows, 6)
    return X + 0.8 * X[:, [1]], y


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.02, 0.7)])
def test_the_fit_is_the_constrained_optimum(alpha, l1_ratio, solver):
    X, y = correlated()
    X, signs = X[:, :5], SIGNS[:5]

    def value(x):
        l1, l2 = signs @ x[3:], x[3:] @ x[3:] / 2
        return mean_loss(x, X, y) + alpha * (l1_ratio * l1 + (1 - l1_ratio) * l2)

    bounds = [(None, None)] * 3 + [(0, None) if sign > 0 else (None, 0) for sign in signs]
    start = np.r_[-1, 0, 1, np.zeros(5)]
    expected = optimize.minimize(value, start, method="SLSQP", bounds=bounds, tol=1e-13).x
    model = Model(monotonic_cst=signs, alpha=alpha, l1_ratio=l1_ratio, solver=solver).fit(X, y)
    assert_allclose(parameters(model), expected, atol=1e-4)
    assert_array_equal(model._model.on_bound, np.abs(expected) < 1e-8)
    assert 0 < model._model.on_bound.sum() < 5


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_the_other_estimates_are_as_without_the_columns_on_a_bound(n_rows):
    X, y = correlated(n_rows)
    model = Model(monotonic_cst=SIGNS).fit(X, y)
    kept = model.coef_ != 0
    without = Model().fit(X[:, kept], y)
    assert_allclose(model.coef_[kept], without.coef_, atol=1e-6)
    assert_allclose(model.standard_errors_[kept], without.standard_errors_, rtol=1e-3)
    assert np.isnan(model.standard_errors_[~kept]).all()


@pytest.mark.parametrize("roles", [{}, {"nominal_features": [0, 1], "scale_features": [5]}])
@pytest.mark.parametrize("link", LINKS)
def test_no_cumulative_probability_moves_the_wrong_way(link, roles):
    X, y = correlated()
    model = Model(link=link, monotonic_cst=SIGNS, **roles).fit(X, y)
    rows = X * np.geomspace(1, 100, len(X))[:, None]
    with warnings.catch_warnings(action="ignore", category=CrossingWarning):
        before = model.predict_cumulative_proba(rows)
        for step in np.diag(SIGNS)[:5]:
            for size in (0.01, 3, 1e6):
                assert (model.predict_cumulative_proba(rows + size * step) <= before + 1e-15).all()


def test_an_aliased_column_may_take_the_effect_that_another_must_not():
    X, y = simulate()
    free = Model().fit(X, y)
    model = Model(monotonic_cst=[1, 1, 1, -1, 1]).fit(np.c_[X, X[:, 1], X[:, 0]], y)
    assert model.log_likelihood_ == pytest.approx(free.log_likelihood_)
    assert_allclose(model.coef_[[2, 3]], free.coef_[[2, 1]], rtol=1e-6)
    assert np.isfinite(model.standard_errors_).sum() == 3


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_a_bound_prevents_separation(solver):
    X, y = simulate()
    X[:, 2] = np.isin(np.arange(len(y)), np.flatnonzero(y == 3)[:4])
    assert Model(monotonic_cst=[0, 0, -1], solver=solver).fit(X, y).coef_[2] == 0


def test_on_dask_from_a_warm_start_and_inside_other_estimators():
    X, y = correlated()
    expected = Model(monotonic_cst=SIGNS).fit(X, y)
    lazy = Model(monotonic_cst=SIGNS).fit(da.from_array(X, (150, 6)), da.from_array(y, 150))
    assert_allclose(lazy.coef_, expected.coef_, atol=1e-7)
    warm = Model(warm_start=True).fit(X, y).set_params(monotonic_cst=SIGNS).fit(X, y)
    assert_allclose(warm.coef_, expected.coef_, atol=1e-7)

    frame = pd.DataFrame(X, columns=list("abcdef"))
    scaler = StandardScaler().set_output(transform="pandas")
    steps = make_pipeline(scaler, Model(monotonic_cst={"b": 1}))
    search = GridSearchCV(steps, {"linearordinallogitclassifier__alpha": [0, 0.01]}, cv=2)
    tuned = TunedRejectClassifier(search, coverage=0.8, random_state=0).fit(frame, y)
    assert tuned.estimator_.best_estimator_[-1].coef_[1] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale_features": ["b"]}, r"\['b'\], which are also scale_features"),
        ({"nominal_features": ["b"], "cutpoints": "symmetric"}, r"\['b'\].*'flexible'"),
    ],
)
def test_what_cannot_be_monotone_is_refused(settings, message):
    X, y = simulate()
    with pytest.raises(ValueError, match=message):
        Model(monotonic_cst={"b": 1}, **settings).fit(pd.DataFrame(X, columns=list("abc")), y)
