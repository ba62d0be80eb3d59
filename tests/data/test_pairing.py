"""Functions that take X and y refuse a y that was reordered apart from X."""

import pandas as pd
import pytest

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal.inference import surrogate_residuals
from sklearn_ordinal.plots import (
    CutpointDisplay,
    ReliabilityDisplay,
    ResidualDisplay,
    RiskCoverageDisplay,
)

from ..helpers import simulate


@pytest.mark.parametrize(
    "function",
    [
        surrogate_residuals,
        CutpointDisplay.from_estimator,
        ReliabilityDisplay.from_estimator,
        ResidualDisplay.from_estimator,
        RiskCoverageDisplay.from_estimator,
    ],
)
def test_diagnostics_refuse_sorted_labels(function):
    X, y = simulate()
    X, y = pd.DataFrame(X), pd.Series(y)
    model = LinearOrdinalLogitClassifier().fit(X, y)
    with pytest.raises(ValueError, match="same index in different orders"):
        function(model, X, y.sort_values())
