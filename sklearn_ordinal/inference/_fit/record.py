"""The record inside a fitted model, and the names, positions and status of its estimates."""

from itertools import pairwise

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._linear.sandwich import class_weighted
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel
from ..._selective.wrapping.nested import final_estimator, refuse_folds, unwrap
from ..._utils.types import Array, Estimator, Matrix, TableLike


def is_imputing(final: Estimator) -> bool:
    """Tell whether this is a `MultipleImputationClassifier`."""
    return hasattr(final, "impute")


def linear_ordinal(model: Estimator) -> LinearOrdinalModel:
    """Return the record of the linear ordinal estimator inside a model."""
    if isinstance(model, list | tuple) or is_imputing(final := final_estimator(model)):
        raise TypeError(
            "This function cannot pool the fits to several imputations; summary, term_tests, "
            "marginal_effects, marginal_means and contrast can. Apply it to each fit: those of a "
            "MultipleImputationClassifier are in estimators_, and impute(X) gives their rows."
        )
    check_is_fitted(model)
    refuse_folds(final, "one set of estimates")
    if not isinstance(record := getattr(final, "_model", None), LinearOrdinalModel):
        raise TypeError(
            "Inference needs a fitted LinearOrdinalLogitClassifier or MixedOrdinalClassifier, or "
            f"a Pipeline, search or wrapper that ends in one; got {type(final).__name__}."
        )
    return record


def without_groups(model: Estimator, function: str, instead: str) -> LinearOrdinalModel:
    """Return the record, for a function that would be wrong with random effects."""
    if isinstance(fitted := linear_ordinal(model), MixedModel):
        raise TypeError(
            f"{function} does not allow for random effects, so it takes no "
            f"MixedOrdinalClassifier. {instead}"
        )
    return fitted


def encode(model: Estimator, X: TableLike) -> Matrix:
    """Return X as the model's record takes it: transformed, with a code for each category."""
    return linear_ordinal(model).encoding.transform(unwrap(model, X)[1])


def estimated_effects(fitted: LinearOrdinalModel) -> Array:
    """Mark the effects that were estimated: neither aliased, nor absent, nor held at 0."""
    return fitted.spec().marked_effects(fitted.estimated)


def column_effects(fitted: LinearOrdinalModel, columns: Array, *, scale: bool = False) -> Array:
    """Return the positions of the parameters that were estimated for some design columns.

    Under equidistant or symmetric cutpoints the nominal effects have the same structure. Only
    the first few are then returned, which determine the rest.
    """
    at = fitted.spec().positions()
    nominal = at.nominal[: fitted.spec().structure.size, np.isin(fitted.nominal_features, columns)]
    by_scale = at.scale[np.flatnonzero(np.isin(fitted.scale_features, columns) & scale)]
    own = np.concatenate([at.coef[columns], nominal.T.ravel(), by_scale])
    return own[estimated_effects(fitted)[own]]


def has_log_odds(fitted: LinearOrdinalModel) -> Array:
    """Mark the effects that are finite log odds ratios. With a scale other than 1, none is."""
    at, known = fitted.spec().positions(), estimated_effects(fitted) & (fitted.link == "logit")
    known[at.cutpoints] = False
    if fitted.diverging is not None:
        known &= ~fitted.diverging.any(axis=1)
    return known & (not len(at.scale))


def modelled_labels(fitted: LinearOrdinalModel) -> Array:
    """Return the labels that the model has, from lowest to highest."""
    return fitted.target.levels[fitted.target.modelled]


def cutpoint_names(fitted: LinearOrdinalModel) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(modelled_labels(fitted).tolist())]


def wholly_penalised(fitted: LinearOrdinalModel) -> bool:
    """Tell whether separation was met with a ridge on every column.

    That is so with more columns than rows, and in models stored in format 1.
    """
    return fitted.separated and (fitted.diverging is None or np.isnan(fitted.supremum))


def convergence_remedy(fitted: LinearOrdinalModel) -> str:
    """Say what to do about a fit that did not converge."""
    if isinstance(fitted, MixedModel) and fitted.noiseless:
        return "Groups and columns together separate the labels: look for repeated rows or a leak."
    return "Raise max_iter and fit again."


def require_maximum_likelihood(fitted: LinearOrdinalModel) -> None:
    """Raise unless the fit is one that chi-squared tests apply to."""
    if fitted.alpha:
        raise ValueError(
            "This needs a maximum-likelihood fit, and this one is penalised. Fit with alpha=0."
        )
    if wholly_penalised(fitted):
        raise ValueError(
            "This needs a maximum-likelihood fit, and this one was penalised in every column "
            "because the labels are separated. Fit it again, on more rows than columns."
        )
    if not fitted.converged:
        raise ValueError(f"This needs a converged fit. {convergence_remedy(fitted)}")


def why_no_likelihood(*records: LinearOrdinalModel) -> str:
    """Give the reason if differences of log-likelihoods are not chi-squared."""
    for each in records:
        each.require_known_weights()
        if each.weight_type == "sampling" and each.band is not None:
            return "with this many levels the design effect is unknown: use robust_covariance"
    weighted = any(class_weighted(each.target) for each in records)
    return "class weights leave no likelihood: fit without class_weight" if weighted else ""


def join(*notes: str) -> str:
    """Put the notes or reasons of one row together."""
    return "; ".join(dict.fromkeys(filter(None, notes)))
