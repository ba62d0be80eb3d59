"""The gambler's bets, and the probabilities that Kelly's rule reads from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from .._utils.checks import check_number
from .._utils.messages import warn
from .._utils.types import Array
from .cumulative import Cumulative

GAMBLER_CONFIDENCES = ("reservation", "kelly")


def resolve_payoff(payoff: Any, n_classes: int) -> float:
    """Return the payoff as a number, for this many classes."""
    # At 1 or below no bet can gain, and the model would abstain on every row.
    check_number("payoff", payoff, 1, closed="neither", word="auto")
    if isinstance(payoff, str):
        return (1 + n_classes) / 2
    if payoff > n_classes:
        warn(
            f"payoff={payoff} exceeds the number of classes, {n_classes}, so it never "
            "pays to reserve. The model is fitted, but its reservation will be near 0. "
            f"Choose a payoff above 1 and at most {n_classes}.",
            UserWarning,
        )
    return float(payoff)


@dataclass(frozen=True)
class Bets:
    """Bets b = (1 - r) q and a reservation r, for each row of a block.

    Attributes
    ----------
    log_shares : log q, the bets renormalised over the classes.
    log_odds : log(r / (1 - r)).
    payoff, likelihood_weight : those of the loss that the bets were trained on.
    unfamiliar : log(u / (1 - u)), if the model knows the chance u that a row is unlike its
        training rows. That share of the stake is held back too, so the reservation is
        r + (1 - r) u, and that share of the probability is spread evenly over the classes.
    """

    log_shares: Array
    log_odds: Array
    payoff: float
    likelihood_weight: float = 0.0
    unfamiliar: Array | None = None

    @property
    def _log_staked(self) -> Array:
        staked = -np.logaddexp(0, self.log_odds)
        return staked if self.unfamiliar is None else staked - np.logaddexp(0, self.unfamiliar)

    def reservation(self) -> Array:
        return -np.expm1(self._log_staked)

    def bets(self) -> Array:
        return np.exp(self.log_shares + self._log_staked[:, None])

    def confidence(self, kind: str) -> Array:
        """Return one of `GAMBLER_CONFIDENCES`."""
        if kind == "reservation":
            return np.exp(self._log_staked)
        return self.bets().max(axis=1) + self.reservation() / self.payoff

    def log_proba(self) -> Array:
        return _toward_ignorance(self._kelly_log_proba(), self.unfamiliar)

    def _kelly_log_proba(self) -> Array:
        """Return the class probabilities under which these bets are optimal.

        Setting the gradient of the expected loss to zero gives, with w the
        likelihood's weight, ``1 / p_j`` proportional to ``1 / (b_j + r / o) + w / b_j``.
        """
        log_cover = (self.log_odds - np.log(self.payoff))[:, None]
        # Both are over 1 - r, which normalising removes.
        log_return = np.logaddexp(self.log_shares, log_cover)

        def implied(log_weight: Array | float) -> Array:
            return -np.logaddexp(-log_return, log_weight - self.log_shares)

        if self.likelihood_weight > 0:
            return _normalise(implied(np.log(self.likelihood_weight)))
        # Without the likelihood, a class with a bet has p = b + r / o, and those with
        # next to none share the rest: find the vanishing w at which the sum is 1.
        log_staked = -np.logaddexp(0, self.log_odds)[:, None]
        # Bisect log w, from where exp underflows. 45 halvings leave an interval of 2e-11.
        low = np.full(log_cover.shape, -800.0)
        high = np.zeros_like(low)
        for _ in range(45):
            middle = (low + high) / 2
            total = np.exp(implied(middle) + log_staked).sum(axis=1)
            over = total[:, None] > 1
            low, high = np.where(over, middle, low), np.where(over, high, middle)
        return _normalise(implied(high))


@dataclass(frozen=True)
class OrdinalBets(Cumulative):
    """A cumulative distribution p, on which the bets are ``(1 - r) p``.

    ``unfamiliar`` acts as in `Bets`.
    """

    log_odds: Array
    payoff: float
    unfamiliar: Array | None = None

    def log_proba(self) -> Array:
        return _toward_ignorance(super().log_proba(), self.unfamiliar)

    def cdf(self) -> Array:
        cdf = super().cdf()
        if self.unfamiliar is None:
            return cdf
        even = np.arange(1, len(self.ranks)) / len(self.ranks)
        return cdf + expit(self.unfamiliar)[:, None] * (even - cdf)

    def quantile(self, q: float) -> Array:
        if self.unfamiliar is None:
            return super().quantile(q)
        below = (self.cdf() < q).sum(axis=1)
        return np.asarray(self.ranks, like=below)[below]

    def as_bets(self) -> Bets:
        return Bets(self.log_proba(), self.log_odds, self.payoff, unfamiliar=self.unfamiliar)


def _toward_ignorance(log_proba: Array, unfamiliar: Array | None) -> Array:
    """Return the logarithm of ``(1 - u) p + u / n_classes``, given the log-odds of u."""
    if unfamiliar is None:
        return log_proba
    log_odds = unfamiliar[:, None]
    mixed = np.logaddexp(log_proba, log_odds - np.log(log_proba.shape[1]))
    return mixed - np.logaddexp(0, log_odds)


def _normalise(log_weights: Array) -> Array:
    # Not scipy's log_softmax, which `export` cannot trace.
    shifted = log_weights - log_weights.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def mean_bets(members: Bets, n_members: int, unfamiliar: Array | None) -> Bets:
    """Pool bets that hold each member's rows in turn.

    The shares are averaged, so that a member that disagrees lowers the confidence.
    """
    log_shares = members.log_shares.reshape(n_members, -1, members.log_shares.shape[1])
    top = log_shares.max(axis=0)
    pooled = top + np.log(np.exp(log_shares - top).mean(axis=0))
    log_odds = (members.log_odds.reshape(n_members, -1) / n_members).sum(axis=0)
    return replace(members, log_shares=pooled, log_odds=log_odds, unfamiliar=unfamiliar)


def softmax_bets(scores: Array, payoff: float, likelihood_weight: float) -> Bets:
    """Read m + 1 softmax scores, the reservation's last."""
    log_shares = _normalise(scores[:, :-1])
    log_total = scores[:, :-1].max(axis=1) - log_shares.max(axis=1)
    limit = np.finfo(float).max
    log_odds = np.clip(scores[:, -1] - log_total, -limit, limit)
    return Bets(log_shares, log_odds, payoff, likelihood_weight)
