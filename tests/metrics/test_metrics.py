import tracemalloc
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import (
    brier_score_loss,
    cohen_kappa_score,
    confusion_matrix,
    roc_auc_score,
)

from sklearn_ordinal import metrics

RNG = np.random.default_rng(0)
TRUE = RNG.integers(4, size=200)
PRED = np.clip(TRUE + RNG.integers(-2, 3, size=200) * (RNG.random(200) < 0.4), 0, 3)
CONFIDENCE = (RNG.random(200) * np.where(TRUE == PRED, 1, 0.7)).round(1)
COUNTS = RNG.integers(4, size=200)
WORDS = np.array(["poor", "fair", "good", "best"])
OFF = np.abs(TRUE - PRED)


@pytest.mark.parametrize("by_dtype", [False, True])
def test_ordinal_metrics_follow_the_order(by_dtype):
    labels = pd.Categorical(WORDS[TRUE], WORDS, ordered=True) if by_dtype else WORDS[TRUE]
    pair, order = (labels, WORDS[PRED]), {} if by_dtype else {"order": WORDS}
    assert metrics.mean_absolute_rank_error(*pair, **order) == OFF.mean()
    assert_allclose(
        metrics.mean_absolute_rank_error(*pair, average="macro", **order),
        np.mean([OFF[k == TRUE].mean() for k in range(4)]),
    )
    assert metrics.accuracy_within(*pair, **order) == np.mean(OFF <= 1)
    assert_allclose(
        metrics.quadratic_kappa(*pair, **order),
        cohen_kappa_score(TRUE, PRED, weights="quadratic"),
    )
    proba = np.random.default_rng(1).dirichlet(np.ones(4), size=200)
    briers = [brier_score_loss(k >= TRUE, proba[:, : k + 1].sum(axis=1)) for k in range(3)]
    assert_allclose(
        metrics.ranked_probability_score(labels, proba[:, np.argsort(WORDS)], **order),
        np.mean(briers),
    )


def test_words_and_numbers_with_gaps_need_an_order():
    with pytest.raises(ValueError, match="no order of their own"):
        metrics.mean_absolute_rank_error(WORDS[TRUE], WORDS[PRED])
    for truth, guess in (([1, 2], [5, 2]), (["1", "5"], ["5", "1"]), ([0.5, 1], [2, 1])):
        with pytest.raises(ValueError, match="may be missing"):
            metrics.mean_absolute_rank_error(truth, guess)
    assert metrics.mean_absolute_rank_error([1, 2], [5, 2], order=range(1, 6)) == 2
    assert metrics.mean_absolute_rank_error([0.5, 1.0], [1.5, 1.0]) == 1


SELECTIVE = [
    metrics.aurc,
    metrics.augrc,
    lambda *a, **k: metrics.risk_at_coverage(*a, coverage=0.55, **k),
    lambda *a, **k: metrics.coverage_at_risk(*a, risk=0.15, loss="absolute", **k),
    metrics.risk_coverage_curve,
    lambda t, p, c, **k: metrics.selective_risk(t, p, c < 0.5, **k),
    lambda t, p, c, **k: metrics.coverage_score(c < 0.5, **k),
    lambda t, p, c, **k: metrics.reject_report(t, p, c < 0.5, **k).to_frame().to_numpy(),
    lambda t, p, c, **k: metrics.mean_absolute_rank_error(t, p, average="macro", **k),
    lambda t, p, c, **k: metrics.quadratic_kappa(t, p, **k),
    lambda t, p, c, **k: metrics.accuracy_within(t, p, **k),
    lambda t, p, c, **k: metrics.ranked_probability_score(t, np.eye(4)[p], **k),
]


@pytest.mark.parametrize("metric", SELECTIVE)
def test_weights_equal_repeated_rows_in_any_order(metric):
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(200), COUNTS))
    assert_allclose(
        metric(TRUE, PRED, CONFIDENCE, sample_weight=COUNTS),
        metric(TRUE[rows], PRED[rows], CONFIDENCE[rows]),
    )


