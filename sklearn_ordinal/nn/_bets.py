"""The gambler's loss, hard-example mining, and the probabilities that bets imply.

Inside, bets are ``b = (1 - r) q``, given as ``log q`` and the log-odds of the reservation r.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def reservation_log_odds(logits: Tensor) -> Tensor:
    return logits[..., -1] - logits[..., :-1].logsumexp(-1)


def gambler_loss(
    log_share: Tensor, log_odds: Tensor, payoff: float, likelihood_weight: float
) -> Tensor:
    """Return ``-log(o b_y + r) - likelihood_weight * log(q_y)``."""
    log_return = torch.logaddexp(log_share + math.log(payoff), log_odds)
    return -logsigmoid(-log_odds) - log_return - likelihood_weight * log_share


def mining_weights(log_odds: Tensor, strength: float) -> Tensor:
    """Return ``1 + s (r - mean(r)) / sum(r)`` along the last axis, at least 0.

    Rows whose log-odds are minus infinity are left out of the mean.
    """
    shares = logsigmoid(log_odds.detach()).softmax(-1)  # r / sum(r), even if r underflows
    mean = (log_odds > -math.inf).sum(-1, keepdim=True, dtype=shares.dtype).reciprocal()
    return (1 + strength * (shares - mean)).clamp(min=0)


def kelly_proba(
    log_shares: Tensor, log_odds: Tensor, payoff: float, likelihood_weight: float
) -> Tensor:
    """Return the probabilities under which these bets are optimal, as `Bets` derives them."""
    log_odds = log_odds[..., None]
    log_return = torch.logaddexp(log_shares, log_odds - math.log(payoff))

    def implied(log_weight: Tensor | float) -> Tensor:
        return -torch.logaddexp(-log_return, log_weight - log_shares)

    if likelihood_weight > 0:
        return implied(math.log(likelihood_weight)).softmax(-1)
    # Bisect for the vanishing weight at which the probabilities sum to 1.
    low, high = torch.full_like(log_odds, -800), torch.zeros_like(log_odds)
    for _ in range(45):
        middle = (low + high) / 2
        over = (implied(middle) + logsigmoid(-log_odds)).exp().sum(-1, keepdim=True) > 1
        low, high = middle.where(over, low), high.where(over, middle)
    return implied(high).softmax(-1)
