import copy
import pickle
import random
from functools import partial

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import (
    Callback,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    LRScheduler,
)
from torch import nn

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearOrdinalLogitClassifier,
    OrdinalLogitClassifier,
)

from ..helpers import LINKS, QUICK, run_python, simulate

X, y = simulate(400)


class Body(nn.Module):
    def __init__(self, width=4, rate=0.2):
        super().__init__()
        self.width, self.rate = width, rate
        self.layers = nn.Sequential(nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout(rate))

    def forward(self, x):
        return self.layers(x)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.slow
def test_a_net_without_layers_finds_the_linear_fit(link):
    options = {
        "embedding_size": 0,
        "learn_scale": False,
        "scale_inputs": False,
        "weight_decay": 0,
        "n_members": 1,
    }
    net = OrdinalLogitClassifier(
        link=link,
        hidden_layer_sizes=(),
        batch_size=400,
        lr=0.05,
        max_epochs=500,
        early_stopping=False,
        random_state=0,
        **options,
    )
    expected = LinearOrdinalLogitClassifier(link=link).fit(X, y).predict_proba(X)
    assert_allclose(net.fit(X, y).predict_proba(X), expected, atol=0.01)


def test_the_default_net_learns_a_curve_and_its_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, size=(3000, 2))
    labels = np.digitize(
        3 * np.sin(2 * x[:, 0]) + np.exp(0.5 * x[:, 1]) * rng.logistic(size=3000),
        [-2, 0, 2],
    )
    model = OrdinalLogitClassifier(random_state=0, n_iter_no_change=5).fit(x, labels)
    assert np.corrcoef(model.predict_latent(x), np.sin(2 * x[:, 0]))[0, 1] > 0.95
    assert np.corrcoef(np.log(model.predict_scale(x)), x[:, 1])[0, 1] > 0.8


@pytest.mark.parametrize(("n_levels", "gaps"), [(2, []), (4, [1, 1])])
def test_evenly_spaced_initial_cutpoints(n_levels, gaps):
    model = OrdinalLogitClassifier(cutpoint_init=2, lr=1e-9, **QUICK).fit(
        *simulate(n_levels=n_levels)
    )
    assert np.isfinite(model.cutpoints_).all()
    assert_allclose(np.diff(model.cutpoints_), gaps, atol=1e-5)


def generators():
    legacy = np.random.get_state()  # noqa: NPY002
    return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()


@pytest.mark.parametrize("module", [None, Body])
def test_a_seed_gives_one_net_also_in_threads(make_net, module):
    def fit(seed):
        return make_net(module=module, random_state=seed).fit(X, y).predict_proba(X)

    before = generators()
    alone = [fit(0), fit(1)]
    assert_array_equal(
        Parallel(4, prefer="threads")(delayed(fit)(i % 2) for i in range(6)), alone * 3
    )
    assert np.abs(alone[0] - alone[1]).max() > 1e-3
    assert generators() == before


def test_early_stopping_restores_the_best_epoch(make_net):
    options = {"early_stopping": True, "n_iter_no_change": 3, "lr": 0.05}
    model = make_net(max_epochs=200, **options).fit(X, y)
    best = 1 + np.argmin([row["valid_error"] for row in model.history_])
    assert len(model.history_) == best + 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **kwargs: None)
        short = make_net(max_epochs=int(best), **options).fit(X, y)
    assert_array_equal(model.predict_proba(X), short.predict_proba(X))


def test_too_few_epochs_warn(make_net):
    with pytest.warns(ConvergenceWarning, match="max_epochs"):
        make_net(early_stopping=True, max_epochs=2).fit(X, y)


def test_a_nan_loss_is_an_error(make_net):
    with pytest.raises(ValueError, match=r"NaN.*Lower lr"):
        make_net(optimizer=partial(torch.optim.SGD, momentum=0.9), lr=1e30, weight_decay=0).fit(
            X, y
        )


def test_skorch_callbacks(make_net):
    callbacks = [
        EpochScoring("accuracy", on_train=True, lower_is_better=False),
        ("clip", GradientNormClipping(1.0)),
        LRScheduler("StepLR", step_size=1, gamma=0.5),
        EarlyStopping("train_loss", patience=2, threshold=0.99),
    ]
    history = make_net(callbacks=callbacks, max_epochs=20, lr=0.08).fit(X, y).history_
    assert len(history) < 5
    assert history[1]["event_lr"] == pytest.approx(0.04)
    assert 0.35 < history[-1]["accuracy"] < 0.8
    assert not hasattr(callbacks[0], "y_preds_")


def test_an_interrupt_inside_a_callback_is_not_early_stopping(make_net):
    class Interrupt(Callback):
        def on_epoch_end(self, net, **kwargs):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        make_net(callbacks=[Interrupt()], early_stopping=True).fit(X, y)


