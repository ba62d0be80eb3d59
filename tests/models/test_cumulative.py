import numpy as np
from numpy.testing import assert_allclose

from sklearn_ordinal._loss.links import LINKS
from sklearn_ordinal._models.cumulative import pool


def test_equally_sure_members_pool_to_the_moments_of_their_mixture():
    latents, rng = np.array([[-1.0], [0.5], [3.0]]), np.random.default_rng(0)
    draws = rng.normal(latents, 2.0, size=(3, 200_000))
    pooled = pool(LINKS["probit"], latents, np.full((3, 1), 2.0))
    assert_allclose(np.ravel(pooled), [draws.mean(), draws.std()], atol=0.01)


def test_the_pooled_score_is_where_the_members_log_odds_cancel():
    rng = np.random.default_rng(0)
    latents, scales = rng.normal(size=(5, 20)), rng.lognormal(size=(5, 20))
    latent, _ = pool(LINKS["logit"], latents, scales)
    assert_allclose(((latent - latents) / scales).sum(axis=0), 0, atol=1e-12)


def test_a_lone_member_is_unchanged():
    assert_allclose(pool(LINKS["cauchit"], np.array([[3.0]]), np.array([[0.2]])), [[3], [0.2]])
