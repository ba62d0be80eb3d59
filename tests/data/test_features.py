"""Features as users bring them. Any warning fails a test, by pytest's settings."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss

from sklearn_ordinal import LinearOrdinalLogitClassifier
from sklearn_ordinal._data.cells import MANY_ROWS
from sklearn_ordinal._data.features import Features

from ..helpers import LINKS, MAKERS, simulate

X, y = simulate(900)
GROUP = np.eye(3)[np.arange(900) % 3]
ONES = np.ones((900, 1))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_duplicate_entries(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array(
        (np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr),
        shape=X.shape,
    )


SAME_TABLE = {
    "income": lambda X: X * [2e4, 1, 1] + [1e5, 0, 0],
    "timestamp": lambda X: X * [1, 3e3, 1] + [0, 1.7e9, 0],
    "sparse timestamp": lambda X: sparse.csr_array(X * [1, 3e3, 1] + [0, 1.7e9, 0]),
    "tiny": lambda X: X * [1e-8, 1, 1],
    "float32": lambda X: X.astype(np.float32),
    "integer": lambda X: np.round(X * 1e7).astype(int),
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "list": lambda X: X.tolist(),
    "csr_matrix": sparse.csr_matrix,
    "csc_array": sparse.csc_array,
    "coo_array": sparse.coo_array,
    "duplicate entries": with_duplicate_entries,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X))[::-1]),
    "nullable": lambda X: pd.DataFrame(X, columns=list("abc"), dtype="Float64"),
    "polars": lambda X: pl.DataFrame(X, schema=list("abc")),
}


@pytest.mark.parametrize("name", SAME_TABLE)
@pytest.mark.slow
def test_units_and_containers_change_nothing(make, name):
    other = SAME_TABLE[name](X)
    assert_allclose(
        make().fit(other, y).predict_proba(other),
        make().fit(X, y).predict_proba(X),
        atol=1e-5,
    )


def test_boolean_features(make):
    signs = (X > 0).astype(float)
    assert_allclose(
        make().fit(X > 0, y).predict_proba(X > 0),
        make().fit(signs, y).predict_proba(signs),
    )


REDUNDANT = {
    "constant": (np.c_[X, 0.1 * ONES], X),
    "zeros": (np.c_[0 * ONES, X], X),
    "one-hot": (np.c_[X, GROUP], np.c_[X, GROUP[:, 1:]]),
    "ones and one-hot": (np.c_[ONES, X, GROUP], np.c_[X, GROUP[:, 1:]]),
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", REDUNDANT)
def test_redundant_columns_change_no_linear_fit(make_linear, name, container):
    redundant, clean = map(container, REDUNDANT[name])
    found = make_linear(alpha=0).fit(redundant, y).predict_proba(redundant)
    assert_allclose(found, make_linear(alpha=0).fit(clean, y).predict_proba(clean), atol=1e-5)


def held_out_loss(make, X_train, X_test):
    model = make(max_epochs=15).fit(X_train[:600], y[:600])
    return log_loss(y[600:], model.predict_proba(X_test[600:]))


@pytest.mark.parametrize("name", REDUNDANT)
@pytest.mark.slow
def test_redundant_columns_cost_a_net_no_quality(make_net, name):
    redundant, clean = REDUNDANT[name]
    assert held_out_loss(make_net, redundant, redundant) < 1.03 * held_out_loss(
        make_net, clean, clean
    )


def test_a_sentinel_costs_a_net_no_quality(make_net):
    wild = X.copy()
    wild[0] = 9999
    assert held_out_loss(make_net, wild, X) < 1.01 * held_out_loss(make_net, X, X)


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_a_harmless_sentinel_costs_a_linear_model_nothing(make_linear, alpha):
    wild = np.vstack([X, [9999, 0, 0]])
    found = make_linear(alpha=alpha).fit(wild, np.append(y, 3)).predict_proba(X)
    assert_allclose(found, make_linear(alpha=alpha).fit(X, y).predict_proba(X), atol=1e-3)


EXTREMES = np.array(
    [
        [60, 0, 0],
        [-9999, 0, 0],
        [1e100, 1, 1],
        [1.7e308, 1.7e308, 0],
        [1.7e308, -1.7e308, 1.7e308],
        [5e-324, 0, 0],
    ]
)


def check_extremes(model, n_finite):
    proba, log_proba = model.predict_proba(EXTREMES), model.predict_log_proba(EXTREMES)
    assert_allclose(proba.sum(axis=1), 1)
    assert not np.isnan(log_proba).any()
    assert np.isfinite(log_proba[:n_finite]).all()
    assert np.isfinite(model.predict_confidence(EXTREMES)).all()


def test_any_finite_row_gets_probabilities(make):
    check_extremes(make().fit(X, y), 3)


@pytest.mark.parametrize("link", LINKS)
def test_any_finite_row_gets_probabilities_under_each_link(make_ordinal, link):
    # A Gumbel tail's logarithm is -exp(z), which leaves the floats near z = 710.
    check_extremes(make_ordinal(link=link).fit(X, y), 1 if "loglog" in link else 3)


@pytest.mark.parametrize("link", LINKS)
def test_any_finite_row_gets_probabilities_with_scale_effects(link):
    check_extremes(LinearOrdinalLogitClassifier(link=link, scale_features="all").fit(X, y), 0)


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.slow
def test_sparse_features_are_never_densified_whole(make):
    rng = np.random.default_rng(0)
    wide = sparse.random_array((12_000, 1500), density=0.002, format="csr", random_state=rng)
    options = {"alpha": 1e-2} if "alpha" in make().get_params() else {"max_epochs": 1}
    make().fit(X, y)  # so that importing torch does not count
    peak = peak_bytes(lambda: make(**options).fit(wide, rng.integers(3, size=12_000)).predict(wide))
    assert peak < 0.2 * 8 * np.prod(wide.shape)


@pytest.mark.slow
def test_a_million_rows_are_predicted_in_bounded_memory(make):
    model = make().fit(*simulate(2000, n_levels=12))
    many = np.tile(X[:500], (2000, 1))
    assert peak_bytes(lambda: model.predict(many)) < 0.4 * 8 * len(many) * 12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.slow
def test_a_linear_fit_does_not_copy_its_features(dtype):
    big, labels = simulate(600_000, 50)
    big = big.astype(dtype)
    assert peak_bytes(lambda: LinearOrdinalLogitClassifier().fit(big, labels)) < 0.25 * big.nbytes


def check_refused(make, value, message):
    bad = X.copy()
    bad[5, 1] = value
    with pytest.raises(ValueError, match=message):
        make().fit(bad, y)
    with pytest.raises(ValueError, match=message):
        make().fit(X, y).predict(bad)


def test_infinite_features(make):
    check_refused(make, np.inf, "infinity")


def test_the_linear_ordinal_model_refuses_missing_features():
    check_refused(MAKERS["linear ordinal"], np.nan, "NaN")


@pytest.mark.parametrize("frame", [SAME_TABLE["pandas"], SAME_TABLE["polars"]])
def test_reordered_or_renamed_columns(make, frame):
    model = make().fit(frame(X), y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(X)[["b", "a", "c"]])
    with pytest.raises(ValueError, match="unseen at fit time"):
        model.predict(pd.DataFrame(X, columns=list("abd")))


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_columns_beyond_floating_point(make_linear, factor):
    with pytest.raises(ValueError, match=r"columns \[1\].*Rescale"):
        make_linear().fit(X * [1, factor, 1], y)


def test_masked_values(make):
    with pytest.raises(ValueError, match="X has 1 masked"):
        make().fit(np.ma.masked_equal(X, X[0, 0]), y)
    with pytest.raises(ValueError, match=r"y has \d+ masked"):
        make().fit(X, np.ma.masked_equal(y, 3))


def test_reordered_columns_with_integer_names(make):
    with pytest.raises(ValueError, match="same order"):
        make().fit(pd.DataFrame(X), y).predict(pd.DataFrame(X)[[1, 0, 2]])


@pytest.mark.parametrize(
    "frame",
    [
        lambda cells: pd.DataFrame({"a": pd.array(cells, "string[pyarrow]")}),
        lambda cells: pd.DataFrame({"a": pd.array(cells, pd.ArrowDtype(pa.string()))}),
        lambda cells: pd.DataFrame({"a": pd.array(cells, "string[python]")}),
        lambda cells: pl.DataFrame({"a": cells}, schema={"a": pl.String}),
    ],
)
@pytest.mark.parametrize("cells", [["b", None, "a\0x", " ", "a\0y", "", "b"], [None], [""]])
def test_long_and_short_columns_of_text_are_read_alike(frame, cells):
    short, long = (Features(frame(cells * n)).column(0) for n in (1, MANY_ROWS))
    expected = [cell if cell and cell.strip() else None for cell in cells]
    for column, n in ((short, 1), (long, MANY_ROWS)):
        assert np.append(column.cells.astype(object), None)[column.index].tolist() == expected * n
    assert short.kind == long.kind
