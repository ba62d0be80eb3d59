"""From format 1, in which a fitted model was a set of loose attributes, to format 2."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._utils.fingerprints import fingerprint
from .plain import KIND

State = dict[str, Any]


def migrate(state: State) -> State:
    """Gather the attributes into one record. Wrappers and unfitted estimators have none."""
    if "estimator_" in state and isinstance(state["estimator"], FrozenEstimator):
        # It held the original beside the copy. Later formats hold the copy in both places.
        state = state | {"estimator": FrozenEstimator(state["estimator_"])}
    if "conformity_scores_" in state:
        # A conformal wrapper. Its thresholds were the conformity scores themselves, and it
        # rejected rows by their largest probability, whatever rule its estimator had.
        bars = {"bars": [state["conformity_scores_"][::-1]], "largest": [1], "n_labels": 1}
        return {**state, "_bars": {KIND: "conformal_bars", **bars}, "_by_probability": True}
    if "_levels" not in state:
        return state
    state = dict(state)
    state.pop("order_", None)
    modelled = state.pop("_modelled")
    shared = {
        "encoding": {
            KIND: "encoding",
            "names": state.pop("_columns"),
            "row_shape": state.get("_net", {}).get("row_shape", (state["n_features_in_"],)),
        },
        "target": {
            KIND: "target",
            "levels": state.pop("_levels"),
            "modelled": modelled,
            # Only the linear ordinal model kept these, and only it reads them.
            "totals": np.full(modelled.sum(), np.nan),
            "factors": None,
        },
    }
    if "_statistics" in state:
        own = _linear_ordinal(state)
        shared["target"] |= {"totals": own.pop("totals"), "factors": own.pop("class_factors")}
    else:
        own = _net(state) if "_net" in state else _linear_gambler(state)
    return {**state, "_model": {**shared, **own}}


def _take(state: State, names: str) -> State:
    """Remove attributes, and return them without their underscores."""
    return {name.strip("_"): state.pop(name) for name in names.split()}


def _linear_ordinal(state: State) -> State:
    del state["standard_errors_"]
    return {
        KIND: "linear_ordinal",
        "supremum": np.nan if state["_statistics"]["separated"] else state["log_likelihood_"],
        **state.pop("_statistics"),
        **_take(state, "_link cutpoints_ intercept_ coef_ aliased_ log_likelihood_"),
        **_take(state, "nominal_features_ nominal_coef_ scale_features_ scale_coef_"),
        **_take(state, "n_iter_ converged_"),
    }


def _linear_gambler(state: State) -> State:
    names = "coef_ intercept_ payoff_ _likelihood_weight n_iter_ converged_"
    return {KIND: "linear_gambler", **_take(state, names)}


def _net(state: State) -> State:
    net = state.pop("_net")
    ordinal, payoff = "link" in net["head"], state["payoff_"]
    if "mlp" in net:
        body = {KIND: "mlp_body", **net["mlp"]}
    else:
        body = {KIND: "user_body", "members": net["members"], "width": net["width"]}
    network = {
        KIND: "network",
        "n_members": net["n_members"],
        "scaler": net["scaler"] and {KIND: "scaler", **net["scaler"]},
        "body": body,
        "head": {KIND: "cumulative_head" if ordinal else "softmax_head", **net["head"]},
        "weights": net["weights"],
        "seed": net["seed"],
        "recipe": state.pop("_made_with"),
        # Format 1 did not keep these, so the parameters stored beside the net stand in.
        "fingerprints": {
            name: fingerprint(state[name])
            for name in ("module", "module_params", "cutpoint_init", "order")
            if name in state
        },
        "optimizer": net["optimizer"],
        "progress": {
            KIND: "progress",
            "optimizer": fingerprint(state["optimizer"]),
            "loss": fingerprint([payoff, payoff and float(state["likelihood_weight"])]),
        },
    }
    if ordinal:
        del state["_link"]
        return {KIND: "ordinal_net", "network": network, **_take(state, "payoff_ cutpoints_")}
    return {KIND: "gambler_net", "network": network, **_take(state, "payoff_ _likelihood_weight")}
