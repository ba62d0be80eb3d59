"""The compiled passes against numpy's, which other tests hold to exact values."""

import sys
from types import SimpleNamespace

import dask.array as da
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sklearn_ordinal import LinearOrdinalLogitClassifier, _kernel, linear_kernel
from sklearn_ordinal._data.rows import ArrayRows, gram
from sklearn_ordinal._linear.columns import moments
from sklearn_ordinal._linear.gambler import GamblerLoss
from sklearn_ordinal._linear.proportional import ProportionalLikelihood
from sklearn_ordinal._loss.cutpoints import Structure
from sklearn_ordinal._loss.gambler import Gambler
from sklearn_ordinal._loss.links import LINKS

from ..helpers import simulate
from ..loss.test_links import exact, intervals

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "Fortran float32": lambda X: np.asfortranarray(X, dtype=np.float32),
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
}


def test_the_environment_chooses_the_kernel(monkeypatch):
    def loaded(wanted):
        monkeypatch.setenv("SKLEARN_ORDINAL_KERNEL", wanted)
        monkeypatch.setattr(_kernel, "passes", _kernel._load())
        return linear_kernel()

    monkeypatch.setitem(sys.modules, "sklearn_ordinal._kernel.passes", object())
    assert [*map(loaded, ["", "compiled", "numpy"])] == ["compiled", "compiled", "numpy"]
    monkeypatch.setitem(sys.modules, "sklearn_ordinal._kernel.passes", None)  # not built
    assert loaded("") == "numpy"
    with pytest.raises(ImportError, match="C compiler"):
        loaded("compiled")
    with pytest.raises(ValueError, match="SKLEARN_ORDINAL_KERNEL"):
        loaded("fast")


@pytest.mark.parametrize("spoilt", ["cumulative_sums", "gambler_sums"])
@pytest.mark.parametrize("factor", [1 + 1e-9, np.nan])
def test_a_kernel_with_wrong_arithmetic_is_not_used(spoilt, factor, monkeypatch):
    monkeypatch.delenv("SKLEARN_ORDINAL_KERNEL", raising=False)
    built = pytest.importorskip("sklearn_ordinal._kernel.passes")
    assert _kernel._checked(built) is built

    def wrong(X, *arguments):
        return getattr(built, spoilt)(X * factor, *arguments)

    kernel = SimpleNamespace(**vars(built) | {spoilt: wrong})
    assert _kernel._checked(kernel) is None
    monkeypatch.setenv("SKLEARN_ORDINAL_KERNEL", "compiled")
    with pytest.raises(ImportError, match="differ from numpy's"):
        _kernel._checked(kernel)


@pytest.fixture(params=["baseline", "avx2"])
def both(request, monkeypatch):
    """Give a function that calls another with the kernel, and then without."""
    passes, avx2 = _kernel.passes, request.param == "avx2"
    if passes is None:
        pytest.skip("the kernel is not built")

    def call(function):
        with np.errstate(all="ignore"), monkeypatch.context() as patch:
            compiled = function()
            patch.setattr(_kernel, "passes", None)
            return compiled, function()

    if passes.use_avx2(avx2) != avx2:
        pytest.skip("the processor has no AVX2")
    yield call
    passes.use_avx2(True)


def flat(objective, x):
    loss, gradient, hessian = objective.curvature(x)
    assert_allclose(np.append(*objective.gradient(x)), np.append(loss, gradient), 1e-9, 1e-12)
    return np.concatenate([[loss], gradient, *map(np.ravel, hessian)])


def table(n_features, n_levels, layout, weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(203, n_features)), rng.permutation(203) % n_levels
    X[:, -1] += 1000  # which gets centred
    X = LAYOUTS[layout](X)
    X.flags.writeable = False
    return ArrayRows(X, y, rng.uniform(0, 3, 406)[::2] if weighted else None)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_cumulative_sums_at_every_width(both, link, layout):
    for n_features, n_levels in [*((p, 2 + p % 5) for p in range(1, 31, 3)), (7, 70), (128, 3)]:
        rows = table(n_features, n_levels, layout, weighted=n_features % 2)
        objective = ProportionalLikelihood(rows, LINKS[link], Structure("flexible", n_levels))
        x = np.append(np.linspace(-2, 2, n_levels - 1), np.cos(np.arange(n_features)) / 3)
        assert_allclose(*both(lambda: flat(objective, x)), rtol=1e-9, atol=1e-12)  # noqa: B023


