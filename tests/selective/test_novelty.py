"""The guard against unfamiliar rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import Formula, MixedOrdinalClassifier, predict_unfamiliar
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal._selective.rules.guard import Guard
from sklearn_ordinal.exceptions import CertificationWarning


def sample(n_rows, seed):
    """Twelve columns that depend on three factors."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 3))
    X = np.repeat(factors, 4, axis=1) + 0.3 * rng.normal(size=(n_rows, 12))
    return X, np.digitize(4 * factors[:, 0] + rng.logistic(size=n_rows), [-2, 2])


(X, y), (X_new, y_new) = sample(3000, 0), sample(3000, 1)
RNG = np.random.default_rng(0)
NONSENSE = {
    "times 100": 100 * X_new,
    "one cell": np.where(np.arange(12) == np.arange(3000)[:, None] % 12, 999_999, X_new),
    "noise": RNG.uniform(X.min(axis=0), X.max(axis=0), X.shape),
    "shuffled": RNG.permuted(X_new, axis=0),
}


@pytest.mark.parametrize("estimator", [Linear(), LogisticRegression()])
def test_nonsense_is_turned_away_and_coverage_counts_the_guard(estimator):
    model = Tuned(estimator, coverage=0.8, novelty="auto", novelty_rate=0.05, random_state=0)
    rejected = model.fit(X, y).predict_with_reject(X_new).rejected
    unfamiliar = model.predict_unfamiliar(X_new)
    assert rejected.mean() == pytest.approx(0.2, abs=0.05)  # three standard errors
    assert unfamiliar.mean() == pytest.approx(0.05, abs=0.02)
    assert rejected[unfamiliar].all()
    assert not model.predict_confidence(X_new)[unfamiliar].any()
    assert_array_equal(model.predict_with_reject(X_new, threshold=0).rejected, unfamiliar)
    for rows in NONSENSE.values():
        assert model.predict_unfamiliar(rows).mean() > 0.97
    unguarded = Tuned(estimator, coverage=0.8).fit(X, y)
    assert not unguarded.predict_unfamiliar(NONSENSE["shuffled"]).any()


@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(n_estimators=20),
        make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True)),
    ],
)
def test_any_detector_around_a_frozen_model(detector):
    frozen = FrozenEstimator(Linear().fit(X_new, y_new))
    model = Tuned(frozen, novelty=detector, random_state=0).fit(X, y)
    assert model.predict_unfamiliar(X_new).mean() < 0.03
    assert model.predict_unfamiliar(100 * X_new).mean() > 0.9


def test_no_calibrating_row_fits_the_guard_or_sets_its_bar():
    calls = []

    class Watched(IsolationForest):
        def fit(self, X):
            calls.append(set(X[:, 0]))

        def score_samples(self, X):
            self.fit(X)
            return X[:, 0]

    Tuned(Linear(), novelty=Watched()).fit(X, y)
    assert sum(map(len, calls)) == len(set.union(*calls)) == len(X)
    assert len(calls[-1]) == len(X) / 4


def test_a_raw_frame_with_categories_gaps_and_dates():
    def frame(rows, start):
        return pd.DataFrame(
            {
                "size": rows[:, 0],
                "income": np.where(rows[:, 5] > 1, np.nan, np.exp(rows[:, 4])),
                "town": np.where(rows[:, 1] > 0, "Oslo", "Rome"),
                "day": pd.date_range(start, periods=len(rows)),
                "id": [f"{start}-row{i}" for i in range(len(rows))],
            }
        )

    model = Tuned(DummyClassifier(), novelty="auto", random_state=0).fit(frame(X, "2000"), y)
    later = frame(X_new, "2020")
    assert model.predict_unfamiliar(later).mean() < 0.03
    for change in ({"town": "Lima"}, {"size": np.nan}, {"income": 999_999}):
        assert model.predict_unfamiliar(later.assign(**change)).mean() > 0.95


def test_the_guard_takes_the_estimators_word_for_postcodes():
    frame = pd.DataFrame({"a": X[:, 0], "code": [f"{1000 + i % 40}" for i in range(len(X))]})
    model = Tuned(Linear(categorical_features=["code"]), novelty="auto").fit(frame, y)
    assert model.predict_unfamiliar(frame).mean() < 0.03


def test_sparse_rows_single_rows_and_a_pickle_agree():
    inner = Tuned(Linear(), coverage=0.5, novelty="auto", novelty_rate=0.2, random_state=0)
    model = make_pipeline(inner).fit(sparse.csr_array(X), y)
    expected = predict_unfamiliar(model, sparse.csr_array(X_new[:40]))
    assert 0 < expected.sum() < 40
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal([predict_unfamiliar(model, [row])[0] for row in X_new[:40]], expected)


