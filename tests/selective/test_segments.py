"""Promises within segments and for each true label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sklearn_ordinal import ConformalOrdinalClassifier as Conformal
from sklearn_ordinal import LinearOrdinalLogitClassifier as Linear
from sklearn_ordinal import TunedRejectClassifier as Tuned
from sklearn_ordinal.exceptions import CertificationWarning

from ..helpers import simulate
from .given import draw, tuned

SHARES, SLOPES = np.array([0.6, 0.3, 0.1]), np.array([0.11, 0.2, 0.4])


def draw_segments(rng, n_rows):
    """At threshold t, a segment's true risk is its slope times (1 - t) / 2."""
    segment = rng.choice(3, n_rows, p=SHARES)
    X, y = draw(rng, n_rows, lambda confidence: SLOPES[segment] * (1 - confidence))
    return np.column_stack([X, segment]), y


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.CertificationWarning")
def test_the_promise_holds_in_all_segments_at_once():
    rng, failures, coverage = np.random.default_rng(0), [], []
    for _ in range(100):
        X, y = draw_segments(rng, 6000)
        models = [tuned(max_risk=0.05, delta=0.2, by=by).fit(X, y) for by in (2, None)]
        failures.append([(SLOPES * (1 - each.threshold_) / 2 > 0.05).any() for each in models])
        coverage.append(models[0].coverage_)
    by_segment, overall = np.mean(failures, axis=0)
    assert 0 < by_segment <= 0.2
    assert overall > 0.9
    assert np.mean(coverage) > 0.55  # the truth allows 0.72


def test_each_segment_gets_the_coverage():
    X, y = draw_segments(np.random.default_rng(0), 6000)
    X[:, 0] /= 1 + X[:, 2]
    rejected = tuned(coverage=0.7, by=2).fit(X, y).predict_with_reject(X).rejected
    assert np.bincount(X[:, 2].astype(int), rejected) / (6000 * SHARES) == pytest.approx(0.3, 0.1)


def towns():
    X, y = simulate(800)
    town = np.where(np.arange(800) < 3, "Bern", np.where(np.arange(800) % 2, "Oslo", "Rome"))
    frame = pd.DataFrame(X, columns=list("abc")).assign(town=town)
    other, labels = simulate(800, seed=1)
    other = pd.DataFrame(other, columns=list("abc")).assign(town=town)
    return FrozenEstimator(Linear().fit(other, labels)), frame, y


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.FeatureWarning")
@pytest.mark.parametrize("goal", [{"coverage": 0.9}, {"max_risk": 0.6}])
def test_a_small_or_new_segment_is_rejected_by_name(goal):
    frozen, frame, y = towns()
    with pytest.warns(CertificationWarning, match="Bern"):
        model = Tuned(frozen, by="town", **goal).fit(frame, y)
    assert model.segments_ == ["Bern", "Oslo", "Rome"]
    frame.loc[3, "town"] = "Lima"
    rejected = model.predict_with_reject(frame).rejected
    assert rejected[:4].all()
    assert rejected[4:].mean() < 0.2


@pytest.mark.filterwarnings("ignore::sklearn_ordinal.exceptions.FeatureWarning")
def test_a_small_or_new_segment_gets_the_full_range():
    frozen, frame, y = towns()
    model = Conformal(frozen, by="town").fit(frame, y)
    assert np.diff(model.predict_interval(frame[3:])).mean() < 2.5
    with pytest.warns(CertificationWarning, match="Bern"):
        assert (model.predict_interval(frame[:3]) == [0, 3]).all()
    assert (model.predict_interval(frame.assign(town="Lima")) == [0, 3]).all()


def test_segments_match_by_value_in_any_batch():
    X, y = simulate(900)
    doors = np.array(["2", "3", "5more"])[np.arange(900) % 3]
    frame = pd.DataFrame({"a": X[:, 0], "doors": doors, "new": X[:, 1] > 0})
    model = Tuned(Linear(), coverage=0.5, by=["doors", "new"], random_state=0).fit(frame, y)
    assert model.segments_[:2] == [("2", False), ("2", True)]
    rejected = model.predict_with_reject(frame).rejected
    reloaded = frame[doors != "5more"].astype({"doors": int})
    assert_array_equal(model.predict_with_reject(reloaded).rejected, rejected[doors != "5more"])
    values, places = model._source.segments.read(reloaded[:2].assign(new=True))
    assert [values[i] for i in places] == [("2", True), ("3", True)]
    assert model._source.segments.read(frame[:2].assign(doors="9", new=True))[0] == [("9", True)]
    with pytest.raises(ValueError, match="by must be a name or position"):
        model.set_params(by="town").fit(frame, y)


@pytest.mark.parametrize("options", [{"per_class": True}, {"by": 1}, {"per_class": True, "by": 1}])
def test_ranges_cover_each_label_and_segment(options):
    rng = np.random.default_rng(0)

    def sample(n_rows):
        X = np.column_stack([rng.normal(size=n_rows), rng.random(n_rows) < 0.3])
        latent = 2 * X[:, 0] + rng.logistic(size=n_rows) * np.where(X[:, 1], 2.5, 0.7)
        return X, np.digitize(latent, [-5, -1, 1, 5])

    def worst(model):
        """Return the most that the worst cell's coverage can be."""
        rates = []
        for _ in range(30):
            X, y = sample(5000)
            cells = y * options.get("per_class", 0) + 5 * X[:, 1] * ("by" in options)
            low, high = model.fit(*sample(3000)).predict_interval(X, 0.8).T
            rates.append(pd.Series((low <= y) & (y <= high)).groupby(cells).mean())
        return (np.mean(rates, axis=0) + 3 * stats.sem(rates)).min()

    frozen = FrozenEstimator(Linear().fit(*sample(1000)))
    assert worst(Conformal(frozen, **options)) > 0.8
    assert worst(Conformal(frozen)) < 0.7
