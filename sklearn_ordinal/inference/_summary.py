"""The table of estimates."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats

from .._data.rows import ArrayRows
from .._linear.fit_cumulative import fit_cumulative
from .._linear.separation import RESCUE_ALPHA
from .._models.linear import LinearOrdinalModel
from .._optimize.objective import Controls
from .._utils.checks import check_number
from .._utils.table import Table
from .._utils.types import Array
from ._covariance import standard_errors, why_no_covariance
from ._fitted import (
    estimated_effects,
    feature_names,
    linear_ordinal,
)


class Summary(Table):
    """The estimates of a linear ordinal model, and the statistics of its fit.

    A :class:`Table` made by :func:`summary`. Its rows are the cutpoints, the
    coefficients, the nominal effects and the scale effects, as in ``covariance_``. Its
    columns are ``kind``, ``estimate``, ``std_error``, ``z``, ``p``, ``lower``,
    ``upper``, ``note`` and, for the logit link, ``odds_ratio``.

    Attributes
    ----------
    level : float
        The confidence level of ``lower`` and ``upper``.
    n_samples : float
        The sum of the weights.
    n_parameters : int
        The number of estimated parameters.
    log_likelihood, aic, bic : float
        Measures of the fit.
    lr_statistic, lr_df, lr_p : float
        The likelihood-ratio test against the model without features. Its p-value is
        NaN after a penalised fit.
    converged : bool
        Whether the solver met its tolerance.

    Examples
    --------
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 0, 2, 1, 2]
    >>> result = LinearOrdinalLogitClassifier().fit(X, y).summary()
    >>> result.index, result.n_parameters
    (['0|1', '1|2', 'x0'], 3)
    """

    level: float
    n_samples: float
    n_parameters: int
    log_likelihood: float
    aic: float
    bic: float
    lr_statistic: float
    lr_df: int
    lr_p: float
    converged: bool


def critical_value(level: float) -> float:
    """Return the standard errors that a confidence interval reaches on each side."""
    check_number("level", level, 0, 1, closed="neither")
    return float(stats.norm.ppf((1 + level) / 2))


def wald_columns(estimates: Array, errors: Array, level: float) -> dict[str, Array]:
    """Return the columns that follow from estimates and their standard errors."""
    margin = critical_value(level) * errors
    z = estimates / np.where(errors > 0, errors, np.nan)
    return {
        "estimate": estimates,
        "std_error": errors,
        "z": z,
        "p": 2 * stats.norm.sf(np.abs(z)),
        "lower": estimates - margin,
        "upper": estimates + margin,
    }


def summary(model: Any, *, level: float = 0.95, covariance: Any = None) -> Summary:
    """Return a model's estimates with their standard errors, tests and intervals.

    Weights count as frequencies. Intervals and p-values are Wald's.

    Parameters
    ----------
    model : estimator
        A fitted linear ordinal model, or a Pipeline or search that ends in one.
    level : float in (0, 1), default=0.95
        The confidence level.
    covariance : array-like, default=None
        Replaces the model's ``covariance_``; see :func:`robust_covariance`.

    Returns
    -------
    Summary
        A table that prints, renders in a notebook, and has ``to_frame()``.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_ordinal import LinearOrdinalLogitClassifier
    >>> from sklearn_ordinal.inference import summary
    >>> X, y = pd.DataFrame({"dose": range(6)}), [0, 1, 0, 2, 1, 2]
    >>> model = make_pipeline(StandardScaler(), LinearOrdinalLogitClassifier())
    >>> summary(model.fit(X, y)).index
    ['0|1', '1|2', 'dose']
    """
    fitted = linear_ordinal(model)
    names, kinds = _terms(fitted, feature_names(model))
    estimates = fitted.effects().flat()
    columns = {
        "kind": kinds,
        **wald_columns(estimates, standard_errors(fitted, covariance), level),
    }
    if fitted.link == "logit":
        # With scale effects, the odds ratio of a coefficient differs by row.
        constant = np.isin(kinds, ["coefficient", "nominal"]) & (not len(fitted.scale_coef))
        with np.errstate(over="ignore"):
            ratios = np.exp(estimates)
        columns["odds_ratio"] = np.where(constant & estimated_effects(fitted), ratios, np.nan)
    columns["note"] = _row_notes(fitted)

    structure = fitted.structure
    title = f"Cumulative-link model: {fitted.link} link, {structure} cutpoints"
    result = Summary(title, names, columns)
    result.level, result.converged = level, fitted.converged
    result.n_samples = float(fitted.target.totals.sum())
    result.n_parameters = n_parameters(fitted)
    result.log_likelihood = fitted.log_likelihood
    result.aic = 2 * result.n_parameters - 2 * result.log_likelihood
    result.bic = np.log(result.n_samples) * result.n_parameters - 2 * result.log_likelihood
    result.lr_statistic = 2 * (result.log_likelihood - _null_log_likelihood(fitted))
    result.lr_df = result.n_parameters - fitted.form().structure.size
    testable = result.lr_df > 0 and not fitted.penalised
    result.lr_p = float(stats.chi2.sf(result.lr_statistic, result.lr_df)) if testable else np.nan
    result.notes = _fit_notes(result) + _error_notes(fitted, covariance)
    return result


def n_parameters(fitted: LinearOrdinalModel) -> int:
    """Count the parameters that the fit estimated."""
    return int(fitted.estimated.sum())


def _terms(fitted: LinearOrdinalModel, features: list[str]) -> tuple[list[str], Array]:
    levels = fitted.target.levels[fitted.target.modelled].tolist()
    cuts = [f"{low}|{high}" for low, high in pairwise(levels)]
    groups = {
        "cutpoint": cuts,
        "coefficient": features,
        "nominal": [f"{features[j]} at {cut}" for j in fitted.nominal_features for cut in cuts],
        "scale": [f"scale: {features[j]}" for j in fitted.scale_features],
    }
    names = [name for group in groups.values() for name in group]
    return names, np.repeat(list(groups), [len(group) for group in groups.values()])


def _row_notes(fitted: LinearOrdinalModel) -> Array:
    model = fitted.form(free_cutpoints=True)
    aliased = fitted.aliased
    lasso = fitted.alpha * fitted.l1_ratio > 0
    is_aliased = model.for_columns(aliased, aliased[model.nominal], aliased[model.scale])
    notes = np.where(is_aliased | (not lasso), "aliased", "shrunk to 0").astype(object)
    notes[estimated_effects(fitted)] = ""
    notes[model.structure.size + model.nominal] = "see nominal"
    return notes


def _null_log_likelihood(fitted: LinearOrdinalModel) -> float:
    totals, model = fitted.target.totals, fitted.form()
    if model.structure.flexible:
        return float(totals @ np.log(totals / totals.sum()))
    levels = np.flatnonzero(totals)
    rows = ArrayRows(np.zeros((len(levels), 0)), levels, totals[levels])
    null = model._replace(n_features=0, nominal=levels[:0], scale=levels[:0])
    with np.errstate(all="ignore"):
        fit = fit_cumulative(
            rows,
            null,
            totals,
            alpha=0,
            l1_ratio=0,
            wide=False,
            controls=Controls(1e-7, 200),
        )
    return float(-fit.solution.loss * rows.total)


def _fit_notes(result: Summary) -> list[str]:
    p = "no valid p-value" if np.isnan(result.lr_p) else f"p = {result.lr_p:.3g}"
    return [
        f"Rows: {result.n_samples:,.10g}. Log-likelihood: {result.log_likelihood:.2f}. "
        f"AIC: {result.aic:.2f}. BIC: {result.bic:.2f}. "
        + ("Converged." if result.converged else "NOT CONVERGED."),
        f"Against the model without features: likelihood ratio {result.lr_statistic:.2f} "
        f"on {result.lr_df} df, {p}.",
        f"lower and upper bound a {100 * result.level:g}% confidence interval.",
    ]


def _error_notes(fitted: LinearOrdinalModel, covariance: Any) -> list[str]:
    notes = []
    if covariance is not None:
        notes.append("Standard errors come from the covariance that was passed.")
    elif reason := why_no_covariance(fitted):
        notes.append(reason)
    if fitted.separated:
        notes.append(
            f"The labels are separated, so a ridge penalty of {RESCUE_ALPHA:g} was added: "
            "the separating columns' estimates reflect that choice, not the data."
        )
    if fitted.penalised:
        notes.append(
            "Penalised fit: estimates are biased toward 0. Errors come from the penalised "
            "curvature, as a posterior's would, and ignore any selection by the lasso. "
            "Intervals, p-values, AIC and BIC lack their usual meaning."
        )
    if fitted.target.factors is not None:
        notes.append(
            "Class weights were counted as frequencies, so the errors describe a "
            "table that was never observed."
        )
    if fitted.structure == "fixed":
        notes.append(
            f"The cutpoints shown are the fixed ones less the intercept, "
            f"{fitted.intercept:.4g}, whose error they share."
        )
    return notes
