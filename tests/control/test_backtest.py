"""Replaying a history."""

import pickle
from datetime import timedelta

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_ordinal as so

OPTIONS = {"max_risk": 0.1, "random_state": 0, "verbose": 0, "batch_size": 250}


@pytest.fixture(scope="module")
def history():
    """Return rows whose boundary turns after the first 30%."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["a", "b"])
    angle = np.where(np.arange(20_000) < 6000, 0, 0.7)
    latent = 4 * (X.a * np.cos(angle) + X.b * np.sin(angle)) + rng.logistic(size=20_000)
    return X, np.where(latent > 0, "yes", "no")


def test_it_agrees_with_a_loop_by_hand(history):
    X, y = history
    result = so.backtest(LogisticRegression(), X, y, delay=250, **OPTIONS)
    model = so.TunedRejectClassifier(LogisticRegression(), max_risk=0.1, random_state=0)
    labels, rejected = model.fit(X[:6000], y[:6000]).predict_with_reject(X[6000:])
    controller, batches = so.RiskController(model, random_state=0), []
    for start in range(6000, 20_000, 250):
        batches.append(controller.decide(X[start : start + 250], ids=range(start, start + 250)))
        for batch in batches[-2:-1]:
            asked = batch.ids[batch.rejected | batch.audited]
            controller.update(asked, y[asked])
    answered = ~np.array([rejected, np.concatenate([batch.rejected for batch in batches])])
    assert_array_equal(result.answered, answered)
    assert result["risk"] == pytest.approx([(labels != y[6000:])[own].mean() for own in answered])
    assert result["risk"][0] > 0.18 > 0.125 > result["risk"][1]
    assert_array_equal(result["reviews"], (~answered).sum(axis=1))
    assert result["audits"] == pytest.approx([0, 0.1 * answered[1].sum()], rel=0.1)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_retraining_answers_more_and_sees_no_label_early(history):
    X, y = history
    model = make_pipeline(
        StandardScaler(), so.TunedRejectClassifier(LogisticRegression(), random_state=0)
    )
    options = {"retrain_every": 2000, "delay": 1000} | OPTIONS
    plain, retrained = so.backtest(model, X, y, **OPTIONS), so.backtest(model, X, y, **options)
    assert retrained["automated"][1] > 1.1 * plain["automated"][1]
    assert retrained["risk"][1] < 0.11
    hidden = np.r_[[False] * 6000, retrained.answered[1] & ~retrained.audited[1]]
    hidden[-1250:] = True
    other = so.backtest(model, X, np.where(hidden, "no", y), **options)
    assert_array_equal(other.answered, retrained.answered)
    assert model[-1].max_risk is None
    with config_context(enable_metadata_routing=True):
        assert_array_equal(so.backtest(model, X, y, **options).answered, retrained.answered)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_times_sort_the_rows(history, frame):
    X, y = history
    shuffled, days = np.random.default_rng(0).permutation(len(y)), np.arange(len(y)).astype("M8[D]")
    expected = so.backtest(LogisticRegression(), X, y, **OPTIONS)
    rows = frame({name: X[name].to_numpy()[shuffled] for name in X})
    for times in days[shuffled], days[shuffled].astype(str).tolist():
        found = so.backtest(LogisticRegression(), rows, y[shuffled], times=times, **OPTIONS)
        assert_array_equal(found.answered, expected.answered)
    by_name, by_values = (
        so.backtest(LogisticRegression(), rows, y[shuffled], times=times, **OPTIONS)
        for times in ("b", rows["b"])
    )
    assert str(by_name) == str(by_values) != str(found)


def test_a_class_that_appears_later_is_an_error(history):
    X, y = history
    result = so.backtest(LogisticRegression(), X, np.r_[y[:-3000], ["new"] * 3000], **OPTIONS)
    assert_array_equal(result.wrong[:, -3000:], result.answered[:, -3000:])
    assert not result.answered[1, -1000:].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_risk": None}, "Pass max_risk"),
        ({"times": "day"}, "no column 'day'"),
        ({"times": ["1/2/2020"] * 20_000}, "to_datetime"),
        ({"times": ["May", "June"] * 10_000}, "to_datetime"),
        ({"times": [np.nan] * 20_000}, "no time"),
        ({"delay": -1}, "delay"),
        ({"delay": [1, 2]}, "one for each"),
        ({"delay": timedelta(1)}, "Pass them as times"),
        ({"capacity": 10, "times": range(20_000)}, "Pass them as times"),
        ({"sample_weight": np.full(20_000, 1e6)}, "Scale them"),
        ({"train_size": 1}, "train_size"),
    ],
)
def test_refusals(history, options, message):
    with pytest.raises(ValueError, match=message):
        so.backtest(LogisticRegression(), *history, **OPTIONS | options)


def test_the_plot_and_the_progress_bar(history, capsys):
    result = so.backtest(LogisticRegression(), *history, **OPTIONS | {"verbose": 1})
    assert "56/56" in capsys.readouterr().err
    top, bottom = (figure := result.plot()).axes
    assert [line.get_ydata()[-1] for line in top.lines] == pytest.approx([*result["risk"], 0.1])
    assert np.mean(bottom.lines[1].get_ydata()) == pytest.approx(result["automated"][1], abs=0.001)
    plt.close(figure)


HOURS = pd.date_range("2020", periods=20_000, freq="6min")  # 240 rows a day


@pytest.mark.parametrize(
    "place", ["column", "text", "polars", "index", "level", "y", "local", "stray"]
)
def test_dates_that_are_out_of_order_need_times(history, place):
    (X, y), days = history, HOURS[::-1]
    X = {
        "column": lambda: X.assign(day=days),
        "text": lambda: X.assign(day=days.astype(str)),
        "polars": lambda: pl.from_pandas(X.assign(day=days)),
        "index": lambda: X.set_index(days),
        "level": lambda: X.set_index([X.index, days]),
        "y": X.to_numpy,
        "local": lambda: X.assign(day=days.strftime("%m/%d/%Y %H:%M")),
        "stray": lambda: X.assign(day=[*days.astype(str)[1:], "unknown"]),
    }[place]()
    y = pd.Series(y, days) if place == "y" else y
    with pytest.raises(ValueError, match="out of order"):
        so.backtest(LogisticRegression(), X, y, **OPTIONS)


def test_a_delay_as_a_duration_or_for_each_row(history):
    X, y = history
    expected = so.backtest(LogisticRegression(), X, y, delay=479, **OPTIONS).answered
    for delay in timedelta(days=2), np.full(len(y), 479), pd.Series([pd.Timedelta("2D")] * len(y)):
        options = OPTIONS | {"delay": delay, "times": HOURS[::-1]}
        found = so.backtest(LogisticRegression(), X[::-1].to_numpy(), y[::-1], **options)
        assert_array_equal(found.answered, expected)
    never = so.backtest(LogisticRegression(), X, y, delay=np.full(len(y), np.nan), **OPTIONS)
    assert not never.answered[1, 3000:].any()


@pytest.mark.parametrize("delay", [None, "3D", pd.offsets.Day(3)])
def test_a_delay_that_is_no_number_or_duration_is_refused(history, delay):
    with pytest.raises(ValueError, match="delay must be"):
        so.backtest(LogisticRegression(), *history, delay=delay, **OPTIONS)


def test_the_workload_and_the_reviewers(history):
    X, y = history
    free, busy, careless = (
        so.backtest(LogisticRegression(), X, y, times=HOURS, **OPTIONS, **options)
        for options in ({}, {"capacity": 40}, {"reviewer_error": 0.04})
    )
    touched = pd.Series(~free.answered[1] | free.audited[1], HOURS[6000:])
    daily = touched.resample("D").sum()
    assert free["untouched"][1] == pytest.approx(1 - touched.mean())
    assert [free["mean day"][1], free["bad day"][1]] == [daily.mean(), daily.quantile(0.95)]
    # Audits go first, so the promise holds while the rejected rows pile up.
    assert busy["risk"][1] < 0.125 < 0.3 < busy["automated"][1]
    backlog = int(busy.notes[0].split()[3].replace(",", ""))
    assert backlog == pytest.approx(
        busy["reviews"][1] + busy["audits"][1] - 40 * 14_000 / 240, abs=50
    )
    assert careless["automated"][1] < 0.8 * free["automated"][1]


def test_each_promise_is_reported(history):
    X, y = history
    X = X.assign(town=np.arange(len(y)) % 2)
    promises = {"max_risk": {"yes": 0.1}, "max_miss": {"yes": 0.1}, "by": "town", "cv": 0.5}
    model = so.TunedRejectClassifier(LogisticRegression(), random_state=0, **promises)
    result = so.backtest(model, X, y, **OPTIONS | {"max_risk": None})
    table = result.promises.to_frame()
    assert table.index.tolist() == [
        f"{k} of 'yes' in {t}" for k in ("risk", "misses") for t in (0, 1)
    ]
    rows = ((X.town == 1) & (y == "yes"))[6000:]
    found = table.loc["misses of 'yes' in 1", ["fixed certificate", "controller"]]
    assert found.tolist() == result.wrong[:, rows].mean(axis=1).tolist()
    assert table["fixed certificate"].min() > 0.14 > table["controller"].max()
    assert "misses of &#x27;yes&#x27; in 1" in result._repr_html_()


def test_weights_and_groups_reach_the_fit_and_the_replay(history):
    X, y = history
    kept = (y == "yes") | (np.arange(len(y)) % 4 == 0)
    X, y, weights = X[kept], y[kept], np.where(y[kept] == "yes", 1, 4)
    tuned = so.TunedRejectClassifier(LogisticRegression(), max_risk=0.1, random_state=0)
    model, groups, n = (
        make_pipeline(StandardScaler(), tuned),
        np.arange(len(y)) // 2,
        len(y) * 3 // 10,
    )
    options = {"groups": groups, "sample_weight": weights, "retrain_every": 7000}
    result = so.backtest(model, X, y, **options, **OPTIONS)
    options = {f"tunedrejectclassifier__{name}": options[name][:n] for name in list(options)[:2]}
    labels, rejected = so.predict_with_reject(model.fit(X[:n], y[:n], **options), X[n:])
    assert result.answered.shape[1] == weights[n:].sum()
    assert result["risk"][0] == pytest.approx(
        np.average(labels != y[n:], weights=weights[n:] * ~rejected)
    )


@pytest.mark.parametrize("max_risk", [None, 0.05])
def test_a_retrained_model_with_a_tolerance_may_gain_a_level(max_risk):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 1))
    y = np.digitize(8 * X[:, 0] + rng.logistic(size=8000), [-6, 0, 6])
    y[:2400] = y[:2400].clip(max=2)
    model = so.TunedRejectClassifier(
        LogisticRegression(), max_risk=0.05, tolerance=1, random_state=0
    )
    options = OPTIONS | {"max_risk": max_risk, "retrain_every": 500, "audit_rate": 1}
    result = so.backtest(model, X, y, **options)
    assert result.answered[1, 3000:].mean() > 0.9
    assert result.wrong[1, 3000:].mean() < 0.03 < 0.15 < result.wrong[0, 3000:].mean()
