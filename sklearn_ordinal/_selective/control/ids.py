"""The ids of decisions: the user's own, or new ones."""

import os
import secrets
import threading
import uuid
from collections.abc import Hashable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..._data.pairing import check_pairing
from ..._utils.messages import listing
from ..._utils.types import Array

# PostgreSQL cannot index much longer ones.
MAX_LENGTH = 200


class _Counter:
    """Numbers that go on from a random start in each process.

    So no copy, restored pickle or fork of a controller repeats an id, unless two processes' runs
    overlap by chance. Fifteen digits survive floats, JavaScript and spreadsheets.
    """

    def __init__(self) -> None:
        self._lock, self._next = threading.Lock(), 10**14 + secrets.randbelow(8 * 10**14)

    def take(self, count: int) -> list[Hashable]:
        with self._lock:
            self._next += count
            return list(range(self._next - count, self._next))


_COUNTER = _Counter()
new_ids = _COUNTER.take
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Counter.__init__(_COUNTER))


def read_ids(ids: Any) -> list[Hashable]:
    """Return ids as integers and text, also numbers that a file or a join has made floats."""
    values = np.asarray(ids, dtype=object if isinstance(ids, list | tuple) else None)
    if values.ndim != 1 or values.dtype.kind in "Mm":
        raise ValueError(
            f"ids must be a list of whole numbers or texts; got shape {values.shape} and dtype "
            f"{values.dtype}. Put a single id in a list, and join several columns into one text."
        )
    if values.dtype.kind in "iu":
        return values.tolist()
    found = [each if type(each) is int else _read_id(each) for each in values]
    if None in found:
        bad = [value for value, each in zip(values, found, strict=True) if each is None]
        raise ValueError(
            f"The ids {listing(bad)} are neither exact whole numbers nor texts of 1 to "
            f"{MAX_LENGTH} characters. Read long ids as text, and give each row one. With a mask, "
            "pass batch.ids[mask]."
        )
    return found


def read_labelled_ids(ids: Any, y: Any) -> list[Hashable]:
    """Return the ids, unless the labels y show that they are in another order."""
    check_pairing(y=y, ids=ids)
    keys = read_ids(ids)
    apart = hasattr(y, "iloc") and not y.index.equals(getattr(ids, "index", None))
    if apart and (own := list(y.index)) != keys and set(own) == set(keys):
        raise ValueError(
            "The index of y has these ids in another order, so labels could land on other rows. "
            "To pair them by id, pass y.loc[ids]; to pair them by position, pass y.values."
        )
    return keys


def _read_id(value: Any) -> Hashable:
    if isinstance(value, str | uuid.UUID):
        return str(value) if 0 < len(str(value)) <= MAX_LENGTH else None
    if isinstance(value, Decimal):  # as a database gives a NUMERIC key
        return int(value) if value.is_finite() and value == int(value) else None
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    # A large float may be another id, rounded.
    number: Any = value
    exact = isinstance(value, Integral) or (number % 1 == 0 and np.spacing(abs(number)) <= 1)
    return int(number) if exact else None


def as_array(values: list[Any]) -> Array:
    """Return ids or labels in the dtype of their kind, or as objects if they are text or mixed."""
    kinds = set(map(type, values))
    plain = np.array(values) if kinds and (kinds <= {int, float} or kinds == {bool}) else None
    exact = plain is not None and (plain.dtype.kind != "f" or float in kinds)
    return plain if exact else np.array(values, dtype=object if values else np.int64)  # type: ignore[return-value]
