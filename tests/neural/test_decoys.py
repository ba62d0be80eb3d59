"""Gambling nets on rows unlike their training rows."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch import nn

from sklearn_ordinal import AbstainingClassifier, OrdinalLogitClassifier

from ..helpers import QUICK, simulate

KINDS = [AbstainingClassifier, partial(OrdinalLogitClassifier, payoff="auto")]
SMALL = {"hidden_layer_sizes": (64, 16), "n_members": 2, "random_state": 0}


def draw(n_rows, seed):
    """Eight columns that follow two factors, and a category that follows the first."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 2))
    angles = np.linspace(0, np.pi, 8, endpoint=False)
    X = pd.DataFrame(
        factors @ [np.cos(angles), np.sin(angles)] + 0.1 * rng.normal(size=(n_rows, 8))
    )
    X = X.add_prefix("x").assign(side=np.where(factors[:, 0] > 0, "east", "west"))
    return X, np.digitize(4 * factors[:, 1] + rng.logistic(size=n_rows), [-2, 2])


@cache
def fitted(kind):
    return kind(**SMALL, max_epochs=25, early_stopping=False).fit(*draw(1500, 0))


def nonsense(X):
    rng, numbers = np.random.default_rng(0), X.drop(columns="side")
    return {
        "times 100": X.assign(**100 * numbers),
        "one cell": X.assign(x3=999999),
        "noise": X.assign(**{name: rng.uniform(-3, 3, len(X)) for name in numbers}),
        "shuffled": X.apply(rng.permutation),
        "blank": X.assign(**numbers * np.nan, side="north"),
    }


@pytest.mark.parametrize("confidence", ["probability", "kelly", "reservation"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_confidence_falls_on_nonsense(kind, confidence):
    model, X = fitted(kind).set_params(confidence=confidence), draw(500, 1)[0]
    threshold = np.quantile(model.predict_confidence(X), 0.2)
    for name, rows in nonsense(X).items():
        assert np.mean(model.predict_confidence(rows) >= threshold) < 0.08, name
        if name in ("noise", "shuffled"):  # the others are for the check of each column
            assert np.median(model.predict_bets(rows)[:, -1]) > 0.9, name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_rare_but_ordinary_rows_stay_answerable(kind):
    X = draw(20_000, 2)[0]
    tail = X[X.x4.abs() > 3]
    model = fitted(kind).set_params(confidence="probability")
    assert np.mean(model.predict_confidence(tail) > 0.8) > 0.8


def test_an_ordinal_nets_outputs_agree_on_unfamiliar_rows():
    model, X = fitted(KINDS[1]), nonsense(draw(200, 1)[0])["shuffled"]
    cdf = model.predict_proba(X).cumsum(axis=1)[:, :-1]
    assert_allclose(model.predict_cumulative_proba(X), cdf)
    assert_array_equal(model.predict_interval(X, 0.5)[:, 0], (cdf < 0.25).sum(axis=1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_range_grows_with_partial_fit(container):
    X, y = simulate()
    model = AbstainingClassifier(**QUICK).partial_fit(container(X), y)
    far = container(X + np.array([500, 0, 0]))
    assert not model.predict_confidence(far).any()
    model.partial_fit(far, y)
    assert model.predict_confidence(far).all()
    assert model.predict_confidence(container(X)).all()


@pytest.mark.parametrize(
    ("options", "has_decoys"),
    [
        ({"decoy_weight": 0}, False),
        ({"module": nn.Linear(3, 4)}, False),
        ({"module": nn.Linear(3, 4), "decoy_weight": 0.5}, True),
    ],
)
def test_decoys_can_be_turned_off_and_on(options, has_decoys):
    X, y = simulate()
    model = AbstainingClassifier(**QUICK, **options).fit(X, y)
    assert model.module_.decoys == has_decoys
    with pytest.raises(ValueError, match="decoy_weight"):
        model.set_params(decoy_weight=float(not has_decoys)).partial_fit(X, y)
