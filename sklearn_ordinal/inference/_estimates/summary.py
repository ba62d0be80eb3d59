"""The table of estimates."""

import numpy as np
from numpy.typing import ArrayLike

from ..._linear.sandwich import reweighted
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel, n_random_parameters
from ..._utils.table import Table
from ..._utils.types import Array, Estimator
from .._fit.columns import feature_names
from .._fit.covariance import effect_errors, uncertainty, why_invalid
from .._fit.notes import common_note, footnotes, row_notes
from .._fit.record import (
    column_effects,
    effect_names,
    estimated_effects,
    linear_ordinal,
    wholly_penalised,
)
from .._fit.refit import maximum, null_maximum, ratio_test
from .._fit.significance import Result, join, wald_columns, wald_test
from .random import (
    against_no_groups,
    describe_groups,
    grouping_names,
    mixed_notes,
    spread_names,
    spread_rows,
)


class Summary(Table):
    """The estimates of a linear ordinal model, and the statistics of its fit.

    A :class:`Table` made by :func:`summary`. Its rows are the cutpoints, the
    coefficients, the nominal effects and the scale effects, as in ``covariance_``. Its
    columns are ``kind``, ``estimate``, ``std_error``, ``z``, ``p``, ``lower``, ``upper``,
    ``note`` and, for the logit link, ``odds_ratio`` with its interval, ``odds_lower`` and
    ``odds_upper``. A mixed model's ends in rows of the kind "random" for each grouping: the
    standard deviations, such as ``sd(id)`` and ``sd(week | id)``, and then the correlations,
    such as ``cor(1, week | id)``, where 1 is the intercept.

    Attributes
    ----------
    level : float
        The confidence level of the intervals.
    n_samples : float
        The sum of the weights; for sampling weights, their effective sample size.
    n_parameters : int
        The number of estimated parameters.
    log_likelihood, aic, bic : float
        Measures of the fit. Under separation they are of the likelihood's supremum. Class
        weights and sampling weights leave no AIC or BIC.
    lr_statistic, lr_df, lr_p : float
        The likelihood-ratio test against the model without features. Its p-value is NaN
        after a penalised fit, and where the Wald test takes its place.
    wald_statistic, wald_df, wald_p : float
        The Wald test of the same hypothesis, with ``covariance=``, such weights, an offset or
        random effects; else NaN.
    random_statistic, random_p : float
        The likelihood-ratio test against the model without random effects; else NaN.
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
    wald_statistic: float
    wald_df: float
    wald_p: float
    random_statistic: float = np.nan
    random_p: float = np.nan
    converged: bool


def summary(
    model: Estimator, *, level: float = 0.95, covariance: ArrayLike | None = None
) -> Summary:
    """Return a model's estimates with their standard errors, tests and intervals.

    Intervals and p-values are Wald's; where one would not be
    valid it is NaN, and ``note`` gives the reason.

    Parameters
    ----------
    model : estimator
        A fitted linear or mixed ordinal model, or a Pipeline, search or wrapper of one.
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
    fitted.target.check_direction("The sign of each estimate")
    names, kinds = effect_names(fitted, feature_names(model))
    errors, df, troubles = effect_errors(fitted, covariance)
    usable = np.full_like(errors, np.nan) if why_invalid(fitted, covariance) else errors
    columns = {"kind": kinds, **wald_columns(fitted.effects().flat(), usable, level, df)}
    columns["std_error"] = errors
    notes, estimated = row_notes(model, troubles), estimated_effects(fitted)
    notes[estimated] = [join(note, common_note(fitted, covariance)) for note in notes[estimated]]
    if fitted.link == "logit":
        ratio, lower, upper = _odds_ratios(fitted, columns)
        columns |= {"odds_ratio": ratio, "note": notes, "odds_lower": lower, "odds_upper": upper}
    columns["note"] = notes

    title = f"Cumulative-link model: {fitted.link} link, {fitted.structure} cutpoints"
    result = Summary(title, names, columns)
    result.level = level
    result.notes = [
        _describe_fit(result, fitted),
        _test_all_features(result, fitted, covariance),
        f"lower and upper bound a {100 * level:g}% confidence interval.",
        *footnotes(model, covariance),
    ]
    if isinstance(fitted, MixedModel):
        _add_random_effects(result, model, fitted)
    return result


