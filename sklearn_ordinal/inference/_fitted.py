"""A fitted estimator, read back as a model, its effects and their covariance."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._cumulative import model_cutpoints
from .._cutpoints import Structure
from .._labels import positions, read_labels
from .._linear.effects import Effects, Model
from .._linear.general import GeneralLikelihood
from .._linear.hessian import band_inverse, band_inverse_diagonal
from .._linear.rows import ArrayRows, Block
from .._links import LINKS
from .._reach import final_estimator, reach, transformers
from .._target import Target
from .._validation import Array, check_features, check_size, check_weights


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
        Structure(cutpoints, np.count_nonzero(estimator._modelled)),
        len(estimator.coef_),
        estimator.nominal_features_,
        estimator.scale_features_,
    )


def fitted_effects(estimator: Any, *, intercept: bool = True) -> Effects:
    """Return the effects among the modelled levels, the intercept in the cutpoints."""
    own = model_cutpoints(estimator._modelled)
    cutpoints = estimator.cutpoints_[own] - (estimator.intercept_ if intercept else 0)
    return Effects(
        cutpoints, estimator.coef_, estimator.nominal_coef_[own], estimator.scale_coef_
    )


def estimated_effects(estimator: Any) -> Array:
    """Mark the effects that were estimated: neither aliased, nor absent, nor shrunk to 0."""
    model = fitted_model(estimator)
    parts = model.split(estimator._statistics["estimated"].astype(float))
    cutpoints = np.ones(model.structure.n_cutpoints)
    return (
        Effects(
            cutpoints, parts.coef, model.structure.spread(parts.nominal), parts.scale
        ).flat()
        > 0
    )


def why_no_covariance(estimator: Any) -> str | None:
    """Give the reason if there are no standard errors."""
    if estimator._statistics["root"] is not None:
        return None
    if estimator._statistics["solver"] == "lbfgs":
        return "L-BFGS gives no standard errors. Fit with solver='newton'."
    if not estimator.converged_:
        return "The fit did not converge, so it has no standard errors. Raise max_iter."
    return "The Hessian is singular, so there are no standard errors. Drop collinear columns."


def raw_covariance(estimator: Any) -> Array:
    """Return the covariance of the effects, with zeros for those held at zero."""
    if reason := why_no_covariance(estimator):
        raise NoCovarianceError(reason)
    root, band = estimator._statistics["root"], estimator._statistics["band"]
    check_size(
        3.0 * len(root) ** 2,
        f"The covariance of {len(root):,} estimates",
        "standard_errors_ and summary() do without it.",
    )
    matrix = root @ root.T
    if band is not None:
        matrix[: band.shape[1], : band.shape[1]] += band_inverse(band)
    return matrix


class NoCovarianceError(ValueError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "covariance_")`` works."""


def masked(estimator: Any, matrix: Array) -> Array:
    """Put NaN where a covariance would give an error to what has none."""
    known = estimated_effects(estimator)
    return np.where(np.outer(known, known), matrix, np.nan)


def covariance(estimator: Any) -> Array:
    """Return the covariance as users see it."""
    return masked(estimator, raw_covariance(estimator))


def chosen_covariance(estimator: Any, given: Any) -> Array:
    """Return the user's covariance or the model's own, ready for the delta method."""
    if given is None:
        return raw_covariance(estimator)
    size = fitted_model(estimator, free_cutpoints=True).size
    if np.shape(given) != (size, size):
        raise ValueError(
            f"covariance must have the shape of covariance_, {(size, size)}; got "
            f"{np.shape(given)}."
        )
    known = estimated_effects(estimator)
    return np.where(np.outer(known, known), given, 0.0)


def standard_errors(estimator: Any, given: Any) -> Array:
    """Return each effect's standard error, without building the model's covariance."""
    known = estimated_effects(estimator)
    root, band = estimator._statistics["root"], estimator._statistics["band"]
    if given is not None:
        variances = np.diag(chosen_covariance(estimator, given))
    elif root is None:
        variances = np.full(len(known), np.nan)
    else:
        variances = (root**2).sum(axis=1)
        if band is not None:
            variances[: band.shape[1]] += band_inverse_diagonal(band)
    return np.where(known, np.sqrt(variances), np.nan)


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
    return (
        [f"x{j}" for j in range(len(estimator.coef_))] if names is None else list(names)
    )


def read_features(model: Any, X: Any) -> Any:
    """Return X as the final estimator computes with it."""
    estimator, X = reach(model, X)
    return check_features(estimator, X, reset=False)


def training_rows(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Block, Array]:
    """Return the rows that the model was fitted on, and where they stand in X.

    Models store no data, so users pass it again; other rows would give wrong errors
    without any sign, so they must reproduce the log-likelihood.
    """
    estimator = linear_ordinal(model)
    statistics = estimator._statistics
    X, labels = read_features(model, X), read_labels(y)[0]
    ranks = positions(labels, estimator.order_, "order_")
    weights = check_weights(sample_weight, X.shape[0])
    target = Target(
        estimator.order_,
        estimator._modelled,
        statistics["totals"],
        statistics["class_factors"],
    )
    kept, codes, weights = target.encode(np.arange(X.shape[0]), ranks, weights)
    rows = Block(X if len(kept) == X.shape[0] else X[kept], codes, weights)
    found = np.nan
    if len(labels) == X.shape[0] and np.allclose(
        np.bincount(codes, weights, len(target.totals)), target.totals
    ):
        found = _log_likelihood(estimator, rows)
    if not np.isclose(found, estimator.log_likelihood_, rtol=1e-6):
        raise ValueError(
            "These are not the rows that the model was fitted on: they do not give its "
            "log-likelihood. Pass the X, y and sample_weight that fit received."
        )
    return rows, kept


def _log_likelihood(estimator: Any, rows: Block) -> float:
    model = fitted_model(estimator, free_cutpoints=True)
    table = ArrayRows(*rows, centre=np.zeros(model.n_features))
    likelihood = GeneralLikelihood(table, model, np.zeros(len(model.scale)), 0.0)
    return -likelihood.gradient(fitted_effects(estimator).flat())[0] * table.total
