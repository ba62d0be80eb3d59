"""Drift without labels: bets that the shares of answered or unfamiliar rows have moved.

The shares were estimated, and in a long stream any error of an estimate would look like drift.
So the bets are against confidence bounds. Half of delta goes to those, and half to the bets.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array
from ..rules.design import risk_bound
from .betting import Streams, start_streams

# What each stream bets on.
CHANGES = "more rows are rejected", "fewer rows are rejected", "more rows are unfamiliar"
# A model that has no estimates of its own gets them from the first 1,000 rows. At delta=0.05
# the margin on coverage in `start_drift` is then 0.05; more rows would narrow it, and start later.
N_REFERENCE = 1000


@stored_as("drift")
class Drift(NamedTuple):
    """The bets, and which of the `CHANGES` raised the alarm, if any has."""

    streams: Streams
    delta: float
    change: str | None = None

    def add(self, rejected: Array, unfamiliar: Array) -> "Drift":
        if self.change is not None:
            return self
        events = np.column_stack([rejected, 1.0 - rejected, unfamiliar])
        streams = self.streams
        for i in range(len(CHANGES))[::-1]:  # unfamiliar rows are rejected too, and say more
            streams, path = streams.add(np.full((len(events), 1), i), events[:, [i]])
            if path.max() >= -math.log(self.delta / 2):
                return Drift(streams, self.delta, CHANGES[i])
        return Drift(streams, self.delta)


def start_drift(
    coverage: float, unfamiliar_share: float, n_rows: float, n_thresholds: int, delta: float
) -> Drift:
    """Start from the shares among ``n_rows`` independent rows.

    A threshold was chosen on those same rows, so the bound on coverage is one that holds at
    every threshold at once (Massart, 1990). With several it is approximate, and each further
    one widens it by a row. The guard never saw those rows, so its bound is the binomial one.
    """
    each = delta / 2 / len(CHANGES)
    margin = math.sqrt(-math.log(each) / (2 * n_rows)) + (n_thresholds - 1) / n_rows
    most_unfamiliar = risk_bound(unfamiliar_share * n_rows, n_rows, each)
    bounds = np.array([1 - coverage + margin, coverage + margin, most_unfamiliar])
    return Drift(start_streams(bounds), delta)
