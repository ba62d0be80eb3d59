"""A classifier's labels and fitted model, from format 4 to format 5."""

from typing import Any


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    return state
