"""What each part of the nets' recipe is worth, on tables and seeds that are for tuning."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from skorch.callbacks import Callback
from threadpoolctl import threadpool_limits

from sklearn_ordinal._neural import stopping, training
from sklearn_ordinal._neural.ensemble import build

from . import tables
from .common import geometric_mean, show
from .net_speed import default_net, measure

# A few tables, since each part needs all of their fits again. Tiny ones are cut to 50 rows.
TINY, TINY_ROWS = ["lev", "eucalyptus", "help", "attrition"], 50
SMALL = ["lev", "auto", "eucalyptus", "help", "attrition", "parkinson", "wine_white", "phoneme"]


def _adam(parameters, layers, both_sides, step_size, **options):
    return torch.optim.Adam(parameters, **options)


def _with_fixed_gates(*arguments):
    net = build(*arguments)
    net.body.log_gates.requires_grad_(False)
    return net


# How to do without each part: parameters, or the replacement of a name in a module.
WITHOUT = {
    "nothing": {},
    "Shampoo": (training, "Shampoo", _adam),
    "cosines": {"embedding_size": 0},
    "gates": (training, "build", _with_fixed_gates),
    "dropout": {"dropout": 0},
    "averaging": (training, "Averaging", lambda span: Callback()),
    "annealing": (training, "Annealing", lambda peak: Callback()),
    "paired stopping": (training, "Budget", stopping.Stopping),
    "temperature": (stopping, "TEMPERATURES", np.ones(1)),
    "shrinkage": (stopping, "HALF_TRUSTED", 0),
}


def _cases(folder):
    for name in tables.among(folder, TINY):
        for seed in (100, 101):
            X, y, *test = tables.split(folder, name, seed)
            # The first row of each class, and then others.
            rows = np.argsort(
                ~np.isin(range(len(y)), np.unique(y, return_index=True)[1]), stable=True
            )
            yield "tiny", name, seed, tables.Split(X[rows[:TINY_ROWS]], y[rows[:TINY_ROWS]], *test)
    for name in tables.among(folder, SMALL):
        yield "small", name, 100, tables.split(folder, name, 100)


def without(folder, part):
    """Return the loss and the number of steps of each fit."""
    change, found = WITHOUT[part], []
    options = change if isinstance(change, dict) else {}
    with threadpool_limits(1), nullcontext() if change is options else patch.object(*change):
        for size, name, seed, data in _cases(folder):
            net = default_net(folder, name, seed).set_params(**options)
            loss, _ = measure(folder, name, net, data)
            found.append([size, loss, sum(row["train_batch_count"] for row in net.history_)])
    return pd.DataFrame(found, columns=["size", "loss", "steps"]).set_index("size")


def run(folder):
    default, *others = (without(folder, part) for part in WITHOUT)
    rows = []
    for part, found in zip(list(WITHOUT)[1:], others, strict=True):
        ratios = pd.DataFrame(found.to_numpy() / default.to_numpy(), found.index, found.columns)
        by_size = ratios.loss.groupby("size", sort=False).agg(geometric_mean)
        rows.append([part, *by_size, ratios.loss.max(), geometric_mean(ratios.steps)])
    show("Loss without each part, over that with it", ["", *by_size.index, "worst", "steps"], rows)
