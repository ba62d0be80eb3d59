"""Each kind of promise, on streams that break it and leave the overall rate alone."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import sklearn_ordinal as so
from sklearn_ordinal.plots import ReliabilityDisplay, RiskCoverageDisplay

from .streams import serve, value

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
LOOP = {"delay": 500, "size": 500}


def draw(n_rows, seed=0, *, slope=4.0, shift=0.0, towns=(0, 1, 2)):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "month": rng.integers(1, 4, n_rows)})
    X["town"] = rng.choice(towns, n_rows)
    slope = np.asarray(slope)[X.town] if np.ndim(slope) else slope
    return X, (rng.random(n_rows) < expit(slope * X.x - shift)).to_numpy().astype(int)


def fit(table=None, **promises):
    inner = make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression())
    model = so.TunedRejectClassifier(inner, cv=0.5, random_state=0, **promises)
    return model.fit(*(table or draw(12_000)))


def run(model, X, y, **options):
    controller = so.RiskController(model, random_state=0, **options)
    answered = serve(controller, X, y, **LOOP)
    return controller, answered, answered & (model.predict(X) != y)


def test_a_segment_is_not_hidden_by_the_others_and_they_loosen():
    model, (X, y) = fit(max_risk=0.06, by="town"), draw(60_000, 1, slope=[2, 8, 8])
    controller, answered, wrong = run(model, X, y)
    fixed = ~model.predict_with_reject(X).rejected
    errors, towns = model.predict(X) != y, [(X.town == town).to_numpy() for town in range(3)]
    assert errors[fixed].mean() < 0.065 < 0.12 < errors[fixed & towns[0]].mean()
    for town, rows in enumerate(towns):
        assert wrong[rows].sum() - 0.06 * answered[rows].sum() < 50
        low, high = (value(controller, f"risk in {town}", end) for end in ("lower", "upper"))
        assert low < wrong[rows].sum() / answered[rows].sum() < high
    assert answered[towns[0]].mean() > 0.15
    assert answered[towns[1]].mean() > fixed[towns[1]].mean() + 0.1


def test_one_segments_collapse_stops_only_that_segment():
    model, (X, y) = fit(max_risk=0.06, by="town"), draw(20_000, 1, slope=[0, 4, 4])
    controller, answered, _ = run(model, X, y)
    assert answered[10_000:][X.town[10_000:] == 0].mean() < 0.01
    assert answered[X.town > 0].mean() > 0.6
    assert controller.stopped_.endswith("for ['risk in 0']")
    assert value(controller, "risk in 0", "note") != "" == value(controller, "risk in 1", "note")


@pytest.mark.parametrize("promise", [{"max_risk": 0.06}, {"max_miss": {1: 0.06}}])
def test_a_new_segment_earns_its_answers_from_reviews(promise):
    model, (X, y) = fit(by="town", **promise), draw(20_000, 1, towns=[0, 7])
    controller, answered, _ = run(model, X, y)
    is_new, says_no = (X.town == 7).to_numpy(), model.predict(X) == 0
    assert not answered[:1000][(is_new & says_no)[:1000]].any()
    assert answered[5000:][is_new[5000:]].mean() > 0.6
    unlabelled = so.RiskController(model)
    assert not serve(unlabelled, X, y, returned=False, size=2000)[is_new & says_no].any()
    assert unlabelled.summary()["note"][-1] in ("waits for labels", "audits are overdue")
    assert controller.summary()["note"][-1] == ""


@pytest.mark.parametrize(
    "promise", [{"max_risk": {0: 0.04}}, {"max_risk": 0.06, "per_class": True}]
)
def test_the_risk_of_one_answer(promise):
    model, (X, y) = fit(**promise), draw(40_000, 1, shift=-1.5)
    controller, answered, wrong = run(model, X, y)
    (labels, rejected), rate = (
        model.predict_with_reject(X),
        value(controller, "risk of 0", "promised"),
    )
    assert y[~rejected & (labels == 0)].mean() > 2 * rate
    assert wrong[labels == 0].sum() - rate * answered[labels == 0].sum() < 50
    assert answered[labels == 0].mean() > 0.2
    assert answered[labels == 1].mean() > 0.95
    assert ("risk of 1" in controller.summary().index) == ("per_class" in promise)


@pytest.mark.parametrize("others", [{}, {"max_risk": 0.1}, {"by": "town", "max_risk": 0.1}])
def test_misses_with_a_stuck_sensor(others):
    model = fit(draw(30_000, shift=4), max_miss={1: 0.08}, **others)
    X, y = draw(60_000, 1, shift=4)
    X.loc[::8, "x"] = 0.2
    controller, answered, wrong = run(model, X, y)
    labels, rejected = model.predict_with_reject(X)
    assert (~rejected & (labels == 0))[y == 1].mean() > 0.14 > 0.1 > (labels != y)[~rejected].mean()
    assert wrong[y == 1].mean() < 0.09
    assert answered.mean() > 0.6
    if "by" not in others:
        low, high = (value(controller, "misses of 1", end) for end in ("lower", "upper"))
        assert low < wrong[y == 1].mean() < high < 0.2


def test_a_promise_of_misses_alone_limits_nothing_else():
    model, (X, y) = fit(max_miss={1: 0.05}), draw(20_000, 1, shift=2)
    controller, answered, wrong = run(model, X, y, audit_rate=1)
    assert controller.max_risk_ is None
    assert controller.summary().index[7:] == ["misses of 1"]
    assert answered[2000:].mean() > 0.99
    assert wrong[answered].mean() > 0.15
    assert value(controller, "misses of 1") == pytest.approx(wrong[y == 1].mean(), abs=0.002)
    with pytest.raises(ValueError, match="max_miss could not be kept"):
        controller.set_model(model.estimator_)


def test_a_coverage_stays_beside_a_promise_of_misses():
    model, (X, y) = fit(max_miss={1: 0.1}, coverage=0.5), draw(5000, 1)
    assert run(model, X, y)[1].mean() == pytest.approx(0.5, abs=0.03)


def test_misses_with_a_tolerance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 1))
    noise = np.repeat([1, 2], [10_000, 40_000]) * rng.logistic(size=len(X))
    y = np.array(["low", "mid", "high", "top"])[np.digitize(2 * X[:, 0] + noise, [-1, 0, 1])]
    model = so.TunedRejectClassifier(
        so.LinearOrdinalLogitClassifier(order=["low", "mid", "high", "top"]),
        max_miss={"top": 0.05},
        max_risk=0.2,
        tolerance=1,
        random_state=0,
    ).fit(X[:10_000], y[:10_000])
    X, y = X[10_000:], y[10_000:]
    controller, answered, _ = run(model, X, y, audit_rate=1)
    ranks = [pd.Categorical(each, model.order_).codes for each in (y, model.predict(X))]
    far = answered & (abs(ranks[0] - ranks[1]) > 1)
    assert far[y == "top"].mean() < 0.053
    assert far[answered].mean() == pytest.approx(0.2, abs=0.01)
    assert value(controller, "risk") == pytest.approx(far[answered].mean(), abs=0.003)


@pytest.mark.parametrize("kind", ["foreign", "ours", "folds", "guard", "scaled", "alone"])
def test_rows_unfamiliar_in_one_column_earn_their_answers(kind):
    ours, options = so.LinearAbstainingClassifier(), {"max_risk": 0.06, "random_state": 0}
    model = {
        "foreign": so.TunedRejectClassifier(LogisticRegression(), **options),
        "ours": so.TunedRejectClassifier(ours, **options),
        "folds": so.TunedRejectClassifier(ours, cv=2, **options),
        "guard": so.TunedRejectClassifier(ours, novelty="auto", **options),
        "scaled": so.TunedRejectClassifier(make_pipeline(StandardScaler(), ours), **options),
        "alone": ours,
    }[kind].fit(*draw(6000))
    X, y = draw(10_000, 1)
    X = X.assign(month=10, town=np.where(np.arange(len(y)) % 10, X.town, 30))
    controller, answered, wrong = run(model, X, y, max_risk=0.06)
    assert so.predict_unfamiliar(model, X).all()
    assert not answered[:1000].any()
    assert not answered[::10].any()  # unfamiliar in two columns
    assert answered[2000:].mean() > 0.5
    assert wrong[answered].mean() < 0.07
    assert "risk if unfamiliar in 'month'" in controller.summary().index
    assert controller.history()["reason"][1] == "unfamiliar: month"


def test_a_broken_column_earns_nothing_and_harms_no_other_row():
    model, (X, y) = fit(max_risk=0.06), draw(20_000, 1)
    X.loc[::3, "x"] = 999_999
    _, answered, _ = run(model, X, y)
    assert not answered[::3].any()
    assert answered[1::3].mean() > 0.65


def test_a_new_value_of_by_is_a_segment_and_no_unfamiliar_column():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough"
    )
    tuned = so.TunedRejectClassifier(
        make_pipeline(columns, LogisticRegression()), max_risk=0.1, by="town", random_state=0
    )
    model = make_pipeline(FunctionTransformer(), tuned).fit(*draw(6000, towns=["Oslo", "Rome"]))
    controller, answered, _ = run(model, *draw(6000, 1, towns=["Bath"]))
    assert controller.summary().index[7:] == ["risk in 'Bath'"]
    assert answered[2000:].mean() > 0.6


def test_thousands_of_segments(store):
    model = fit(draw(12_000, towns=range(20)), max_risk=0.1, by="town")
    X, y = draw(12_000, 1, towns=[0] * 3000 + [*range(3000)])
    controller = so.RiskController(model, store=store, random_state=0)
    answered = serve(controller, X, y, size=2000)
    table = controller.summary().to_frame()[7:]
    assert table["rows"].sum() == len(y)
    assert len(table) == X.town.nunique()
    assert answered[X.town == 0].mean() > 0.6
    assert not answered[X.town >= 20].any()
    assert len(pickle.dumps(controller)) < 8e6


def test_served_decisions_are_explained_and_drawn(store):
    model = fit(draw(30_000, shift=2), max_risk=0.06, max_miss={1: 0.05}, by="town")
    X, y = draw(6000, 1, slope=2, shift=2)
    controller = run(model, X, y, store=store)[0]
    X = X[:300].assign(town=np.r_[[9] * 10, X.town[10:300]])[::-1]
    planned, rejected = (
        so.explain_decisions(controller, X),
        so.predict_with_reject(controller, X)[1],
    )
    assert value(controller, "rows") == 6000
    batch = controller.decide(X)
    assert_array_equal(rejected, batch.rejected)
    assert (batch.rejected != model.predict_with_reject(X).rejected).mean() > 0.05
    controller.set_params(max_risk=0.4)
    served = so.explain_decisions(controller, X, ids=batch.ids).to_frame()
    pd.testing.assert_frame_equal(served, planned.to_frame())
    assert_array_equal(served["reason"] != "", batch.rejected)
    assert {"new segment", "could be 1, which must not be missed"} < set(served["reason"])

    controller.set_params(max_risk=None)
    RiskCoverageDisplay.from_estimator(controller, X, y[:300][::-1])
    ReliabilityDisplay.from_estimator(controller, X, y[:300][::-1])
    top, bottom = controller.plot().axes
    assert top.lines[0].get_ydata()[-1] == pytest.approx(value(controller, "risk"))
    share = value(controller, "answered") / value(controller, "rows")
    assert np.mean(bottom.lines[0].get_ydata()) == pytest.approx(share)
    plt.close("all")
