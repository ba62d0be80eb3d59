"""What is remembered of the training table's columns, from format 4 to format 5.

Format 4 stored IDs and free text verbatim. They are hashed or dropped; no decision changes.
"""

from typing import Any

import numpy as np

from ..._data.columns import find_columns
from ..._data.hashed import hash_values
from ..._data.profile import is_private
from ..plain import KIND, to_plain

State = dict[str, Any]


def migrate(state: State) -> State:
    state = _update_checks(state)
    if "encoding" in state.get("_model", {}):
        encoding = _hash(state["_model"]["encoding"], _private_columns(state))
        return state | {"_model": state["_model"] | {"encoding": encoding}}
    return state


def _update_checks(value: Any) -> Any:
    """Update a wrapper's limits and guards, at any depth."""
    if type(value) in (list, tuple):
        return type(value)(map(_update_checks, value))
    if type(value) is not dict:
        return value
    record = {key: _update_checks(item) for key, item in value.items()}
    if record.get(KIND) == "table_limits":
        record["positions"] = record.pop("columns")
        # A column that accepts new values needs only the missing one, whose code is then 0.
        encoding, limits = record["encoding"], record["limits"]
        free = [j for j in encoding["categories"] if np.isnan(limits["low"][j])]
        encoding["categories"] |= {j: np.array([None]) for j in free}
        limits["high"], limits["required"] = limits["high"].copy(), []
        limits["high"][free] = np.where(limits["complete"][free], -0.5, np.nan)
    if record.get(KIND) in ("table_limits", "familiarity"):
        record["encoding"] = _hash(record["encoding"], list(record["encoding"]["categories"]))
    return record


def _private_columns(state: State) -> list[int]:
    """Return the columns of an estimator that a fit would now hash."""
    model, found = state["_model"], []
    encoding, given = model["encoding"], state.get("categorical_features")
    given = None if isinstance(given, str) and given == "from_dtype" else given
    for j, values in encoding.get("categories", {}).items():
        if encoding["special"][j] != "category" or not len(values):
            continue
        # A net has counted the rows of each value, and first those of its pooled values.
        if (counts := (state.get("_spread") or {}).get("counts", {}).get(j)) is not None:
            counts = np.append(counts[1:], np.ones(counts[0]))
        else:
            counts = np.full(len(values), model["target"]["totals"].sum() / len(values))
        layout = encoding["row_shape"][0], encoding["names"]
        if is_private(values, counts) and j not in find_columns(
            "categorical_features", given, *layout, words=(None, "all")
        ):
            found.append(j)
    return found


def _hash(encoding: State, columns: list[int]) -> State:
    categories, hashes = dict(encoding.get("categories", {})), {}
    for j in columns:
        if any(isinstance(value, str) for value in categories[j]):
            categories[j], hashes[j] = hash_values(categories[j])
    return encoding | {"categories": categories, "hashes": to_plain(hashes)}
