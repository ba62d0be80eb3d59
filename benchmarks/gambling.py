"""What each part of the abstention method is worth."""

from functools import cache, partial

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearAbstainingClassifier,
    OrdinalLogitClassifier,
)
from sklearn_ordinal.metrics import get_scorer

from . import tables
from .common import geometric_mean, show

# A few tables, since each variant needs all of their fits again.
NET_TABLES = ["vehicle", "attrition", "help", "magic"]
NOISE_TABLES = ["lev", "auto", "eucalyptus", "car"]
REVIEW_TABLES = ["lev", "eucalyptus", "wine_red", "vehicle", "help"]
# The payoffs hold 1 / (1 - cost) for each cost, so that the search can find Chow's threshold.
REVIEW_COSTS, PAYOFFS = (0.2, 0.35), (1.25, 1.54, 2.0)
SEEDS = range(3)
# "share" places the payoff between 1 and the number of classes; "auto" is 0.5.
SHARED = {
    "default": {},
    "low payoff": {"share": 0.2},
    "high payoff": {"share": 0.9},
    "likelihood_weight=0": {"likelihood_weight": 0},
}
NET_ONLY = {
    "likelihood_weight=0, no warm-up": {"likelihood_weight": 0, "warmup_epochs": 0},
    "no warm-up": {"warmup_epochs": 0},
    "hard_mining=1": {"hard_mining": 1},
    "hard_mining=50": {"hard_mining": 50},
    "no gambling": {"plain": True},
}


def _make(kind, n_classes, share=0.5, plain=False, **options):
    if plain:
        # The optimizer ignores the loss's scale, so this is the likelihood and the decoys alone.
        options |= {"likelihood_weight": 1e6, "decoy_weight": 1.5e5}
    return kind(payoff=1 + share * (n_classes - 1), **options)


def _cell(found, baseline):
    """Return the geometric mean of the ratios, and their deviation over the splits."""
    by_split = np.exp(np.log(found / baseline).groupby("seed").mean())
    return f"{geometric_mean(tables.ratios(found, baseline)):.3f} ± {by_split.std():.3f}"


def ablate(folder, kind, names, variants, peer, peer_name):
    baseline, rows = tables.evaluate(folder, names, peer, splits=SEEDS, keep_as=peer_name), []
    confidences = ["probability", "kelly", "reservation"]
    for name, options in variants.items():
        found = tables.evaluate(folder, names, partial(_make, kind, **options), splits=SEEDS)
        rows.append(
            [
                name,
                *(_cell(found[c], baseline.AURC) for c in confidences),
                _cell(found["log loss"], baseline["log loss"]),
            ]
        )
    show(
        f"{kind.__name__} / {peer_name}",
        ["", *(f"AURC, {c}" for c in confidences), "log loss"],
        rows,
    )


def linear(folder):
    names, untuned = list(tables.index(folder, "nominal")), tables.untuned(folder, "nominal")
    peer = tables.evaluate(folder, names, LogisticRegression(max_iter=1000), keep_as="logistic")
    variants = {"default": {}, "alpha=1e-4": {"alpha": 1e-4}, "paper": {"likelihood_weight": 0}}
    found = {
        name: tables.evaluate(folder, names, LinearAbstainingClassifier(**options))
        for name, options in variants.items()
    }
    rows = []
    for name, result in found.items():
        pairs = {m: peer[m] for m in ("AURC", "log loss")}
        pairs |= {"probability": peer.AURC, "reservation": peer.AURC}
        pairs["seconds"] = found["alpha=1e-4"].seconds
        for measure, baseline in pairs.items():
            ratio = tables.ratios(result[measure], baseline)
            means = geometric_mean(ratio), geometric_mean(ratio[untuned]), ratio.median()
            rows.append([name, measure, *means, ratio.max(), ratio.idxmax()])
    show(
        "LinearAbstainingClassifier / logistic regression; seconds / those with alpha=1e-4",
        ["", "", "geometric mean", "untuned", "median", "worst", ""],
        rows,
    )


def nets(folder):
    names = tables.among(folder, NET_TABLES)
    ablate(folder, AbstainingClassifier, names, SHARED | NET_ONLY, tables.catboost, "catboost")


def label_noise(folder):
    variants = {
        "payoff='auto'": {},
        "high payoff, likelihood_weight=0": {"share": 0.9, "likelihood_weight": 0},
    }
    rows, names = [], tables.among(folder, NOISE_TABLES)
    for noise in (0.0, 0.1, 0.3):
        run = partial(tables.evaluate, folder, names, splits=SEEDS, label_noise=noise)
        plain = run(OrdinalLogitClassifier())
        for name, options in variants.items():
            found = run(partial(_make, OrdinalLogitClassifier, **options))
            rows.append(
                [
                    f"{noise:.0%}",
                    name,
                    _cell(found.RPS, plain.RPS),
                    geometric_mean(tables.ratios(found.MAE, plain.MAE)),
                    *tables.ratios(found.MAE, plain.MAE),
                ]
            )
    show(
        "Ordinal net with a payoff / without",
        ["labels replaced", "", "RPS", "MAE", *names],
        rows,
    )


def _review_costs(folder, name, seed):
    """Return the test rows' mean cost: by the threshold alone, and after a search of the payoff."""
    X, y, X_test, y_test = tables.split(folder, name, seed)
    ordinal = name in tables.index(folder, "ordinal")
    net = (OrdinalLogitClassifier if ordinal else AbstainingClassifier)(random_state=seed)
    scorers = {str(cost): get_scorer("neg_reject_cost", cost=cost) for cost in REVIEW_COSTS}
    search = GridSearchCV(net, {"payoff": PAYOFFS}, scoring=scorers, refit=False, cv=3).fit(X, y)
    fit, found = cache(lambda payoff: clone(net).set_params(payoff=payoff).fit(X, y)), []
    for cost, scorer in scorers.items():
        best = PAYOFFS[search.cv_results_[f"mean_test_{cost}"].argmax()]
        alone = clone(net).set_params(threshold=1 - float(cost)).fit(X, y)
        found.append([-scorer(each, X_test, y_test) for each in (alone, fit(best))])
    return found


def review_cost(folder):
    rows = []
    for name in tables.among(folder, REVIEW_TABLES):
        costs = np.array([_review_costs(folder, name, seed) for seed in SEEDS])
        for cost, (alone, searched) in zip(REVIEW_COSTS, costs.transpose(1, 2, 0), strict=True):
            rows.append([name, cost, alone.mean(), searched.mean(), (searched < alone).sum()])
    header = ["Table", "A review costs", "threshold=1 - cost", "Search", "Splits that it wins"]
    show("Mean cost of a test row, where an error costs 1", header, rows)
