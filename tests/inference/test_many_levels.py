"""Inference with a level for nearly every row, where the cutpoints' Hessian is kept as a band."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_ordinal import LinearOrdinalLogitClassifier as Model
from sklearn_ordinal._linear import general
from sklearn_ordinal.inference import brant_test, nominal_test, robust_covariance, scale_test


def graded(n_rows, n_levels, n_clusters=20, seed=0):
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(n_rows, 2)), np.arange(n_rows) % n_clusters
    X[:, 1] += 2 * rng.normal(size=n_clusters)[groups]
    latent = X @ [1, 0.5] + rng.normal(size=n_clusters)[groups] + rng.logistic(size=n_rows)
    return X, latent.argsort().argsort() * n_levels // n_rows, groups


@pytest.mark.parametrize(
    ("n_rows", "n_levels", "n_clusters", "jackknife"),
    [(400, 400, 40, "auto"), (400, 400, 12, True), (600, 150, 20, True), (60, 50, 15, True)],
)
def test_clustered_errors_are_those_of_refits(n_rows, n_levels, n_clusters, jackknife):
    X, y, groups = graded(n_rows, n_levels, n_clusters)
    model = Model().fit(X, y)
    found = robust_covariance(model, X, y, groups=groups, jackknife=jackknife)
    refits = [Model().fit(X[groups != g], y[groups != g]).coef_ for g in range(n_clusters)]
    expected = np.sqrt((n_clusters - 1) * np.var(refits, axis=0))
    assert_allclose(np.sqrt(np.diag(found))[-2:], expected, rtol=0.15)


def test_one_clusters_own_effect_has_no_error():
    X, y, groups = graded(300, 300)
    X[:, 1] = groups == 0
    found = robust_covariance(Model().fit(X, y), X, y, groups=groups, jackknife=True)
    assert np.isnan(np.diag(found)[-2:]).tolist() == [False, True]


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_the_band_gives_what_the_whole_hessian_does(link):
    X, y, groups = graded(400, 80)
    X += 3  # so that the solver's scale differs from the user's

    def results():
        model = Model(link=link, scale_features=[1]).fit(X, y)
        robust = robust_covariance(model, X, y, groups=groups, jackknife=False)
        statistic = scale_test(model, X, y)["statistic"]
        return model._model.band, model.covariance_, robust, statistic

    band, *found = results()
    with patch.object(general, "MAX_DENSE_CUTPOINTS", 100):
        none, *expected = results()
    assert band is not None
    assert none is None
    for ours, whole in zip(found, expected, strict=True):
        assert_allclose(ours, whole, rtol=1e-5, atol=1e-9)


def test_a_printed_summary_starts_with_the_coefficients_and_folds_the_cutpoints():
    result = Model().fit(*graded(400, 100)[:2]).summary()
    names = [line.split()[0] for line in repr(result).splitlines()[2:17]]
    assert names[:3] + names[8:10] + names[-1:] == ["x0", "x1", "0|1", "...", "93|94", "98|99"]
    assert len(result.to_frame()) == 101


@pytest.mark.parametrize("test", [brant_test, nominal_test])
def test_proportional_odds_are_not_tested_at_each_of_many_cutpoints(test):
    X, y, _ = graded(400, 100)
    with pytest.raises(ValueError, match=r"100 levels.*scale_test"):
        test(Model().fit(X, y), X, y)
