import pickle
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from skorch.callbacks import Freezer, LRScheduler
from torch import nn

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier
from sklearn_ordinal._utils.fingerprints import fingerprint, unchanged

from ..helpers import QUICK, simulate

X, y = simulate(400)
FORMAT_1 = Path(__file__).parents[1] / "stored" / "format_1"
Net, Gambler = partial(OrdinalLogitClassifier, **QUICK), partial(AbstainingClassifier, **QUICK)
SGD = partial(torch.optim.SGD, momentum=0.9)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def rates(model):
    return [row["event_lr"] for row in model.history_]


def halving():
    return [LRScheduler("StepLR", step_size=1, gamma=0.5)]


@pytest.mark.parametrize(
    "scheduler",
    [
        LRScheduler("StepLR", step_size=2, gamma=0.5),
        LRScheduler("CosineAnnealingLR", T_max=5),
        LRScheduler(torch.optim.lr_scheduler.MultiStepLR, milestones=[1, 3]),
        LRScheduler("ReduceLROnPlateau", patience=1, threshold=100, threshold_mode="abs"),
        LRScheduler(),
    ],
)
def test_a_schedule_is_the_same_in_one_fit_or_in_pieces(scheduler):
    expected = rates(Net(callbacks=[scheduler], max_epochs=4).fit(X, y))
    assert expected[-1] < expected[0]
    warm = Net(callbacks=[scheduler], max_epochs=2, warm_start=True).fit(X, y)
    assert_allclose(rates(reloaded(warm).fit(X, y)), expected)
    online = Net(callbacks=[scheduler])
    for i in range(4):
        online = reloaded(online.partial_fit(X[i::4], y[i::4]))
    assert_allclose(rates(online), expected)


def test_a_schedule_by_batch_resumes_at_its_batch():
    scheduler = LRScheduler("ExponentialLR", gamma=0.5, step_every="batch")
    model = Net(callbacks=[scheduler], batch_size=100).partial_fit(X, y).partial_fit(X, y)
    assert model._model.network.progress.groups[0]["lr"] == pytest.approx(0.01 / 2**8)


def test_a_schedule_starts_again_if_it_changed_or_ran_out():
    model = Net().partial_fit(X, y).set_params(callbacks=halving()).partial_fit(X, y)
    model.partial_fit(X, y).set_params(lr=0.04).partial_fit(X, y)
    assert [row["event_lr"] for row in model.history_[1:]] == [0.01, 0.005, 0.04]
    cycle = LRScheduler(torch.optim.lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=3)
    twice = rates(Net(callbacks=[cycle], warm_start=True).fit(X, y).fit(X, y))
    assert twice[:3] == twice[3:]


def test_frozen_weights_stay_frozen():
    model = Net(callbacks=[Freezer("body.*")]).partial_fit(X, y)
    before = model.module_.body.layers[0].weight
    assert torch.equal(model.partial_fit(X, y).module_.body.layers[0].weight, before)


def stored(name):
    model, rows, results = pickle.loads((FORMAT_1 / f"{name}.pickle").read_bytes())
    return model, rows, results["predict"]


def test_a_changed_optimizer_is_honoured():
    for model, rows, labels in (
        (Net().partial_fit(X, y), X, y),
        stored("ordinal_net_mid_partial_fit"),
    ):
        for optimizer, state in ((SGD, "momentum_buffer"), (None, "exp_avg")):
            model.set_params(optimizer=optimizer).partial_fit(rows, labels)
            assert all(state in each for each in model._model.network.optimizer.values())


def test_an_unchanged_optimizer_of_format_1_keeps_its_state():
    model, rows, labels = stored("ordinal_net_mid_partial_fit")
    steps = model._model.network.optimizer[0]["step"]
    assert model.partial_fit(rows, labels)._model.network.optimizer[0]["step"] == steps + 1


