"""Seconds for each epoch on 100,000 x 50, with layers (64, 32) and batches of 256."""

import warnings
from functools import partial

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNet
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
        found = race({name: partial(fit, X, y) for name, fit in fits.items()}, np.inf, most=5)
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
