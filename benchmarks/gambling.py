"""What each part of the abstention method is worth."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from sklearn_ordinal import (
    AbstainingClassifier,
    LinearAbstainingClassifier,
    OrdinalLogitClassifier,
)

from . import tables
from .common import geometric_mean, show

SEEDS = range(3)
# Half of the tables, since each variant costs as much as the quality benchmark.
NET_TABLES = ["vehicle", "segment", "phoneme", "spambase", "drybean"]
NOISE_TABLES = ["wine_red", "car", "eucalyptus", "skillcraft", "fireman"]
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
        # Adam ignores the loss's scale, so this is the likelihood alone.
        options["likelihood_weight"] = 1e6
    return kind(payoff=1 + share * (n_classes - 1), **options)


def _cell(found, baseline):
    """Return the geometric mean of the ratios, and their deviation over the splits."""
    by_split = np.exp(np.log(found / baseline).groupby("seed").mean())
    return f"{geometric_mean(tables.ratios(found, baseline)):.3f} ± {by_split.std():.3f}"


def ablate(folder, kind, names, variants, peer):
    baseline, rows = tables.evaluate(folder, names, SEEDS, peer), []
    confidences = ["probability", "kelly", "reservation"]
    for name, options in variants.items():
        found = tables.evaluate(folder, names, SEEDS, partial(_make, kind, **options))
        rows.append(
            [
                name,
                *(_cell(found[c], baseline.AURC) for c in confidences),
                _cell(found["log loss"], baseline["log loss"]),
            ]
        )
    show(
        f"{kind.__name__} / {type(peer).__name__}",
        ["", *(f"AURC, {c}" for c in confidences), "log loss"],
        rows,
    )


def linear(folder):
    ablate(
        folder,
        LinearAbstainingClassifier,
        tables.index(folder, "nominal"),
        SHARED,
        LogisticRegression(max_iter=1000),
    )


def nets(folder):
    ablate(folder, AbstainingClassifier, NET_TABLES, SHARED | NET_ONLY, tables.TREES)


def label_noise(folder):
    variants = {
        "payoff='auto'": {},
        "high payoff, likelihood_weight=0": {"share": 0.9, "likelihood_weight": 0},
    }
    rows = []
    for noise in (0.0, 0.1, 0.3):
        plain = tables.evaluate(folder, NOISE_TABLES, SEEDS, OrdinalLogitClassifier(), noise)
        for name, options in variants.items():
            found = tables.evaluate(
                folder,
                NOISE_TABLES,
                SEEDS,
                partial(_make, OrdinalLogitClassifier, **options),
                noise,
            )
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
        ["labels replaced", "", "RPS", "MAE", *NOISE_TABLES],
        rows,
    )
