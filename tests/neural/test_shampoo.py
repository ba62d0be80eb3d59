import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power

from sklearn_ordinal._neural import shampoo
from sklearn_ordinal._neural.shampoo import DAMPING, MAX_SIDE, Shampoo, inverse_root


def descend(optimizer, loss, n_steps=1):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return [optimizer.step(closure).item() for _ in range(n_steps)]


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("shape", [(7, 4), (3, 9), (MAX_SIDE + 1, 3)])
def test_the_first_step_is_the_whitened_gradient(shape, monkeypatch):
    monkeypatch.setattr(shampoo, "ACCURACY", 1 - 1e-12)
    gradients = np.random.default_rng(0).normal(size=(2, *shape)) * [[[1e-3]], [[10]]]
    weight = zeros(2, *shape)
    descend(Shampoo([weight], [weight], lr=0.5), lambda: (weight * torch.tensor(gradients)).sum())
    for gradient, found in zip(gradients, weight.detach().numpy(), strict=True):
        if shape[0] > MAX_SIDE:
            gradient, found = gradient.T, found.T
        gram = gradient @ gradient.T
        damped = gram + DAMPING * gram.diagonal().mean() * np.eye(len(gram))
        step = fractional_matrix_power(damped, -0.5) @ gradient
        assert_allclose(found, -0.5 * 0.2 * step / np.sqrt(np.mean(step**2)), atol=1e-10)


def test_both_sides_are_whitened_on_request(monkeypatch):
    monkeypatch.setattr(shampoo, "ACCURACY", 1 - 1e-12)
    gradient, weight = np.random.default_rng(0).normal(size=(7, 4)), zeros(1, 7, 4)
    optimizer = Shampoo([weight], [weight], both_sides=True, lr=1)
    descend(optimizer, lambda: (weight * torch.tensor(gradient)).sum())
    left, right = (
        fractional_matrix_power(gram + DAMPING * gram.diagonal().mean() * np.eye(len(gram)), -0.5)
        for gram in (gradient @ gradient.T, gradient.T @ gradient)
    )
    step = left @ gradient @ right
    assert_allclose(weight.detach()[0], -0.2 * step / np.sqrt(np.mean(step**2)), atol=1e-9)


@pytest.mark.parametrize(("side", "rank"), [(1, 1), (9, 3), (MAX_SIDE, 1), (MAX_SIDE, 400)])
def test_the_root_is_as_accurate_as_stated_in_float32(side, rank):
    gradient = np.random.default_rng(0).normal(size=(side, rank)) / np.arange(1, rank + 1)
    gram = gradient @ gradient.T
    values, vectors = np.linalg.eigh(gram / gram.diagonal().mean())
    root = inverse_root(torch.tensor(gram[None], dtype=torch.float32))[0].numpy()
    ratios = (vectors * (root @ vectors)).sum(axis=0) * np.sqrt(values + DAMPING)
    assert ratios.min() > 0.99 * shampoo.ACCURACY * ratios.max() > 0


def test_other_weights_and_layers_too_large_to_whiten_follow_adam():
    found = []
    for whitens in (True, False):
        weights = layer, large, _ = zeros(1, 3, 2), zeros(1, 400, 400), zeros(5)
        optimizer = Shampoo(weights, [layer, large]) if whitens else torch.optim.Adam(weights)
        descend(optimizer, lambda ws=weights: sum((w - 1).square().sum() for w in ws), 5)
        found.append([w.detach().numpy() for w in weights])
    assert [np.array_equal(*pair) for pair in zip(*found, strict=True)] == [False, True, True]


def test_correlated_inputs_are_learnt_faster_than_by_adam():
    rng = np.random.default_rng(0)
    X = torch.tensor(rng.normal(size=(1, 300, 1)) + 0.2 * rng.normal(size=(1, 300, 20)))
    Y, reached = X @ torch.tensor(rng.normal(size=(1, 20, 30))) / 10, []
    for whitens in (True, False):
        w = zeros(1, 20, 30)
        optimizer = Shampoo([w], [w], lr=0.01) if whitens else torch.optim.Adam([w], lr=0.01)
        reached.append(descend(optimizer, lambda w=w: (X @ w - Y).square().mean(), 80)[-1])
    assert reached[0] < reached[1] / 3


def test_weights_without_a_gradient_do_not_move():
    gradient = torch.tensor(np.random.default_rng(0).normal(size=(2, 6, 4)))
    gradient[0], gradient[1, 2] = 0, 0
    weight, frozen = zeros(2, 6, 4), zeros(2, 3, 3).requires_grad_(False)
    descend(Shampoo([weight, frozen], [weight, frozen]), lambda: (weight * gradient).sum(), 30)
    assert_array_equal(weight.detach() != 0, gradient != 0)
    assert not frozen.any()


@pytest.mark.parametrize("size", [0, 1e-44, 1e-38, 1, 1e38, np.inf, np.nan])
def test_the_root_of_a_singular_or_broken_matrix_is_finite(size):
    assert inverse_root(torch.full((1, 40, 40), size, dtype=torch.float32)).isfinite().all()


def test_the_moments_of_a_dead_unit_never_turn_subnormal():
    weights = [torch.zeros(1, 3, 2, requires_grad=True) for _ in range(2)]
    optimizer = Shampoo(weights, weights[:1], betas=(0.9, 0.95))
    descend(optimizer, lambda: sum(w.sum() for w in weights))
    descend(optimizer, lambda: sum(w[0, 0, 0] for w in weights), 1800)
    for state in optimizer.state.values():
        for moment in filter(torch.is_tensor, state.values()):
            assert moment[moment != 0].abs().min() >= torch.finfo(torch.float32).tiny
