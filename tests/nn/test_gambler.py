import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn.functional import cross_entropy

from sklearn_ordinal._models.kelly import softmax_bets
from sklearn_ordinal.nn import GamblersLoss, OrdinalHead, gambler_confidence, gambler_proba


@pytest.fixture
def batch():
    return torch.randn(12, 4, dtype=torch.float64), torch.arange(12) % 3


@pytest.mark.parametrize("strength", [0, 5])
@pytest.mark.parametrize("weight", [0, 0.5])
def test_the_papers_formula_and_its_additions(batch, weight, strength):
    logits, y = batch
    b, r = logits.softmax(-1)[range(12), y], logits.softmax(-1)[:, -1]
    plain = -(2.2 * b + r).log() - weight * (b / (1 - r)).log()
    loss = GamblersLoss(2.2, likelihood_weight=weight, hard_mining=strength, reduction="none")
    assert_allclose(loss(logits, y), plain * (1 + strength * (r - r.mean()) / r.sum()))
    assert_allclose(loss.eval()(logits, y), plain)
    assert torch.autograd.gradcheck(loss, (logits.requires_grad_(), y))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_without_a_reservation_it_weighs_and_reduces_as_cross_entropy_does(batch, reduction):
    (logits, y), options = batch, {"weight": torch.tensor([1.0, 5, 2]), "reduction": reduction}
    logits[:, -1], y[:2] = -1e3, -100
    found = GamblersLoss(1 + 1e-12, likelihood_weight=0, **options)(logits, y)
    assert_allclose(found, cross_entropy(logits[:, :-1].float(), y, **options), rtol=1e-5)


def test_ignored_rows_change_no_mining_weight(batch):
    (logits, y), loss = batch, GamblersLoss(2, hard_mining=5, ignore_index=7, reduction="sum")
    y[:4] = 7
    assert_allclose(loss(logits, y), loss(logits[4:], y[4:]))
    nothing = loss(logits.requires_grad_()[:4], y[:4])
    assert not torch.autograd.grad(nothing, logits)[0].any()


def test_an_ordinal_head_bets_in_proportion_to_its_probabilities():
    outputs, y = OrdinalHead(2, 3, gambles=True)(torch.randn(6, 2)).detach(), torch.arange(6) % 3
    p, r = outputs[range(6), y].exp(), outputs[:, -1].sigmoid()
    expected = -(2 * (1 - r) * p + r).log() - p.log()
    assert_allclose(GamblersLoss("auto", reduction="none")(outputs, y), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_far_logits_keep_a_finite_loss_and_gradient(batch, dtype):
    logits = (1e4 * batch[0]).to(dtype).requires_grad_()
    loss = GamblersLoss(2, hard_mining=1)(logits, batch[1])
    assert loss.isfinite()
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


@pytest.mark.parametrize("weight", [0.2, 1])
def test_the_best_bets_give_back_the_class_shares(weight):
    shares, logits = torch.tensor([0.7, 0.25, 0.05]), torch.zeros(4, requires_grad=True)
    loss = GamblersLoss(1.8, likelihood_weight=weight, weight=shares)
    optimizer = torch.optim.LBFGS([logits], max_iter=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (value := loss(logits.expand(3, 4), torch.arange(3))).backward()
        return value

    optimizer.step(closure)
    found = gambler_proba(logits.detach(), 1.8, likelihood_weight=weight)
    assert_allclose(found, shares, atol=2e-3)


@pytest.mark.parametrize("weight", [0, 1])
def test_probabilities_and_confidence_are_the_estimators(batch, weight):
    logits = 3 * batch[0]
    bets = softmax_bets(logits.numpy(), 2.2, weight)
    found = gambler_proba(logits, 2.2, likelihood_weight=weight)
    assert_allclose(found, np.exp(bets.log_proba()), atol=1e-9)
    for kind in ("kelly", "reservation"):
        assert_allclose(gambler_confidence(logits, 2.2, kind=kind), bets.confidence(kind))


def test_misuse_is_named(batch):
    (logits, y), loss = batch, GamblersLoss(2)
    with pytest.raises(ValueError, match=r"n_classes \+ 1 outputs"):
        loss(logits[:, :-1], y)
    for target in (y[:, None], y.float()):
        with pytest.raises(ValueError, match=r"integers of shape \(12,\)"):
            loss(logits, target)
    with pytest.raises(ValueError, match="at least two classes"):
        loss(logits[:, :2], y)
    with pytest.raises(ValueError, match="payoff must be"):
        GamblersLoss(1)
    with pytest.warns(UserWarning, match="exceeds the number of classes"):
        GamblersLoss(4)(logits, y)
