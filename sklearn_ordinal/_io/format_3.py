"""From format 3, in which a wrapper kept each rule under its own name, to format 4."""

from typing import Any

import numpy as np

from .plain import KIND


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Mark the nets that have decoys, and gather a tuned wrapper's rules in one tuple."""
    if network := state.get("_model", {}).get("network"):
        network = network | {"decoys": network.get("support") is not None}
        return state | {"_model": state["_model"] | {"network": network}}
    if "threshold_" not in state:
        return state
    state = dict(state)
    values, segmented = state.pop("threshold_"), state.get("_segments") is not None
    reason = "uncertified segment" if segmented else "uncertified"
    threshold = {
        KIND: "threshold",
        "values": values,
        "by_class": np.ndim(values) > segmented,
        "if_infinite": reason if state.get("review_cost") is None else "low confidence",
    }
    rules = state.pop("_guard", None), state.pop("_misses", None), threshold
    return state | {"_rules": tuple(rule for rule in rules if rule is not None)}