def body(activation=nn.Tanh, rate=0.1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), activation(), nn.Dropout(rate))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({}, {"order": [3, 2, 1, 0]}),
        ({"order": [3, 2, 1, 0]}, {"order": None}),
        ({}, {"module": body()}),
        ({"module": body()}, {"module": None}),
        ({"module": body()}, {"module": body(nn.ReLU)}),
        ({"module": body()}, {"module": body(rate=0.5)}),
        ({"module": body, "module_params": {"rate": 0.1}}, {"module_params": {"rate": 0.2}}),
        ({}, {"cutpoint_init": 2}),
        ({}, {"link": "probit"}),
        ({}, {"payoff": 2}),
    ],
)
def test_a_change_that_cannot_be_honoured_is_named(method, first, change):
    model = Net(warm_start=True, **first).partial_fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=next(iter(change))):
        getattr(model.set_params(**change), method)(X, y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("change", [{"module": body()}, {"order": ["good", "fair", "poor"]}])
def test_format_1_names_a_change_too(change):
    model, rows, labels = stored("ordinal_net_module")
    with pytest.raises(ValueError, match=next(iter(change))):
        model.set_params(**change).partial_fit(rows, labels)


def test_saying_the_same_again_is_no_change():
    model = reloaded(Net(module=body()).partial_fit(X, y)).partial_fit(X, y)
    model.set_params(module=body(), order=np.arange(4)).partial_fit(X, y)
    assert len(model.history_) == 3


def test_a_dtype_with_another_order_is_refused():
    model = Net().partial_fit(X, y).partial_fit(X, pd.Categorical(y, range(4), ordered=True))
    with pytest.raises(ValueError, match="order changed"):
        model.partial_fit(X, pd.Categorical(y, [3, 2, 1, 0], ordered=True))


def test_a_new_seed_reorders_the_batches():
    model = Net().partial_fit(X, y)
    same, other = (reloaded(model).set_params(random_state=s).partial_fit(X, y) for s in (0, 1))
    assert_array_equal(same.predict_proba(X), model.partial_fit(X, y).predict_proba(X))
    assert not np.array_equal(other.predict_proba(X), same.predict_proba(X))


PURE = {"likelihood_weight": 0, "payoff": 3.5}


COLLAPSE = {"payoff": 1.05, "warmup_epochs": 0, "lr": 0.1}
DECAYING = partial(Net, callbacks=[LRScheduler("ExponentialLR", gamma=0.8)])


@pytest.mark.parametrize(
    ("make", "first", "rows", "labels", "told"),
    [
        (partial(Gambler, **PURE), COLLAPSE, X, y, "new weights"),
        (partial(Net, **PURE), COLLAPSE, X, y, "new weights"),
        (Net, {"lr": 5.0}, X, y, "new weights"),
        (Net, {}, X, 3 - y, "clearly worse.*new weights"),
        (Gambler, {}, X + np.array([0, 50, 0]), y, r"columns at \[1\].*anew"),
        (DECAYING, {}, X * [1, -1, 1], y, ""),
    ],
    ids=["collapsed", "collapsed ordinal", "dead", "reversed", "shift", "decayed"],
)
@pytest.mark.slow
def test_a_warm_start_is_not_much_worse_than_a_cold_one(make, first, rows, labels, told):
    cold = make(max_epochs=15).fit(X, y)
    warm = make(max_epochs=15, warm_start=True, **first).fit(rows, labels)
    with pytest.warns(match=told) if told else nullcontext():
        warm.set_params(**{name: getattr(cold, name) for name in first}).fit(X, y)
    new, truth = simulate(3000, seed=1)
    assert warm.score(new, truth) > cold.score(new, truth) - 0.03
    losses = [log_loss(truth, model.predict_proba(new)) for model in (warm, cold)]
    assert losses[0] < 1.07 * losses[1]


def test_a_warm_start_keeps_what_helps_on_other_rows():
    model = Net(max_epochs=15, warm_start=True).fit(X, y)
    before = model.predict_proba(X)
    model.set_params(lr=1e-9, max_epochs=1).fit(*simulate(400, seed=2))
    assert_allclose(model.predict_proba(X), before, atol=1e-4)


@pytest.mark.parametrize("units", [[1000, 1, 1], [0.001, 1, 1]])
def test_other_units_cost_a_warm_start_none_of_its_weights(units):
    same, other = (Net(max_epochs=15, warm_start=True).fit(rows, y) for rows in (X, X * units))
    with pytest.warns(match=r"columns at \[0\].*anew"):
        other.fit(X, y)
    assert_allclose(other.predict_proba(X), same.fit(X, y).predict_proba(X), atol=1e-4)


def test_more_of_the_same_fit_never_loses_the_best_epoch():
    model = Net(early_stopping=True, n_iter_no_change=3, max_epochs=99, lr=0.05, warm_start=True)
    for _ in range(3):
        model.fit(X, y)
    errors = [row["valid_error"] for row in model.history_]
    assert model._model.network.progress.error == pytest.approx(min(errors), rel=1e-3)


def decay(rate):
    return lambda epoch: rate**epoch


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda e: 0.9**e, lambda e: 0.9 * e),
        (lambda e: 0.9**e, lambda e: e**0.9),
        (lambda e: 1 if e < 3 else 0.1, lambda e: 1 if e > 3 else 0.1),
        (decay(0.9), decay(0.5)),
    ],
)
def test_another_formula_is_another_schedule(first, second):
    def restarts(function):
        model = Net(callbacks=[LRScheduler("LambdaLR", lr_lambda=first)]).partial_fit(X, y)
        model.set_params(callbacks=[LRScheduler("LambdaLR", lr_lambda=function)]).partial_fit(X, y)
        return model._model.network.progress.schedulers[0]["last_epoch"] == 1

    assert restarts(second)
    assert not restarts(first)


def test_a_lambdas_fingerprint_from_format_2_still_compares():
    stored = "fdbaa02c32f9881d"  # as release 0.2 wrote it
    assert unchanged(stored, fingerprint([0.01, lambda e: 0.9**e]))
    assert not unchanged(stored, fingerprint([0.01, lambda e: 0.8**e]))
    assert unchanged(fingerprint(decay(0.9)), fingerprint(decay(0.9)))
