"""The gambler's loss on raw scores, with its gradient and Hessian.

A softmax turns one score for each class, and a last one, into bets b and a reservation
r. With the renormalised bets q = b / (1 - r) and the payoff o, a row of class y has

    loss = -log(o b_y + r) - likelihood_weight * log(q_y)

Without a payoff there is no reservation, and the loss is the multinomial ``-log(q_y)``.
Scores have the shape (n_outputs, n_rows), as numpy reduces a short first axis quickly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._utils.types import Array


class GamblerTerms(NamedTuple):
    """What the loss and its derivatives are made of; the last axis runs over rows.

    Attributes
    ----------
    shares : q, of shape (n_classes, n_rows).
    reservation : r.
    reserved_return : the reservation's share of the return, r / (o b_y + r).
    """

    loss: Array
    shares: Array
    reservation: Array
    reserved_return: Array


class Gambler(NamedTuple):
    """The loss, for one payoff and one weight of the likelihood."""

    payoff: float | None = None
    likelihood_weight: float = 0.0

    def terms(self, scores: Array, y: Array) -> GamblerTerms:
        classes = scores if self.payoff is None else scores[:-1]
        top = classes.max(axis=0)
        shares = np.exp(classes - top)
        total = shares.sum(axis=0)
        shares /= total
        log_total = top + np.log(total)
        log_share = classes[y, np.arange(len(y))] - log_total
        if self.payoff is None:
            return GamblerTerms(-log_share, shares, np.zeros(len(y)), np.zeros(len(y)))
        log_odds = scores[-1] - log_total
        log_wealth = np.logaddexp(0, log_odds)
        log_return = np.logaddexp(np.log(self.payoff) + log_share, log_odds)
        loss = log_wealth - log_return - self.likelihood_weight * log_share
        return GamblerTerms(
            loss, shares, np.exp(log_odds - log_wealth), np.exp(log_odds - log_return)
        )

    def gradient(self, terms: GamblerTerms, y: Array) -> Array:
        """Return each row's derivatives by its scores, in the shape of the scores."""
        n_classes, total = len(terms.shares), 1 + self.likelihood_weight
        by_score = np.empty((n_classes + (self.payoff is not None), len(y)))
        by_score[:n_classes] = terms.shares * (total - terms.reservation)
        by_score[y, np.arange(len(y))] -= total - terms.reserved_return
        by_score[n_classes:] = terms.reservation - terms.reserved_return
        return by_score

    def hessian(self, terms: GamblerTerms, y: Array) -> Iterator[Array]:
        """Yield, for each score j, the second derivatives by it and the scores 0 to j.

        The shapes are (j + 1, n_rows), so that many classes never need a square at once.
        """
        _, shares, r, reserved_return = terms
        q = np.zeros((len(shares) + (self.payoff is not None), len(y)))
        q[: len(shares)] = shares
        # A diagonal, and outer products: the classes' softmax, then two logistic terms.
        softmax_weight = 1 + self.likelihood_weight - r
        outer = [(q, -softmax_weight)]
        if self.payoff is not None:
            every, truth = q.copy(), np.zeros_like(q)
            truth[y, np.arange(len(y))] = 1
            every[-1] = truth[-1] = -1
            outer += [(every, r * (1 - r)), (truth, reserved_return * (reserved_return - 1))]
        for j in range(len(q)):
            second = np.sum([v[: j + 1] * (v[j] * factor) for v, factor in outer], axis=0)
            second[j] += q[j] * softmax_weight
            yield second
