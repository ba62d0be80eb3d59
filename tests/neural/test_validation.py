"""Validation rows that the user gives."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier
from sklearn_ordinal.metrics import ranked_probability_score

from ..helpers import QUICK, simulate

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = simulate(300)
X_val, y_val = simulate(120, seed=1)
OPTIONS = QUICK | {"early_stopping": True}


def errors(model):
    return [row["valid_error"] for row in model.history_]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_error_is_that_of_the_given_rows_and_all_others_train(container):
    class Count(Callback):
        def on_epoch_end(self, net, dataset_train=None, **kwargs):
            net.history.record("rows", len(dataset_train))

    weights = 1.0 + y_val
    model = OrdinalLogitClassifier(**OPTIONS | {"n_members": 1, "callbacks": [Count()]})
    model.fit(X, y, X_val=container(X_val), y_val=y_val, sample_weight_val=weights)
    expected = ranked_probability_score(y_val, model.predict_proba(X_val), sample_weight=weights)
    assert min(errors(model)) == pytest.approx(expected, rel=1e-4)
    assert model.history_[-1]["rows"] == 300


def test_rows_that_disagree_stop_the_fit_sooner(make_net):
    make = make_net(early_stopping=True, max_epochs=30, n_iter_no_change=3).fit
    agreeing, reversed_ = (
        len(make(X, y, X_val=X_val, y_val=v).history_) for v in (y_val, 3 - y_val)
    )
    assert reversed_ < 7 < agreeing


def test_the_given_rows_never_train(make_net):
    model = make_net(early_stopping=True, class_weight={0: 2})
    losses = [
        [row["train_loss"] for row in model.fit(X, y, X_val=rows, y_val=labels).history_]
        for rows, labels in ((X_val, y_val), (50 * X_val[:9], 3 - y_val[:9]))
    ]
    assert_array_equal(*losses)


def test_a_pipeline_transforms_the_rows_also_in_a_search():
    scaler = StandardScaler().fit(10 * X)
    rows = {"X_val": scaler.transform(10 * X_val), "y_val": y_val}
    expected = AbstainingClassifier(**OPTIONS).fit(scaler.transform(10 * X), y, **rows)
    with sklearn.config_context(enable_metadata_routing=True):
        net = AbstainingClassifier(**OPTIONS).set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("net", net)], transform_input=["X_val"])
        search = GridSearchCV(pipeline, {"net__lr": [0.01]}, cv=2)
        search.fit(10 * X, y, X_val=10 * X_val, y_val=y_val)
    assert_allclose(errors(search.best_estimator_["net"]), errors(expected))


def test_a_warm_start_judges_its_old_weights_by_no_other_rows(make_net):
    model = make_net(early_stopping=True, warm_start=True).fit(X, y, X_val=X_val, y_val=y_val)
    model.fit(X, y, X_val=X_val, y_val=3 - y_val)
    assert model._model.network.progress.error >= min(errors(model)[3:]) > max(errors(model)[:3])


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, {"y_val": None}, "both X_val and y_val"),
        ({}, {"X_val": None}, "both X_val and y_val"),
        ({"early_stopping": False}, {}, "early_stopping=True"),
        ({}, {"y_val": y_val + 1}, r"X_val and y_val.*\[4\]"),
        ({}, {"y_val": y_val[1:]}, "X_val and y_val.*inconsistent"),
        ({}, {"X_val": pd.DataFrame(X_val, columns=list("bac"))}, "X_val.*same columns"),
        ({"class_weight": {0: 0}}, {"y_val": 0 * y_val}, "X_val and y_val.*weight"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.LabelWarning")
def test_wrong_rows_are_named(options, given, message):
    model = OrdinalLogitClassifier(**OPTIONS | options)
    with pytest.raises(ValueError, match=message):
        model.fit(
            pd.DataFrame(X, columns=list("abc")), y, **{"X_val": X_val, "y_val": y_val} | given
        )
