"""The covariance of a fitted model's effects, from the factors that it stores."""

from typing import Any

import numpy as np

from .._models.linear import LinearOrdinalModel
from .._optimize.hessian import band_inverse, band_inverse_diagonal
from .._utils.checks import check_size
from .._utils.types import Array
from ._fitted import estimated_effects


def why_no_covariance(fitted: LinearOrdinalModel) -> str | None:
    """Give the reason if there are no standard errors."""
    if fitted.root is not None:
        return None
    if fitted.solver == "lbfgs":
        return "L-BFGS gives no standard errors. Fit with solver='newton'."
    if not fitted.converged:
        return "The fit did not converge, so it has no standard errors. Raise max_iter."
    return "The Hessian is singular, so there are no standard errors. Drop collinear columns."


def raw_covariance(fitted: LinearOrdinalModel) -> Array:
    """Return the covariance of the effects, with zeros for those held at zero."""
    if reason := why_no_covariance(fitted):
        raise NoCovarianceError(reason)
    root, band = fitted.root, fitted.band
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


def masked(fitted: LinearOrdinalModel, matrix: Array) -> Array:
    """Put NaN where a covariance would give an error to what has none."""
    known = estimated_effects(fitted)
    return np.where(np.outer(known, known), matrix, np.nan)


def covariance(fitted: LinearOrdinalModel) -> Array:
    """Return the covariance as users see it."""
    return masked(fitted, raw_covariance(fitted))


def chosen_covariance(fitted: LinearOrdinalModel, given: Any) -> Array:
    """Return the user's covariance or the model's own, ready for the delta method."""
    if given is None:
        return raw_covariance(fitted)
    size = fitted.form(free_cutpoints=True).size
    if np.shape(given) != (size, size):
        raise ValueError(
            f"covariance must have the shape of covariance_, {(size, size)}; got {np.shape(given)}."
        )
    known = estimated_effects(fitted)
    return np.where(np.outer(known, known), given, 0.0)


def standard_errors(fitted: LinearOrdinalModel, given: Any) -> Array:
    """Return each effect's standard error, without building the model's covariance."""
    known = estimated_effects(fitted)
    root, band = fitted.root, fitted.band
    if given is not None:
        variances = np.diag(chosen_covariance(fitted, given))
    elif root is None:
        variances = np.full(len(known), np.nan)
    else:
        variances = (root**2).sum(axis=1)
        if band is not None:
            variances[: band.shape[1]] += band_inverse_diagonal(band)
    return np.where(known, np.sqrt(variances), np.nan)
