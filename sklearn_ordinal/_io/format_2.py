"""From format 2, whose records were read with constants of the code, to format 3."""

from typing import Any

import numpy as np

from .plain import KIND

# The values that those constants had, by record. They never change.
CONSTANTS: dict[str, dict[str, object]] = {
    "column_ranges": {"unseen_penalty": 5.0},
    "mlp_body": {"gate_speed": 2.5},
    "monotone": {"edges": np.array([-np.inf, *np.linspace(-2, 2, 11), np.inf]), "n_units": 8},
    "network": {"vector_scale": 0.25, "decoy_slope": 3.0},
    "ordinal_net": {"max_log_scale": 8.0},
    "scaler": {"clip": 3.0, "rank_share": 0.5},
    "support": {"far": 3.0, "blank": 0.6},
}


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Write the constants into the records. A wrapper keeps the confidence that it was tuned on."""
    if "estimator_" in state:
        state = state | {"_top_probability": True}
    return {name: _complete(value) if name[0] == "_" else value for name, value in state.items()}


def _complete(value: object) -> object:
    if not (isinstance(value, dict) and KIND in value):
        return value
    return CONSTANTS.get(value[KIND], {}) | {key: _complete(item) for key, item in value.items()}