@pytest.mark.parametrize("width", [1e-6, 0.5, 800])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_each_rows_terms_far_into_the_tails(both, link, width):
    far = np.array([0, 0.3, 1, 3, 8, 20, 37, 40, 300, 709, 760, 1e4])
    for latent in [*far, *-far]:
        for level in range(3):
            rows = ArrayRows(np.ones((1, 1)), np.array([level]), None, np.zeros(1))
            objective = ProportionalLikelihood(rows, LINKS[link], Structure("flexible", 3))
            x = np.array([0, width, latent])
            found, expected = both(lambda: flat(objective, x))  # noqa: B023
            # Differences of the normal distribution's tails lose digits in either code.
            square = (1 + abs(latent) + width) ** 2 if link == "probit" else 1
            error = 1e-14 * square / min(width, 1)
            size = max(np.abs(expected[1:]).max(), 1e-290)
            assert_allclose(found[0], expected[0], rtol=1e-14, atol=error)
            assert_allclose(found[1:], expected[1:], atol=error * square * size)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_each_rows_terms_equal_derivatives_at_high_precision(both, link):
    """Each of the two ends has a cutpoint of its own, so tiny terms are compared too."""
    for upper, lower in intervals(link):
        level = 0 if lower == -np.inf else 1
        cutpoints = np.array([end for end in (lower, upper) if np.isfinite(end)])
        block = np.zeros((1, 1)), np.zeros(1), np.array([level]), None
        tail = _kernel.normal_tail() if link == "probit" else None
        loss, slopes, _, band, *_ = _kernel.passes.cumulative_sums(
            *block, cutpoints, np.zeros(1), tail, True
        )
        with mp.workdps(60):

            def derivative(*orders, upper=upper, lower=lower):
                return -float(
                    mp.diff(lambda a, b: exact(link, upper + a, lower + b), (0, 0), orders)
                )

            ends = [order for order, end in [((0, 1), lower), ((1, 0), upper)] if np.isfinite(end)]
            assert_allclose(loss, derivative(0, 0), rtol=1e-12, atol=1e-15)
            assert_allclose(slopes, [derivative(*end) for end in ends], rtol=1e-10, atol=1e-50)
            second = [derivative(2 * i, 2 * j) for i, j in ends]
            assert_allclose(band[0], second, rtol=1e-9, atol=1e-50)
            assert_allclose(band[1, 0], derivative(1, 1), rtol=1e-9, atol=1e-50)


@pytest.mark.parametrize(
    ("link", "latent", "loss", "slope"),
    [("logit", 1e300, 1e300, 1), ("probit", 1e150, 0.5e300, 1e150), ("probit", -1e300, 0, 0)],
)
def test_the_extremes(both, link, latent, loss, slope):
    rows = ArrayRows(np.ones((1, 1)), np.array([0]), None, np.zeros(1))
    objective = ProportionalLikelihood(rows, LINKS[link], Structure("flexible", 2))
    found = both(lambda: objective.gradient(np.array([0, latent])))[0]
    assert_allclose(np.append(*found), [loss, -slope, slope])
    assert np.isnan(objective.gradient(np.array([0, np.nan]))[0])


def test_the_normal_tail_has_full_precision(both):
    z = np.append(0, np.geomspace(1e-3, 1e12, 500))
    centre = _kernel.passes.TAIL[1]
    found = np.polynomial.polynomial.polyval((z - centre) / (z + centre), _kernel.normal_tail())
    assert_allclose(found / (z + centre), special.erfcx(z / np.sqrt(2)) / 2, rtol=1e-14)


@pytest.mark.parametrize("size", [0.3, 300])
@pytest.mark.parametrize("gambler", [Gambler(), Gambler(2.2, 0), Gambler(3, 0.7)])
def test_gambler_sums(both, gambler, size):
    for n_features, layout in enumerate(LAYOUTS, start=1):
        rows = table(n_features, 3, layout, weighted=n_features % 2)
        loss = GamblerLoss(rows, moments(rows), 3 + bool(gambler.payoff), gambler)
        x = np.random.default_rng(0).normal(scale=size, size=loss.n_outputs * (n_features + 1))
        assert_allclose(*both(lambda: flat(loss, x)), rtol=1e-9, atol=1e-12)  # noqa: B023


@pytest.mark.parametrize("y", [[0, 2], [-1, 0], [0]])
def test_labels_that_would_index_out_of_bounds_are_refused(both, y):
    block = np.ones((2, 1)), np.zeros(1), np.array(y), None
    with pytest.raises(ValueError, match="label from 0 to 1"):
        _kernel.passes.cumulative_sums(*block, np.zeros(1), np.zeros(1), None, True)
    with pytest.raises(ValueError, match="label from 0 to 1"):
        _kernel.passes.gambler_sums(*block, np.zeros((3, 2)), 1.5, 1.0, True)


def test_a_gram_matrix_with_weights_of_either_sign(both):
    X, _ = simulate(150, 9)
    assert_allclose(both(lambda: gram(X, X[:, 0]))[0], X.T @ (X * X[:, [0]]), atol=1e-12)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_whole_fits_on_nearly_collinear_columns(both, link):
    X, y = simulate(20_000)
    frame = pd.DataFrame(np.c_[X[:, 1:], (X[:, [0]] + 10) ** [1, 2, 3, 4]])
    compiled, plain = both(lambda: LinearOrdinalLogitClassifier(link=link).fit(frame, y))
    assert_allclose(compiled.predict_proba(frame), plain.predict_proba(frame), atol=1e-8)
    assert_allclose(compiled.standard_errors_, plain.standard_errors_, rtol=1e-5)


def test_dask_partitions_use_the_kernel(both, monkeypatch):
    X, y = simulate()
    expected = LinearOrdinalLogitClassifier().fit(X, y).coef_
    monkeypatch.setattr("sklearn_ordinal._linear.proportional._block_sums", pytest.fail)
    lazy = da.from_array(X, (150, 3)), da.from_array(y, 150)
    assert_allclose(LinearOrdinalLogitClassifier().fit(*lazy).coef_, expected, atol=1e-7)
