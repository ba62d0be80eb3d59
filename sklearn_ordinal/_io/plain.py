"""Records to and from plain dicts, so that a pickle names no private class."""

from dataclasses import fields, is_dataclass
from typing import Any

from .._utils.records import NAMES, RECORDS

KIND = "__record__"


def to_plain(value: Any) -> Any:
    """Replace each record, at any depth, by a dict of its name and its fields."""
    if type(value) in NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {KIND: NAMES[type(value)], **{n: to_plain(getattr(value, n)) for n in names}}
    if type(value) is dict:
        return {key: to_plain(item) for key, item in value.items()}
    return type(value)(map(to_plain, value)) if type(value) in (list, tuple) else value


def from_plain(value: Any) -> Any:
    """Invert `to_plain`. A field that the dict lacks gets its default."""
    if type(value) is dict:
        items = {key: from_plain(item) for key, item in value.items()}
        return RECORDS[items.pop(KIND)](**items) if KIND in items else items
    return type(value)(map(from_plain, value)) if type(value) in (list, tuple) else value
