"""Errors under class weights and clusters. R's sandwich is in linear/test_against_r."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit

from sklearn_ordinal import LinearOrdinalLogitClassifier as Model
from sklearn_ordinal.inference import (
    likelihood_ratio_test,
    marginal_effects,
    marginal_means,
    nominal_test,
    profile_intervals,
    robust_covariance,
    term_tests,
)

from ..helpers import jacobian
from .designs import CLASS_WEIGHTS, CLUSTERS, clustered, imbalanced

NOISE = {"noise": [1, 2]}


@pytest.mark.slow
@pytest.mark.parametrize("weights", CLASS_WEIGHTS.values(), ids=CLASS_WEIGHTS)
def test_class_weighted_intervals_cover_and_tests_keep_their_level(weights):
    def tables(model):
        return model.summary(), marginal_effects(model, [[0.5, 0, 0], [-0.5, 1, 1]])

    # Class weights change the estimand, so a very large sample stands for the truth.
    limit = tables(Model(class_weight=weights).fit(*imbalanced(1000, 1_000_000)))
    covered, rejected = [], []
    for seed in range(1000):
        model = Model(class_weight=weights).fit(*imbalanced(seed))
        pairs = zip(tables(model), (table["estimate"] for table in limit), strict=True)
        covered.append(np.concatenate([(t["lower"] < v) & (v < t["upper"]) for t, v in pairs]))
        rejected.append(term_tests(model, terms=NOISE)["p"][-1] < 0.05)
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*cluster-robust errors are unreliable")
@pytest.mark.parametrize("design", CLUSTERS)
def test_tests_keep_their_level_with_few_clusters(design):
    naive, robust = [], []
    for seed in range(400):
        X, y, groups = clustered(design, seed)
        model = Model().fit(X, y)
        covariance = robust_covariance(model, X, y, groups=groups)
        jointly = term_tests(model, terms=NOISE, covariance=covariance)["p"][-1]
        naive.append(model.summary()["p"][-2])
        robust.append([*model.summary(covariance=covariance)["p"][-2:], jointly])
    assert np.mean(np.less(naive, 0.05)) > 0.15
    assert (np.mean(np.less(robust, 0.05), axis=0) < 0.085).all()
    # The jackknife is conservative, but must not keep the level by never rejecting.
    assert (np.mean(np.less(robust, 0.5), axis=0)[:2] > 0.25).all()


@pytest.mark.parametrize("options", [{}, {"scale_features": [0]}, {"cutpoints": "equidistant"}])
@pytest.mark.parametrize("weights", CLASS_WEIGHTS.values(), ids=CLASS_WEIGHTS)
def test_a_class_weighted_fit_stores_the_sandwich_of_its_rows(weights, options):
    X, y = imbalanced(0)
    X, counts = X + np.array([0, 1e4, 0]), 1 + np.arange(len(y)) % 2
    model = Model(class_weight=weights, weight_type="counts", **options)
    expected = robust_covariance(model.fit(X, y, counts), X, y, sample_weight=counts)
    assert_allclose(model.covariance_, expected, rtol=1e-5)
    repeated = sparse.csr_array(X.repeat(counts, axis=0)), y.repeat(counts)
    assert_allclose(model.fit(*repeated).covariance_, expected, rtol=1e-4)


def test_class_weights_give_wald_tests_and_no_likelihood():
    X, y = imbalanced(0)
    model = Model(class_weight="balanced").fit(X, y)
    result = model.summary()
    assert np.isnan([result.lr_p, result.aic]).all()
    assert result.wald_df == 3
    assert_allclose(term_tests(model, X, y)["p"], result["p"][3:])
    smaller = Model(class_weight="balanced").fit(X[:, :1], y)
    for table in (nominal_test(model, X, y), likelihood_ratio_test(smaller, model)):
        assert np.isnan(table["p"]).all()
        assert "class_weight" in table["note"][0]
    assert np.isnan(profile_intervals(model, X, y)["lower"]).all()


def test_class_weights_on_very_many_levels_give_errors_only_on_request():
    X, _ = imbalanced(0)
    y = np.digitize(X[:, 0] + X[::-1, 0], np.linspace(-2, 2, 70))
    model = Model(class_weight="balanced").fit(X, y)
    assert np.isnan(model.standard_errors_).all()
    for table in (model.summary(), term_tests(model), marginal_effects(model, X[:5])):
        assert np.isnan(table["p"]).all()
        assert "robust_covariance" in table["note"][0]
    assert model.summary(covariance=robust_covariance(model, X, y))["p"][-3] < 1e-6


def test_every_table_says_when_weights_look_like_a_surveys():
    X, y = imbalanced(0)
    weights = {"sample_weight": np.random.default_rng(0).lognormal(9, 1, len(y))}
    model, smaller = (Model().fit(rows, y, **weights) for rows in (X, X[:, :1]))
    tables = [
        *(test(model, X, y, **weights) for test in (term_tests, nominal_test, profile_intervals)),
        likelihood_ratio_test(smaller, model),
        marginal_effects(model, X),
        marginal_means(model, X, 0),
        model.summary(),
        model.summary(covariance=robust_covariance(model, X, y, **weights)),
    ]
    assert all("read as sampling weights" in str(table) for table in tables)
    by_row = robust_covariance(model, X, y, groups=range(len(y)), **weights)
    assert_allclose(model.covariance_, by_row)
    assert_allclose(model.covariance_, robust_covariance(model, X, y, **weights))
    assert "sampling" not in str(Model(class_weight="balanced").fit(X, y).summary())


@pytest.mark.slow
def test_tests_keep_their_level_under_sampling_weights():
    found = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 2))
        y = np.digitize(X[:, 0] + rng.logistic(size=600), [-1, 1])
        weights = {"sample_weight": rng.lognormal(7, 0.7, 600)}
        model, smaller = (Model().fit(rows, y, **weights) for rows in (X, X[:, :1]))
        tables = (
            model.summary(),
            likelihood_ratio_test(smaller, model),
            nominal_test(model, X, y, **weights),
        )
        found.append([table["p"][-1] for table in tables])
    assert_allclose((np.array(found) < 0.1).mean(axis=0), 0.1, atol=0.05)


def test_few_clusters_get_a_warning_and_the_jackknife():
    X, y, groups = clustered("15 clusters", 0)
    model = Model().fit(X, y)
    with pytest.warns(UserWarning, match="only 15 clusters"):
        covariance = pickle.loads(pickle.dumps(robust_covariance(model, X, y, groups=groups)))
    result = model.summary(covariance=covariance)

    def newton_step(kept):
        def loss(x):
            edges, latent = np.array([-np.inf, *x[:3], np.inf]), X[kept] @ x[3:]
            return -np.log(
                expit(edges[y[kept] + 1] - latent) - expit(edges[y[kept]] - latent)
            ).sum()

        gradient = partial(jacobian, loss, step=1e-4)
        at = result["estimate"]
        return np.linalg.solve(jacobian(gradient, at, step=1e-4), gradient(at))

    steps = np.array([newton_step(groups != g) for g in range(15)])
    assert_allclose(covariance, 14 / 15 * steps.T @ steps, rtol=1e-3)
    assert (covariance.df <= 14).all()
    assert_allclose(result["p"], 2 * stats.t.sf(abs(result["z"]), covariance.df))


def test_an_estimate_that_one_cluster_determines_has_no_error():
    X, y, groups = clustered("80 clusters", 0)
    X[:, 1] = groups == 0
    model = Model().fit(X, y)
    with pytest.warns(UserWarning, match="x1.*only a few of the 80 clusters"):
        result = model.summary(covariance=robust_covariance(model, X, y, groups=groups))
    assert np.isnan(result["p"]).tolist() == [False] * 4 + [True, False]
    assert "single cluster" in result["note"][4]


def test_a_covariance_that_was_changed_in_place_counts_as_it_is():
    X, y = imbalanced(0)
    model = Model().fit(X, y)
    covariance = robust_covariance(model, X, y)
    before = model.summary(covariance=covariance)["std_error"]
    covariance *= 4
    assert_allclose(model.summary(covariance=covariance)["std_error"], 2 * before)
    covariance[-1, -1] = 9
    assert model.summary(covariance=covariance)["std_error"][-1] == 3


def test_clusters_in_another_order_are_refused():
    X, y, groups = clustered("80 clusters", 0)
    X, groups = pd.DataFrame(X), pd.Series(groups).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="same index in different orders"):
        robust_covariance(Model().fit(X, y), X, y, groups=groups)


def test_clusters_are_one_column_with_several_values():
    X, y, groups = clustered("80 clusters", 0)
    model = Model().fit(X, y)
    for bad, words in [(np.c_[groups, groups], "one column"), (0 * groups, "at least two")]:
        with pytest.raises(ValueError, match=words):
            robust_covariance(model, X, y, groups=bad)


def test_with_a_covariance_the_footers_test_is_walds():
    X, y = imbalanced(0)
    model = Model().fit(X, y)
    covariance = robust_covariance(model, X, y)
    result = model.summary(covariance=covariance)
    expected = model.coef_ @ np.linalg.solve(np.asarray(covariance)[3:, 3:], model.coef_)
    assert result.wald_statistic == pytest.approx(expected)
    assert result.wald_p == pytest.approx(stats.chi2.sf(expected, 3))
    assert "Wald statistic" in str(result)
    assert "likelihood ratio" not in str(result)