def _add_random_effects(result: Summary, model: Estimator, fitted: MixedModel) -> None:
    nodes, slopes = fitted.n_quadrature, any(each.slopes for each in fitted.groupings)
    effects = "random intercepts" + " and slopes" * slopes
    result.title += f", {effects} by " + (
        "Laplace's approximation" if nodes == 1 else f"quadrature on {nodes} nodes"
    )
    for grouping in fitted.groupings:
        names, rows = spread_names(model, grouping), spread_rows(fitted, grouping, result.level)
        result.index += names
        for column, values in result.columns.items():
            result.columns[column] = np.append(values, rows.get(column, [np.nan] * len(names)))
    test = against_no_groups(fitted)
    result.random_statistic, result.random_p = test.statistic, test.p
    lines = describe_groups(fitted, grouping_names(model, fitted.groupings))
    if not np.isnan(test.p):
        p = f"= {test.p:.3g}" if test.df == 1 else f"<= {test.p or 1e-300:.3g}"
        lines.append(
            f"Against the model without {effects}: likelihood ratio {test.statistic:.2f}, "
            f"p {p}, allowing for the boundary at 0."
        )
    fit, features, *others = result.notes
    result.notes = [fit, *lines, *[features] * (result.lr_df > 0), *others, *mixed_notes(fitted)]


def _odds_ratios(fitted: LinearOrdinalModel, columns: dict[str, Array]) -> Array:
    """Return the odds ratios, and the two ends of their intervals."""
    # With a scale other than 1, a coefficient is no log odds ratio.
    known = np.isin(columns["kind"], ["coefficient", "nominal"]) & (not len(fitted.effects().scale))
    known &= estimated_effects(fitted)
    if fitted.diverging is not None:
        known &= ~fitted.diverging.any(axis=1)
    with np.errstate(over="ignore"):
        ratios = np.exp([columns[name] for name in ("estimate", "lower", "upper")])
    return np.where(known, ratios, np.nan)


def _describe_fit(result: Summary, fitted: LinearOrdinalModel) -> str:
    """Fill in the measures of the fit, and return their line."""
    result.converged = fitted.converged
    result.n_samples = float(fitted.target.totals.sum())
    result.n_parameters = int(fitted.estimated.sum()) + n_random_parameters(fitted)
    result.log_likelihood = fitted.log_likelihood if wholly_penalised(fitted) else fitted.supremum
    deviance = np.nan if reweighted(fitted) else -2 * result.log_likelihood
    result.aic = deviance + 2 * result.n_parameters
    result.bic = deviance + np.log(result.n_samples) * result.n_parameters
    criteria = "" if np.isnan(deviance) else f"AIC: {result.aic:.2f}. BIC: {result.bic:.2f}. "
    return (
        f"Rows: {result.n_samples:,.10g}. Log-likelihood: {result.log_likelihood:.2f}. {criteria}"
        + ("Converged." if result.converged else "NOT CONVERGED.")
    )


def _test_all_features(
    result: Summary, fitted: LinearOrdinalModel, covariance: ArrayLike | None
) -> str:
    """Fill in the tests against the model without features, and return the valid one's line."""
    null = null_maximum(fitted)
    # With random effects or an offset, only the rows could give the likelihood without features.
    n_random = n_random_parameters(fitted)
    unknown = n_random > 0 or fitted.offset is not None
    result.lr_statistic = np.nan if unknown else 2 * (result.log_likelihood - null.log_likelihood)
    result.lr_df = maximum(fitted).n_parameters - n_random - null.n_parameters
    by_wald = covariance is not None or reweighted(fitted) or unknown
    ratio, wald = Result(result.lr_statistic, result.lr_df), Result()
    if result.lr_df > 0 and fitted.converged and not (fitted.alpha or wholly_penalised(fitted)):
        if not by_wald:
            ratio = ratio._replace(p=ratio_test(null, maximum(fitted)).p)
        elif covariance is not None or fitted.root is not None:
            own = column_effects(fitted, np.arange(len(fitted.coef)), scale=True)
            effects = fitted.effects().flat()
            wald = wald_test(np.eye(len(effects))[own], effects, uncertainty(fitted, covariance))
    result.lr_p = ratio.p
    result.wald_statistic, result.wald_df, result.wald_p, _ = wald

    name, test = ("Wald statistic", wald) if by_wald else ("likelihood ratio", ratio)
    p = "no valid p-value" if np.isnan(test.p) else f"p = {test.p:.3g}"
    found = f"{name} {test.statistic:.2f} on {test.df:g} df, {p}"
    if np.isnan(test.statistic):
        found = join("no valid Wald test", test.note)
    return f"Against the model without features: {found}."
