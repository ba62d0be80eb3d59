"""Each function of inference is right for a mixed model, or refuses it by name."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import (
    Formula,
    LinearOrdinalLogitClassifier,
    MixedOrdinalClassifier,
    inference,
)
from sklearn_ordinal.inference import (
    contrast,
    likelihood_ratio_test,
    marginal_means,
    profile_intervals,
    summary,
    term_tests,
)
from sklearn_ordinal.plots import CoefficientDisplay, CutpointDisplay

from .data import COEF, CUTPOINTS, GOLDEN, fit, simulate, wine

X, y = wine()
MODEL, R = fit(X, y, "judge"), GOLDEN["wine"]
FIXED = LinearOrdinalLogitClassifier().fit(X[["temp", "contact"]], y)
TAKEN = {contrast, likelihood_ratio_test, marginal_means, profile_intervals, summary, term_tests}
TAKEN |= {inference.marginal_effects, inference.surrogate_residuals}
FUNCTIONS = [f for f in map(vars(inference).get, inference.__all__) if inspect.isfunction(f)]


@pytest.mark.parametrize("function", [f for f in FUNCTIONS if f not in TAKEN])
def test_the_other_functions_refuse_by_name(function):
    rows = [X, y] if "y" in inspect.signature(function).parameters else [X]
    with pytest.raises(TypeError, match=f"{function.__name__} .* no MixedOrdinalClassifier"):
        function(MODEL, *rows)


def test_the_summary_equals_clmms():
    result, case = MODEL.summary(), GOLDEN["fits"][0]
    assert result.index[-3:] == ["temp[warm]", "contact[yes]", "sd(judge)"]
    assert_allclose(result["estimate"], case["estimates"] + case["sd"], atol=1e-4)
    assert_allclose(result["std_error"][:-1], case["errors"], atol=1e-4)
    assert_allclose([result.aic, result.random_statistic], [case["aic"], R["against_fixed"]], 1e-5)
    assert_allclose(result.random_p, stats.chi2.sf(R["against_fixed"], 1) / 2, rtol=1e-4)
    coef = MODEL.coef_
    assert_allclose(result.wald_statistic, coef @ np.linalg.solve(MODEL.covariance_[4:, 4:], coef))
    assert np.isnan([result["p"][-1], result["odds_ratio"][-1], result.lr_statistic]).all()
    assert "judge: 9 groups of 8 rows." in result.notes
    assert len(result.to_frame()) == 7


def test_the_error_of_a_standard_deviation_is_its_profiles_curvature():
    narrow = profile_intervals(MODEL, X, y, level=0.05)
    half_width = (narrow["upper"] - narrow["lower"]) / 2
    assert_allclose(half_width / stats.norm.ppf(0.525), MODEL.summary()["std_error"][4:], rtol=2e-3)


def test_the_profile_of_a_standard_deviation_equals_rs():
    found = profile_intervals(MODEL, X, y)
    assert found.index == ["temp[warm]", "contact[yes]", "sd(judge)"]
    assert_allclose([found["lower"][-1], found["upper"][-1]], R["sd_interval"], atol=1e-3)


def test_term_tests_equal_drop1():
    found = term_tests(MODEL, X, y)
    assert_allclose(found["statistic"], R["drop1"], atol=1e-3)
    assert found["df"].tolist() == [1, 1]
    wald = term_tests(MODEL, test="wald")["statistic"]
    assert_allclose(wald, (MODEL.coef_ / MODEL.standard_errors_) ** 2)


def test_refits_notice_other_groups():
    with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
        term_tests(MODEL, X.assign(judge=np.arange(72) % 9 + 1), y)


def test_marginal_means_equal_emmeans():
    means = marginal_means(MODEL, X, "temp")
    assert_allclose(means["estimate"], R["latent_means"], atol=1e-4)
    assert_allclose(means["std_error"], R["latent_errors"], atol=1e-4)
    assert_allclose(contrast(means)["std_error"], MODEL.standard_errors_[0])
    means = marginal_means(MODEL, X, "temp", scale="probability")
    assert_allclose(means["estimate"], R["probability_means"], atol=1e-4)
    assert_allclose(means["std_error"], R["probability_errors"], atol=1e-4)
    assert "random effects are 0" in repr(means)
    assert "random effects are 0" in repr(contrast(means))


@pytest.mark.parametrize("asked", [{"features": "judge"}, {"features": 0, "at": {"judge": 3}}])
def test_there_are_no_means_by_a_grouping(asked):
    with pytest.raises(ValueError, match="no means by the grouping 'judge'"):
        marginal_means(MODEL, X, **asked)


def test_a_formula_gives_terms_and_passes_the_groups_on():
    model = make_pipeline(
        Formula("temp * contact", passthrough=["judge"]),
        MixedOrdinalClassifier(random_intercepts="judge"),
    ).fit(X, y)
    tests = term_tests(model, X, y)
    assert tests.index == ["temp", "contact", "temp:contact"]
    expected = [*R["drop1"], likelihood_ratio_test(MODEL, model)["statistic"][0]]
    assert_allclose(tests["statistic"], expected, atol=1e-3)
    assert summary(model).index[-1] == "sd(judge)"


def test_only_a_variance_is_tested_on_the_boundary():
    variance = likelihood_ratio_test(FIXED, MODEL)
    assert_allclose(variance["p"], stats.chi2.sf(R["against_fixed"], 1) / 2, rtol=1e-4)
    assert "boundary" in variance["note"][0]
    coefficient = likelihood_ratio_test(fit(*wine("temp", "judge"), "judge"), MODEL)
    assert_allclose(coefficient["p"], stats.chi2.sf(R["drop1"][1], 1), rtol=1e-3)
    both = likelihood_ratio_test(LinearOrdinalLogitClassifier().fit(*wine("temp")), MODEL)
    assert_allclose(both["p"], stats.chi2.sf(both["statistic"], [1, 2]).mean())


def test_a_variance_of_zero_is_a_result():
    rows, _ = wine("temp", "contact", "judge", "bottle")
    model = fit(rows, y, ["judge", "bottle"])
    assert model.converged_
    assert model.random_sd_[1] == 0
    assert set(model.random_effects_["bottle"].values()) == {0}
    assert_allclose(model.standard_errors_, MODEL.standard_errors_, rtol=1e-3)
    assert model.summary()["note"][-1] == "on its bound: see profile_intervals"
    assert likelihood_ratio_test(MODEL, model)["p"][0] == pytest.approx(1, abs=1e-3)
    assert "upper bound" in likelihood_ratio_test(FIXED, model)["note"][0]


def test_each_grouping_gets_its_own_profile_down_to_zero():
    rows, labels = simulate(200, (10, 20), (0, 1.5), seed=2)
    rows = rows[["g0", "g1"]]
    model = fit(rows, labels, ["g0", "g1"])
    found = profile_intervals(model, rows, labels)
    assert found.index == ["sd(g0)", "sd(g1)"]
    assert found["lower"][0] == 0 < found["upper"][0] < found["upper"][1]
    assert 0.5 < found["lower"][1] < model.random_sd_[1] < found["upper"][1]


def test_models_whose_groups_are_not_nested_are_refused():
    rows, labels = simulate(400, (20, 20), (0.5, 1.5))
    first = fit(rows[["x", "g0"]], labels)
    others = {
        "lacks the grouping 'g0'": fit(rows[["x", "z", "g1"]], labels, "g1"),
        "second lacks": LinearOrdinalLogitClassifier().fit(rows.astype({"g1": "category"}), labels),
        "n_quadrature differ": fit(rows[["x", "z", "g0"]], labels, n_quadrature=5),
    }
    for reason, other in others.items():
        with pytest.raises(ValueError, match=reason):
            likelihood_ratio_test(first, other)
    assert likelihood_ratio_test(first, fit(rows.to_numpy(), labels, [3, 2]))["df"] == 2


def test_the_plots_take_it():
    ax = CoefficientDisplay.from_estimator(MODEL).ax_
    assert [label.get_text() for label in ax.get_yticklabels()] == ["temp[warm]", "contact[yes]"]
    assert_allclose(CutpointDisplay.from_estimator(MODEL, X, y).latent, MODEL.predict_latent(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "n_groups", "sd", "n_quadrature", "n_draws"),
    [
        (600, (60,), (1.0,), 1, 1000),
        (600, (200,), (2.0,), 11, 300),
        (900, (60, 40), (1.0, 0.7), 1, 300),
    ],
)
def test_intervals_cover(n_rows, n_groups, sd, n_quadrature, n_draws):
    truth, covered = np.r_[CUTPOINTS, COEF, sd], []
    for seed in range(n_draws):
        rows, labels = simulate(n_rows, n_groups, sd, seed)
        result = fit(rows, labels, list(rows)[2:], n_quadrature=n_quadrature).summary()
        covered.append((result["lower"] < truth) & (truth < result["upper"]))
    # Three binomial standard errors around 95%.
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / n_draws))


@pytest.mark.slow
def test_the_test_of_a_variance_keeps_its_level():
    p = np.array([fit(*simulate(400, (40,), (0,), seed)).summary().random_p for seed in range(600)])
    # Without the correction these shares would be halved.
    assert 0.03 < (p < 0.05).mean() < 0.07
    assert 0.15 < (p < 0.2).mean() < 0.24
