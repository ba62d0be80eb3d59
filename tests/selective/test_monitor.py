"""The monitor: few false alarms, quick true ones, and bounded state."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from sklearn_ordinal import LinearOrdinalLogitClassifier, RiskMonitor, TunedRejectClassifier
from sklearn_ordinal._selective.monitoring.betting import ODDS_RATIOS, log_capital, settle
from sklearn_ordinal.exceptions import LabelWarning

from ..helpers import simulate
from .given import Given, draw, tuned
from .test_misses import loans


def watch(errors, **options):
    rows = np.tile([1.0, 0], (len(errors), 1))
    return RiskMonitor(Given().fit(None, None), **options).update(rows, errors * 1)


def test_at_the_promised_risk_the_capital_is_a_martingale():
    walks = (np.arange(256)[:, None] >> np.arange(8)) & 1
    start = np.full(len(ODDS_RATIOS), -np.inf)
    capital = [np.exp(log_capital(settle(start, 0, walk, 0.3)[-1], 8, 0.3)) for walk in walks]
    assert np.where(walks, 0.3, 0.7).prod(axis=1) @ capital == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("risk", [0.02, 0.3])
def test_false_alarms_in_long_streams_are_rare(risk):
    rng = np.random.default_rng(0)
    alarms = [watch(rng.random(20_000) < risk, max_risk=risk, delta=0.2).alarm_ for _ in range(200)]
    assert 0.02 < np.mean(alarms) <= 0.2


def test_a_rise_after_a_long_good_run_is_caught_soon():
    rng, risk = np.random.default_rng(0), np.repeat([0.015, 0.04], [10_000, 5000])
    found = [watch(rng.random(len(risk)) < risk, max_risk=0.02).alarm_at_ for _ in range(21)]
    assert 10_000 < np.median([at or np.inf for at in found]) < 12_000


def test_batches_and_pickles_change_nothing_and_state_is_bounded():
    X, y = draw(np.random.default_rng(0), 30_000, lambda c: 0.06)
    model = tuned(coverage=0.8).fit(X, y)
    whole, pieces, sizes = RiskMonitor(model, max_risk=0.05), RiskMonitor(model, max_risk=0.05), []
    whole.update(X, y)
    for rows in np.split(np.arange(len(X)), [1, 2, 700, 5000, 5001, 20_000]):
        stored = pickle.dumps(pieces.update(X[rows], y[rows]))
        pieces = pickle.loads(stored)
        sizes.append(len(stored))
    assert whole.alarm_
    assert pieces.alarm_at_ == whole.alarm_at_
    assert_allclose(pieces.history(), whole.history())
    assert max(sizes) < sizes[0] + 15_000


@pytest.mark.parametrize(
    "partial",
    [
        lambda y, known: np.where(known, y, np.nan),
        lambda y, known: np.where(known, y, None).tolist(),
        lambda y, known: pd.Series(y, dtype="Int64").where(known),
        lambda y, known: pd.Series(y, dtype="category").where(known),
        lambda y, known: pl.Series(np.where(known, y, None).tolist()),
        lambda y, known: pa.array(y, mask=~known),
        lambda y, known: pa.table({"y": pa.array(y, mask=~known).dictionary_encode()})["y"],
        lambda y, known: pd.DataFrame({"y": y}).where(known[:, None]),
        lambda y, known: np.ma.array(y, mask=~known),
    ],
)
def test_labels_for_a_sample_count_only_where_answered(partial):
    rng = np.random.default_rng(0)
    X, y = draw(rng, 2000, lambda c: 0.4 * (1 - c))
    model, known = tuned(coverage=0.5).fit(X, y), rng.random(2000) < 0.3
    used = known & (X[:, 0] >= model.threshold_)
    report = RiskMonitor(model).update(X, partial(y, known)).report()
    assert_array_equal(report["rows"], [used.sum(), 2000, 2000])
    assert_allclose(report["observed"], [y[used].mean(), model.coverage_, 0])
    late = RiskMonitor(model).update(X).update(X[known], y[known], seen=True).report()
    assert_allclose(late["observed"], report["observed"])


def test_without_labels_it_reports_coverage_and_unfamiliar_rows():
    X, y = simulate(2000)
    model = TunedRejectClassifier(LogisticRegression(), novelty="auto", random_state=0).fit(X, y)
    monitor = RiskMonitor(model).update(X).update(X[:1000] + 100)
    report = monitor.report()
    assert not monitor.alarm_
    assert monitor.drift_alarm_
    assert "DRIFT: more rows are unfamiliar" in str(report)
    assert "risk is UNKNOWN" in str(report)
    assert "No alarm" not in str(report)
    assert_array_equal(report["recent"][1:], [0, 1])
    assert_array_equal(
        report["expected"], [model.risk_bound_, model.coverage_, model.unfamiliar_share_]
    )


def test_a_failing_segment_is_not_hidden_by_the_others():
    rng = np.random.default_rng(0)
    X, y = draw(rng, 20_000, lambda c: 0.01)
    X = np.column_stack([X, rng.random(len(X)) < 0.1])
    model = tuned(max_risk=0.05, by=2).fit(X, y)
    y = rng.random(len(X)) < np.where(X[:, 2], 0.15, 0.01)
    monitor = RiskMonitor(model).update(X, y * 1)
    assert y.mean() < 0.05
    assert monitor.alarm_
    assert "strongest for the risk in 1" in str(monitor.report())


def test_it_forgives_what_the_promise_forgives():
    X, y = simulate(3000)
    words = np.array(["poor", "fair", "good", "best"])
    inner = LinearOrdinalLogitClassifier(order=words, tolerance=1)
    model = TunedRejectClassifier(inner, max_risk=0.1, tolerance=1, reject_label="?", cv=0.5)
    monitor = RiskMonitor(model.set_params(random_state=0).fit(X, words[y]))
    assert not monitor.update(X, words[y]).alarm_
    assert monitor.update(X, words[3 - y]).alarm_


def test_bad_requests_lose_nothing():
    X, y = simulate(400)
    inner = LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="promises no error rate"):
        RiskMonitor(inner).update(X)
    model = TunedRejectClassifier(FrozenEstimator(inner)).fit(X, y)
    monitor = RiskMonitor(model).update(X, y)
    with pytest.raises(ValueError, match="one for each row"):
        monitor.update(X, y[:5])
    assert monitor.report()["rows"][1] == 400
    model.fit(X[:200], y[:200])
    with pytest.raises(ValueError, match="Start a new RiskMonitor"):
        monitor.update(X, y)


def test_an_empty_batch_is_nothing_and_a_stand_in_for_no_label_is_named():
    X, y = simulate()
    monitor = RiskMonitor(LogisticRegression().fit(X, y), max_risk=0.5)
    assert monitor.update(X[:0], y[:0]).n_labelled_ == 0
    with pytest.warns(LabelWarning, match="-1.* count as errors"):
        monitor.update(X, np.where(y == 0, -1, y))


def test_threads_lose_no_row():
    X, y = draw(np.random.default_rng(0), 100, lambda c: 0.1)
    monitor = RiskMonitor(tuned(coverage=1).fit(X, y), max_risk=0.3)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: monitor.update(X, y), range(200)))
    assert monitor.n_labelled_ == monitor.report()["rows"][1] == 20_000


@pytest.mark.parametrize(
    ("promise", "name"),
    [
        ({"max_miss": {"bad": 0.1}}, "misses of 'bad'"),
        ({"max_risk": {"good": 0.02}}, "risk of 'good'"),
    ],
)
def test_promises_by_label_are_watched(promise, name):
    rng = np.random.default_rng(0)
    model = TunedRejectClassifier("precomputed", **promise).fit(*loans(rng, 5000))
    proba, y = loans(rng, 20_000)
    monitor = pickle.loads(pickle.dumps(RiskMonitor(model).update(proba, y)))
    assert not monitor.alarm_
    unforeseen = np.where(rng.random(20_000) < 0.025, "bad", y)
    assert monitor.update(proba, unforeseen).alarm_
    assert f"strongest for the {name}" in str(monitor.report())
    assert not monitor.drift_alarm_


def test_labels_of_answered_or_of_rejected_rows_alone_say_nothing_about_misses():
    rng = np.random.default_rng(0)
    model = TunedRejectClassifier("precomputed", max_miss={"bad": 0.1}).fit(*loans(rng, 5000))
    proba, y = loans(rng, 20_000)
    rejected = model.predict_with_reject(proba).rejected
    with pytest.warns(LabelWarning, match="max_miss is not being watched"):
        outcomes = RiskMonitor(model).update(proba, np.where(rejected, None, y))
    reviews = RiskMonitor(model).update(proba, np.where(rejected, y, None))
    for monitor in (outcomes, reviews):
        assert not monitor.alarm_
        assert "miss rates are UNKNOWN" in str(monitor.report())
    assert "risk is UNKNOWN" in str(reviews.report())


@pytest.mark.slow
@pytest.mark.parametrize("goal", [{"coverage": 0.7}, {"max_risk": 0.2}])
def test_a_small_calibrations_error_is_no_drift(goal):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(100):
        model = tuned(**goal).fit(*draw(rng, 300, lambda c: 0.5 * (1 - c) ** 2))
        stream = draw(rng, 30_000, lambda c: 0)[0]
        alarms.append(RiskMonitor(model, delta=0.2).update(stream).drift_alarm_)
    assert np.mean(alarms) <= 0.2


@pytest.mark.parametrize("power", [0.5, 2])
def test_coverage_that_moves_either_way_is_drift(power):
    X, y = draw(np.random.default_rng(0), 3000, lambda c: 0.1)
    for model in (tuned(coverage=0.5).fit(X, y), Given().fit(None, None)):
        monitor = RiskMonitor(model, max_risk=0.5).update(X[:700]).update(X[700:])
        assert not monitor.update(X**power, seen=True).drift_alarm_
        assert monitor.update(X[:1000] ** power).drift_alarm_


def test_that_the_mean_of_folds_rejects_more_is_no_drift():
    X, y = simulate(21_000)
    forest = RandomForestClassifier(3, random_state=0)
    model = TunedRejectClassifier(forest, review_cost=0.55, cv=5, random_state=0)
    monitor = RiskMonitor(model.fit(X[:1000], y[:1000]), max_risk=0.6).update(X[1000:])
    assert abs(monitor.report()["observed"][1] - model.coverage_) > 0.1
    assert not monitor.drift_alarm_


def test_labels_in_another_order_than_the_rows_are_refused():
    X, y = pd.DataFrame({"a": [-2.0, -1, 1, 2]}), pd.Series([0, 0, 1, 1])
    monitor = RiskMonitor(LogisticRegression().fit(X, y), max_risk=0.1)
    with pytest.raises(ValueError, match="different orders"):
        monitor.update(X, y[::-1])
    assert monitor.update(X[::-1], y[::-1]).report()["observed"][0] == 0
