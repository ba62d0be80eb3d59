"""The marginal likelihood and the predictions, against dense algebra and numerical integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_ordinal._data.rows import Block
from sklearn_ordinal._loss.cutpoints import Structure
from sklearn_ordinal._loss.links import LINKS
from sklearn_ordinal._mixed.design import RandomDesign
from sklearn_ordinal._mixed.groups import Numbered
from sklearn_ordinal._mixed.likelihood import MarginalLikelihood
from sklearn_ordinal._mixed.precision import Groups
from sklearn_ordinal._models.effects import Specification

from ..helpers import jacobian
from .data import fit, simulate

NOISES = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
ROWS = np.arange(240)
SHUFFLED = np.random.default_rng(0).permutation(240)
DESIGNS = {
    "one": [ROWS % 20],
    "nested": [ROWS % 24, ROWS % 12, ROWS % 4],
    "crossed": [ROWS % 20, SHUFFLED % 7],
    "sparsely crossed": [ROWS % 60, SHUFFLED % 50],
    "three crossed": [ROWS % 20, SHUFFLED % 7, SHUFFLED % 5],
    "nested in two crossed": [ROWS % 35, ROWS % 7, ROWS % 5],
    "crossed with a nest": [ROWS % 20, SHUFFLED % 8, SHUFFLED % 4],
}


@pytest.mark.parametrize("widths", [(1, 1, 1), (2, 1, 1), (1, 2, 2), (3, 2, 1)])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_factorisation_equals_dense_algebra(design, widths):
    rng, codes = np.random.default_rng(0), np.array(DESIGNS[design])
    groups = Groups(codes, np.array(widths[: len(codes)]))
    loadings, weights = rng.normal(size=groups.index.shape), rng.uniform(size=240)
    indicators = [np.eye(c.max() + 1)[c] for c in np.repeat(codes, groups.widths, axis=0)]
    A = np.hstack([a[:, None] * each for a, each in zip(loadings, indicators, strict=True)])
    H = np.eye(groups.n_effects) + A.T @ (weights[:, None] * A)
    found, inverse = groups.factorise(loadings[:, None] * loadings * weights), np.linalg.inv(H)
    right = rng.normal(size=len(H))
    assert_allclose(found.log_pivots.sum(), np.linalg.slogdet(H)[1])
    assert_allclose(found.solve(right), inverse @ right)
    assert_allclose(found.inverse(), inverse[groups.index[:, None], groups.index], atol=1e-12)


@pytest.mark.parametrize(
    ("link", "design", "n_nodes", "cutpoints", "slopes"),
    [(link, "one", n_nodes, "flexible", [()]) for link in NOISES for n_nodes in (1, 4)]
    + [("probit", design, 1, "equidistant", [()] * 3) for design in DESIGNS]
    + [("logit", "one", n_nodes, "flexible", [(0, 1)]) for n_nodes in (1, 2)]
    + [("cloglog", "one", 3, "flexible", [(0,)])]
    + [("logit", design, 1, "flexible", [(0,), (1,), ()]) for design in ("nested", "crossed")],
)
def test_the_gradient_equals_finite_differences(link, design, n_nodes, cutpoints, slopes):
    (X, y), rng = simulate(240), np.random.default_rng(0)
    block = Block(X[["x", "z"]].to_numpy(), y, rng.uniform(0.5, 2, 240))
    pairs = zip(DESIGNS[design], slopes, strict=False)
    random = RandomDesign(block, [Numbered(np.unique(c), c, own) for c, own in pairs])
    structure = Structure(cutpoints, 4)
    spec = Specification(LINKS[link], structure, 2, np.arange(0), np.arange(0))
    likelihood = MarginalLikelihood(block, random, spec, n_nodes, "counts")
    factor = np.resize([0.6, -0.4, 0.3, 0.5], len(random.entries[0]))
    x = np.r_[structure.nearest(np.array([-1.0, 0.1, 1.2])), 0.5, -0.3, factor]
    with np.errstate(all="ignore"):
        expected = jacobian(lambda x: likelihood.gradient(x)[0], x, 1e-5)
        assert_allclose(likelihood.gradient(x)[1], expected, rtol=1e-5, atol=1e-5)


def over_the_normal(function):
    """Integrate by Gauss-Legendre's rule, which the code does not use."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    weights = 8 * weights * stats.norm.pdf(8 * nodes)
    return np.tensordot(weights, [function(u) for u in 8 * nodes], 1)


def level_probabilities(model, latent):
    cdf = NOISES[model.link].cdf(model.cutpoints_ - latent[:, None])
    return np.diff(cdf, prepend=0, append=1)


@pytest.mark.parametrize("link", NOISES)
def test_quadrature_equals_numerical_integration(link):
    X, y = simulate(60, (15,), (1.5,))
    weights = 1.0 + np.arange(60) % 2
    model = fit(X, y, "g0", weights, link=link, n_quadrature=100 if link == "cauchit" else 40)
    fixed, codes = X[["x", "z"]].to_numpy() @ model.coef_, X.g0.to_numpy()

    def of_each_group(u):
        own = level_probabilities(model, fixed + model.random_sd_[0] * u)[np.arange(60), y]
        return np.exp(np.bincount(codes, weights * np.log(own + 1e-300)))

    assert model.random_sd_[0] > 0.5
    assert_allclose(model.log_likelihood_, np.log(over_the_normal(of_each_group)).sum(), atol=1e-4)


@pytest.mark.parametrize("link", NOISES)
def test_predictions_use_known_groups_and_integrate_over_unknown_ones(link):
    X, y = simulate(400, (20, 10), (1.5, 1))
    model = fit(X, y, ["g0", "g1"], link=link)
    new = X[:4].assign(g0=[3, 99, 3, np.nan], g1=[5, 5, 99, 99])
    first, second = model.random_effects_["g0"][3], model.random_effects_["g1"][5]
    latent = new[["x", "z"]].to_numpy() @ model.coef_ + [first + second, second, first, 0]
    sd = np.r_[0, model.random_sd_, np.hypot(*model.random_sd_)]
    expected = over_the_normal(lambda u: level_probabilities(model, latent + sd * u))
    assert_allclose(model.predict_latent(new), latent)
    assert_allclose(model.predict_proba(new), expected, atol=1e-7)
    assert_allclose(model.predict_cumulative_proba(new), expected.cumsum(axis=1)[:, :-1], atol=1e-7)
    ends = [(expected.cumsum(axis=1) < q).sum(axis=1) for q in (0.25, 0.75)]
    assert model.predict_interval(new, 0.5).T.tolist() == np.array(ends).tolist()


def test_with_normal_noise_an_unknown_group_widens_the_scale_even_in_the_tails():
    X, y = simulate()
    model = fit(X, y, link="probit")
    new = X[:3].assign(g0=-1, x=[0, 6, -9])
    scale = np.hypot(1, model.random_sd_[0])
    z = (model.cutpoints_ - model.predict_latent(new)[:, None]) / scale
    assert_allclose(model.predict_scale(new), scale, rtol=1e-4)
    expected = stats.norm.logcdf([z[:, 0], -z[:, -1]]).T
    assert_allclose(model.predict_log_proba(new)[:, [0, -1]], expected, rtol=1e-3, atol=1e-9)
