"""Stable names for records, the frozen dataclasses and named tuples that get stored."""

from collections.abc import Callable
from typing import TypeVar

Record = TypeVar("Record", bound=type)

RECORDS: dict[str, type] = {}
NAMES: dict[type, str] = {}


def stored_as(name: str) -> Callable[[Record], Record]:
    """Give a record the name under which pickles know it, wherever its class moves.

    Once released, the name and the fields are part of the format.
    """

    def register(record: Record) -> Record:
        RECORDS[name], NAMES[record] = record, name
        return record

    return register
