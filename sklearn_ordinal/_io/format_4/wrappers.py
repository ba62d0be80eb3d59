"""A wrapper's source of outputs and its rules, from format 4 to format 5."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._selective.decisions.outputs import Ground, Outputs
from ..._selective.decisions.predict import DEFAULT_THRESHOLD
from ..._selective.rules.calibrate import Goals
from ..._selective.rules.threshold import Threshold
from ..._selective.wrapping.nested import final_estimator, is_ours
from ..._selective.wrapping.source import Source
from ..._utils.records import stored_as
from ..._utils.types import TableLike
from ..plain import KIND

State = dict[str, Any]


@stored_as("source_by_top_probability")
@dataclass(frozen=True)
class ByTopProbability(Source):
    """A source from before format 3, whose confidence is that of the likeliest label."""

    def outputs(self, X: TableLike, proba: bool, *args: Any, **options: Any) -> Outputs:
        return super().outputs(X, True, *args, **options)

    def pool(self, each: list[Outputs], threshold: float | None) -> Outputs:
        found: Any = each[0].only(Ground.UNFAMILIAR)
        top = np.where(found.unfamiliar, 0.0, np.minimum(found.proba.max(axis=1), 1.0))
        rule = Threshold.given(DEFAULT_THRESHOLD if threshold is None else threshold)
        return found._replace(confidence=top).judge([rule], None)


def migrate(state: State) -> State:
    """Gather a fitted wrapper's loose attributes into its source and its calibration."""
    if "_decoded" not in state:
        return state
    state = dict(state)
    rules = list(state.pop("_rules", ()))
    if "risk_bound_" in state:
        state["_calibration"] = _calibration(state, rules)
    else:
        # A conformal wrapper. Entry k - 1 was the highest threshold that k calibration rows reach.
        old = dict(state["_thresholds"])
        sizes = zip(map(len, old["thresholds"]), old.pop("largest"), strict=True)
        levels = [(np.arange(1, n + 1) + 1e-9) / (n + largest) for n, largest in sizes]
        state["_thresholds"] = old | {"levels": levels, "refined": state.pop("_refined", False)}
    estimators = state.get("estimators_") or [state["estimator_"]]
    pairs = zip(estimators, state.pop("_decoded"), strict=True)
    final = final_estimator(estimators[0], "_outputs")
    foreign = not (is_ours(final) or hasattr(final, "predict_confidence"))
    top = state.pop("_top_probability", False) and foreign
    state["_source"] = {
        KIND: "source_by_top_probability" if state.pop("_by_probability", top) else "source",
        "members": [{KIND: "member", "estimator": e, "decoded": decoded} for e, decoded in pairs],
        "classes": state["classes_"],
        "pooling": state.pop("_probability_rule", None),
        "checks": tuple(rules),
        **{name: state.pop(f"_{name}", None) for name in ("schema", "segments")},
    }
    changed = state.get("_changed", [])
    refitted = [path for path in changed if re.match(r"estimators?_($|[.[])|the fit", path)]
    return state | {"_changed": [refitted, [path for path in changed if path not in refitted]]}


def _calibration(state: State, rules: list[State]) -> State:
    """Take the threshold and any rule on misses off the end of the rules."""
    goals = {name: state.get(name) for name in Goals._fields}
    if all(goals[name] is None for name in ("coverage", "max_risk", "max_miss", "review_cost")):
        goals["coverage"] = 0.9
    return {
        KIND: "calibration",
        "goals": {KIND: "goals", **goals},
        "threshold": rules.pop(),
        "misses": rules.pop() if "miss_bound_" in state else None,
        "miss_bound": state.get("miss_bound_", {}),
        "n_rows": state.pop("_n_calibration", None),
        **{n: state.get(f"{n}_") for n in ("risk_bound", "coverage", "risk", "unfamiliar_share")},
    }
