"""Estimators as holders of one record."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LabelOrderWarning, LinearOrdinalLogitClassifier, TunedRejectClassifier
from sklearn_ordinal.exceptions import CrossingWarning

from ..helpers import simulate

X, y = simulate()


def test_fitted_attributes_are_the_records(make_linear):
    model = make_linear()
    with pytest.raises(NotFittedError):
        _ = model.coef_
    expected = model.fit(X, y).predict_proba(2 * X)
    model.coef_ = 2 * model.coef_
    assert_allclose(model.predict_proba(X), expected)
    model.coef_[:] = 0
    assert np.ptp(model.predict_proba(X), axis=0).max() == 0


def test_warnings_point_at_the_callers_line():
    inner = make_pipeline(StandardScaler(), LinearOrdinalLogitClassifier(nominal_features="all"))
    model = TunedRejectClassifier(GridSearchCV(inner, {}, cv=2), random_state=0)
    rows, ranks = simulate(2000)
    with pytest.warns(LabelOrderWarning) as in_fit:
        model.fit(rows, np.array(list("abcd"))[ranks])
    with pytest.warns(CrossingWarning) as in_predict:
        model.predict_with_reject(1000 * X)
    assert {warning.filename for warning in (*in_fit, *in_predict)} == {__file__}


def test_an_attribute_that_follows_from_the_fit_cannot_be_set():
    model = LinearOrdinalLogitClassifier().fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    with pytest.raises(AttributeError, match="order_ follows from the fit"):
        model.order_ = [1, 0]
