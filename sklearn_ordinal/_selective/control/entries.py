"""Entries: what one decision means for one promise.

Every promise says that some event is rare. For a risk, the event is a wrong answer, and the rate
is among the answers. For misses, it is a row of the protected class, and the rate is the share of
those rows that get another answer. A decision has an entry for its risk, in column 0, and one for
each protected class.
"""

import numpy as np

from ..._utils.types import Array

# Values of ``event`` other than 0 and 1.
WAITING, CANCELLED = -1, -2
# Labels come back in three lanes, each at its own pace. No label is asked of other answers.
AUDITED_ANSWER, AUDITED_REJECTION, REJECTION, UNASKED = range(4)
ASKED = AUDITED_ANSWER, AUDITED_REJECTION, REJECTION  # in the order of the reviewers' queue
# What an account does until it has labels of its own.
REJECT, ANSWER, TRUST = range(3)

# Part of the stored format, also in a database.
ENTRY = np.dtype(
    [
        ("position", "<i8"),  # the row's number in the log
        ("column", "<i2"),
        ("account", "<i8"),  # a hash of the promise's name
        ("clock", "<i8"),  # the number of rows that the account had seen before
        ("score", "<f4"),  # the model's log-odds of the event; NaN if it must not be learnt from
        ("forecast", "<f4"),
        ("rate", "<f8"),  # 1 where nothing is promised
        ("chance", "<f8"),  # of an audit
        ("start", "i1"),
        ("exposed", "?"),  # whether the row is at stake unless this promise rejects it
        ("at_stake", "?"),  # whether it was answered so that the event counts against the rate
        ("lane", "i1"),
        ("event", "i1"),
        ("replaced", "i1"),  # the event before the latest label came
    ]
)


def find_lanes(answered: Array, audited: Array) -> Array:
    lanes = np.array([[REJECTION, AUDITED_REJECTION], [UNASKED, AUDITED_ANSWER]])
    return lanes[1 * answered, 1 * audited]


def is_rejected(lanes: Array) -> Array:
    return (lanes == AUDITED_REJECTION) | (lanes == REJECTION)


def is_audited(lanes: Array) -> Array:
    return lanes <= AUDITED_REJECTION


def stake(entries: Array) -> Array:
    """Return what the event adds to the debt. A row of a protected class also earns its rate."""
    return entries["at_stake"] - entries["rate"] * (entries["column"] > 0)


def assumed_event(entries: Array) -> Array:
    """Return the event, or for a label that has not come, the worst case."""
    return np.where(entries["event"] >= 0, entries["event"], entries["at_stake"])


def join(*parts: Array | bytes) -> Array:
    """Concatenate entries by their bytes; numpy would compare the dtypes field by field."""
    joined = bytearray().join(each if type(each) is bytes else each.tobytes() for each in parts)  # type: ignore[union-attr]
    return np.frombuffer(joined, ENTRY)
