"""Inference against simulation and numerical derivatives; R is in linear/test_against_r."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_ordinal import LinearOrdinalLogitClassifier as Model
from sklearn_ordinal import SeparationWarning
from sklearn_ordinal.exceptions import LabelWarning
from sklearn_ordinal.inference import (
    brant_test,
    likelihood_ratio_test,
    marginal_effects,
    nominal_test,
    probability_bands,
    robust_covariance,
    summary,
)

from ..helpers import GOLDEN, jacobian, simulate

X, y = simulate(500)


@pytest.mark.slow
def test_intervals_cover_and_tests_keep_their_level():
    truth, row = np.array([-1.5, 0, 1.5, 1.5, -1]), np.array([[0.5, -0.5]])
    true_proba = np.diff(stats.logistic.cdf(truth[:3] - row @ truth[3:]), prepend=0, append=1)
    covered, rejected = [], []
    for seed in range(800):
        X, y = simulate(500, 2, seed=seed)
        model = Model().fit(X, y)
        table, (lower, upper) = model.summary(), probability_bands(model, row)
        covered.append(
            [
                *((table["lower"] < truth) & (truth < table["upper"])),
                *((lower < true_proba) & (true_proba < upper))[0],
            ]
        )
        rejected.append([test(model, X, y)["p"][-1] < 0.05 for test in (brant_test, nominal_test)])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)
    assert_allclose(np.mean(rejected, axis=0), 0.05, atol=0.02)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_both_tests_find_the_guilty_feature_and_agree(link):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(20_000, 2))
    noise = {
        "logit": rng.logistic,
        "probit": rng.normal,
        "cloglog": lambda size: -rng.gumbel(size=size),
    }[link](size=20_000)
    y = ((0.5 * X[:, :1] + noise[:, None]) > [-1, 0, 1] + X[:, 1:] * [0.1, 0, -0.1]).sum(axis=1)
    model = Model(link=link).fit(X, y)
    wald, ratio = brant_test(model, X, y), nominal_test(model, X, y)
    assert wald["p"][1] < 1e-4 < 0.01 < wald["p"][0]
    assert_allclose(wald["statistic"], ratio["statistic"], rtol=0.1, atol=0.5)


def test_a_table_of_counts_equals_its_rows():
    counts, groups = np.random.default_rng(0).integers(0, 4, 500), np.arange(500) // 10
    rows = X.repeat(counts, axis=0), y.repeat(counts)
    short, long = Model(weight_type="counts").fit(X, y, counts), Model().fit(*rows)
    assert_allclose(short.covariance_, long.covariance_)
    assert short.summary().bic == pytest.approx(long.summary().bic)
    assert_allclose(
        robust_covariance(short, X, y, sample_weight=counts),
        robust_covariance(long, *rows),
    )
    assert_allclose(
        robust_covariance(short, X, y, sample_weight=counts, groups=groups),
        robust_covariance(long, *rows, groups=groups.repeat(counts)),
    )
    assert_allclose(
        brant_test(short, X, y, sample_weight=counts)["p"], brant_test(long, *rows)["p"]
    )
    assert_allclose(
        marginal_effects(short, X, sample_weight=counts)["z"],
        marginal_effects(long, rows[0])["z"],
    )


def test_a_timestamp_changes_no_inference():
    far = X * [1, 1e4, 1] + [0, 1.7e9, 0]
    near, model = Model().fit(X, y), Model().fit(far, y)
    assert_allclose(model.summary()["z"][3:], near.summary()["z"][3:], rtol=1e-6)
    robust = [
        m.summary(covariance=robust_covariance(m, Z, y))["z"][3:]
        for m, Z in [(near, X), (model, far)]
    ]
    assert_allclose(*robust, rtol=1e-4)
    assert_allclose(probability_bands(model, far), probability_bands(near, X), rtol=1e-4)
    assert_allclose(brant_test(model, far, y)["p"], brant_test(near, X, y)["p"], rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{}, {"link": "probit", "nominal_features": [2], "scale_features": [0, 2]}],
)
def test_effects_and_bands_equal_numerical_derivatives(options):
    model, rows = Model(**options).fit(X, y), X[:40] / 2

    def moved(change):
        other = copy.copy(model)
        other.cutpoints_, other.coef_ = (
            model.cutpoints_ + change[:3],
            model.coef_ + change[3:6],
        )
        if options:
            other.nominal_coef_ = model.nominal_coef_ + change[6:9, None]
            other.scale_coef_ = model.scale_coef_ + change[9:]
        return other

    def errors(function):
        derivatives = jacobian(
            lambda change: function(moved(change)), np.zeros(len(model.covariance_)), 1e-4
        )
        return np.sqrt(
            ((derivatives @ np.nan_to_num(model.covariance_)) * derivatives).sum(axis=-1)
        )

    table = marginal_effects(model, rows)
    slopes = jacobian(lambda shift: model.predict_proba(rows + shift).mean(axis=0), np.zeros(3))
    assert_allclose(table["estimate"], slopes.T.ravel(), atol=1e-8)
    assert_allclose(
        table["std_error"],
        errors(lambda m: marginal_effects(m, rows)["estimate"]),
        rtol=1e-5,
    )
    noise = stats.norm if options else stats.logistic
    lower, upper = noise.ppf(probability_bands(model, rows, level=0.9, cumulative=True))
    assert_allclose(
        upper - lower,
        2 * stats.norm.ppf(0.95) * errors(lambda m: noise.ppf(m.predict_cumulative_proba(rows))),
        rtol=1e-5,
    )


def test_bands_stay_in_range_and_follow_classes():
    order = ["d", "unseen", "a", "c", "b"]
    with pytest.warns(LabelWarning):
        model = Model(order=order, link="cloglog").fit(X, np.array(["d", "a", "c", "b"])[y])
    rows = np.vstack([X[:5], 1e3 * X[:5]])
    for cumulative, proba in [
        (False, model.predict_proba(rows)),
        (True, model.predict_cumulative_proba(rows)),
    ]:
        lower, upper = probability_bands(model, rows, cumulative=cumulative)
        assert (
            (lower >= 0) & (lower <= proba + 1e-12) & (proba <= upper + 1e-12) & (upper <= 1)
        ).all()
    assert model.summary().index[:3] == ["d|a", "a|c", "c|b"]


def test_summary_through_a_pipeline_flags_aliased_columns():
    frame = pd.DataFrame({"dose": X[:, 0], "<b>": np.where(X[:, 1] > 0, "p", "q")})
    encoder = make_column_transformer(
        (OneHotEncoder(), ["<b>"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    model = GridSearchCV(make_pipeline(encoder, Model()), {}, cv=2).fit(frame, y)
    table = summary(model)
    found = table.to_frame()
    assert found.index[3:].tolist() == ["<b>_p", "<b>_q", "dose"]
    assert found.note["<b>_q"] == "aliased"
    assert found.loc["<b>_q", ["std_error", "p", "lower", "odds_ratio"]].isna().all()
    reduced = Model().fit(np.column_stack([X[:, 1] > 0, X[:, 0]]), y)
    assert_allclose(found.std_error[["<b>_p", "dose"]], reduced.standard_errors_)
    assert table.aic == pytest.approx(reduced.summary().aic)
    assert found.odds_ratio["dose"] == pytest.approx(np.exp(reduced.coef_[1]))
    assert "&lt;b&gt;_p" in table._repr_html_()
    assert "<b>_p" not in table._repr_html_()
    assert "Converged." in str(table)
    for test in (brant_test, nominal_test):
        result = test(model, frame, y)
        assert result["note"].tolist() == ["", "aliased with other columns", "", ""]
        assert result["df"][-1] == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": 0.1}, "Penalised fit"),
        ({"alpha": 0.2, "l1_ratio": 1}, "shrunk to 0"),
        ({"solver": "lbfgs"}, "solver='newton'"),
        ({"class_weight": "balanced"}, "Class weights"),
        ({"cutpoints": [1, 2, 4]}, "less the intercept"),
    ],
)
def test_the_summary_says_what_its_errors_mean(options, words):
    assert words in str(Model(**options).fit(X, y).summary())


def test_a_group_that_lacks_a_label_has_a_likelihood_ratio_but_no_brant_test():
    rare = np.column_stack([X, (np.arange(500) < 40) & (y < 3)])
    model = Model().fit(rare, y)
    wald, ratio = brant_test(model, rare, y), nominal_test(model, rare, y)
    assert np.isnan(wald["p"]).tolist() == [False, False, False, True, False]
    assert (wald["df"][-1], ratio["df"][-1]) == (6, 8)
    assert "separated" in wald["note"][3]
    assert "supremum" in ratio["note"][3]
    with pytest.warns(SeparationWarning):
        partial = Model(nominal_features=[3]).fit(rare, y)
    assert ratio["p"][3] == pytest.approx(likelihood_ratio_test(model, partial)["p"][0], rel=1e-3)


@pytest.mark.parametrize("test", [brant_test, nominal_test])
def test_a_test_that_cannot_be_made_gives_its_reason(test):
    assert "two levels" in test(Model().fit(X, y > 1), X, y > 1)["note"][0]
    with pytest.raises(ValueError, match="penalised"):
        test(Model(alpha=1).fit(X, y), X, y)


@pytest.mark.parametrize("function", [brant_test, nominal_test, robust_covariance])
def test_other_rows_than_those_fitted_are_refused(function):
    model = Model().fit(X, y)
    for rows, labels in [(X[:400], y[:400]), (X[::-1], y), (X[:400], y), (2 * X, y)]:
        with pytest.raises(ValueError, match="not the rows"):
            function(model, rows, labels)
    with pytest.raises(TypeError, match="LinearOrdinalLogitClassifier"):
        function(LogisticRegression().fit(X, y), X, y)


def test_likelihood_ratio_between_fits():
    small, large = Model().fit(X[:, :2], y), Model().fit(X, y)
    table = likelihood_ratio_test(small, large)
    assert_allclose(table["statistic"], large.summary()["z"][-1] ** 2, rtol=0.05)
    assert_allclose(
        table["p"],
        stats.chi2.sf(2 * (large.log_likelihood_ - small.log_likelihood_), 1),
    )
    for other, reason in [
        (large, "6 and 6 parameters"),
        (Model(link="probit").fit(X[:, :2], y), "links differ"),
        (Model().fit(X[:99, :2], y[:99]), "different labels"),
    ]:
        with pytest.raises(ValueError, match=reason):
            likelihood_ratio_test(other, large)
    with pytest.raises(ValueError, match="penalised"):
        likelihood_ratio_test(Model(alpha=0.1).fit(X[:, :2], y), large)


@pytest.mark.parametrize("name", ["frame", "empty_levels", "fixed_cutpoints", "separated"])
def test_a_model_of_format_1_has_effects_of_its_own_columns(name):
    path = GOLDEN.parent / f"stored/format_1/linear_{name}.pickle"
    model, rows, _ = pickle.loads(path.read_bytes())
    rows = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    free, own = marginal_effects(model, rows), marginal_effects(model, rows, features=[0])
    assert_allclose(own["estimate"], free["estimate"][: len(own.index)], rtol=1e-4)
    # That format met separation with a ridge on every column, and read class weights as counts.
    invalid = name == "separated" or model.class_weight is not None
    for table in (own, summary(model)):
        assert np.isnan(table["p"]).all() == invalid
