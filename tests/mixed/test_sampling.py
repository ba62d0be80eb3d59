"""Sampling weights in a mixed model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_ordinal import LinearOrdinalLogitClassifier, MixedOrdinalClassifier, inference
from sklearn_ordinal.exceptions import FeatureWarning

from ..helpers import jacobian
from .data import estimates, fit, simulate

X, y = simulate(320, (40, 7), (1.0, 0.7))
X["school"] = X.g0 // 2
WEIGHTS = np.random.default_rng(0).uniform(500, 3000, 320)


@pytest.mark.filterwarnings("ignore:The grouping 'g0' is missing")
@pytest.mark.parametrize("groups", [["g0"], ["g0", "g1"]])
def test_the_unit_changes_nothing(groups):
    rows = X[["x", "z", *groups]].assign(g0=X.g0.mask(X.index < 3))
    first, second = (fit(rows, y, groups, w) for w in (WEIGHTS.round(), WEIGHTS.round() / 7e6))
    assert_allclose(estimates(second), estimates(first), rtol=1e-6)
    assert_allclose(second.covariance_, first.covariance_, rtol=1e-4, atol=1e-7)
    ratios = first.standard_errors_ / fit(rows, y, groups).standard_errors_
    assert 0.8 < ratios.min() < ratios.max() < 1.3


@pytest.mark.parametrize(
    ("groups", "settings"),
    [
        (["g0"], {}),
        (["g0"], {"n_quadrature": 3, "random_slopes": {"g0": "x"}}),
        (["g0", "school"], {}),
    ],
)
def test_a_cluster_of_twice_the_weight_counts_as_two_clusters(groups, settings):
    rows, doubled = X[["x", "z", *groups]], (X.school < 8).to_numpy()
    copies = rows[doubled].assign(**{name: X[name] + 100 for name in groups})
    expected = fit(pd.concat([rows, copies]), np.append(y, y[doubled]), groups, **settings)
    found = fit(rows, y, groups, 0.3 * (1 + doubled), **settings)
    assert_allclose(estimates(found)[:-1], estimates(expected)[:-1], atol=1e-4)


def test_the_errors_are_the_spread_of_each_groups_influence():
    rows, labels = simulate(120, (30,), (1.5,))

    def fitted(log_weights):
        return fit(rows, labels, "g0", WEIGHTS[:120] * np.exp(log_weights)[rows.g0])

    influence = jacobian(lambda at: estimates(fitted(at))[:5], np.zeros(30), 1e-2)
    expected = 30 / 29 * influence @ influence.T
    assert_allclose(fitted(np.zeros(30)).covariance_, expected, rtol=1e-2, atol=1e-3)


def test_without_a_grouping_left_the_errors_are_the_linear_models():
    with pytest.warns(FeatureWarning, match="left out"):
        model = fit(X[["x", "z"]].assign(g0=1), y, "g0", WEIGHTS)
    linear = LinearOrdinalLogitClassifier().fit(X[["x", "z"]], y, WEIGHTS)
    assert_allclose(model.standard_errors_, linear.standard_errors_)


def test_unclear_weights_are_refused_since_they_change_the_estimates():
    rows = X[["z", "g0"]]
    with pytest.raises(ValueError, match="weight_type='counts' or weight_type='sampling'"):
        fit(rows, y, "g0", WEIGHTS.round())
    assert fit(rows, y, "g0", WEIGHTS.round(), weight_type="sampling").converged_


def test_a_refit_names_unclear_weights_as_the_cause():
    rows, weights = X[["z", "g0"]], np.random.default_rng(0).integers(1, 4, len(y))
    model = fit(rows, y, "g0", weights)
    assert model.weight_type_ == "unclear"
    with pytest.raises(ValueError, match="weight_type='counts' or weight_type='sampling'"):
        inference.profile_intervals(model, rows, y, sample_weight=weights)
    with pytest.raises(ValueError, match="weight_type='counts' or weight_type='sampling'"):
        inference.term_tests(model, rows, y, sample_weight=weights, test="likelihood_ratio")


def test_tests_and_profiles_do_not_depend_on_the_unit_of_sampling_weights():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), np.arange(400) // 10]
    y = np.digitize(X[:, 0] + rng.normal(size=40).repeat(10) + rng.logistic(size=400), [-1, 1])
    found, weights = [], rng.uniform(0.5, 3, 400)
    for unit in (1, 1000):
        options = {"sample_weight": unit * weights}
        model = MixedOrdinalClassifier(random_intercepts=1).fit(X, y, **options)
        tests = inference.term_tests(model, X, y, test="likelihood_ratio", **options)
        found.append(
            [*tests["statistic"], *inference.profile_intervals(model, X, y, **options)["lower"]]
        )
    assert np.isfinite(found).all()
    assert_allclose(*found, rtol=1e-4)
