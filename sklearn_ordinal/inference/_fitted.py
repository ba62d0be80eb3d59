"""A fitted estimator, read back as a model and its effects."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._loss.cutpoints import Structure
from .._loss.links import LINKS
from .._models.cumulative import model_cutpoints
from .._models.effects import Effects, Model
from .._selective.reach import final_estimator, transformers
from .._utils.types import Array


def linear_ordinal(model: Any) -> Any:
    """Return the fitted linear ordinal estimator inside a model."""
    check_is_fitted(model)
    final = final_estimator(model)
    if not hasattr(final, "_statistics"):
        raise TypeError(
            "Inference needs a fitted LinearOrdinalLogitClassifier, or a Pipeline or "
            f"search that ends in one; got {type(final).__name__}."
        )
    return final


def fitted_model(estimator: Any, *, free_cutpoints: bool = False) -> Model:
    """Return the form of the model. With free cutpoints, its parameters are the effects."""
    name = "flexible" if free_cutpoints else estimator._statistics["structure"]
    cutpoints = estimator.cutpoints_ if name == "fixed" else name
    return Model(
        LINKS[estimator._link],
        Structure(cutpoints, int(estimator._modelled.sum())),
        len(estimator.coef_),
        estimator.nominal_features_,
        estimator.scale_features_,
    )


def fitted_effects(estimator: Any, *, intercept: bool = True) -> Effects:
    """Return the effects among the modelled levels, the intercept in the cutpoints."""
    own = model_cutpoints(estimator._modelled)
    cutpoints = estimator.cutpoints_[own] - (estimator.intercept_ if intercept else 0)
    return Effects(cutpoints, estimator.coef_, estimator.nominal_coef_[own], estimator.scale_coef_)


def estimated_effects(estimator: Any) -> Array:
    """Mark the effects that were estimated: neither aliased, nor absent, nor shrunk to 0."""
    model = fitted_model(estimator)
    parts = model.split(estimator._statistics["estimated"].astype(float))
    cutpoints = np.ones(model.structure.n_cutpoints)
    return (
        Effects(cutpoints, parts.coef, model.structure.spread(parts.nominal), parts.scale).flat()
        > 0
    )


def is_penalised(estimator: Any) -> bool:
    """Tell whether the estimates maximise something other than the likelihood."""
    return bool(estimator._statistics["alpha"] or estimator._statistics["separated"])


def feature_names(model: Any) -> list[str]:
    """Return the names of the columns that reach the final estimator."""
    estimator = final_estimator(model)
    names = getattr(estimator, "feature_names_in_", None)
    if names is None:
        try:
            for steps in transformers(model):
                names = steps.get_feature_names_out(names)
        except AttributeError:  # a step that cannot name its output
            names = None
    return [f"x{j}" for j in range(len(estimator.coef_))] if names is None else list(names)
