"""From format 2 to format 3, whose records hold the constants that their predictions use."""

from typing import Any

import numpy as np

from .plain import KIND

# By record, the constants in the code that wrote format 2. Old models need exactly these values.
CONSTANTS: dict[str, dict[str, object]] = {
    "bets_by_stream": {"odds_ratios": np.array([1.1, 1.25, 1.5, 2, 3, 6, 20])},
    "column_ranges": {"unseen_penalty": 5.0},
    "mlp_body": {"gate_speed": 2.5},
    "monotone": {"edges": np.array([-np.inf, *np.linspace(-2, 2, 11), np.inf]), "n_units": 8},
    "network": {"vector_scale": 0.25, "decoy_slope": 3.0},
    "ordinal_net": {"max_log_scale": 8.0},
    "scaler": {"clip": 3.0, "rank_share": 0.5},
    "support": {"far": 3.0, "blank": 0.6},
}
# The fields that have been renamed, by record.
RENAMED = {
    "column_ranges": {"gaps": "missing"},
    "conformal_bars": {"bars": "thresholds"},
    "guard": {"bar": "threshold"},
    "layout": {"gaps": "missing"},
}


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Bring the records up to date. A wrapper keeps the confidence that it was tuned on."""
    state = {name: _update(value) if name[0] == "_" else value for name, value in state.items()}
    if "estimator_" in state:
        state |= {"_top_probability": True, "_decoded": [state.get("_decoded")]}
    if "_bars" in state:
        state["_thresholds"] = state.pop("_bars")
    return state


def _update(value: object) -> object:
    if not (isinstance(value, dict) and KIND in value):
        return value
    names = RENAMED.get(value[KIND], {})
    fields = {names.get(key, key): _update(item) for key, item in value.items()}
    return CONSTANTS.get(value[KIND], {}) | fields
