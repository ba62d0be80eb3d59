"""The record inside a fitted model, and the names of its columns."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._models.effects import Effects
from .._models.linear import LinearOrdinalModel
from .._selective.reach import final_estimator, transformers
from .._utils.types import Array


def linear_ordinal(model: Any) -> LinearOrdinalModel:
    """Return the record of the linear ordinal estimator inside a model."""
    check_is_fitted(model)
    final = final_estimator(model)
    if not isinstance(record := getattr(final, "_model", None), LinearOrdinalModel):
        raise TypeError(
            "Inference needs a fitted LinearOrdinalLogitClassifier, or a Pipeline or "
            f"search that ends in one; got {type(final).__name__}."
        )
    return record


def estimated_effects(fitted: LinearOrdinalModel) -> Array:
    """Mark the effects that were estimated: neither aliased, nor absent, nor shrunk to 0."""
    model = fitted.form()
    parts = model.split(fitted.estimated.astype(float))
    cutpoints = np.ones(model.structure.n_cutpoints)
    return (
        Effects(cutpoints, parts.coef, model.structure.spread(parts.nominal), parts.scale).flat()
        > 0
    )


def feature_names(model: Any) -> list[str]:
    """Return the names of the columns that reach the final estimator."""
    names = getattr(final_estimator(model), "feature_names_in_", None)
    if names is None:
        try:
            for steps in transformers(model):
                names = steps.get_feature_names_out(names)
        except AttributeError:  # a step that cannot name its output
            names = None
    return (
        [f"x{j}" for j in range(len(linear_ordinal(model).coef))] if names is None else list(names)
    )