def test_a_convolutional_module_is_copied_and_trained():
    images, digits = load_digits(return_X_y=True)
    images = images.reshape(-1, 1, 8, 8)
    module = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten())
    before = copy.deepcopy(module.state_dict())
    model = AbstainingClassifier(**{**QUICK, "module": module, "max_epochs": 8}).fit(images, digits)
    assert model.score(images, digits) > 0.9
    assert torch.equal(module[0].weight, before["0.weight"])
    assert not torch.equal(model.module_.body.members[0][0].weight, before["0.weight"])
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(images),
        model.predict_proba(images),
    )
    with pytest.raises(ValueError, match=r"\(1, 4, 16\).*\(1, 8, 8\)"):
        model.predict(images.reshape(-1, 1, 4, 16))


@pytest.mark.parametrize(
    "options",
    [{"module": Body, "module_params": {"rate": 0.0}}, {"module": Body(rate=0.0)}],
)
def test_module_arguments_in_a_grid(make_net, options):
    search = GridSearchCV(make_net(**options), {"module__width": [2, 6]}, cv=2).fit(X, y)
    body = clone(search.best_estimator_).fit(X, y).module_.body.members[0]
    assert (body.width, body.rate) == (search.best_params_["module__width"], 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"module": nn.Flatten(0)},
            r"shape \(4, 3\).*shape \(12,\).*shape \(4, n_hidden\)",
        ),
        ({"module": nn.Linear(7, 2)}, r"failed on a batch of shape \(4, 3\)"),
        ({"device": "cuda:99"}, "not available"),
        ({"module": nn.Conv1d(3, 2, 1), "module__out_channels": 1}, "Pass its class"),
        ({"module__width": 1}, "None while module is None"),
    ],
)
def test_wrong_modules(make_net, options, message):
    with pytest.raises(ValueError, match=message):
        make_net().set_params(**options).fit(X, y)


@pytest.mark.slow
def test_partial_fit_learns_from_batches_that_lack_classes(make_net):
    model = make_net().partial_fit(X[y < 2], y[y < 2], classes=range(4))
    for i in range(120):
        model.partial_fit(X[i % 4 :: 4], y[i % 4 :: 4])
    best = log_loss(y, LinearOrdinalLogitClassifier().fit(X, y).predict_proba(X))
    assert log_loss(y, model.predict_proba(X)) < 1.05 * best
    assert len(model.history_) == 121
    stored = pickle.loads(pickle.dumps(model))
    assert_array_equal(
        stored.partial_fit(X, y).predict_proba(X),
        model.partial_fit(X, y).predict_proba(X),
    )
    with pytest.raises(ValueError, match=r"\[4\] are not in classes"):
        model.partial_fit(X, y + 1)


def test_partial_fit_uses_a_column_that_was_constant_at_first(make_net):
    model = make_net().partial_fit(X * [0, 1, 1], y)
    for _ in range(30):
        model.partial_fit(X, y)
    assert np.corrcoef(model.predict_proba(X) @ np.arange(4), X[:, 0])[0, 1] > 0.6


def test_warm_start_continues(make_net):
    model = make_net(warm_start=True).fit(X, y).fit(X, y)
    losses = [row["train_loss"] for row in model.history_]
    assert len(losses) == 6
    assert losses[3] < losses[1]
    with pytest.raises(ValueError, match=r"\['n_members'\] changed"):
        model.set_params(n_members=3).fit(X, y)


def test_a_net_set_to_a_missing_device_predicts_on_the_cpu(make_net):
    model = make_net().fit(X, y)
    expected = model.predict_proba(X)
    assert_array_equal(
        pickle.loads(pickle.dumps(model.set_params(device="cuda:99"))).predict_proba(X),
        expected,
    )


class Devices(Callback):
    def on_batch_end(self, net, batch=None, **kwargs):
        tensors = [batch[0]["X"], batch[1], *net.module_.parameters()]
        net.history.record("devices", {tensor.device.type for tensor in tensors})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("module", [None, nn.Linear(3, 8)])
def test_cuda(make_net, module, tmp_path, monkeypatch):
    options = {
        "module": module,
        "early_stopping": True,
        "max_epochs": 200,
        "n_iter_no_change": 5,
    }
    model = make_net(device="cuda", callbacks=[Devices()], **options).fit(X, y)
    assert model.history_[-1]["devices"] == {"cuda"}
    assert log_loss(y, model.predict_proba(X)) < 1.05 * log_loss(
        y, make_net(**options).fit(X, y).predict_proba(X)
    )
    (tmp_path / "net").write_bytes(
        pickle.dumps((model.set_params(callbacks=None), X, model.predict_proba(X)))
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = """
import pickle, sys
model, X, expected = pickle.load(open(sys.argv[1], "rb"))
print(abs(model.predict_proba(X) - expected).max())
"""
    assert float(run_python(code, tmp_path / "net")) < 1e-4
