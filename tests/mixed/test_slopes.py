"""Random slopes: against clmm, whose values make_slopes.R writes, integration and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import Formula, MixedOrdinalClassifier, TunedRejectClassifier
from sklearn_ordinal.exceptions import FeatureWarning
from sklearn_ordinal.inference import likelihood_ratio_test, profile_intervals, summary, term_tests

from .data import SLOPES_GOLDEN, TRIAL, fit, wine

X, y = TRIAL[["week", "arm", "id"]], TRIAL.y
SLOPES = {"random_slopes": {"id": ["week"]}}
MODEL = fit(X, y, "id", **SLOPES)


@pytest.mark.parametrize(
    ("name", "others", "settings"),
    [
        ("one", [], {}),
        ("probit", [], {"link": "probit"}),
        ("nested", ["site"], {}),
        ("crossed", ["rater"], {}),
    ],
)
def test_the_fit_equals_clmms(name, others, settings):
    model = fit(TRIAL[[*X, *others]], y, [*others, "id"], **SLOPES, **settings)
    case = SLOPES_GOLDEN["fits"][name]
    assert -1e-4 < model.log_likelihood_ - case["log_likelihood"] < 1e-3
    assert_allclose(np.r_[model.cutpoints_, model.coef_], case["estimates"], atol=2e-3)
    for grouping, expected in case["covariances"].items():
        assert_allclose(model.random_covariance_[grouping], expected, atol=5e-3)
    assert_allclose(list(model.random_effects_["id"].values())[:5], case["effects"], atol=2e-3)
    assert model.summary().n_parameters == case["n_parameters"]


def test_a_correlation_on_its_bound_is_reported():
    model = fit(*wine(), "judge", random_slopes={"judge": "contact"})
    assert model.converged_
    assert (
        -1e-4 < model.log_likelihood_ - SLOPES_GOLDEN["fits"]["boundary"]["log_likelihood"] < 1e-3
    )
    result = model.summary()
    assert result.index[-2:] == ["sd(contact[yes] | judge)", "cor(1, contact[yes] | judge)"]
    assert (abs(result["estimate"][-1]), result["note"][-1]) == (1, "on its bound")
    assert "on its boundary" in repr(result)
    assert np.isfinite(model.standard_errors_).all()


def test_groups_that_do_not_differ_have_no_variances_and_no_correlation():
    rows = pd.DataFrame({"week": np.tile([0, 0, 1, 1, 2, 2], 20), "id": np.arange(120) // 6})
    model = fit(rows, np.tile([0, 1, 0, 2, 1, 2], 20), "id", **SLOPES)
    assert not model.random_covariance_["id"].any()
    notes = [note.split(":")[0] for note in model.summary()["note"][-3:]]
    assert notes == ["on its bound", "on its bound", "undefined"]


def over_the_effects(model, rows):
    """Return each level's probability at the points of a grid, and the points' weights."""
    line = np.linspace(-6, 6, 61)
    points = np.reshape(np.meshgrid(line, line), (2, -1))
    intercepts, slopes = np.linalg.cholesky(model.random_covariance_["id"]) @ points
    latent = rows[["week", "arm"]].to_numpy() @ model.coef_
    latent = latent + intercepts[:, None] + np.outer(slopes, rows.week)
    cdf = special.expit(model.cutpoints_ - latent[:, :, None])
    return np.diff(cdf, prepend=0, append=1), special.softmax(-(points**2).sum(axis=0) / 2)


def test_quadrature_equals_numerical_integration():
    model = fit(X, y, "id", n_quadrature=7, **SLOPES)
    proba, weights = over_the_effects(model, X)
    by_group = proba[:, np.arange(len(y)), y].reshape(len(weights), -1, 5).prod(axis=2)
    assert_allclose(model.log_likelihood_, np.log(weights @ by_group).sum(), atol=5e-3)
    assert abs(model.log_likelihood_ - MODEL.log_likelihood_) > 0.1


def test_a_new_group_is_integrated_over_and_a_known_one_has_its_own_line():
    rows = pd.DataFrame({"week": [0, 1.5, 4, 7], "arm": 1, "id": 999})
    proba, weights = over_the_effects(MODEL, rows)
    assert_allclose(MODEL.predict_proba(rows), np.tensordot(weights, proba, 1), atol=1e-6)
    intercept, slope = MODEL.random_effects_["id"][3]
    latent = MODEL.predict_latent(rows) + intercept + slope * rows.week
    assert_allclose(MODEL.predict_latent(rows.assign(id=3)), latent)
    mixed = pd.concat([rows, rows.assign(id=3)])
    assert_allclose(MODEL.predict_proba(mixed)[4:], MODEL.predict_proba(rows.assign(id=3)))


def test_far_beyond_the_data_only_the_slopes_sign_counts():
    rising = stats.norm.cdf(MODEL.coef_[0] / MODEL.random_covariance_["id"][1, 1] ** 0.5)
    proba = MODEL.predict_proba(pd.DataFrame({"week": [1e6, 1e12], "arm": 0, "id": 999}))
    assert_allclose(proba, [[1 - rising, 0, 0, 0, rising]] * 2, atol=1e-3)


@pytest.mark.parametrize(
    "week",
    [
        2020 + X.week / 52,
        1.6e9 + 604800 * X.week,
        pd.Timestamp("2020") + X.week * pd.Timedelta("7D"),
    ],
    ids=["years", "seconds", "dates"],
)
def test_the_units_and_the_zero_of_a_slopes_column_do_not_matter(week):
    rows = X.assign(week=week)
    model = fit(rows, y, "id", **SLOPES)
    assert_allclose(model.log_likelihood_, MODEL.log_likelihood_)
    for ids in X.id, -X.id:
        expected = MODEL.predict_proba(X.assign(id=ids))
        assert_allclose(model.predict_proba(rows.assign(id=ids)), expected, atol=1e-5)
    assert "boundary (singular)" not in repr(model.summary())


def test_weights_repeat_rows_in_any_container():
    weights = 1 + np.arange(len(y)) % 2
    rows = np.repeat(np.arange(len(y)), weights)
    repeated = fit(X.iloc[rows], y.iloc[rows], "id", **SLOPES)
    weighted = fit(sparse.csr_array(X.to_numpy(float)), y, 2, weights, random_slopes={-1: 0})
    assert_allclose(weighted.random_covariance_[2], repeated.random_covariance_["id"], rtol=1e-5)


def test_the_errors_of_the_standard_deviations_are_their_profiles_curvature():
    narrow, result = profile_intervals(MODEL, X, y, level=0.05), MODEL.summary()
    assert narrow.index == result.index[-5:-1] == ["week", "arm", "sd(id)", "sd(week | id)"]
    errors = (narrow["upper"] - narrow["lower"]) / 2 / stats.norm.ppf(0.525)
    assert_allclose(errors, result["std_error"][-5:-1], rtol=5e-3)


def test_a_slope_is_tested_on_the_boundary_with_its_covariance():
    smaller = fit(X, y, "id")
    found = likelihood_ratio_test(smaller, MODEL)
    assert found["df"] == 2
    assert_allclose(found["p"], stats.chi2.sf(found["statistic"], [1, 2]).mean())
    assert smaller.standard_errors_[0] < MODEL.standard_errors_[0]
    with pytest.raises(ValueError, match="lacks random slopes of 'id'"):
        likelihood_ratio_test(
            MODEL, fit(TRIAL[[*X, "dose"]], y, "id", random_slopes={"id": "dose"})
        )


def test_a_term_test_keeps_the_slopes_in_a_pipeline():
    model = make_pipeline(
        Formula("week + C(arm)", passthrough=["id"]),
        MixedOrdinalClassifier(random_intercepts="id", **SLOPES),
    ).fit(X, y)
    without = fit(X[["week", "id"]], y, "id", **SLOPES)
    expected = 2 * (MODEL.log_likelihood_ - without.log_likelihood_)
    assert_allclose(term_tests(model, X, y)["statistic"][1], expected, atol=1e-5)
    assert summary(model).index[-1] == "cor(1, week | id)"


def test_searches_wrappers_and_pickles_take_it():
    grid = {"random_slopes": [None, {"id": "week"}]}
    search = GridSearchCV(
        MODEL, grid, cv=GroupKFold(2), scoring="neg_log_loss", error_score="raise"
    )
    assert len(set(search.fit(X, y, groups=X.id).cv_results_["mean_test_score"])) == 2
    tuned = TunedRejectClassifier(MODEL, coverage=0.5, random_state=0).fit(X, y)
    assert "sd(week | id)" in summary(tuned).index
    stored = pickle.loads(pickle.dumps(MODEL))
    assert_allclose(stored.predict_proba(X.assign(id=0)), MODEL.predict_proba(X.assign(id=0)))


@pytest.mark.parametrize(
    ("slopes", "message"),
    [
        (["week"], "a dict from groupings to columns"),
        ({"arm": "week"}, "which random_intercepts lacks"),
        ({"id": "day"}, "Each value of random_slopes must"),
        ({"id": "id"}, "no coefficient to vary"),
        ({"id": ["week", "arm"]}, r"\['arm'\], which is constant within each group"),
    ],
)
def test_slopes_that_cannot_be_fitted_are_refused(slopes, message):
    with pytest.raises(ValueError, match=message):
        fit(X, y, "id", random_slopes=slopes)


def test_slopes_are_left_out_with_their_grouping():
    with pytest.warns(FeatureWarning, match="no two rows share a group"):
        model = fit(X.assign(id=range(len(y))), y, "id", **SLOPES)
    assert model.summary()["note"][-3:].tolist() == ["left out"] * 3
