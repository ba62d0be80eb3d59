"""The paper's experiment at a small size: a convolutional net on Fashion-MNIST.

It reads the files of Debian's dataset-fashion-mnist, or those in $FASHION_MNIST.
"""

import gzip
import os
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from torch import nn

from sklearn_ordinal import AbstainingClassifier
from sklearn_ordinal.metrics import risk_at_coverage

from .common import show

COVERAGES = [1.0, 0.95, 0.9, 0.8, 0.7]
SEEDS = range(3)
PAPER = {"payoff": 6.0, "likelihood_weight": 0, "confidence": "reservation"}
VARIANTS = {
    "reservation": PAPER,
    "reservation, hard_mining=1": {**PAPER, "hard_mining": 1},
    # Adam ignores the loss's scale, so this is the likelihood alone.
    "plain net, top probability": {"likelihood_weight": 1e6},
    "this package's default loss": {},
}


def _load(part):
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    images, labels = (
        np.frombuffer(
            gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=offset,
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 1, 28, 28).astype(np.float32), labels


def _body():
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 64),
        nn.ReLU(),
    )


def _errors(options, seed):
    model = AbstainingClassifier(
        module=_body,
        n_members=1,
        lr=3e-3,
        batch_size=128,
        max_epochs=6,
        warmup_epochs=2,
        early_stopping=False,
        random_state=seed,
        **options,
    ).fit(*_load("train"))
    X, y = _load("t10k")
    labels, confidence = model.predict(X), model.predict_confidence(X)
    return [100 * risk_at_coverage(y, labels, confidence, coverage=c) for c in COVERAGES]


def run(_):
    found = Parallel(n_jobs=-1)(
        delayed(_errors)(options, seed) for options in VARIANTS.values() for seed in SEEDS
    )
    found = np.reshape(found, (len(VARIANTS), len(SEEDS), -1))
    rows = [
        [name, *(f"{e.mean():.2f} ± {e.std(ddof=1):.2f}" for e in errors.T)]
        for name, errors in zip(VARIANTS, found, strict=True)
    ]
    show(
        "Fashion-MNIST: error in percent at each coverage",
        ["", *(f"{c:.0%}" for c in COVERAGES)],
        rows,
    )
