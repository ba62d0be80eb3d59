"""From format 4 to format 5. Each step leaves alone the estimators that it does not concern."""

from typing import Any

from . import columns, controller, wrappers


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    for step in (columns, wrappers, controller):
        state = step.migrate(state)
    return state
