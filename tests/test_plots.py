import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LinearOrdinalLogitClassifier, TunedRejectClassifier, metrics
from sklearn_ordinal.plots import (
    CoefficientDisplay,
    CutpointDisplay,
    RiskCoverageDisplay,
)

from .helpers import simulate

X, y = simulate()


def test_risk_coverage_of_two_models():
    model = TunedRejectClassifier(LinearOrdinalLogitClassifier(), coverage=0.5, random_state=0).fit(
        X, y
    )
    first = RiskCoverageDisplay.from_estimator(model, X, y, name="ours")
    second = RiskCoverageDisplay.from_estimator(LogisticRegression().fit(X, y), X, y, ax=first.ax_)
    (labels, rejected), confidence = (
        model.predict_with_reject(X),
        model.predict_confidence(X),
    )
    assert_allclose(first.line_.get_data(), metrics.risk_coverage_curve(y, labels, confidence)[:2])
    assert_allclose(first.aurc, metrics.aurc(y, labels, confidence))
    assert_allclose(
        first.chosen_point_.get_xydata(),
        [[1 - rejected.mean(), metrics.selective_risk(y, labels, rejected)]],
    )
    coverage, best = first.best_line_.get_data()
    assert_allclose(best, np.maximum(1 - model.score(X, y) / coverage, 0), atol=1e-12)
    assert second.chosen_point_ is None
    assert len(second.ax_.get_legend().get_texts()) == 4


def test_cutpoints_agree_with_the_models_probabilities(make_ordinal):
    model = make_pipeline(StandardScaler(), make_ordinal(link="probit")).fit(X[:299], y[:299])
    display = CutpointDisplay.from_estimator(model, X[:299], y[:299])
    Z = model[0].transform(X[:299])
    latent, row = (
        model[-1].predict_latent(Z),
        np.argsort(model[-1].predict_scale(Z))[149],
    )
    assert_allclose(
        [np.interp(latent[row], *line.get_data()) for line in display.lines_],
        model.predict_proba(X)[row],
        atol=1e-3,
    )
    assert_allclose(display.points_[2].get_offsets()[:, 0], latent[y[:299] == 2])
    assert_allclose(
        [line.get_xdata()[0] for line in display.cutpoint_lines_[:3]],
        model[-1].cutpoints_,
    )


def test_coefficients_with_intervals():
    model = LinearOrdinalLogitClassifier().fit(np.column_stack([X, X[:, 0]]), y)
    display = CoefficientDisplay.from_estimator(model, level=0.9)
    ends = np.array(display.errorbar_.lines[2][0].get_segments())[:, :, 0]
    assert_allclose(ends, model.summary(level=0.9).to_frame().loc["x0":"x2", ["lower", "upper"]])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        RiskCoverageDisplay.from_predictions([0, 1], [0, 0], [0.9, 0.6])
