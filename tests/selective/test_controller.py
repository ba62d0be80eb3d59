"""The controller, on streams whose errors are known."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_ordinal as so
from sklearn_ordinal._selective.control import account

RISK = 0.1


class Stated(ClassifierMixin, BaseEstimator):
    """Answers its first class, with the confidence that the row states."""

    def __init__(self, classes=(0, 1)):
        self.classes = classes

    def fit(self, X=None, y=None):
        self.classes_ = np.array(self.classes)
        return self

    def predict_proba(self, X):
        return np.pad(np.c_[X, 1 - np.asarray(X)], [(0, 0), (0, len(self.classes) - 2)])

    def predict(self, X):
        return np.full(len(X), self.classes_[0])


def control(audit_rate=0.1, seed=0, **options):
    model = Stated(**options).fit()
    return so.RiskController(model, max_risk=RISK, audit_rate=audit_rate, random_state=seed)


def stream(n_rows, factor=1.0, seed=0):
    """Return confidences, and labels that are wrong `factor` times as often as those imply."""
    rng = np.random.default_rng(seed)
    doubt = 0.5 * rng.random(n_rows) ** 2
    return 1 - doubt[:, None], (rng.random(n_rows) < factor * doubt).astype(int)


def serve(controller, X, y, *, delay=0, size=100, returned=None):
    """Return which rows were answered. `returned` marks the rows whose labels ever come."""
    batches = []
    for start in range(0, len(y), size):
        batches.append(
            (np.arange(len(y))[start : start + size], controller.decide(X[start : start + size]))
        )
        if len(batches) > delay // size:
            rows, batch = batches[-1 - delay // size]
            asked = (batch.rejected | batch.audited) & (
                True if returned is None else returned[rows]
            )
            controller.update(batch.ids[asked], y[rows][asked])
    return ~np.concatenate([batch.rejected for _, batch in batches])


def excess(y, answered):
    return y[answered].sum() - RISK * answered.sum()


def value(controller, row, column="value"):
    table = controller.summary()
    return table[column][table.index.index(row)]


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
    unit = account.Account(RISK, audit_rate)._unit
    per_raise = account.STEP * unit + size
    raises = np.sqrt(2 * n_rows / account.WAIT)
    return account.LIMIT * unit + size + raises * per_raise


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
    assert not answered[-5000:].any()
    assert excess(y, answered) < 0.4 * excess(y, np.ones(len(y), bool))


def test_it_stops_when_no_labels_come_and_resumes_when_they_do():
    controller, (X, y) = control(), stream(10_000)
    answered = serve(controller, X, y, returned=np.zeros(10_000, bool))
    assert answered[:2000].mean() > 0.5
    assert not answered[2500:].any()
    assert controller.stopped_ == "audits are overdue"
    assert len(controller.pending_) == value(controller, "overdue") > 100
    assert value(controller, "risk", "upper") > 0.9
    controller.update(controller.pending_, y[controller.pending_])
    assert not len(controller.pending_)
    assert serve(controller, X, y).mean() > 0.55


def test_reviews_alone_do_not_keep_it_answering_and_lost_audits_do_not_stop_it_for_good():
    controller, (X, y), answered = control(), stream(30_000), []
    for rows in np.arange(30_000).reshape(-1, 100):
        batch = controller.decide(X[rows])
        controller.update(batch.ids[batch.rejected], y[rows][batch.rejected])
        answered += list(~batch.rejected)
    assert np.mean(answered[3000:]) < 0.03
    assert controller.stopped_ == "audits are overdue"
    assert serve(controller, X, y)[-10_000:].mean() > 0.3


def test_it_learns_a_long_delay():
    X, y = stream(50_000)
    assert serve(control(), X, y, delay=5000)[20_000:].mean() > 0.6


def test_one_very_late_label_does_not_make_it_patient():
    controller, (X, y) = control(), stream(40_000)
    serve(controller, X, y, returned=np.arange(40_000) >= 60, size=500)
    (late, *_) = controller.pending_
    controller.update([late], [y[late]])
    assert not serve(controller, X, y, returned=np.zeros(40_000, bool), size=500)[5000:].any()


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


def test_order_repeats_complaints_and_gaps_change_nothing():
    X, y = stream(1000)
    plain, untidy = control(), control()
    batch, _ = plain.decide(X), untidy.decide(X)
    asked = batch.ids[batch.rejected | batch.audited]
    plain.update(asked, y[asked])
    complaints = batch.ids[~batch.rejected & ~batch.audited]
    untidy.update(complaints, np.ones(len(complaints), int))
    untidy.update(asked[:3].tolist(), [None] * 3).update([], [])
    twice = np.random.default_rng(0).permutation(np.tile(asked, 2))
    untidy.update(pd.Series(twice, dtype=float), pl.Series(y[twice])).update(asked, y[asked])
    assert str(plain.summary()) == str(untidy.summary())
    assert_array_equal(plain.decide(X).rejected, untidy.decide(X).rejected)


def test_a_corrected_label_replaces_the_first():
    controller = control(1)
    ids = controller.decide([[0.99]] * 3).ids
    assert value(controller.update(ids, [1, 1, 0]), "errors") == 2
    assert value(controller.update([0, 0], [1, 0]), "errors") == 1


@pytest.mark.parametrize(
    ("ids", "y", "message"),
    [
        ([0, 5], [0, 1], r"ids \[5\] are unknown"),
        ([-1], [0], "are unknown"),
        ([0.5], [0], "are unknown"),
        ([True, False], [0, 1], r"batch.ids\[mask\]"),
        ([0, 1], [0, 7], r"labels \[7\] are not in classes_"),
        ([0, 1], ["no", "yes"], "are not in classes_"),
        ([0, 1], [0], "1 entries for 2 rows"),
    ],
)
def test_a_refused_update_leaves_the_state(ids, y, message):
    controller = control(1)
    controller.decide([[0.99]] * 5)
    before = pickle.dumps(controller)
    with pytest.raises(ValueError, match=message):
        controller.update(ids, y)
    assert pickle.dumps(controller) == before


def test_bad_settings_are_refused():
    with pytest.raises(NotFittedError):
        so.RiskController(Stated(), max_risk=0.1).decide([[1]])
    with pytest.raises(ValueError, match="Pass max_risk"):
        so.RiskController(Stated().fit()).decide([[1]])
    with pytest.raises(ValueError, match="audit_rate"):
        control(0).decide([[1]])
    (controller := control()).decide([[1]])
    with pytest.raises(ValueError, match="start a new RiskController"):
        controller.set_params(max_risk=0.2).decide([[1]])


@pytest.mark.parametrize(
    "empty", [[], np.zeros((0, 1)), pd.DataFrame({"a": []}), pl.DataFrame({"a": []})]
)
def test_an_empty_batch(empty):
    controller = control()
    batch = controller.decide(empty)
    assert [len(each) for each in batch] == [0] * 4
    assert value(controller.update(batch.ids[batch.audited], batch.labels), "rows") == 0


def test_a_new_model_keeps_the_account_and_old_rows_keep_their_answers():
    controller = control(1, classes=("no", "yes"))
    old = controller.decide([[0.99]] * 2).ids
    controller.set_model(Stated(("maybe", "no", "yes")).fit())
    new = controller.decide([[0.99]] * 2).ids
    controller.update(np.r_[old, new], [" No", "maybe", "maybe", "maybe"])
    assert [value(controller, row) for row in ("answered", "errors")] == [4, 1]
    with pytest.raises(ValueError, match="both strings or both numbers"):
        controller.set_model(Stated().fit())
    assert controller.decide([[0.99]]).labels == ["maybe"]


def test_swapping_models_does_not_clear_a_debt():
    controller, (X, _) = control(1), stream(100)
    total = 0
    for _ in range(200):
        total += serve(controller.set_model(Stated().fit()), X, np.ones(100, int)).sum()
    assert total < 0.03 * 200 * len(X)


def test_a_pickle_resumes_exactly_and_does_not_grow():
    controller, (X, y) = control(), stream(6000, 2)
    serve(controller, X, y, delay=500)
    copy = pickle.loads(stored := pickle.dumps(controller))
    assert_array_equal(serve(controller, X, y, size=7), serve(copy, X, y, size=7))
    assert str(controller.summary()) == str(copy.summary())
    serve(controller, *stream(1_500_000), size=10_000)
    assert len(pickle.dumps(controller)) < 1.001 * len(stored)


def test_threads_lose_no_row_and_no_label():
    controller, (X, y) = control(1), stream(8000)

    def work(rows):
        batch = controller.decide(X[rows])
        if not rows[0] % 400:
            stored = pickle.loads(pickle.dumps(controller))
            assert len(stored.pending_) == value(stored, "waiting")
        controller.update(batch.ids, y[rows])
        return batch

    with ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(work, np.arange(8000).reshape(-1, 10)))
    _, rejected, _, ids = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(ids) == list(range(8000))
    assert value(controller, "errors") == y[~rejected].sum()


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


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
@pytest.mark.parametrize("promise", [{"max_miss": {0: 0.02}}, {"by": "town"}, {"per_class": True}])
def test_the_other_promises_still_reject(table, promise):
    X, y = table
    model = so.TunedRejectClassifier(LogisticRegression(), max_risk=0.2, random_state=0, **promise)
    model.fit(X[:6000], y[:6000])
    answered = serve(so.RiskController(model, max_risk=0.5), X[6000:], y[6000:], size=500)
    kept = model.predict_with_reject(X[6000:], 0 if "max_miss" in promise else None).rejected
    assert kept.any()
    assert_array_equal(answered[1000:], ~kept[1000:])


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
