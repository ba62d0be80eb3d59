"""Under monotonic_cst, no cumulative probability of a net moves the wrong way."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_ordinal as so
from sklearn_ordinal._neural.ensemble import by_member, load

SMALL = {"hidden_layer_sizes": (16,), "max_epochs": 4, "early_stopping": False, "random_state": 0}
SIGNS = {"up": 1, "down": -1}
FAR = np.geomspace(5, 1e12, 12)
GRID = np.concatenate([-FAR[::-1], np.linspace(-4, 4, 60), FAR])

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["up", "free", "down"])
X.insert(0, "town", rng.choice(["a", "b", "c"], 400))
# The truth breaks both constraints, and its noise depends on a constrained column.
y = np.digitize(
    np.sin(2 * X.up) * X.free + X.down**2 + np.exp(X.up) * rng.normal(size=400), [0, 1, 2]
)


def steps(model, column, rows=X[:25], grid=GRID):
    """Return the changes of each P(y <= k) along the grid, for each row."""
    table = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(rows))})
    return np.diff(
        model.predict_proba(table).cumsum(axis=1).reshape(len(rows), len(grid), -1), axis=1
    )


def assert_monotone(model, rows=X[:25]):
    for column, sign in SIGNS.items():
        found = sign * steps(model, column, rows)
        assert found.max() < 1e-12
        assert found.min() < -1e-6


def test_a_free_net_is_not_monotone_here():
    assert steps(so.OrdinalLogitClassifier(**SMALL).fit(X, y), "up").max() > 1e-3


@pytest.mark.parametrize(
    "options",
    [
        *({"link": link} for link in ("logit", "probit", "cloglog", "loglog", "cauchit")),
        {"n_members": 1},
        {"learn_scale": False},
        {"scale_inputs": False},
        {"hidden_layer_sizes": ()},
        {"cutpoints": [100, 200, 500]},
        {"payoff": 2.0},
        {"payoff": 3.0, "likelihood_weight": 0},
    ],
    ids=str,
)
def test_the_constraint_holds_for_any_weights(options):
    model = so.OrdinalLogitClassifier(monotonic_cst=SIGNS, **SMALL | options).fit(X, y)
    odd = X[:25].assign(free=np.r_[np.nan, 30, -30, X.free[3:25]], town=["new", *X.town[1:25]])
    assert_monotone(model, odd)
    network, noise = model._model.network, np.random.default_rng(1)
    shaken = {
        name: value + 0.2 * noise.normal(size=value.shape) * (value.ndim > 1)
        for name, value in network.weights.items()
    }
    model._model = replace(model._model, network=replace(network, weights=shaken))
    assert_monotone(model, odd)


@pytest.mark.slow
def test_it_learns_a_monotone_interaction():
    rng = np.random.default_rng(1)
    Z = rng.uniform(-2, 2, size=(4000, 3))
    # Convex in two constrained columns together, at a rate that the free one sets.
    latent = np.maximum(Z[:, 0], -Z[:, 1]) * (2 + np.sign(Z[:, 2]))
    labels = np.digitize(latent + rng.logistic(size=4000), [0, 2])
    truth = expit(np.array([0, 2]) - latent[:, None])

    def error(model):
        return np.abs(model.fit(Z, labels).predict_cumulative_proba(Z)[:, :2] - truth).mean()

    net = so.OrdinalLogitClassifier(monotonic_cst=[1, -1, 0], n_members=2, random_state=0)
    assert error(net) < error(so.LinearOrdinalLogitClassifier()) / 2.5


def test_gaps_and_dates_in_constrained_columns():
    start = pd.Timestamp("2020-01-01")
    table = X.assign(up=start + pd.to_timedelta(300 * X.up, "D"), down=X.down.mask(y == 3))
    model = so.OrdinalLogitClassifier(monotonic_cst=SIGNS, **SMALL | {"max_epochs": 30})
    model.fit(table, y)
    hours = pd.date_range(start, periods=200, freq="41h")
    assert steps(model, "up", table[:25], hours).max() < 1e-12
    assert steps(model, "down", table[:25]).min() > -1e-12
    # A gap has no place in the order, so it can still carry information.
    assert model.predict_proba(table[y == 3])[:, 3].mean() > 0.6


def test_a_column_among_many_sparse_ones():
    wide = sparse.random_array((400, 300), density=0.03, random_state=0, format="csr")
    signs = np.eye(300, dtype=int)[7]
    model = so.OrdinalLogitClassifier(monotonic_cst=signs, **SMALL).fit(wide, y)
    rows = wide[[0]].toarray().repeat(len(GRID), axis=0)
    rows[:, 7] = GRID
    change = np.diff(model.predict_latent(rows))
    assert change.min() > -1e-12  # the last bit of a matrix product depends on the row's place
    assert change.max() > 1e-6


def test_torch_computes_what_numpy_does():
    model = so.OrdinalLogitClassifier(monotonic_cst=SIGNS, **SMALL).fit(X, y)
    network, block = model._model.network, model._model.encoding.transform(X)
    with torch.no_grad():
        found = by_member(load(network, "cpu"), network, block).numpy()
    # numpy takes its cosines in float32.
    assert_allclose(found, network.outputs(block), atol=1e-5)


def test_it_survives_storing_and_further_training():
    model = so.OrdinalLogitClassifier(monotonic_cst=SIGNS, **SMALL).partial_fit(X[:200], y[:200])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[200:], y[200:])
    assert_monotone(model)
    with pytest.raises(ValueError, match=r"\['monotonic_cst'\] changed"):
        model.set_params(monotonic_cst={"up": -1}).partial_fit(X, y)


def test_inside_a_pipeline_a_search_and_a_wrapper():
    numbers = X.drop(columns="town")
    net = so.OrdinalLogitClassifier(monotonic_cst=SIGNS, **SMALL)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), net)
    search = GridSearchCV(pipeline, {"ordinallogitclassifier__link": ["logit", "probit"]}, cv=2)
    assert_monotone(so.TunedRejectClassifier(search, random_state=0).fit(numbers, y), numbers[:25])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, r"categorical columns \['town'\]"),
        ({"module": torch.nn.Identity()}, "cannot constrain your own module"),
        ({"payoff": 2, "decoy_weight": 0.3}, "decoy_weight.*monotonic_cst forbids"),
    ],
)
def test_what_cannot_be_constrained_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        so.OrdinalLogitClassifier(**{"monotonic_cst": SIGNS} | options).fit(X, y)
