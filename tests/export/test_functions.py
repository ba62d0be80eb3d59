"""Each symbolic function against numpy's or scipy's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sklearn_ordinal.export._graph import Graph, runner
from sklearn_ordinal.export._symbol import Symbol

SIZES = np.concatenate([np.geomspace(1e-300, 1e150, 60), np.linspace(0.01, 45, 400), [np.inf]])
POINTS = np.concatenate([-SIZES, [0], SIZES])[:, None]
ROWS = np.random.default_rng(0).normal(size=(7, 6))
WEIGHTS = np.random.default_rng(1).normal(size=(3, 6, 6))


def symbolic_row(width):
    return Symbol.input(Graph(), "X", float, width)


def both(function, rows):
    row = symbolic_row(rows.shape[1])
    with np.errstate(all="ignore"):
        return runner(row.graph.model({"y": function(row)}))({"X": rows})[0], function(rows.copy())


@pytest.mark.parametrize(
    ("function", "absolute"),
    [
        (np.expm1, 0),
        (np.arctan, 0),
        (np.arcsinh, 1e-15),
        (special.expit, 1e-300),
        (special.log_expit, 1e-15),
        (special.log_ndtr, 1e-13),
        (lambda x: np.arctan2(1, x), 0),
        (lambda x: np.hypot(1, x), 0),
        (lambda x: np.logaddexp(x, x), 0),
        (lambda x: np.logaddexp(0, x), 1e-15),
        (lambda x: np.cos(x.clip(-45, 45)), 1e-13),
        (lambda x: np.logaddexp.reduce(np.column_stack([x, 2 * x]), axis=1), 1e-15),
    ],
)
def test_special_functions_over_the_whole_line(function, absolute):
    assert_allclose(*both(function, POINTS), rtol=1e-12, atol=absolute)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.maximum(x, 0) + np.minimum(0, x),
        lambda x: np.fmax(x, 1) + np.fmax(-1, x),
        lambda x: np.nan_to_num(x) / 2,
        lambda x: np.interp(x, np.array([-1, 0, 2.0]), np.array([5, 1, 2.0])),
        lambda x: np.searchsorted(np.array([-1, 0, np.inf]), x),
        lambda x: np.searchsorted(np.array([-1, 0, np.inf]), x, side="right"),
    ],
)
def test_gaps_and_ties(function):
    assert_allclose(*both(function, np.array([[np.nan, -np.inf, -1, 0, 0.5, 3, np.inf]]).T))


def through_a_view(x):
    x = x * 1
    view = x[:, 1::2]
    view *= 3
    x[:, 0] = 7
    return x


@pytest.mark.parametrize(
    "function",
    [
        through_a_view,
        lambda x: (1e3 * x).astype(np.float32).astype(float),
        lambda x: np.column_stack([x[:, ::-1], x > 0, np.ones(len(x)), x[:, :0]]),
        lambda x: np.maximum.accumulate(x, axis=1),
        lambda x: (np.tanh(x @ WEIGHTS) @ WEIGHTS).mean(axis=0),
        lambda x: x.reshape(-1, 2, 3).max(axis=1) * x[:, :1],
        lambda x: np.asarray(WEIGHTS, like=x)[(x > 0).sum(axis=1) * 0 + 2, x.argmin(axis=1)],
    ],
)
def test_arrays(function):
    assert_allclose(*both(function, ROWS), rtol=1e-12)


@pytest.mark.parametrize("function", [np.sort, np.asarray, lambda x: bool((x > 0).all())])
def test_what_cannot_be_traced_raises(function):
    with pytest.raises(NotImplementedError):
        function(symbolic_row(2))
