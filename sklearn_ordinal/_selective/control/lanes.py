"""How labels come back: each lane's delays, and the line behind which its entries are settled.

Labels that have come are no random sample of those asked for, since errors often take longer, or
less long. So an entry is settled only once all earlier labels in its lane have come. A lane waits
as long as nearly all of its labels take; the rest are then overdue, and no longer hold the line.
Times and delays are counted in rows.
"""

import numpy as np

from ..._utils.types import Array
from .entries import WAITING

# These constants are conventions, which benchmarks/controller.py tries under late and lost labels.
# More patience delays the response to a change; less counts more slow labels as errors.

# A label is overdue after 2,000 rows, 3 batches, or 1.5 times the delay within which 98% of each
# outcome came, whichever is most. The last has a cap, which bounds the entries in flight.
PATIENCE, PATIENCE_BATCHES, PATIENCE_DELAYS, SLOWEST, MAX_PATIENCE = 2000, 3, 1.5, 0.02, 2_000_000
# Delays are counted in steps of a quarter octave, over about the last 2,000 labels of a lane.
DELAYS, DELAY_MEMORY = 2 ** np.arange(4, 21, 0.25), 2000
# Any label has this chance of a wait longer than all that were seen, so that a long wait alone
# never proves an outcome.
STRAGGLERS = 0.003
# If errors and right answers come back at different speeds, the first labels are a biased sample.
# They get no weight until 1 - 1 / CAUTION of the quicker outcome are in.
CAUTION = 3
# The rejected rows that never get a label may be the wrong ones. If a tenth of the last 200 have
# none, the others keep only a twentieth of their weight.
LOST_MEMORY, MAX_LOST, LEAST_TRUST = 200, 0.1, 0.05

# Part of the stored format, also in a database.
LANE = np.dtype(
    [
        ("line", "<i8"),  # the first position that is not settled
        ("lost", "<f8"),  # the share of recent labels that were overdue
        ("delays", "<f4", (3, 2, len(DELAYS))),  # by `_kind` and event
    ]
)


def _kind(entries: Array) -> Array:
    """Return 0 for a risk, and for misses 1 or 2 as the event would surprise the model or not."""
    return (entries["column"] > 0) * (1 + (entries["score"] > 0))


def count_delays(lanes: Array, labels: Array, now: int) -> Array:
    """Return the lanes with the delays of the labels that have just come."""
    came = labels.compress((labels["replaced"] == WAITING) & (labels["event"] >= 0))
    lanes, new = lanes.copy(), np.zeros(lanes["delays"].shape)
    bins = DELAYS[:-1].searchsorted(now - came["position"])
    np.add.at(new, (came["lane"], _kind(came), came["event"], bins), 1)
    fading = np.exp(-new[:, :1].sum(axis=(1, 2, 3), keepdims=True) / DELAY_MEMORY)
    lanes["delays"] = lanes["delays"] * fading + new
    return lanes


def _slower(lanes: Array) -> Array:
    """Count the labels whose delay was in each bin or a later one."""
    return lanes["delays"][..., ::-1].cumsum(axis=-1)[..., ::-1]


def patience(lanes: Array, batch: float) -> Array:
    """Return the age at which each lane's labels are overdue. One straggler proves nothing."""
    slower = _slower(lanes)
    usual = (slower > np.maximum(SLOWEST * slower[..., :1], 1.5)).sum(axis=-1).max(axis=(1, 2))
    learnt = np.minimum(PATIENCE_DELAYS * DELAYS[(usual - 1).clip(0)], MAX_PATIENCE)
    return np.maximum(learnt, max(PATIENCE, PATIENCE_BATCHES * batch))


def move_lines(lanes: Array, flight: Array, now: int, batch: float) -> Array:
    """Return the lanes with each line at its first label that is awaited and not overdue."""
    lanes, waiting = lanes.copy(), flight["event"] == WAITING
    positions, lane = flight["position"], flight["lane"]
    holding = waiting & (now - positions <= patience(lanes, batch)[lane])
    lanes["line"] = now
    np.minimum.at(lanes["line"], lane[holding], positions[holding])
    behind = positions < lanes["line"][lane]
    n_ripe, n_lost = (np.bincount(lane, each, len(lanes)) for each in (behind, behind & waiting))
    lanes["lost"] += (n_lost - lanes["lost"] * n_ripe) / np.maximum(n_ripe, LOST_MEMORY)
    return lanes


def read_waits(lanes: Array, flight: Array, now: int) -> tuple[Array, Array, Array]:
    """Return each entry's chance of no label yet, without the event and with it, and a weight.

    An outcome of which no label has ever come is presumed to be slow. At an age at which the
    quicker outcome's labels are just coming in, a small error in those chances would bias all
    that is learnt, so the weight is 0 there.
    """
    slower = _slower(lanes) + 1e-9
    shares = np.maximum(slower / slower[..., :1], STRAGGLERS)
    gap = np.abs(shares[..., 0, :] - shares[..., 1, :])
    gap[..., :-1] = np.maximum(gap[..., :-1], gap[..., 1:])  # at either end of a bin
    fewer = slower[..., :1].min(axis=-2)
    gap = np.maximum(gap - np.sqrt(fewer) / (fewer + 2), 0)  # less what chance would give
    weights = np.maximum(1 - CAUTION * gap * shares.min(axis=-2), 0)
    lane, kind, age = (
        flight["lane"],
        _kind(flight),
        DELAYS[:-1].searchsorted(now - flight["position"]),
    )
    return shares[lane, kind, 0, age], shares[lane, kind, 1, age], weights[lane, kind, age]


def trust(lanes: Array) -> Array:
    """Return the weight of each lane's labels, if they are of rejected rows."""
    return np.maximum(1 - lanes["lost"] / MAX_LOST, LEAST_TRUST)
