"""``decision="kappa"`` against LightGBM's regression with tuned cut-offs, on the ordinal tables."""

from copy import copy

import numpy as np
import pandas as pd
import torch  # noqa: F401  (threadpoolctl limits only what is loaded)
from sklearn.base import BaseEstimator
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import KFold

from sklearn_ordinal import LinearOrdinalLogitClassifier, OrdinalLogitClassifier
from sklearn_ordinal.metrics import quadratic_kappa

from . import tables
from .common import show


class TunedLightGBM(BaseEstimator):
    """The mean of five folds' regressions, cut where kappa is highest out of fold."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        import lightgbm

        settings = {
            "objective": "regression",
            "learning_rate": 0.05,
            "colsample_bytree": 0.7,
            "subsample": 0.8,
            "subsample_freq": 1,
            "reg_lambda": 5,
            "early_stopping_rounds": 30,
            "n_jobs": 1,
            "seed": self.random_state,
            "verbose": -1,
        }
        self.models_, scores = [], np.empty(len(y))
        for train, held in KFold(5, shuffle=True, random_state=self.random_state).split(X):
            rows = lightgbm.Dataset(X[train], y[train])
            valid = rows.create_valid(X[held], y[held])
            self.models_.append(lightgbm.train(settings, rows, 10_000, [valid]))
            scores[held] = self.models_[-1].predict(X[held])
        self.cuts_ = tune_cuts(scores, y)
        return self

    def predict(self, X):
        return np.searchsorted(self.cuts_, np.mean([each.predict(X) for each in self.models_], 0))


def tune_cuts(scores, y):
    """Start from the cuts that give each label its share of rows, and move one at a time."""
    order = np.arange(y.max() + 1)
    cuts = np.quantile(scores, np.bincount(y).cumsum()[:-1] / len(y))
    grid = np.linspace(scores.min(), scores.max(), 200)
    for k in np.tile(order[:-1], 3):
        low, high = np.r_[-np.inf, cuts, np.inf][[k, k + 2]]
        tried = [np.r_[cuts[:k], c, cuts[k + 1 :]] for c in grid[(grid > low) & (grid < high)]]
        cuts = max(
            [cuts, *tried], key=lambda c: quadratic_kappa(y, c.searchsorted(scores), order=order)
        )
    return cuts


def kappas(model, X, y):
    """Measure with scikit-learn's kappa. Our estimators are also asked for their default labels."""
    models = {"kappa": model}
    if hasattr(model, "decision"):
        models["mode"] = copy(model).set_params(decision="mode")
    options = {"weights": "quadratic", "labels": np.arange(y.max() + 1)}
    return {name: cohen_kappa_score(y, each.predict(X), **options) for name, each in models.items()}


def run(folder):
    def evaluate(model, **options):
        names = tables.index(folder, "ordinal")
        found = tables.evaluate(folder, names, model, splits=range(3), measure=kappas, **options)
        return found.groupby("table", sort=False).mean()

    peer = evaluate(TunedLightGBM(), keep_as="lightgbm-kappa")
    net = evaluate(OrdinalLogitClassifier(decision="kappa"))
    linear = evaluate(LinearOrdinalLogitClassifier(decision="kappa"))
    found = pd.DataFrame(
        {
            "LightGBM": peer.kappa,
            "net": net.kappa,
            "net, mode": net["mode"],
            "linear": linear.kappa,
            "linear, mode": linear["mode"],
        }
    )
    gains = found.sub(peer.kappa, axis=0)
    untuned = gains.loc[tables.untuned(folder, "ordinal")]
    rows = [[name, *row] for name, row in found.iterrows()]
    for label, part in (("", gains), (", untuned", untuned)):
        rows += [
            [f"mean gain{label}", *part.mean()],
            [f"wins of {len(part)}{label}", *(part > 0).sum()],
        ]
    rows += [["worst gain", *gains.min()]]
    rows += [["seconds", *(each.seconds.sum() for each in (peer, net, net, linear, linear))]]
    show("Quadratic kappa, mean of three splits", ["", *found], rows)
