"""The fit against R's clmm, whose values make_golden.R writes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from .data import GOLDEN, fit, table, wine


def describe(case):
    settings = case["link"], case["n_quadrature"], case["cutpoints"], "weighted" * case["weighted"]
    return "-".join(map(str, [case["table"], *case["columns"], *case["groups"], *settings]))


def fit_case(case):
    frame, y = table(case["table"])
    X = frame[case["columns"]].astype(str)
    if "GENDER" in X:
        X["GENDER"] = pd.Categorical(X.GENDER, ["Male", "Female"])
    # In copies, since a column may be both a fixed effect and part of a grouping.
    groups = [tuple(f"by {name}" for name in each.split(":")) for each in case["groups"]]
    X = X.assign(**{name: frame[name[3:]] for each in groups for name in each})
    weights = 1 + np.arange(1, len(y) + 1) % 3 if case["weighted"] else None
    settings = {name: case[name] for name in ("link", "n_quadrature", "cutpoints")}
    return fit(X, y, groups, weights, weight_type="counts", **settings)


@pytest.mark.parametrize(
    "case", [case for case in GOLDEN["fits"] if case["link"] != "cauchit"], ids=describe
)
def test_estimates_errors_and_likelihood_equal_clmms(case):
    model = fit_case(case)
    assert case["remaining_step"] < 1e-3
    assert_allclose(np.r_[model.cutpoints_, model.coef_], case["estimates"], atol=1e-3, rtol=0)
    assert_allclose(np.sqrt(np.diag(model.covariance_)), case["errors"], atol=1e-3, rtol=0)
    assert_allclose(model.random_sd_, case["sd"], atol=1e-3, rtol=0)
    assert_allclose(model.log_likelihood_, case["log_likelihood"], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "case", [case for case in GOLDEN["fits"] if case["link"] == "cauchit"], ids=describe
)
def test_the_cauchit_link_is_near_clmms(case):
    # clmm ends the outer levels at 1e5, where Cauchy noise still has mass. test_likelihood.py
    # holds this link to numerical integration.
    model = fit_case(case)
    assert_allclose(np.r_[model.cutpoints_, model.coef_], case["estimates"], atol=5e-3, rtol=0)
    assert_allclose(model.random_sd_, case["sd"], atol=1e-3, rtol=0)
    assert 0 < model.log_likelihood_ - case["log_likelihood"] < 1e-5 * len(table(case["table"])[1])


def test_the_groups_effects_and_fitted_probabilities_equal_clmms():
    X, y = wine()
    model, expected = fit(X, y, "judge"), GOLDEN["wine"]
    assert list(model.random_effects_["judge"]) == list(range(1, 10))
    assert_allclose(list(model.random_effects_["judge"].values()), expected["effects"], atol=1e-4)
    errors = list(model.random_effect_errors_["judge"].values())
    assert_allclose(np.square(errors), expected["variances"], atol=1e-4)
    assert_allclose(model.predict_proba(X)[np.arange(72), y - 1], expected["fitted"], atol=1e-4)
