"""What is remembered of the training table's columns, from format 4 to format 5."""

from typing import Any

from ..plain import KIND

State = dict[str, Any]


def migrate(state: State) -> State:
    return _update(state)


def _update(value: Any) -> Any:
    """Update the records at any depth."""
    if type(value) in (list, tuple):
        return type(value)(map(_update, value))
    if type(value) is not dict:
        return value
    record = {key: _update(item) for key, item in value.items()}
    if record.get(KIND) == "table_limits":
        record["positions"] = record.pop("columns")
    return record
