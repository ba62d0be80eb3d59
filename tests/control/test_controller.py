"""The controller, on streams whose errors are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_ordinal as so
from sklearn_ordinal._selective.control import account

from .streams import RISK, Stated, control, excess, serve, stream, value


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize(("audit_rate", "delay", "share"), [(1, 0, 0.95), (0.1, 500, 0.85)])
def test_it_answers_nearly_all_that_the_best_threshold_could(factor, audit_rate, delay, share):
    X, y = stream(30_000, factor)
    runs = [serve(control(audit_rate, seed), X, y, delay=delay, size=250) for seed in range(10)]
    # The mean error of the best share s is factor * s**2 / 6.
    assert np.mean(runs) > share * np.sqrt(6 * RISK / factor)
    assert np.mean([excess(y, answered) for answered in runs]) < 40


def test_it_follows_a_slow_drift():
    X, y = stream(40_000, np.linspace(0.5, 3, 40_000))
    answered = serve(control(), X, y, delay=500)
    assert y[answered].mean() < 1.05 * RISK
    assert answered[:5000].mean() > 0.85 > 0.55 > answered[-5000:].mean() > 0.2


@pytest.mark.parametrize(("audit_rate", "most"), [(1, 200), (0.1, 600)])
def test_it_stops_at_a_collapse_and_resumes(audit_rate, most):
    controller, (X, y) = control(audit_rate), stream(20_000)
    serve(controller, X, y)
    assert controller.stopped_ is None
    assert 0.5 < controller.threshold_ < 0.9
    answered = serve(controller, X[:6000], np.ones(6000, int))
    assert answered.sum() < most
    assert not answered[2000:].any()
    assert controller.threshold_ == np.inf
    assert f"STOPPED: {controller.stopped_}" in str(controller.summary())
    assert serve(controller, X, y)[-5000:].mean() > 0.4
    assert controller.stopped_ is None


def test_a_long_good_run_buys_no_long_bad_one():
    controller = control(1)
    assert serve(controller, *stream(200_000, 0.1), size=2000).mean() > 0.99
    X, y = stream(10_000, 30)
    assert excess(y, serve(controller, X, y)) < 250


def worst_case(n_rows, audit_rate, size):
    """Return the bound on the debt that `account` proves."""
    unit = np.sqrt(account.HORIZON * RISK * (1 - RISK) / audit_rate) + 1 / audit_rate
    per_raise = account.STEP * unit + size
    raises = np.sqrt(2 * n_rows / account.WAIT)
    return account.LIMIT * unit + size + raises * per_raise


@pytest.mark.slow
@pytest.mark.parametrize("audit_rate", [1, 0.2])
@pytest.mark.parametrize("attack", ["answers", "lure", "confident"])
def test_the_bound_holds_against_an_opponent_who_sees_the_decisions(attack, audit_rate):
    controller, rng, total, n_rows = control(audit_rate), np.random.default_rng(0), 0.0, 60_000
    for _ in range(n_rows // 50):
        confidence = rng.uniform(0.5, 1, 50)
        batch = controller.decide(confidence[:, None])
        y = {
            "answers": ~batch.rejected,  # reviews always say that all is well
            "lure": np.full(50, (~batch.rejected).mean() > 0.3),
            "confident": confidence > 0.9,
        }[attack].astype(int)
        total += excess(y, ~batch.rejected)
        controller.update(batch.ids, y)
    assert total < min(worst_case(n_rows, audit_rate, 50), 0.05 * n_rows)


def test_withheld_errors_count_as_errors():
    X, y = stream(30_000, 3)
    answered = serve(control(), X, y, returned=y == 0)
    assert excess(y, answered) < 0.05 * excess(y, np.ones(len(y), bool))


def test_it_stops_when_no_labels_come_and_resumes_when_they_do():
    controller, (X, y) = control(), stream(10_000)
    answered = serve(controller, X, y, returned=np.zeros(10_000, bool))
    assert answered[:2000].mean() > 0.5
    assert not answered[2500:].any()
    assert controller.stopped_ == "audits are overdue"
    assert len(controller.pending_) == value(controller, "overdue") > 100
    assert value(controller, "risk", "upper") > 0.9
    rows = controller.history(controller.pending_).index
    controller.update(controller.pending_, y[rows])
    assert not len(controller.pending_)
    assert serve(controller, X, y).mean() > 0.55


@pytest.mark.slow
def test_reviews_alone_do_not_keep_it_answering_and_lost_audits_do_not_stop_it_for_good():
    controller, (X, y), answered = control(), stream(30_000), []
    for rows in np.arange(30_000).reshape(-1, 100):
        batch = controller.decide(X[rows])
        controller.update(batch.ids[batch.rejected], y[rows][batch.rejected])
        answered += list(~batch.rejected)
    assert np.mean(answered[3000:]) < 0.03
    assert controller.stopped_ == "audits are overdue"
    assert serve(controller, X, y)[-10_000:].mean() > 0.3


@pytest.mark.slow
def test_it_learns_a_long_delay():
    X, y = stream(50_000)
    assert serve(control(), X, y, delay=5000)[20_000:].mean() > 0.6


def test_one_very_late_label_does_not_make_it_patient():
    controller, (X, y) = control(), stream(40_000)
    serve(controller, X, y, returned=np.arange(40_000) >= 60, size=500)
    (late, *_) = controller.pending_
    controller.update([late], y[controller.history([late]).index])
    assert not serve(controller, X, y, returned=np.zeros(40_000, bool), size=500)[5000:].any()


@pytest.mark.slow
def test_the_interval_covers_the_true_errors_and_is_exact_with_every_label():
    X, y = stream(4000, 1.5)
    covered = []
    for seed in range(40):
        controller = control(seed=seed)
        errors = y[serve(controller, X, y, size=500)].sum()
        low, high = (value(controller, "errors", end) for end in ("lower", "upper"))
        covered.append(low <= errors <= high < 4 * errors)
    assert np.mean(covered) >= 0.95
    errors = y[serve(controller := control(1), X, y)].sum()
    assert [value(controller, "errors", c) for c in ("value", "lower", "upper")] == [errors] * 3


def test_audits_are_a_random_share_of_all_rows_whatever_the_batches():
    X, _ = stream(20_000)
    batch, single = control().decide(X), control()
    for part in batch.rejected, ~batch.rejected:
        assert batch.audited[part].mean() == pytest.approx(0.1, abs=0.015)
    assert [single.decide(row[None]).audited[0] for row in X[:200]] == batch.audited[:200].tolist()
    assert (control(seed=1).decide(X).audited & batch.audited).mean() < 0.015


def test_one_large_sorted_batch_keeps_the_rate():
    X, y = stream(50_000)
    order = np.argsort(-X[:, 0])
    for rows in order, order[::-1]:
        answered = ~control().decide(X[rows]).rejected
        assert 0.05 < y[rows][answered].mean() < RISK


def test_bad_settings_are_refused():
    with pytest.raises(NotFittedError):
        so.RiskController(Stated(), max_risk=0.1).decide([[1]])
    with pytest.raises(ValueError, match="Pass max_risk"):
        so.RiskController(Stated().fit()).decide([[1]])
    with pytest.raises(ValueError, match="audit_rate"):
        control(0).decide([[1]])
    (controller := control()).decide([[1]])
    with pytest.raises(ValueError, match="max_risk"):
        controller.set_params(max_risk=2).decide([[1]])


def test_swapping_models_does_not_clear_a_debt():
    controller, (X, _) = control(1), stream(100)
    total = 0
    for _ in range(200):
        total += serve(controller.set_model(Stated().fit()), X, np.ones(100, int)).sum()
    assert total < 0.03 * 200 * len(X)


def test_a_pickle_resumes_exactly():
    controller, (X, y) = control(), stream(6000, 2)
    serve(controller, X, y, delay=500)
    copy = pickle.loads(pickle.dumps(controller))
    assert_array_equal(serve(controller, X, y, size=7), serve(copy, X, y, size=7))
    assert str(controller.summary()) == str(copy.summary())


@pytest.mark.slow
def test_a_pickle_does_not_grow():
    controller, sizes = control(), []
    for _ in range(2):
        serve(controller, *stream(700_000), size=10_000)
        sizes.append(len(pickle.dumps(controller)))
    assert sizes[1] < 1.01 * sizes[0] < 25e6


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12_000, 2)), columns=["a", "b"])
    X["town"] = np.where(X.a.abs() > 2.7, 2, rng.integers(2, size=len(X)))
    return X, np.digitize(4 * X.b + rng.logistic(size=len(X)), [-3, 0, 3])


@pytest.mark.parametrize("nesting", ["plain", "pipeline", "search", "folds", "ours"])
def test_any_nesting_keeps_the_rate_and_rejects_far_rows(table, nesting):
    X, y = table
    tuned = so.TunedRejectClassifier(LogisticRegression(), max_risk=0.2, random_state=0)
    model = {
        "plain": tuned,
        "pipeline": make_pipeline(StandardScaler(), tuned),
        "search": GridSearchCV(tuned, {"estimator__C": [1]}, cv=2),
        "folds": clone(tuned).set_params(cv=3),
        "ours": so.LinearAbstainingClassifier(),
    }[nesting].fit(X[:4000], y[:4000])
    controller = so.RiskController(model, max_risk=0.2 if nesting == "ours" else None, audit_rate=1)
    answered = serve(controller, X[4000:], y[4000:], size=400)
    assert controller.max_risk_ == 0.2
    assert (model.predict(X[4000:]) != y[4000:])[answered].mean() == pytest.approx(0.2, abs=0.01)
    assert controller.decide(X[:50].assign(b=1e6)).rejected.all()


def test_it_starts_from_the_certificate_and_uses_its_tolerance(table):
    X, y = table
    model = so.TunedRejectClassifier(
        LogisticRegression(), max_risk=0.015, tolerance=1, random_state=0
    )
    controller = so.RiskController(model.fit(X[:9000], y[:9000]), audit_rate=1)
    batch = controller.decide(X[9000:])
    assert_array_equal(batch.rejected, model.predict_with_reject(X[9000:]).rejected)
    far = (abs(batch.labels - y[9000:]) > 1) & ~batch.rejected
    assert value(controller.update(batch.ids, y[9000:]), "errors") == far.sum() > 0
    with pytest.raises(ValueError, match="another tolerance"):
        controller.set_model(model.estimator_)


@pytest.mark.parametrize(("right", "wrong"), [(500, 2500), (500, 6000), (5000, 500)])
@pytest.mark.parametrize("spread", [0, 0.5])
def test_delays_may_depend_on_the_outcome(right, wrong, spread):
    X, y = stream(50_000, 1.5)
    delay = np.where(y, wrong, right) * np.random.default_rng(0).lognormal(0, spread, len(y))
    answered = serve(controller := control(), X, y, delay=delay, size=500)
    assert answered.mean() > 0.7 * np.sqrt(6 * RISK / 1.5)
    assert excess(y, answered) < 120
    assert value(controller, "risk") == pytest.approx(y[answered].mean(), abs=0.02)


def test_a_collapse_is_seen_before_its_slow_errors_come():
    X, y = stream(30_000)
    y[20_000:] = 1
    answered = serve(control(), X, y, delay=np.where(y, 5000, 200), size=200)
    assert answered[10_000:20_000].mean() > 0.6
    assert answered[20_000:].sum() < 800


@pytest.mark.parametrize("nights", [0, 2])
def test_nightly_batches_are_steady(nights):
    X, y = stream(500_000, 0.8)
    answered = serve(control(), X, y, size=50_000, delay=50_000 * nights).reshape(10, -1)
    risks = (answered * y.reshape(10, -1)).sum(axis=1) / answered.sum(axis=1)
    assert answered.mean(axis=1).min() > 0.7
    assert risks[nights + 1 :] == pytest.approx(RISK, abs=0.015)


@pytest.mark.slow
def test_the_backlog_of_an_outage_clears():
    controller, (X, y), answered = control(), stream(200_000), []
    for day, rows in enumerate(np.arange(len(y)).reshape(-1, 1000)):
        answered.append(1 - controller.decide(X[rows], ids=rows).rejected.mean())
        # They usually label 320 rows a day, could label 400, and are away for ten days.
        asked = controller.queue(0 if 20 <= day < 30 else 400)
        controller.update(asked, y[asked])
    assert max(answered[24:30]) < 0.02
    assert np.mean(answered[35:]) > 0.7
    assert len(controller.queue()) < 100


def test_cancelled_audits_are_no_errors():
    X, y = stream(30_000)
    lost, shares = np.random.default_rng(1).random(len(y)) < 0.2, []
    for cancels in True, False:
        controller, answered = control(), []
        for rows in np.arange(len(y)).reshape(-1, 500):
            answered.append(~controller.decide(X[rows], ids=rows).rejected)
            controller.update(rows[~lost[rows]], y[rows][~lost[rows]])
            controller.cancel(rows[lost[rows] & cancels])
        shares.append(np.mean(answered))
        assert y[np.concatenate(answered)].mean() < 1.1 * RISK
    assert shares[0] > 0.65 > 0.3 > shares[1]


def test_a_label_that_the_model_lacks_is_an_error():
    X, y = stream(20_000)
    y[::25] = 7
    answered = serve(control(1), X, y)
    assert (y[answered] != 0).mean() == pytest.approx(RISK, abs=0.005)


def test_the_rates_can_change_in_service():
    controller, (X, y) = control(), stream(30_000, 0.2)
    before = serve(controller, X, y, size=500)  # a long run with much credit
    X, y = stream(30_000, seed=1)
    after = serve(controller.set_params(max_risk=0.03, audit_rate=0.5), X, y, size=500)
    assert 0.024 < y[after].mean() < 0.033
    assert value(controller, "answered") == before.sum() + after.sum()
    assert value(controller, "risk of all answers", "promised") == controller.max_risk_ == 0.03
    assert controller.history(last=10_000)["audited"].mean() == pytest.approx(0.5, abs=0.02)


def test_a_new_model_brings_its_promise(table):
    X, y = table
    loose, strict = (
        so.TunedRejectClassifier(LogisticRegression(), max_risk=risk, random_state=0).fit(X, y)
        for risk in (0.3, 0.15)
    )
    assert so.RiskController(loose).set_model(strict).max_risk_ == 0.15
    assert so.RiskController(loose, max_risk=0.2).set_model(strict).max_risk_ == 0.2
    inherits = so.RiskController(strict).set_model(loose.estimator_)
    assert inherits.max_risk_ == pickle.loads(pickle.dumps(inherits)).max_risk_ == 0.15
    controller = so.RiskController(loose)
    controller.decide(X[:10])
    loose.set_params(max_risk=0.25).fit(X, y)
    assert controller.max_risk_ == 0.25


@pytest.mark.parametrize("size", [200, 10_000])
def test_tied_confidences_do_not_pass_together_by_accident(size):
    rng = np.random.default_rng(0)
    for doubt in np.linspace(0.28, 0.33, 6):  # across a bin of the histograms
        X = rng.choice([0.99, 1 - doubt], size=(10_000, 1), p=[0.3, 0.7])
        y = (rng.random(len(X)) > X[:, 0]).astype(int)
        assert excess(y, serve(control(1), X, y, size=size)) < 30


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
@pytest.mark.parametrize(("certified", "asked"), [(0.15, 0.05), (0.001, None)])
def test_a_new_controller_answers_no_row_that_its_model_rejects(table, certified, asked):
    X, y = table[0][["b"] * 30].to_numpy(), table[1]  # which makes naive Bayes far too sure
    model = so.TunedRejectClassifier(GaussianNB(), max_risk=certified, random_state=0)
    rejected = model.fit(X[:6000], y[:6000]).predict_with_reject(X[6000:]).rejected
    batch = so.RiskController(model, max_risk=asked).decide(X[6000:])
    assert rejected.mean() > 0.3
    assert batch.rejected[rejected].all()


def test_a_new_level_between_others_changes_what_a_tolerance_means(table):
    X, y = table
    tuned = so.TunedRejectClassifier(LogisticRegression(), max_risk=0.1, tolerance=1)
    few, every = clone(tuned).fit(X[y != 1], y[y != 1]), tuned.fit(X, y)
    with pytest.raises(ValueError, match="another tolerance or order"):
        so.RiskController(few, max_risk=0.1).set_model(every)
