"""A column whose coefficient is held at 1."""

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import Formula, LinearOrdinalLogitClassifier, TunedRejectClassifier, inference
from sklearn_ordinal.export import onnx_inputs, to_onnx
from sklearn_ordinal.plots import CoefficientDisplay

from ..mixed.data import SLOPES_GOLDEN, TRIAL
from ..mixed.data import fit as fit_mixed

X, y = TRIAL[["week", "arm", "dose"]], TRIAL.y


def fit(rows=X, **parameters):
    return LinearOrdinalLogitClassifier(**{"offset": "dose", **parameters}).fit(rows, y)


MODEL = fit()


def test_the_fit_and_its_tests_equal_clms():
    # clm(y ~ week + arm + offset(dose)) and drop1, of ordinal 2022.11.16.
    assert_allclose(MODEL.coef_, [0.1031764, 0.2118423, 1], atol=1e-6)
    assert_allclose(MODEL.standard_errors_, [0.0960945, 0.2671096, np.nan], atol=1e-5)
    tests = inference.term_tests(MODEL, X, y)
    assert tests.index == ["week", "arm"]
    assert_allclose(tests["statistic"], [1.1540528, 0.6291059], atol=1e-5)


def test_the_mixed_fit_equals_clmms():
    rows, case = TRIAL[[*X, "id"]], SLOPES_GOLDEN["fits"]["offset"]
    model = fit_mixed(rows, y, "id", random_slopes={"id": "week"}, offset="dose")
    assert_allclose(np.r_[model.cutpoints_, model.coef_], [*case["estimates"], 1], atol=2e-3)
    assert_allclose(model.log_likelihood_, case["log_likelihood"], atol=1e-4)
    assert model.summary().n_parameters == case["n_parameters"]


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"solver": "lbfgs"},
        {"link": "cloglog"},
        {"nominal_features": "arm"},
        {"link": "cauchit"},
    ],
)
def test_an_offset_that_other_columns_span_only_moves_their_estimates(parameters):
    plain = fit(X[["week", "arm"]], offset=None, **parameters)
    for slope in 0, 2:
        model = fit(X.assign(dose=30 + slope * X.week), **parameters)
        assert_allclose(model.coef_, [plain.coef_[0] - slope, plain.coef_[1], 1], atol=1e-3)
        assert_allclose(model.cutpoints_, plain.cutpoints_ + 30, atol=1e-3)
    if not parameters:
        found = inference.brant_test(model, X.assign(dose=30 + 2 * X.week), y)
        expected = inference.brant_test(plain, X[["week", "arm"]], y)
        assert_allclose(found["statistic"], expected["statistic"], rtol=1e-4)


def test_no_penalty_shrinks_it_and_all_nominal_features_leave_it_out():
    assert fit(alpha=10, l1_ratio=0.5).coef_.tolist() == [0, 0, 1]
    assert fit(X[["arm", "dose"]], nominal_features="all").nominal_features_.tolist() == [0]


def test_the_tables_know_that_it_was_not_estimated():
    result = MODEL.summary()
    assert (result["kind"][-1], result["note"][-1]) == ("offset", "offset: held at 1")
    assert np.isnan(result.lr_statistic)
    assert (result.n_parameters, result.wald_df) == (6, 2)
    assert len(CoefficientDisplay.from_estimator(MODEL).ax_.get_yticklabels()) == 2
    assert np.isfinite(inference.marginal_effects(MODEL, X)["std_error"]).all()
    means = inference.marginal_means(MODEL, X, "dose", at={"dose": [0, 2]})
    assert_allclose(np.diff(means["estimate"]), 2)
    assert inference.likelihood_ratio_test(MODEL, fit(offset=None))["df"] == 1
    with pytest.raises(ValueError, match="only the second has the offset 'dose'"):
        inference.likelihood_ratio_test(fit(X[["week"]], offset=None), MODEL)


def test_formulas_wrappers_dask_and_onnx_hold_it():
    rows = X.assign(dose=np.exp(X.dose))
    last = LinearOrdinalLogitClassifier(offset="log(dose)")
    assert_allclose(
        make_pipeline(Formula("week + arm + log(dose)"), last).fit(rows, y)[-1].coef_, MODEL.coef_
    )
    assert TunedRejectClassifier(MODEL, coverage=0.5).fit(X, y).estimator_.coef_[-1] == 1
    parts = dd.from_pandas(TRIAL, npartitions=2)
    assert_allclose(last.set_params(offset=2).fit(parts[list(X)], parts.y).coef_, MODEL.coef_)
    graph = to_onnx(MODEL, X)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert_allclose(session.run(None, onnx_inputs(graph, X))[1], MODEL.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"offset": ["week", "dose"]}, "one column of numbers"),
        ({"offset": "arm", "categorical_features": "arm"}, "one column of numbers"),
        ({"nominal_features": "dose"}, "Drop it from nominal_features"),
    ],
)
def test_what_cannot_be_an_offset_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(**parameters)
