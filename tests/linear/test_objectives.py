"""Analytic derivatives against numerical ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_ordinal._data.rows import ArrayRows
from sklearn_ordinal._linear.columns import moments
from sklearn_ordinal._linear.gambler import GamblerLoss
from sklearn_ordinal._linear.general import GeneralLikelihood
from sklearn_ordinal._linear.proportional import ProportionalLikelihood
from sklearn_ordinal._loss.cutpoints import STRUCTURES, Structure
from sklearn_ordinal._loss.gambler import Gambler
from sklearn_ordinal._loss.links import LINKS
from sklearn_ordinal._models.effects import Specification
from sklearn_ordinal._optimize.hessian import Factor, Hessian, band_inverse_diagonal

from ..helpers import jacobian, simulate


def weighted_rows(container=np.asarray):
    X, y = simulate(80, n_levels=5)
    X[0] = 6  # far into a tail
    return ArrayRows(container(X), y, np.random.default_rng(0).uniform(0.5, 2, 80))


def check_derivatives(objective, x):
    loss, gradient, hessian = objective.curvature(x)
    assert_allclose(objective.gradient(x)[0], loss)
    assert_allclose(gradient, jacobian(lambda x: objective.gradient(x)[0], x), rtol=1e-5, atol=1e-7)
    assert_allclose(
        hessian.corner,
        jacobian(lambda x: objective.gradient(x)[1], x),
        rtol=1e-5,
        atol=1e-7,
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cutpoints", [*STRUCTURES, [-2, -1, 0.5, 1]])
@pytest.mark.parametrize("link", LINKS)
def test_proportional(link, cutpoints, container):
    structure = Structure(cutpoints, 5)
    x = np.append(structure.nearest(np.array([-2, -0.5, 0.3, 1.5])), [0.8, -0.4, 0.3])
    check_derivatives(ProportionalLikelihood(weighted_rows(container), LINKS[link], structure), x)


@pytest.mark.parametrize("barrier", [0.0, 0.1])
@pytest.mark.parametrize("cutpoints", STRUCTURES)
@pytest.mark.parametrize("link", LINKS)
def test_nominal_and_scale(link, cutpoints, barrier):
    structure = Structure(cutpoints, 5)
    model = Specification(LINKS[link], structure, 3, np.array([0, 2]), np.array([1, 2]))
    x = np.random.default_rng(0).normal(scale=0.02, size=model.size)
    x[: structure.size] = structure.nearest(np.array([-2, -0.5, 0.5, 2]))
    check_derivatives(GeneralLikelihood(weighted_rows(), model, np.array([0.3, -1]), barrier), x)


@pytest.mark.parametrize("size", [0.3, 10])
@pytest.mark.parametrize(("payoff", "weight"), [(None, 0), (2.2, 0), (4, 0.7)])
def test_gambler(payoff, weight, size):
    rows = weighted_rows()
    loss = GamblerLoss(rows, moments(rows), 5 + (payoff is not None), Gambler(payoff, weight))
    check_derivatives(loss, np.random.default_rng(0).normal(scale=size, size=4 * loss.n_outputs))


def test_banded_solver_equals_a_dense_one():
    rng = np.random.default_rng(0)
    band = np.array([rng.uniform(3, 4, 9), np.append(rng.uniform(-1, 1, 8), 0)])
    border, corner = rng.normal(size=(9, 3)), 30 * np.eye(3) + 1
    T = np.diag(band[0]) + np.diag(band[1, :-1], 1) + np.diag(band[1, :-1], -1)
    inverse = np.linalg.inv(np.block([[T, border], [border.T, corner]]))
    factor = Factor(Hessian(band, border, corner), np.zeros(12), np.ones(12, dtype=bool))
    gradient = rng.normal(size=12)
    assert_allclose(factor.step(gradient), -inverse @ gradient)
    variances = (factor.inverse_root() ** 2).sum(axis=1) + np.append(
        band_inverse_diagonal(band), [0] * 3
    )
    assert_allclose(variances, np.diag(inverse))


@pytest.mark.parametrize("n_band", [0, 3])
def test_a_factor_with_no_free_coefficient(n_band, capfd):
    band = np.array([np.full(n_band, 2.0), np.zeros(n_band)])
    hessian = Hessian(band, np.ones((n_band, 2)), np.eye(2))
    factor = Factor(hessian, np.zeros(n_band + 2), np.arange(n_band + 2) < n_band)
    assert_allclose(factor.step(np.ones(n_band + 2)), [-0.5] * n_band + [0, 0])
    assert factor.inverse_root().shape == (n_band + 2, 0)
    assert capfd.readouterr() == ("", "")  # LAPACK prints its complaints
