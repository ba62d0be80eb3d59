"""The nets' speed: for each epoch, on many rows, and beside a busy core."""

import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNet
from threadpoolctl import threadpool_limits
from torch import nn

from sklearn_ordinal import OrdinalLogitClassifier

from .common import log_likelihood, race, show, simulate

EPOCHS = 5
PLAIN = {"embedding_size": 0, "dropout": 0, "learn_scale": False}


def _spacecutter(X, y):
    from spacecutter.callbacks import AscensionCallback
    from spacecutter.losses import CumulativeLinkLoss
    from spacecutter.models import OrdinalLogisticModel

    body = nn.Sequential(
        nn.Linear(50, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)
    )
    net = NeuralNet(
        OrdinalLogisticModel(body, num_classes=5),
        CumulativeLinkLoss,
        optimizer=torch.optim.Adam,
        lr=1e-3,
        max_epochs=EPOCHS,
        batch_size=256,
        iterator_train__shuffle=True,
        train_split=None,
        callbacks=[AscensionCallback()],
        verbose=0,
    )
    return net.fit(X, y[:, None])


def run(_):
    """Time an epoch on 100,000 x 50, with layers (64, 32) and batches of 256."""
    X, y = simulate(100_000, 50)
    X = X.astype(np.float32)
    ours = partial(
        OrdinalLogitClassifier,
        hidden_layer_sizes=(64, 32),
        batch_size=256,
        max_epochs=EPOCHS,
        early_stopping=False,
        random_state=0,
    )
    fits = {
        "spacecutter": _spacecutter,
        "MLPClassifier": MLPClassifier((64, 32), batch_size=256, max_iter=EPOCHS).fit,
        "plain, 1 member": ours(n_members=1, **PLAIN).fit,
        "plain, 5 members": ours(n_members=5, **PLAIN).fit,
        "embeddings, dropout and scale, 1 member": ours(n_members=1).fit,
        "embeddings, dropout and scale, 5 members": ours(n_members=5).fit,
    }
    with warnings.catch_warnings(action="ignore"):
        found = race({name: partial(fit, X, y) for name, fit in fits.items()}, np.inf, most=2)
    rows = []
    for name, (model, seconds) in found.items():
        reached = log_likelihood(model.predict_proba(X), y) / len(y)
        rows.append([name, seconds / EPOCHS, float(reached)])
    rows = [[name, time, rows[0][1] / time, reached] for name, time, reached in rows]
    show(
        f"Whole fit over {EPOCHS} epochs",
        ["", "seconds an epoch", "times as fast as spacecutter", "mean log-likelihood"],
        rows,
    )


def scale(_):
    """Fit the default net and LightGBM on one core, to labels with curves and an interaction."""
    from lightgbm import LGBMClassifier

    X, _ = simulate(520_000, 10)
    latent = X[:, 0] + 2 * np.sin(2 * X[:, 3]) + X[:, 5] * X[:, 8] + np.abs(X[:, 9])
    y = np.digitize(latent + np.random.default_rng(1).logistic(size=len(X)), [-1, 0.5, 2, 3.5])
    rows = []
    for n_rows in (50_000, 500_000):
        for model in (OrdinalLogitClassifier(random_state=0), LGBMClassifier(n_jobs=1, verbose=-1)):
            with threadpool_limits(1):
                start = time.process_time()
                model.fit(X[:n_rows], y[:n_rows])
                seconds = time.process_time() - start
            loss = -log_likelihood(model.predict_proba(X[-20_000:]), y[-20_000:]) / 20_000
            rows.append([type(model).__name__, f"{n_rows:,}", seconds, float(loss)])
    show("A default fit on ten columns", ["", "rows", "CPU seconds", "log loss"], rows)


def threads(_):
    """Fit with one thread and with two, while another process keeps a core busy."""
    X, y = simulate(5000, 20)

    def fit(n_threads):
        torch.set_num_threads(n_threads)
        with threadpool_limits(n_threads):
            return OrdinalLogitClassifier(random_state=0).fit(X, y)

    before = torch.get_num_threads()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            found = race({n: partial(fit, n) for n in (1, 2)}, np.inf, most=3)
        finally:
            busy.kill()
            torch.set_num_threads(before)
    rows = [[n, seconds, seconds / found[1][1]] for n, (_, seconds) in found.items()]
    show("5,000 x 20, with one core busy", ["threads", "seconds", "over one thread"], rows)
