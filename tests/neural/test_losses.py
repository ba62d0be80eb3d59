"""torch's losses against numpy's, which other tests hold to exact values."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from sklearn_ordinal._loss.cutpoints import STRUCTURES, Structure
from sklearn_ordinal._loss.gambler import Gambler
from sklearn_ordinal._neural.heads import CumulativeHead, SoftmaxHead
from sklearn_ordinal._neural.holdout import hold_out
from sklearn_ordinal._neural.losses import Criterion
from sklearn_ordinal.nn._bets import mining_weights

from ..helpers import LINKS


def head_and_batch(link, cutpoints, dtype, reach):
    rng, structure = np.random.default_rng(0), Structure(cutpoints, 5)
    head = CumulativeHead(link, structure.ties, structure.offset, learn_scale=True, gambles=False)
    head.start_near(structure.cutpoints(structure.nearest(np.array([-2, -1.9, 0.5, 2]))))
    latent = rng.choice([-1, 1], 200) * np.geomspace(0.01, reach, 200)
    outputs = torch.tensor(np.column_stack([latent, rng.uniform(-0.3, 0.3, 200)]), dtype=dtype)
    return (
        head.to(dtype),
        outputs.requires_grad_(),
        torch.tensor(rng.integers(5, size=200)),
    )


def value_and_gradients(function, head, outputs, y):
    value = function(outputs, y)
    gradients = torch.autograd.grad(value.sum(), [outputs, head.log_gaps], materialize_grads=True)
    return [part.detach().numpy() for part in (value, *gradients)]


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float64, 1e-7), (torch.float32, 5e-3)])
@pytest.mark.parametrize("cutpoints", [*STRUCTURES, [-1, 0, 2, 3]])
@pytest.mark.parametrize("link", LINKS)
def test_autograd_agrees_with_the_analytic_head(link, cutpoints, dtype, rtol):
    reach = 16 if "loglog" in link else 1e3 if dtype == torch.float64 else 30
    batch = head_and_batch(link, cutpoints, dtype, reach)
    head = batch[0]
    for ours, torchs in zip(
        value_and_gradients(head.log_share, *batch),
        value_and_gradients(head._log_proba, *batch),
        strict=True,
    ):
        assert_allclose(ours, torchs, rtol=rtol, atol=rtol / 10, equal_nan=False)


@pytest.mark.parametrize("method", ["log_share", "_log_proba"])
@pytest.mark.parametrize("link", LINKS)
def test_the_worst_rows_keep_a_finite_gradient_toward_their_label(link, method):
    head, _, _ = head_and_batch(link, "flexible", torch.float32, 1)
    outputs = torch.tensor([[-300.0, 0], [300, 0], [-300, 0], [300, 0]], requires_grad=True)
    value, by_output, by_gap = value_and_gradients(
        getattr(head, method), head, outputs, torch.tensor([4, 0, 2, 2])
    )
    assert np.isfinite(np.concatenate([value, by_output.ravel(), by_gap])).all()
    assert np.sign(by_output[:, 0]).tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize("size", [1, 300])
@pytest.mark.parametrize("weight", [0, 0.5])
def test_the_gamblers_loss(weight, size):
    rng = np.random.default_rng(0)
    scores, y = rng.normal(scale=size, size=(50, 4)), rng.integers(3, size=50)
    found = Criterion(2.2, weight, 0, 0).by_row(
        SoftmaxHead(3), torch.tensor(scores), torch.tensor(y)
    )
    assert_allclose(found, Gambler(2.2, weight).terms(scores.T, y).loss, atol=1e-9)
    if size == 1:
        bets = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        b, r = bets[np.arange(50), y], bets[:, -1]
        assert_allclose(found, -np.log(2.2 * b + r) - weight * np.log(b / (1 - r)))


@pytest.mark.parametrize(
    ("strength", "expected"),
    [(0, [1, 1, 1, 1]), (1, [0.85, 0.95, 1.05, 1.15]), (10, [0, 0.5, 1.5, 2.5])],
)
def test_mining_weights_on_a_worked_batch(strength, expected):
    log_odds = torch.logit(torch.tensor([0.1, 0.2, 0.3, 0.4], requires_grad=True))
    weights = mining_weights(log_odds, strength)
    assert not weights.requires_grad
    assert_allclose(weights, expected, atol=1e-6)


def test_warm_up_is_the_plain_likelihood_and_mining_follows_it():
    outputs, y, head = (
        torch.tensor([[[1.0, 0, 2], [0, 3, -1]]]),
        torch.tensor([[0, 0]]),
        SoftmaxHead(2),
    )
    criterion = Criterion(1.5, 0, 1, warmup_epochs=2)
    warming, after = (
        criterion(
            SimpleNamespace(head=head, n_members=1),
            outputs[0],
            y[0],
            None,
            epoch=epoch,
            training=True,
        )
        for epoch in (2, 3)
    )
    assert_allclose(warming, torch.nn.functional.cross_entropy(outputs[0, :, :2], y[0]))
    bets = outputs[0].softmax(-1)
    r = bets[:, 2]
    assert_allclose(
        after,
        (-(1.5 * bets[:, 0] + r).log() * (1 + (r - r.mean()) / r.sum())).mean(),
        rtol=1e-6,
    )


@pytest.mark.parametrize(("n_members", "fraction"), [(5, 0.1), (5, 0.2), (8, 0.3), (1, 0.9)])
def test_each_member_holds_out_a_stratified_share(n_members, fraction):
    y = np.repeat([0, 1, 2], [700, 299, 1])
    trained, held = hold_out(y, n_members, fraction, np.random.default_rng(0))
    for own, other in zip(trained, held, strict=True):
        assert sorted([*own, *other]) == list(range(1000))
        assert 999 in own
        assert np.mean(y[other] == 0) == pytest.approx(0.7, abs=0.02)
    assert len(np.unique(held)) > 0.99 * min(held.size, 997)