def test_the_guard_stores_no_rows():
    small, large = (
        len(pickle.dumps(Tuned(Linear(), novelty="auto").fit(*sample(n, 0)))) for n in (3000, 9000)
    )
    assert large < 1.1 * small < X.nbytes / 3


def test_too_few_rows_for_the_rate():
    with pytest.warns(CertificationWarning, match="novelty_rate=0.01 needs 99 rows"):
        Tuned(Linear(), coverage=0.5, novelty="auto", random_state=0).fit(X[:100], y[:100])


@pytest.mark.filterwarnings("ignore:novelty_rate")
def test_the_long_tails_of_a_wide_table_do_not_blind_the_guard():
    rng = np.random.default_rng(0)
    wide = np.exp(
        np.repeat(rng.normal(size=(600, 40)), 10, axis=1) + rng.normal(size=(600, 400)) / 5
    )
    model = Tuned(DummyClassifier(), novelty="auto", random_state=0).fit(wide[:300], y[:300])
    assert model.predict_unfamiliar(wide[300:]).mean() < 0.05
    assert model.predict_unfamiliar(rng.permuted(wide[300:], axis=0)).mean() > 0.9


def test_a_mixed_models_new_groups_are_not_unfamiliar():
    frame = pd.DataFrame({"a": X[:, 0], "clinic": np.arange(len(X)) % 30})
    model = Tuned(
        MixedOrdinalClassifier(random_intercepts="clinic"), novelty="auto", random_state=0
    )
    later = frame.assign(clinic=frame["clinic"] + 1000)
    assert model.fit(frame, y + later["clinic"] % 2).predict_unfamiliar(later).mean() < 0.03


def _by_the_guard(model, X):
    return next(each.rows for each in model._outputs(X).rejections if isinstance(each.rule, Guard))


def _with_column(values, n_rows=4000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "place": rng.choice(values, n_rows)})
    return X, np.digitize(3 * X.x + rng.logistic(size=n_rows), [-1, 1])


@pytest.mark.parametrize("count", [5, 51, 200])
def test_a_new_category_is_unfamiliar_among_any_number_and_beside_a_typo(count):
    X, y = _with_column([f"s{i}" for i in range(count)], 6000)
    X.loc[:1, "place"] = ["typo", "typpo"]
    model = Tuned(DummyClassifier(), novelty="auto", random_state=0).fit(X, y)
    assert _by_the_guard(model, X[:300].assign(place="new")).mean() > 0.9
    assert model.unfamiliar_share_ < 0.025


@pytest.mark.parametrize(
    ("values", "new", "unfamiliar"),
    [
        ([f"{i:05d}" for i in range(1000, 1040)], "09999", 1),
        ([f"2024-03-{i:02d}" for i in range(1, 30)], "2024-04-01", 0),
    ],
)
def test_text_is_left_to_the_models_own_steps(values, new, unfamiliar):
    X, y = _with_column(values)
    model = Tuned(DummyClassifier(), novelty="auto", random_state=0).fit(X, y)
    assert _by_the_guard(model, X[:300].assign(place=new)).mean() == pytest.approx(
        unfamiliar, abs=0.05
    )


@pytest.mark.parametrize(
    "step",
    [make_column_transformer(("passthrough", x)) for x in (["x"], slice("x", "x"), slice(1))]
    + [Formula("x")],
)
def test_the_guard_reads_no_column_that_the_model_drops(step):
    X, y = _with_column(["Oslo", "Rome"])
    inner = make_pipeline(step, LogisticRegression())
    model = Tuned(inner, novelty="auto", random_state=0).fit(X.assign(salary=1e5 + X.x), y)
    expected = model.predict_unfamiliar(X.assign(salary=-1, place="new"))
    assert 0 < expected.mean() < 0.03
    assert_array_equal(model.predict_unfamiliar(X[["x"]]), expected)


@pytest.mark.parametrize("rows", ["copied", "undersampled"])
def test_the_rate_is_that_of_new_rows_of_the_population(rows):
    detector = LocalOutlierFactor(novelty=True)
    model = Tuned(LogisticRegression(), coverage=0.5, novelty=detector, novelty_rate=0.05)
    model.set_params(random_state=0)
    if rows == "copied":
        model.fit(X[:800].repeat(8, axis=0), y[:800].repeat(8))
    else:
        many, labels = sample(6000, 2)
        kept = (many[:, 4] < 0) | (np.arange(6000) % 30 == 0)
        model.fit(many[kept], labels[kept], sample_weight=np.where(many[kept, 4] < 0, 1, 30))
    assert model.predict_unfamiliar(X_new).mean() < 0.07
