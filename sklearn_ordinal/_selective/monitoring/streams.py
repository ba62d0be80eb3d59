"""What a monitor remembers: its bets, a thinned history of them, and rates of events."""

from typing import NamedTuple

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array
from .betting import ODDS_RATIOS, log_capital, settle

MAX_HISTORY = 1000
N_RECENT = 1000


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


@stored_as("bets_by_stream")
class Streams(NamedTuple):
    """Bets on all answers, in stream 0, and on those of each cell that has its own promise.

    The evidence is the largest capital, each weighed by its stream's share of delta.

    Attributes
    ----------
    shares, n_answers : of shape (n_streams,).
    log_stakes : of shape (n_streams, n_bets).
    """

    risk: float
    shares: Array
    n_answers: Array
    log_stakes: Array

    def log_evidence(self) -> Array:
        """Return each stream's, as it stands."""
        with np.errstate(divide="ignore"):
            return np.log(self.shares) + log_capital(self.log_stakes, self.n_answers, self.risk)

    def add(self, errors: Array, cells: Array) -> tuple["Streams", Array]:
        """Return the streams after these answers, and the log of the evidence after each."""
        chosen = {0: np.arange(len(errors))}
        if len(self.shares) > 1:
            chosen |= {cell + 1: np.flatnonzero(cells == cell) for cell in np.unique(cells)}
        before = self.log_evidence()
        path = np.full(len(errors), np.delete(before, list(chosen)).max(initial=-np.inf))
        n_answers, log_stakes = self.n_answers.copy(), self.log_stakes.copy()
        for i, rows in chosen.items():
            stakes = settle(log_stakes[i], n_answers[i], errors[rows], self.risk)
            counts = n_answers[i] + np.arange(1, len(rows) + 1)
            own = np.log(self.shares[i]) + log_capital(stakes, counts, self.risk)
            # A stream keeps its value from one of its answers to the next.
            lengths = np.diff(rows, prepend=0, append=len(errors))
            path = np.maximum(path, np.repeat(np.append(before[i], own), lengths))
            n_answers[i], log_stakes[i] = counts[-1], stakes[-1]
        return self._replace(n_answers=n_answers, log_stakes=log_stakes), path


def start_streams(risk: float, answering: Array) -> Streams:
    """Give all answers half of delta and the cells that answer the rest, or one cell all."""
    shares = np.ones(1)
    if len(answering) > 1:
        shares = np.append(0.5, 0.5 * answering / max(answering.sum(), 1))
    log_stakes = np.full((len(shares), len(ODDS_RATIOS)), -np.inf)
    return Streams(risk, shares, np.zeros(len(shares), dtype=np.int64), log_stakes)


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
