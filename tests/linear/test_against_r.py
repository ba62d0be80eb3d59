"""The linear ordinal model against R; golden/make_golden.R made the numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal.inference import nominal_test, probability_bands, robust_covariance

from ..helpers import golden

R, TABLE = golden()
X = TABLE[["a", "b", "c"]]


def case_name(case):
    return "-".join(
        key if value is True else str(value)
        for key, value in case.items()
        if value and isinstance(value, str | int) and key != "aic"
    )


@pytest.mark.parametrize("case", R["fits"], ids=case_name)
def test_fit_equals_clm(case):
    model = LinearOrdinalLogitClassifier(
        link=case["link"],
        cutpoints=case["cutpoints"],
        nominal_features=["c"] if case["nominal"] else None,
        scale_features=(["b"] if case["nominal"] else ["b", "c"]) if case["scale"] else None,
        weight_type="counts",
    )
    model.fit(
        X,
        np.minimum(TABLE.y, case["levels"] - 1),
        TABLE.w if case["weighted"] else None,
    )
    table = model.summary()
    shown = table["note"] == ""
    # clm stands 1e5 in for infinity, which a Cauchy tail notices.
    cauchy = case["link"] == "cauchit"
    assert_allclose(
        table["estimate"][shown],
        case["estimates"],
        rtol=0,
        atol=1e-3 if cauchy else 1e-6,
    )
    assert_allclose(table["std_error"][shown], case["errors"], rtol=1e-3 if cauchy else 1e-4)
    for name in ("log_likelihood", "aic", "bic", "lr_statistic"):
        assert_allclose(getattr(table, name), case[name], rtol=1e-3 if cauchy else 0, atol=1e-6)
    assert_allclose(np.sqrt(np.diag(model.covariance_)), table["std_error"])
    assert_allclose(model.standard_errors_, table["std_error"][table["kind"] == "coefficient"])


@pytest.mark.parametrize("case", R["nominal_tests"], ids=case_name)
def test_nominal_test_equals_rs(case):
    model = LinearOrdinalLogitClassifier(
        link=case["link"], cutpoints=case["cutpoints"], weight_type="counts"
    )
    table = nominal_test(model.fit(X, TABLE.y, TABLE.w), X, TABLE.y, sample_weight=TABLE.w)
    assert_allclose(table["statistic"], case["statistic"], rtol=1e-4)
    assert_allclose(table["df"], case["df"])


@pytest.mark.parametrize("case", R["robust"], ids=case_name)
def test_robust_covariances_equal_sandwichs(case):
    model = LinearOrdinalLogitClassifier(link=case["link"]).fit(X, TABLE.y)
    assert_allclose(robust_covariance(model, X, TABLE.y), case["sandwich"], rtol=1e-4, atol=1e-7)
    assert_allclose(
        robust_covariance(model, X, TABLE.y, groups=TABLE.group),
        case["cluster"],
        rtol=1e-4,
        atol=1e-7,
    )


def test_bands_equal_those_of_predict_clm():
    lower, upper = probability_bands(LinearOrdinalLogitClassifier().fit(X, TABLE.y), X[:3])
    assert_allclose(lower, R["bands"]["lower"], rtol=1e-4)
    assert_allclose(upper, R["bands"]["upper"], rtol=1e-4)
