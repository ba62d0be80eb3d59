"""Rows that are later than all the training rows."""

import pickle
from functools import cache, partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier, TunedRejectClassifier
from sklearn_ordinal._neural import dates
from sklearn_ordinal.export import onnx_inputs, to_onnx

from ..helpers import QUICK

START = pd.Timestamp("2020-01-01")
Net = partial(OrdinalLogitClassifier, **QUICK | {"max_epochs": 12, "batch_size": 64})
# The length of the table in days, and the date's effect from 0 to 1 of that length.
EFFECTS = {
    "season": (365, lambda t: 4 * np.sin(np.pi * t / 1.2) ** 2 - 8 * np.maximum(t - 0.6, 0) / 0.4),
    "trend": (3000, lambda t: 8 * t - 2),
    "waves": (3000, lambda t: 2 + 3 * np.cos(2 * np.pi * (t - 0.6) / 0.16)),
}


@cache
def history(effect):
    """Return the first 60% of the rows in time, and the others."""
    rng, (n_days, shift) = np.random.default_rng(0), EFFECTS[effect]
    t, x = np.sort(rng.random(1500)), rng.normal(size=1500)
    X = pd.DataFrame({"x": x, "day": START + pd.to_timedelta((n_days * t).round(), "D")})
    y = np.digitize(2 * x + shift(t) + rng.logistic(size=1500), [0, 3])
    return X[:900], y[:900], X[900:], y[900:]


@cache
def fitted(effect):
    return Net().fit(*history(effect)[:2])


@pytest.mark.parametrize(("effect", "most"), [("season", 1.08), ("waves", 1.1), ("trend", 0.7)])
@pytest.mark.slow
def test_a_date_helps_later_rows_where_it_can_and_else_does_no_harm(effect, most):
    X, y, later, truth = history(effect)
    without = Net().fit(X[["x"]], y).predict_proba(later[["x"]])
    assert log_loss(truth, fitted(effect).predict_proba(later)) < most * log_loss(truth, without)


def test_the_latest_level_fades_into_the_average_of_all_times():
    model, X = fitted("trend"), history("trend")[0]
    days = X.day.max() + pd.to_timedelta([0, 1, 100 * 365.2425], "D")
    last, next_day, far = model.predict_latent(pd.DataFrame({"x": 0.0, "day": days}))
    average = model.predict_latent(X.assign(x=0.0)).mean()
    assert abs(next_day - last) < 0.3 * (last - average)
    assert abs(far - average) < 0.3 * (last - average)


def test_training_hides_a_date_as_prediction_does(monkeypatch):
    model, X = fitted("season"), history("season")[0]
    network = model._model.network
    monkeypatch.setattr(dates, "PICKED", 1)
    monkeypatch.setattr(dates, "HIDDEN", 1)
    inputs = torch.tensor(network.inputs(model._encode(X)))
    dates.hide_dates(network.layout.timeline, inputs, np.random.default_rng(0))
    later = X.assign(day=X.day + pd.Timedelta(weeks=1000))
    assert_allclose(inputs, network.inputs(model._encode(later)), atol=1e-9)


def test_batches_storing_and_onnx_agree_on_later_and_missing_dates():
    model, (X, _, later, _) = fitted("season"), history("season")
    rows = pd.concat([X[:2], later[::100], X[:1].assign(day=pd.NaT)], ignore_index=True)
    expected = model.predict_proba(rows)
    assert_allclose(np.vstack([model.predict_proba(rows[i : i + 1]) for i in rows.index]), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(rows), expected)
    graph = to_onnx(model, X)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert_allclose(session.run(None, onnx_inputs(graph, rows))[1], expected, atol=1e-6)


def test_partial_fit_extends_the_range_and_one_mistyped_year_does_not():
    X, y, later, truth = history("trend")
    typo = pd.concat([X, X[:200].assign(day=[pd.Timestamp("2202"), *X.day[1:200]])])
    model = Net().partial_fit(typo, np.append(y, y[:200]))
    for rows, labels in ((X, y), (later, truth)):
        (last,) = model.partial_fit(rows, labels)._model.network.layout.timeline.last
        assert pd.to_datetime(last, unit="D") == rows.day.max()


def test_later_rows_are_answered_in_a_guarded_pipeline():
    X, y, later, _ = history("trend")
    inner = make_pipeline(AbstainingClassifier(**QUICK))
    model = TunedRejectClassifier(inner, coverage=0.9, novelty="auto", random_state=0).fit(X, y)
    assert model.predict_with_reject(later).rejected.mean() < 0.3