@pytest.mark.parametrize(
    ("options", "losses"),
    [({}, OFF > 0), ({"tolerance": 1}, OFF > 1), ({"loss": "absolute"}, OFF)],
)
def test_the_curve_and_its_area_by_brute_force(options, losses):
    for coverage, risk, threshold in zip(
        *metrics.risk_coverage_curve(TRUE, PRED, CONFIDENCE, **options), strict=True
    ):
        answered = threshold <= CONFIDENCE
        assert_allclose([coverage, risk], [answered.mean(), losses[answered].mean()])
    # Many copies of each row, with ties broken at random.
    rows = np.random.default_rng(1).permutation(np.tile(np.arange(200), 2000))
    running = losses[rows[np.argsort(-CONFIDENCE[rows], kind="stable")]].cumsum() / np.arange(
        1, len(rows) + 1
    )
    assert_allclose(metrics.aurc(TRUE, PRED, CONFIDENCE, **options), running.mean(), atol=5e-4)
    assert_allclose(
        metrics.risk_at_coverage(TRUE, PRED, CONFIDENCE, coverage=0.55, **options),
        running[220_000],
        atol=1e-3,
    )


def test_augrc_equals_its_closed_form():
    right = TRUE == PRED
    accuracy, auc = right.mean(), roc_auc_score(right, CONFIDENCE)
    assert_allclose(
        metrics.augrc(TRUE, PRED, CONFIDENCE),
        (1 - auc) * accuracy * (1 - accuracy) + (1 - accuracy) ** 2 / 2,
    )


def test_zero_coverage():
    assert metrics.coverage_at_risk([0, 0], [1, 0], [0.9, 0.1], risk=0.1) == 0
    assert metrics.risk_at_coverage([0, 0], [1, 0], [0.9, 0.1], coverage=0) == 1
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.selective_risk([0], [0], [True]))


def test_the_report_holds_the_confusion_matrix():
    rejected = CONFIDENCE < 0.5
    table = metrics.reject_report(WORDS[TRUE], WORDS[PRED], rejected, order=WORDS).to_frame()
    assert_allclose(table.iloc[:4, :5], confusion_matrix(TRUE, np.where(rejected, 4, PRED))[:4])
    assert_allclose(table.risk["poor"], np.mean(PRED[~rejected & (TRUE == 0)] != 0))
    assert_allclose(table.precision["poor"], np.mean(TRUE[~rejected & (PRED == 0)] == 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: metrics.selective_risk(TRUE, PRED, CONFIDENCE),
            "one boolean for each row",
        ),
        (
            lambda: metrics.aurc(TRUE, PRED, CONFIDENCE * np.nan),
            "confidence contains NaN",
        ),
        (
            lambda: metrics.aurc(TRUE, PRED.astype(str), CONFIDENCE),
            "cannot be compared",
        ),
        (lambda: metrics.ranked_probability_score([0, 1], np.eye(3)[:2]), "Pass order"),
        (lambda: metrics.ranked_probability_score([0, 1], np.ones((2, 2))), "sum to 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_kappa_needs_no_table_over_pairs_of_levels():
    truth = np.arange(4000)
    tracemalloc.start()
    kappa = metrics.quadratic_kappa(truth, truth[::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kappa == pytest.approx(-1)
    assert peak < 2e6


@pytest.mark.parametrize(
    ("metric", "third"),
    [
        (metrics.mean_absolute_rank_error, []),
        (metrics.quadratic_kappa, []),
        (partial(metrics.mean_cost, costs=1 - np.eye(4)), []),
        (metrics.aurc, [CONFIDENCE]),
        (metrics.selective_risk, [CONFIDENCE < 0.5]),
    ],
)
def test_lazy_arguments_are_computed_together(metric, third):
    calls, arguments = [], [TRUE, PRED, *third, COUNTS]
    source = dask.delayed(lambda: calls.append(1) or arguments)()
    *lazy, weights = (da.from_delayed(source[i], (200,), a.dtype) for i, a in enumerate(arguments))
    with dask.config.set(scheduler="synchronous"):
        assert metric(*lazy, sample_weight=weights) == metric(*arguments[:-1], sample_weight=COUNTS)
    assert len(calls) == 1


def test_mean_cost_reads_arrays_by_order_and_frames_by_label():
    table = np.abs(np.subtract.outer(range(4), range(4))) * [[1], [2], [3], [4]]
    frame = pd.DataFrame(table, WORDS, WORDS).rename_axis(index="true", columns="predicted")
    pair, expected = (WORDS[TRUE], WORDS[PRED]), table[TRUE, PRED]
    assert metrics.mean_cost(*pair, costs=frame.T.sort_index()) == pytest.approx(expected.mean())
    rejected = CONFIDENCE < 0.3
    found = metrics.mean_cost(*pair, costs=table, order=WORDS, rejected=rejected, review_cost=0.5)
    assert found == pytest.approx(np.where(rejected, 0.5, expected).mean())
