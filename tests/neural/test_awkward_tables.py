"""Copies of rows, few rows, long tails, many columns and odd units."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss
from skorch.callbacks import Callback

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearOrdinalLogitClassifier,
    OrdinalLogitClassifier,
)
from sklearn_ordinal._neural.holdout import hold_out, merge_duplicates

from ..helpers import QUICK, simulate

KINDS = [OrdinalLogitClassifier, AbstainingClassifier]
NEW, TRUTH = simulate(2000, 5, seed=9)
SMALL = {"hidden_layer_sizes": (32,), "n_members": 2, "random_state": 0}


def merge_copies(*data):
    return merge_duplicates(data, None)[0]


def loss(model, X=NEW, y=TRUTH):
    return log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("kind", KINDS)
def test_copies_of_the_rows_change_nothing(kind):
    X, y = simulate(200, 5)
    once, twice = (kind(**SMALL).fit(np.tile(X, (n, 1)), np.tile(y, n)) for n in (1, 2))
    assert_allclose(twice.predict_proba(NEW), once.predict_proba(NEW), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_bootstrap_and_an_oversampled_class_become_weights(container):
    X, y = simulate(300, 5)
    X[::7, 0], X[::5, 1] = np.nan, 0
    bootstrap = np.random.default_rng(0).integers(300, size=300)
    for rows in (bootstrap, np.r_[0:300, np.flatnonzero(y == 0)]):
        _, labels, weights = merge_copies(container(X[rows]), y[rows], None)
        assert len(labels) == len(set(rows))
        assert_array_equal(np.bincount(labels, weights), np.bincount(y[rows]))


def test_a_join_becomes_weights_and_a_few_common_rows_do_not():
    X, y = simulate(600, 5)
    joined = np.repeat(np.arange(600), np.random.default_rng(0).geometric(0.4, 600))
    common = np.r_[0:600, np.repeat(np.arange(12), 40)]
    assert len(merge_copies(X[joined], y[joined], None)[1]) == 600
    assert len(merge_copies(X[common], y[common], None)[1]) == len(common)


def test_rows_that_repeat_by_chance_stay_apart():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(600, 3)).astype(float)
    assert len(merge_copies(X, X[:, 0].astype(int), None)[1]) == 600


def test_raters_who_disagree_are_a_group_with_a_row_for_each_label():
    X, y = simulate(200, 5)
    labels = np.c_[y, y, (y + 1) % 4].ravel()
    (rows, _, weights), groups = merge_duplicates((X.repeat(3, axis=0), labels, None), None)
    assert_array_equal(rows, X.repeat(2, axis=0))
    assert_array_equal(weights, [2, 1] * 200)
    assert_array_equal(groups[::2], groups[1::2])


def test_each_member_holds_out_whole_groups_and_trains_on_every_class():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(rng.geometric(0.2, 60) + 1)
    y = np.r_[rng.integers(2, size=len(groups) - 1), 2]
    trained, held = hold_out(y, 5, 0.2, rng, groups)
    for own, others in zip(trained, held, strict=True):
        assert not set(groups[own]) & set(groups[others])
        assert len(set(groups[others])) == 12
        assert set(own) | set(others) == set(range(len(y)))
        assert set(y[own]) == {0, 1, 2}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_groups_keep_like_visits_from_misleading_early_stopping(kind):
    X, y = simulate(300, 5)
    patient = np.arange(300).repeat(8)
    visits = X[patient] + 0.02 * np.random.default_rng(1).normal(size=(2400, 5))
    weights = np.arange(2400) > 10
    grouped, leaky = (
        loss(kind(random_state=0).fit(visits, y[patient], weights, groups=groups))
        for groups in (patient, None)
    )
    assert grouped < 1.1 * loss(kind(random_state=0).fit(X, y)) < leaky


@pytest.mark.parametrize("n_rows", [32, 64])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_few_rows_beat_the_class_shares_on_average(kind, n_rows):
    ratios = []
    for seed in range(3):
        X, y = simulate(n_rows, 5, seed=seed)
        shares = -np.log(np.bincount(y) / n_rows)[TRUTH].mean()
        ratios.append(loss(kind(random_state=0).fit(X, y)) / shares)
    assert np.mean(ratios) < 1
    assert max(ratios) < 1.05


def test_a_long_tail_is_resolved():
    def draw(seed):
        rng = np.random.default_rng(seed)
        x = np.where(rng.random(2000) < 0.2, rng.uniform(100, 1000, 2000), rng.random(2000))
        return x[:, None], np.digitize(x / 100 + 0.3 * rng.logistic(size=2000), [3, 5.5, 8])

    net = OrdinalLogitClassifier(**QUICK | {"max_epochs": 20, "embedding_size": 0})
    linear = LinearOrdinalLogitClassifier()
    assert loss(net.fit(*draw(0)), *draw(1)) < 1.5 * loss(linear.fit(*draw(0)), *draw(1))


def test_among_many_columns_the_telling_one_gets_cosines():
    X = np.random.default_rng(0).normal(size=(600, 250))
    model = AbstainingClassifier(**QUICK | {"max_epochs": 1}).fit(X, np.cos(3 * X[:, 200]) > 0)
    body = model._model.network.body
    assert 200 in body.graded
    assert body.embedding_size == 4


def test_fixed_cutpoints_may_have_any_units():
    X, y = simulate(400, 5)
    small, large = (
        OrdinalLogitClassifier(cutpoints=np.array([-2, 0, 2]) * unit + origin, **QUICK).fit(X, y)
        for unit, origin in ((1, 0), (25_000, 1e6))
    )
    assert_array_equal(large.cutpoints_, [950_000, 1e6, 1_050_000])
    assert_allclose(large.predict_proba(NEW), small.predict_proba(NEW), atol=1e-4)
    assert_allclose(large.predict_scale(NEW), 25_000 * small.predict_scale(NEW), rtol=1e-3)


def test_without_a_learnt_scale_the_temperature_still_calibrates():
    X, y = simulate(150, 5)
    # The second fit leaves the weights as they are, so only its temperature undoes the overfit.
    make = partial(OrdinalLogitClassifier, learn_scale=False, warm_start=True, **SMALL)
    model = make(max_epochs=60, early_stopping=False, validation_fraction=0.3).fit(X, y)
    overfit = loss(model)
    model.set_params(early_stopping=True, lr=1e-9, max_epochs="auto", n_iter_no_change=1)
    model.fit(*simulate(300, 5, seed=1))
    assert model._model.network.weights["temperature"] > 1.3
    assert loss(model) < 0.9 * overfit
    assert_array_equal(model.predict_scale(NEW), 1)
    cdf = 1 / (1 + np.exp(model.predict_latent(NEW)[:, None] - model.cutpoints_))
    assert_allclose(model.predict_cumulative_proba(NEW), cdf)


class Spy(Callback):
    def on_batch_end(self, net, **kwargs):
        net.history.record("lr", net.optimizer_.param_groups[0]["lr"])
        net.history.record("threads", torch.get_num_threads())


def test_the_automatic_schedule_anneals_and_leaves_the_rate_as_it_was():
    X, y = simulate(3000)
    options = {"max_epochs": "auto", "batch_size": 3000, "callbacks": [Spy()]}
    model = OrdinalLogitClassifier(**QUICK | options).fit(X, y)
    rates = [row["lr"] for row in model.history_]
    assert_allclose([len(rates), rates[0], rates[20], rates[-1]], [40, 0.015, 0.015, 0.00075])
    assert model.partial_fit(X, y).history_[-1]["lr"] == 0.01


def test_overfitting_ends_the_fit_sooner_on_one_thread():
    X, y = simulate(2000, 40)
    # Mixed columns, or the gates would shut out the noise and the net would not overfit.
    X = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        history = AbstainingClassifier(callbacks=[Spy()], random_state=0).fit(X, y).history_
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    best = np.argmin([row["valid_error"] for row in history])
    assert len(history) < best + 15
    assert history[-1]["threads"] == 1
