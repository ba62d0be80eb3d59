"""Strata and survey weights, against svyolr, whose values golden/make_survey.R writes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import Formula, LinearOrdinalLogitClassifier
from sklearn_ordinal.inference import (
    contrast,
    marginal_effects,
    marginal_means,
    robust_covariance,
    summary,
    term_tests,
)

R = json.loads((Path(__file__).parents[1] / "golden/survey.json").read_text())
ROWS = pd.DataFrame(R["cells"])
X, y, WEIGHTS = ROWS[["race", "RIAGENDR"]], ROWS.agecat, ROWS.WTMEC2YR
DESIGN = {"strata": ROWS.SDMVSTRA, "groups": ROWS.SDMVPSU}


def fit(weights):
    last = LinearOrdinalLogitClassifier(order=["(0,19]", "(19,39]", "(39,59]", "(59,Inf]"])
    model = make_pipeline(Formula("C(race) + RIAGENDR"), last)
    return model.fit(X, y, linearordinallogitclassifier__sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "weights", "groups"),
    [
        ("units", WEIGHTS, ROWS.SDMVPSU),
        ("units", WEIGHTS / 1e6, ROWS.SDMVSTRA.astype(str) + ROWS.SDMVPSU.astype(str)),
        ("rows", WEIGHTS, None),
        ("subpopulation", WEIGHTS * ((ROWS.SDMVSTRA > 78) | (ROWS.SDMVPSU == 1)), ROWS.SDMVPSU),
    ],
)
def test_the_design_based_covariance_equals_svyolrs(name, weights, groups):
    model, case = fit(weights), R[name]
    found = robust_covariance(
        model, X, y, sample_weight=weights, strata=ROWS.SDMVSTRA, groups=groups
    )
    assert_allclose(found, case["covariance"], rtol=1e-4, atol=1e-7)
    assert set(found.df) == {case["df"]}
    result = summary(model, covariance=found)
    assert_allclose(result["estimate"], case["estimates"], atol=1e-5)
    assert_allclose(result["p"], 2 * stats.t.sf(np.abs(result["z"]), case["df"]))
    assert f"on {case['df']:,} degrees of freedom" in repr(result)


def test_every_table_says_how_it_read_whole_weights():
    weights = WEIGHTS.round()
    model = fit(weights)

    def tables(**covariance):
        means = marginal_means(model, X, "race", **covariance)
        tests = term_tests(model, test="wald", **covariance)
        effects = marginal_effects(model, X[:50], features="race", **covariance)
        return map(repr, [summary(model, **covariance), tests, effects, means, contrast(means)])

    with pytest.raises(ValueError, match="weight_type='counts' or"):
        tables()
    design = robust_covariance(model, X, y, sample_weight=weights, **DESIGN)
    assert all("read as sampling weights" in text for text in tables(covariance=design))
    model[-1].set_params(weight_type="counts").fit(model[0].transform(X), y, weights)
    assert all(f"counts (frequencies): {len(y):,} rows stand for" in text for text in tables())
    assert "weights" not in repr(summary(fit(np.ones(len(y)))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"groups": ROWS.SDMVPSU.where(ROWS.SDMVSTRA != 80, 1)},
            r"strata \[80\] have one sampling",
        ),
        ({"strata": ROWS.SDMVSTRA.where(ROWS.race > 1)}, "strata .*missing"),
        ({"strata": ROWS[["SDMVSTRA", "race"]]}, "strata must be one column"),
        ({"jackknife": True}, "without strata"),
    ],
)
def test_a_design_that_gives_no_variance_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        robust_covariance(fit(WEIGHTS), X, y, sample_weight=WEIGHTS, **DESIGN | change)
