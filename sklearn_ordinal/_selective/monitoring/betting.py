"""Evidence against a promised error rate, valid however often it is looked at.

A bet that the rate is q > p multiplies its stake by q / p on an error, and by
(1 - q) / (1 - p) on a right answer. While the rate is at most p, no bet gains on average.
A capital of 1 is spread over several q and over all starting times, so the total, with
what is not yet staked, is a nonnegative supermartingale. By Ville's inequality it ever
reaches 1 / delta with probability at most delta (Ramdas et al., 2023; for the later
starts, Shin et al., 2024). Early bets lose during a good run, but the later ones start
afresh, so a long good run delays an alarm only by about the logarithm of its length.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..._utils.records import stored_as
from ..._utils.types import Array

# Each bet is on the odds of an error being one of these multiples of the promised odds.
# The grid is a convention. Small ratios find a slight excess in the end, and large ones a collapse
# at once; sharing the capital among 7 costs log(7) of evidence.
ODDS_RATIOS = np.array([1.1, 1.25, 1.5, 2, 3, 6, 20])
# The points that `History` keeps, and the rows behind a recent rate. They bound the monitor's size,
# and have no effect on an alarm.
MAX_HISTORY, N_RECENT = 1000, 1000


def unstaked(n_answers: Array, risk: Array | float) -> Array:
    """Return the capital still in reserve; it falls so slowly that late bets get their share.

    Time is counted in tens of expected errors. Any schedule that falls from 1 would be valid.
    """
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


@stored_as("bets_by_stream")
class Streams(NamedTuple):
    """Bets against several promised rates, each on the rows that it is about.

    The evidence is the largest capital, each weighed by its stream's share of delta.

    Attributes
    ----------
    risk, shares, n_answers : of shape (n_streams,). A stream with no share is not watched.
    log_stakes : of shape (n_streams, n_bets).
    odds_ratios : of shape (n_bets,).
    """

    risk: Array
    shares: Array
    n_answers: Array
    log_stakes: Array
    odds_ratios: Array = ODDS_RATIOS

    def log_evidence(self) -> Array:
        """Return each stream's, as it stands."""
        with np.errstate(divide="ignore"):
            return np.log(self.shares) + log_capital(self.log_stakes, self.n_answers, self.risk)

    def add(self, streams: Array, events: Array) -> tuple["Streams", Array]:
        """Return the streams after some rows, and the log of the evidence after each row.

        Both arrays are (n_rows, k): the streams in which a row counts, or -1, and its events.
        """
        before, risks = self.log_evidence(), np.broadcast_to(self.risk, self.shares.shape)
        chosen = np.intersect1d(streams, np.flatnonzero(self.shares))
        path = np.full(len(events), np.delete(before, chosen).max(initial=-np.inf))
        n_answers, log_stakes = self.n_answers.copy(), self.log_stakes.copy()
        for i in chosen:
            rows, columns = np.nonzero(streams == i)
            seen = events[rows, columns]
            stakes = settle(log_stakes[i], n_answers[i], seen, risks[i], self.odds_ratios)
            counts = n_answers[i] + np.arange(1, len(rows) + 1)
            own = np.log(self.shares[i]) + log_capital(stakes, counts, risks[i])
            # A stream keeps its value from one of its rows to the next.
            lengths = np.diff(rows, prepend=0, append=len(events))
            path = np.maximum(path, np.repeat(np.append(before[i], own), lengths))
            n_answers[i], log_stakes[i] = counts[-1], stakes[-1]
        return self._replace(n_answers=n_answers, log_stakes=log_stakes), path


def start_streams(*families: Array) -> Streams:
    """Share delta evenly among some families of rates, and within each.

    A rate that is NaN, or 1 or more, cannot be broken and takes none.
    """
    watched = [np.ravel(rates) < 1 for rates in families]
    shares = np.concatenate([each / max(each.sum(), 1) for each in watched])
    risk = np.where(shares > 0, np.concatenate([np.ravel(rates) for rates in families]), 0.5)
    log_stakes = np.full((len(risk), len(ODDS_RATIOS)), -np.inf)
    shares /= max(sum(each.any() for each in watched), 1)
    return Streams(risk, shares, np.zeros(len(risk), dtype=np.int64), log_stakes)


@stored_as("evidence_history")
class History(NamedTuple):
    """The log of the evidence after every ``step``-th answer."""

    step: int = 1
    values: Array = np.zeros(0)

    def add(self, path: Array, n_before: int) -> "History":
        step, values = self
        values = np.append(values, path[(-n_before - 1) % step :: step])
        while len(values) > MAX_HISTORY:
            step, values = 2 * step, values[1::2].copy()
        return History(step, values)


@stored_as("tally")
class Tally(NamedTuple):
    """How many rows there were and how many had some property, and which of the latest."""

    n_rows: int = 0
    n_events: int = 0
    latest: Array = np.zeros(0, dtype=bool)

    def add(self, events: Array) -> "Tally":
        latest = np.append(self.latest, events[-N_RECENT:] > 0)[-N_RECENT:]
        return Tally(self.n_rows + len(events), self.n_events + int(events.sum()), latest)

    def rates(self) -> tuple[float, float]:
        """Return the rate over all rows, and over the latest."""
        return (self.n_events / self.n_rows, self.latest.mean()) if self.n_rows else (np.nan,) * 2
