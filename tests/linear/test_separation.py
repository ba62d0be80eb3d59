from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_ordinal import LinearOrdinalLogitClassifier, SeparationWarning

from ..helpers import LINKS, simulate


def with_flag(n_rows=300):
    """Return a table whose column 'flag' marks a few rows, all of the top label."""
    X, y = simulate(n_rows)
    X = pd.DataFrame(X, columns=["a", "b", "c"]).assign(flag=0.0)
    X.loc[np.flatnonzero(y == 3)[:4], "flag"] = 1
    return X, y


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_quasi_separation_names_the_column(make_linear, n_rows):
    X, y = with_flag(n_rows)
    with pytest.warns(SeparationWarning, match=r"\['flag'\].*0.0001.*alpha"):
        model = make_linear(alpha=0).fit(X, y)
    assert model.converged_
    assert model.predict_proba(X[X.flag == 1])[:, 3].min() > 0.9


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize("link", LINKS)
def test_the_other_columns_are_fitted_as_without_the_separated_rows(link, solver):
    X, y = with_flag()
    with pytest.warns(SeparationWarning, match="flag"):
        model = LinearOrdinalLogitClassifier(link=link, solver=solver).fit(X, y)
    rest = LinearOrdinalLogitClassifier(link=link).fit(X[X.flag == 0], y[X.flag == 0])
    assert_allclose(model.coef_[:3], rest.coef_[:3], rtol=0.02)


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize("link", LINKS)
def test_separation_by_a_combination_of_columns(link, solver):
    X, y = with_flag()
    X["flag"] += X["a"]
    with pytest.warns(SeparationWarning, match="'flag'"):
        LinearOrdinalLogitClassifier(link=link, solver=solver).fit(X, y)


@pytest.mark.parametrize("spoilt", [False, True])
def test_lbfgs_sees_three_separated_rows_among_strong_effects(spoilt):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 30)) + rng.normal(size=(20_000, 1))
    latent = X @ rng.normal(size=30)
    y = np.digitize(6 * latent / latent.std() + rng.logistic(size=len(X)), [-1, 1])
    X[:, 0] = X[:, 1] + X[:, 2]
    X[np.flatnonzero(y == 2)[:3], 0] += 1
    X[np.flatnonzero(y == 1)[0], 0] += spoilt  # one row of a middle label ends the separation
    with (
        nullcontext()
        if spoilt
        else pytest.warns(SeparationWarning, match=r"\[[012], [012], [012]\]")
    ):
        assert LinearOrdinalLogitClassifier(solver="lbfgs").fit(X, y).converged_


@pytest.mark.parametrize("n_rows", [30, 2000])
def test_perfect_separation(make_linear, n_rows):
    X, _ = simulate(n_rows)
    y = np.digitize(X[:, 1], [-0.5, 0.5])
    with pytest.warns(SeparationWarning, match=r"columns \[1"):
        model = make_linear(alpha=0).fit(X, y)
    assert np.abs(model.coef_).max() < 100
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("n_features", [40, 1500])
def test_more_features_than_rows(make_linear, n_features):
    X, y = simulate(30, n_features)
    with pytest.warns(SeparationWarning, match="features and only 30 rows"):
        assert make_linear(alpha=0).fit(sparse.csr_array(X), y).score(X, y) == 1


def test_a_penalty_needs_no_warning(make_linear):
    X, y = with_flag()
    assert make_linear(alpha=1e-3).fit(X, y).converged_


def test_strong_but_finite_effects_raise_no_alarm(make_linear):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.digitize(30 * X[:, 0] + rng.logistic(size=2000), [-10, 10])
    assert make_linear(alpha=0).fit(X, y).score(X, y) > 0.95


def test_no_convergence(make_linear):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not make_linear(max_iter=1).fit(*simulate()).converged_


# Unpenalised, the gambler's 3,300 parameters are slow to settle, and it says so.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_wide_fits_tell_separation_from_its_absence(make_linear):
    rng = np.random.default_rng(0)
    X = sparse.random_array((12_000, 1100), density=0.02, format="lil", random_state=rng)
    y = rng.integers(2, size=12_000)
    make_linear(alpha=0, max_iter=150).fit(X, y)
    X[:, 7] = (y * (rng.random(12_000) < 0.01))[:, None]
    with pytest.warns(SeparationWarning, match=r"\[7\]"):
        make_linear(alpha=0, max_iter=150).fit(X, y)
