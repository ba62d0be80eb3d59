"""Evidence against a promised error rate, valid however often it is looked at.

A bet that the rate is q > p multiplies its stake by q / p on an error, and by
(1 - q) / (1 - p) on a right answer. While the rate is at most p, no bet gains on average.
A capital of 1 is spread over several q and over all starting times, so the total, with
what is not yet staked, is a nonnegative supermartingale. By Ville's inequality it ever
reaches 1 / delta with probability at most delta (Ramdas et al., 2023; for the later
starts, Shin et al., 2024). Early bets lose during a good run, but the later ones start
afresh, so a long good run delays an alarm only by about the logarithm of its length.
"""

import numpy as np
from scipy.special import logsumexp

from ..._utils.types import Array

# Each bet is on the odds of an error being one of these multiples of the promised odds.
ODDS_RATIOS = np.array([1.1, 1.25, 1.5, 2, 3, 6, 20])


def unstaked(n_answers: Array, risk: Array | float) -> Array:
    """Return the capital still in reserve; it falls so slowly that late bets get their share."""
    return 1 / np.log(np.e + n_answers * risk / 10)


def log_capital(log_stakes: Array, n_answers: Array, risk: Array | float) -> Array:
    """Add up the bets, which run over the last axis, and the reserve."""
    return np.logaddexp(logsumexp(log_stakes, axis=-1), np.log(unstaked(n_answers, risk)))


def settle(
    log_stakes: Array, n_before: int, errors: Array, risk: float, ratios: Array = ODDS_RATIOS
) -> Array:
    """Return the log of each bet's stake after each answer, of shape (n_answers, n_bets).

    This is ``stake = (stake + newly staked) * gain``, for all answers at once. An error
    may be a share of one, which by convexity gains no more than it should.
    """
    gains = errors[:, None] * np.log(ratios) - np.log1p(risk * (ratios - 1))
    total = np.cumsum(gains, axis=0)
    staked = -np.diff(unstaked(n_before + np.arange(len(errors) + 1), risk)) / len(ratios)
    discounted = np.vstack([log_stakes, np.log(staked)[:, None] - (total - gains)])
    return total + np.logaddexp.accumulate(discounted, axis=0)[1:]
