"""How long ``max_epochs="auto"`` trains, and in what steps."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Callback
from torch import nn

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier
from sklearn_ordinal._neural.stopping import Budget, Tempering
from sklearn_ordinal._neural.training import plan

from ..helpers import simulate

SMALL = {"hidden_layer_sizes": (16,), "n_members": 2, "random_state": 0}


class Rates(Callback):
    def on_batch_end(self, net, **kwargs):
        net.history.record("lr", net.optimizer_.param_groups[0]["lr"])


@pytest.mark.slow
def test_noisy_labels_end_the_fit_early_and_clean_ones_do_not():
    X, noisy = simulate(12_000)
    clean = np.digitize(np.sin(3 * X[:, 0]) * X[:, 1], [-0.5, 0, 0.5])
    short, long = (
        [
            row["lr"]
            for row in OrdinalLogitClassifier(**SMALL, callbacks=[Rates()]).fit(X, y).history_
        ]
        for y in (noisy, clean)
    )
    assert len(short) <= 8
    assert len(long) == 18
    # Both anneal, from a peak that suits batches of 471 in place of 128.
    for rates in (short, long):
        assert_allclose(rates[:2], 0.015 * np.sqrt(471 / 128))
        assert (np.diff(rates) <= 0).all()
        assert rates[-1] <= rates[0] / 3 + 1e-9


@pytest.mark.slow
def test_more_patience_prolongs_a_fit_whose_progress_is_slow():
    X, y = simulate(12_000)
    nets = (AbstainingClassifier(**SMALL, n_iter_no_change=n) for n in (20, 80, 160))
    usual, more, most = (len(net.fit(X, y).history_) for net in nets)
    assert usual < more < most - 4


@pytest.mark.parametrize(
    ("options", "n_rows", "expected"),
    [
        ({}, 3000, (214, 33)),
        ({}, 40_000, (860, 18)),
        ({}, 1_000_000, (1024, 8)),
        ({"max_epochs": 5}, 40_000, (400, 5)),
        ({"batch_size": 64}, 40_000, (64, 24)),
        ({"module": nn.Flatten()}, 40_000, (400, 24)),
        ({"optimizer": torch.optim.SGD}, 40_000, (400, 24)),
    ],
)
def test_only_the_default_recipe_takes_fewer_and_larger_steps(options, n_rows, expected):
    schedule = plan(AbstainingClassifier(**options), [], n_rows, 0, online=False)
    assert (schedule.batch_size, schedule.max_epochs) == expected


@pytest.mark.parametrize(
    ("levels", "shares"),
    [([1, 1, 1, 1, 1], [1, 1, 2 / 3, 1 / 3, 0]), ([1, 1, 1, 0.5, 0.2], [1, 1, 2 / 3, 1, 1])],
    ids=["stays", "picks up"],
)
def test_a_plateau_ends_a_fit_unless_it_picks_up(levels, shares):
    budget, tempering = Budget(patience=4), Tempering(shared=False)
    tempering.weights_ = np.full(100, 0.01)
    budget.on_train_begin(
        SimpleNamespace(callbacks_=[("", tempering)], batch_size=128), X=range(100)
    )
    found = []
    for level in levels:
        budget._errors.append(np.full(100, level))
        found.append(budget._share_left())
    assert_allclose(found, shares)


@pytest.mark.parametrize("kind", [AbstainingClassifier, OrdinalLogitClassifier])
@pytest.mark.parametrize(("n_classes", "width"), [(2, 32), (3, 64)])
def test_two_classes_get_narrower_layers(kind, n_classes, width):
    X, y = np.arange(30.0)[:, None], np.arange(30) % n_classes
    net = kind(random_state=0).partial_fit(X, y).partial_fit(X, y)
    assert net.module_.body.width == width


@pytest.mark.parametrize(("n_rows", "batch_size", "short"), [(300, "auto", True), (300, 16, False)])
def test_short_epochs_get_twice_the_patience_at_a_steady_rate(n_rows, batch_size, short):
    # At this rate nothing changes, so each epoch after the first is a stall.
    options = {"lr": 1e-30, "n_iter_no_change": 8, "batch_size": batch_size}
    net = OrdinalLogitClassifier(**SMALL, **options, callbacks=[Rates()]).fit(*simulate(n_rows))
    rates = [row["lr"] for row in net.history_]
    assert_allclose(np.divide(rates, rates[0]), [1, 1, 1, 1, 1] if short else [1, 1, 0.5])
