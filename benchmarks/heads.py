"""`OrdinalHead` beside coral-pytorch's heads and a softmax, on one body and in one loop."""

import copy
from functools import partial

import numpy as np
import torch
from coral_pytorch.layers import CoralLayer
from coral_pytorch.losses import coral_loss, corn_loss
from sklearn.base import BaseEstimator
from torch import nn
from torch.nn.functional import cross_entropy, nll_loss, pad

from sklearn_ordinal.metrics import ranked_probability_score
from sklearn_ordinal.nn import OrdinalHead

from . import tables
from .common import geometric_mean, race, show

WIDTH, BATCH, RATES, MAX_EPOCHS, PATIENCE = 32, 128, (2e-3, 1e-2), 100, 8


def _from_survival(above):
    """Turn P(y > k) into class probabilities. CORAL's can cross until it has converged."""
    return -pad(pad(above.cummin(-1).values, (1, 0), value=1), (0, 1)).diff()


def _ours(counts, **options):
    return OrdinalHead(WIDTH, len(counts), class_frequencies=counts, **options), nll_loss, torch.exp


def _coral(counts):
    def loss(logits, y):
        return coral_loss(logits, (y[:, None] > torch.arange(len(counts) - 1)).float())

    return CoralLayer(WIDTH, len(counts)), loss, lambda logits: _from_survival(logits.sigmoid())


def _corn(counts):
    return (
        nn.Linear(WIDTH, len(counts) - 1),
        partial(corn_loss, num_classes=len(counts)),
        lambda logits: _from_survival(logits.sigmoid().cumprod(-1)),
    )


def _softmax(counts):
    return nn.Linear(WIDTH, len(counts)), cross_entropy, partial(torch.softmax, dim=-1)


# From the counts of the classes to a layer, its loss, and its outputs' probabilities.
HEADS = {
    "softmax": _softmax,
    "OrdinalHead": _ours,
    "OrdinalHead, learn_scale": partial(_ours, learn_scale=True),
    "CORAL": _coral,
    "CORN": _corn,
}


class Loop(BaseEstimator):
    """Adam at each rate; keeps the rate and epoch with the least RPS on a fifth of the rows."""

    def __init__(self, head, random_state=0):
        self.head, self.random_state = head, random_state

    def fit(self, X, y):
        self.classes_, best = np.arange(y.max() + 1), np.inf
        X, y = torch.tensor(X, dtype=torch.float32), torch.tensor(y)
        for rate in RATES:
            torch.manual_seed(self.random_state)
            held, trained = torch.randperm(len(y)).tensor_split([len(y) // 5])
            body = nn.Linear(X.shape[1], 64), nn.ReLU(), nn.Linear(64, WIDTH), nn.ReLU()
            head, loss, self.read_ = HEADS[self.head](y.bincount())
            net, errors = nn.Sequential(*body, head), []
            optimizer = torch.optim.Adam(net.parameters(), rate, fused=True)
            for epoch in range(MAX_EPOCHS):
                for rows in trained[torch.randperm(len(trained))].split(BATCH):
                    optimizer.zero_grad()
                    loss(net(X[rows]), y[rows]).backward()
                    optimizer.step()
                proba = self._proba(net, X[held])
                errors.append(ranked_probability_score(y[held], proba, order=self.classes_))
                if errors[-1] < best:
                    best, self.net_ = errors[-1], copy.deepcopy(net)
                if epoch - np.argmin(errors) == PATIENCE:
                    break
        return self

    @torch.no_grad()
    def _proba(self, net, X):
        return self.read_(net(X).double()).numpy()

    def predict_proba(self, X):
        return self._proba(self.net_, torch.tensor(X, dtype=torch.float32))


def evaluate(folder, names):
    return {
        head: tables.evaluate(folder, names, Loop(head), splits=[0], keep_as=f"head {head}")
        for head in HEADS
    }


def quality(folder):
    found, rows = evaluate(folder, tables.index(folder, "ordinal")), []
    for head in list(HEADS)[1:]:
        rps, mae = (tables.ratios(found[head][m], found["softmax"][m]) for m in ("RPS", "MAE"))
        worst = f"{rps.max():.3f} ({rps.idxmax()})"
        wins = f"{(rps < 1).sum()} of {len(rps)}"
        rows.append([head, geometric_mean(rps), rps.median(), worst, wins, mae.median()])
    show("Each head / a softmax", ["", "RPS", "median", "worst", "better on", "median MAE"], rows)


def speed(_):
    def steps(head, loss, features, y):
        for _ in range(100):
            loss(head(features), y).backward()

    torch.set_num_threads(1)
    rows = []
    for n_classes in (5, 50):
        batch = torch.randn(BATCH, WIDTH, requires_grad=True), torch.arange(BATCH) % n_classes
        made = {name: make(batch[1].bincount())[:2] for name, make in HEADS.items()}
        times = race({name: partial(steps, *made[name], *batch) for name in HEADS}, most=3)
        rows.append([n_classes, *(10 * seconds for _, seconds in times.values())])
    show("Milliseconds for the head and its loss, forward and back", ["classes", *HEADS], rows)
