"""The plots of reliability and of a monitor's evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import calibration_curve
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import LinearOrdinalLogitClassifier, RiskMonitor, TunedRejectClassifier
from sklearn_ordinal.plots import MonitorDisplay, ReliabilityDisplay

from .helpers import simulate

X, y = simulate(5000)
# Out of alphabetical order, and not to be read as formulas.
WORDS = np.array(["$5 to $9", "$10 to $\\x", "$20", "$100"])


def test_the_curve_of_confidence_is_scikit_learns():
    model = LinearOrdinalLogitClassifier().fit(X, y)
    display = ReliabilityDisplay.from_estimator(model, X, y)
    expected = calibration_curve(
        model.predict(X) == y, model.predict_confidence(X), n_bins=10, strategy="quantile"
    )
    assert_allclose([display.observed[0], display.predicted[0]], expected)


@pytest.mark.parametrize(("kind", "n_curves"), [("confidence", 1), ("cumulative", 3)])
def test_a_right_model_lies_on_the_diagonal_and_a_wrong_one_does_not(kind, n_curves):
    inner = LinearOrdinalLogitClassifier(order=WORDS, tolerance=1)
    model = make_pipeline(TunedRejectClassifier(inner, reject_label="?", random_state=0))
    model.fit(X, WORDS[y])
    right, wrong = (
        ReliabilityDisplay.from_estimator(model, rows, WORDS[y], kind=kind) for rows in (X, 4 * X)
    )
    right.figure_.canvas.draw()
    assert len(right.errorbars_) == n_curves
    assert_allclose(right.observed, right.predicted, atol=0.06)
    assert np.abs(np.subtract(wrong.observed[0], wrong.predicted[0])).max() > 0.06


def test_the_monitors_curve_crosses_the_level_at_the_alarm():
    monitor = RiskMonitor(LinearOrdinalLogitClassifier(threshold=0).fit(X, y), max_risk=0.6)
    display = MonitorDisplay.from_monitor(
        monitor.update(X[:500], y[:500]).update(-X[:400], y[:400])
    )
    display.figure_.canvas.draw()
    n_labelled, evidence = display.line_.get_data()
    assert n_labelled[np.argmax(evidence >= 20)] == monitor.alarm_at_ > 500
    assert_array_equal(display.alarm_point_.get_xydata(), [[monitor.alarm_at_, 20]])
