import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_ordinal import LinearOrdinalLogitClassifier as Model
from sklearn_ordinal import metrics

from ..helpers import simulate

X, y = simulate(400)
WORDS = np.array(["poor", "fair", "good", "best"])
WEIGHTS = np.random.default_rng(0).uniform(0, 2, 400)
OPTIONS = {
    "neg_risk_at_coverage": {"coverage": 0.6, "tolerance": 1},
    "coverage_at_risk": {"risk": 0.3},
    "neg_reject_cost": {"cost": 0.3},
}
NAMES = [
    "neg_mae",
    "neg_macro_mae",
    "qwk",
    "neg_rps",
    "neg_aurc",
    "neg_augrc",
    *OPTIONS,
]
SCORERS = {name: metrics.get_scorer(name, **OPTIONS.get(name, {})) for name in NAMES}
SPLIT = [(np.arange(200), np.arange(200, 400))]


def by_hand(model, X, y, weights=None):
    """Score a model that was fitted on ranks."""
    pair, w = (y, model.predict(X)), {"sample_weight": weights}
    confidence = model.predict_proba(X).max(axis=1)
    return [
        -metrics.mean_absolute_rank_error(*pair, **w),
        -metrics.mean_absolute_rank_error(*pair, average="macro", **w),
        metrics.quadratic_kappa(*pair, **w),
        -metrics.ranked_probability_score(y, model.predict_proba(X), **w),
        -metrics.aurc(*pair, confidence, **w),
        -metrics.augrc(*pair, confidence, **w),
        -metrics.risk_at_coverage(*pair, confidence, coverage=0.6, tolerance=1, **w),
        metrics.coverage_at_risk(*pair, confidence, risk=0.3, **w),
        -np.average(np.where(confidence < 0.5, 0.3, pair[0] != pair[1]), weights=weights),
    ]


@pytest.mark.slow
def test_a_parallel_search_over_a_pipeline_of_strings():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Model(order=WORDS)),
        {},
        scoring=SCORERS,
        refit="qwk",
        cv=SPLIT * 2,
        n_jobs=2,
    )
    stored = pickle.dumps(search.fit(X, WORDS[y]))
    assert b"sklearn_ordinal.metrics._" not in stored
    results = pickle.loads(stored).cv_results_
    assert_allclose(
        [results[f"mean_test_{name}"][0] for name in NAMES],
        by_hand(Model().fit(X[:200], y[:200]), X[200:], y[200:]),
    )


@pytest.mark.parametrize("multi", [False, True])
@pytest.mark.parametrize("routing", [False, True])
def test_weighted_searches(routing, multi):
    with sklearn.config_context(enable_metadata_routing=routing):
        model = Model().set_fit_request(sample_weight=True) if routing else Model()
        search = GridSearchCV(
            model,
            {},
            scoring=SCORERS if multi else SCORERS["neg_mae"],
            refit=False,
            cv=SPLIT,
        )
        results = search.fit(X, y, sample_weight=WEIGHTS).cv_results_
    # Before 1.7, a search gives weights to no scorer unless they are routed.
    weighted = routing or not sklearn.__version__.startswith("1.6")
    expected = by_hand(
        Model().fit(X[:200], y[:200], WEIGHTS[:200]),
        X[200:],
        y[200:],
        WEIGHTS[200:] if weighted else None,
    )
    found = [results[f"mean_test_{name}"][0] for name in (NAMES if multi else ["score"])]
    assert_allclose(found, expected[: len(found)])


@pytest.mark.parametrize("kind", [Model, LogisticRegression])
def test_folds_that_lack_a_class(kind):
    full, lacking = kind().fit(X, y), kind().fit(X[y != 1], y[y != 1])
    ends = (y == 0) | (y == 3)
    assert (
        SCORERS["neg_mae"](full, X[ends], y[ends])
        == -np.abs(full.predict(X[ends]) - y[ends]).mean()
    )
    assert SCORERS["neg_mae"](lacking, X, y) == -np.abs(lacking.predict(X) - y).mean()
    padded = np.insert(lacking.predict_proba(X), 1, 0, axis=1)
    assert SCORERS["neg_rps"](lacking, X, y) == -metrics.ranked_probability_score(y, padded)
    for scorer in SCORERS.values():
        assert np.isfinite([scorer(lacking, X, y), scorer(full, X[y == 0], y[y == 0])]).all()


def test_a_foreign_classifier_takes_the_order_as_an_option():
    scorer = metrics.get_scorer("neg_rps", order=WORDS)
    assert_allclose(
        scorer(LogisticRegression().fit(X, WORDS[y]), X, WORDS[y]),
        SCORERS["neg_rps"](LogisticRegression().fit(X, y), X, y),
    )


def test_the_cost_of_rejection_tunes_the_threshold_to_chows_rule():
    grid = {"threshold": [0, 0.3, 0.6, 0.9, 1]}
    search = GridSearchCV(
        Model(), grid, scoring=metrics.get_scorer("neg_reject_cost", cost=0.4), cv=2
    ).fit(*simulate(4000))
    assert search.best_params_ == {"threshold": 0.6}
    assert search.cv_results_["mean_test_score"][-1] == pytest.approx(-0.4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mae", {}, "must be one of 'neg_mae'"),
        ("coverage_at_risk", {}, "needs risk="),
        ("qwk", {"cost": 1}, "takes the options"),
        (
            "neg_risk_at_coverage",
            {"coverage": 80},
            r"coverage must be a number in \[0, 1\]",
        ),
    ],
)
def test_bad_options_fail_before_a_search_does(name, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.get_scorer(name, **options)
