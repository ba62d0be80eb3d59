"""The table of estimates."""

import numpy as np
from numpy.typing import ArrayLike

from ..._linear.sandwich import reweighted
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import MixedModel, n_random_parameters
from ..._utils.table import Table, fold
from ..._utils.types import Estimator
from .._fit.columns import effect_names
from .._fit.covariance import effect_errors, uncertainty, why_invalid
from .._fit.notes import common_note, footnotes, row_notes
from .._fit.pooling import Fit, Quantities, pool, pooling_notes, read_fits
from .._fit.record import column_effects, estimated_effects, has_log_odds, join, wholly_penalised
from .._fit.refit import maximum, null_maximum, ratio_test
from .._fit.significance import Hypothesis, Result, odds_columns, wald_columns, wald_test
from .random import against_no_groups, describe_groups, mixed_notes, spread_names, spread_rows

# A printed summary shows only the first and last six of a longer list of cutpoints, which would
# bury the coefficients. The ten cutpoints of a scale from 0 to 10 stay whole.
MAX_SHOWN_CUTPOINTS = 12


class Summary(Table):
    """The estimates of a linear ordinal model, and the statistics of its fit.

    A :class:`Table` made by :func:`summary`. Its rows are the cutpoints, the
    coefficients, the nominal effects and the scale effects, as in ``covariance_``. Its
    columns are ``kind``, ``estimate``, ``std_error``, ``z``, ``p``, ``lower``, ``upper``,
    ``note`` and, for the logit link, ``odds_ratio`` with its interval, ``odds_lower`` and
    ``odds_upper``. A mixed model's ends in rows of the kind "random" for each grouping: the
    standard deviations, such as ``sd(id)`` and ``sd(week | id)``, and then the correlations,
    such as ``cor(1, week | id)``, where 1 is the intercept. Pooled estimates also have their
    degrees of freedom, ``df``, and the fraction of missing information, ``fmi``.

    In print the cutpoints come last, and a long list of them is folded.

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
        weights and sampling weights leave no AIC or BIC, and pooled fits none of the three.
    mcfadden_r2, nagelkerke_r2 : float
        Pseudo R-squared, against the model without features; of pooled fits, their mean. NaN
        with an offset or random effects.
    lr_statistic, lr_df, lr_p : float
        The likelihood-ratio test against the model without features. Its p-value is NaN
        after a penalised fit, and where the Wald test takes its place.
    wald_statistic, wald_df, wald_p : float
        The Wald test of the same hypothesis, with ``covariance=``, such weights, an offset,
        random effects or pooled fits; else NaN.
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
    mcfadden_r2: float = np.nan
    nagelkerke_r2: float = np.nan
    lr_statistic: float
    lr_df: int
    lr_p: float
    wald_statistic: float
    wald_df: float
    wald_p: float
    random_statistic: float = np.nan
    random_p: float = np.nan
    converged: bool

    def _shown_rows(self) -> list[int | None]:
        is_cutpoint = self["kind"] == "cutpoint"
        cuts, rows = np.flatnonzero(is_cutpoint).tolist(), np.flatnonzero(~is_cutpoint).tolist()
        return [*fold(rows), *fold(cuts, MAX_SHOWN_CUTPOINTS)]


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
        The fits to :doc:`several imputations </missing>` are pooled.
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
    fits = read_fits(model, None, covariance)
    (model, _, covariance), fitted = fits[0], fits[0].fitted
    fitted.target.check_direction("The sign of each estimate")
    names, kinds = effect_names(model)
    pooled = pool(list(map(_estimates, fits)), fits[0].residual_df)
    invalid = any(why_invalid(fit.fitted, fit.covariance) for fit in fits)
    # Invalid errors are shown, but give no test or interval.
    tested = pooled._replace(errors=pooled.errors * np.nan) if invalid else pooled
    columns = {"kind": kinds, **wald_columns(tested, level), "std_error": pooled.errors}
    if fitted.link == "logit":
        columns |= odds_columns(columns, np.all([has_log_odds(fit.fitted) for fit in fits], axis=0))
    columns["note"] = pooled.notes

    title = f"Cumulative-link model: {fitted.link} link, {fitted.structure} cutpoints"
    result = Summary(title, names, columns)
    result.level = level
    measures = _describe_fit(result, [fit.fitted for fit in fits])
    tests = [_test_all_features(result, fits)]
    notes = [*pooling_notes(fits), *footnotes(model, covariance)]
    if isinstance(fitted, MixedModel):
        tests = _add_random_effects(result, fitted, fits) + (tests if result.lr_df > 0 else [])
        notes += mixed_notes(fitted)
    intervals = f"lower and upper bound a {100 * level:g}% confidence interval."
    result.notes = [measures, *tests, intervals, *notes]
    return result


def _estimates(fit: Fit) -> Quantities:
    """Return one fit's effects with their errors and degrees of freedom, and their notes."""
    fitted, common = fit.fitted, common_note(fit)
    errors, df, troubles = effect_errors(fitted, fit.covariance)
    notes, estimated = row_notes(fit.model, troubles), estimated_effects(fitted)
    notes[estimated] = [join(note, common) for note in notes[estimated]]
    return Quantities(fitted.effects().flat(), errors, df, notes)


def _add_random_effects(result: Summary, fitted: MixedModel, fits: list[Fit]) -> list[str]:
    """Add the rows and the test of the random effects, and return the lines on them."""
    nodes, slopes = fitted.n_quadrature, any(each.slopes for each in fitted.groupings)
    effects = "random intercepts" + " and slopes" * slopes
    method = "Laplace's approximation" if nodes == 1 else f"quadrature on {nodes} nodes"
    result.title += f", {effects} by {method}"
    for k, grouping in enumerate(fitted.groupings):
        names, rows = spread_names(fits[0].model, grouping), spread_rows(fits, k, result.level)
        result.index += names
        for column, values in result.columns.items():
            result.columns[column] = np.append(values, rows.get(column, [np.nan] * len(names)))
    test = against_no_groups(fitted) if len(fits) == 1 else Result()
    result.random_statistic, result.random_p = test.statistic, test.p
    lines = describe_groups(fits[0].model, fitted.groupings)
    if not np.isnan(test.p):
        p = f"= {test.p:.3g}" if test.df == 1 else f"<= {test.p or 1e-300:.3g}"
        lines.append(
            f"Against the model without {effects}: likelihood ratio {test.statistic:.2f}, "
            f"p {p}, allowing for the boundary at 0."
        )
    return lines


def _describe_fit(result: Summary, records: list[LinearOrdinalModel]) -> str:
    """Fill in the measures of the fit, and return their line."""
    fitted, result.converged = records[0], all(each.converged for each in records)
    result.n_samples = count = float(fitted.target.totals.sum())
    result.n_parameters = int(fitted.estimated.sum()) + n_random_parameters(fitted)
    reached = np.array([f.log_likelihood if wholly_penalised(f) else f.supremum for f in records])
    result.log_likelihood = float(reached[0]) if len(records) == 1 else np.nan
    deviance = np.nan if reweighted(fitted) else -2 * result.log_likelihood
    result.aic = deviance + 2 * result.n_parameters
    result.bic = deviance + np.log(count) * result.n_parameters
    # With random effects or an offset, only the rows could tell the fit without features.
    has_null = not n_random_parameters(fitted) and fitted.offset is None
    null = null_maximum(fitted).log_likelihood if has_null else np.nan
    result.lr_statistic = 2 * (result.log_likelihood - null)
    result.mcfadden_r2 = float(1 - reached.mean() / null)
    cox_snell = -np.expm1(2 * (null - reached) / count).mean()
    result.nagelkerke_r2 = float(cox_snell / -np.expm1(2 * null / count))
    measures = {
        "Log-likelihood: {:.2f}. ": result.log_likelihood,
        "AIC: {:.2f}. ": result.aic,
        "BIC: {:.2f}. ": result.bic,
        "R-squared: {:.3f} (McFadden), ": result.mcfadden_r2,
        "{:.3f} (Nagelkerke). ": result.nagelkerke_r2,
    }
    known = "".join(text.format(value) for text, value in measures.items() if not np.isnan(value))
    status = "Converged." if result.converged else "NOT CONVERGED."
    return f"Rows: {count:,.10g}. {known}{status}"


def _test_all_features(result: Summary, fits: list[Fit]) -> str:
    """Fill in the tests against the model without features, and return the valid one's line."""
    fitted, covariance, null = fits[0].fitted, fits[0].covariance, null_maximum(fits[0].fitted)
    result.lr_df = maximum(fitted).n_parameters - n_random_parameters(fitted) - null.n_parameters
    by_wald = covariance is not None or reweighted(fitted) or np.isnan(result.lr_statistic)
    ratio, wald = Result(result.lr_statistic, result.lr_df), Result()
    penalised = any(fit.fitted.alpha or wholly_penalised(fit.fitted) for fit in fits)
    if result.lr_df > 0 and result.converged and not penalised:
        if not by_wald:
            ratio = ratio._replace(p=ratio_test(null, maximum(fitted)).p)
        elif covariance is not None or all(fit.fitted.root is not None for fit in fits):
            wald = wald_test(list(map(_no_features, fits)), fits[0].residual_df)
    result.lr_p = ratio.p
    result.wald_statistic, result.wald_df, result.wald_p, *_ = wald

    name, test = ("Wald statistic", wald) if by_wald else ("likelihood ratio", ratio)
    p = "no valid p-value" if np.isnan(test.p) else f"p = {test.p:.3g}"
    found = f"{name} {test.statistic:.2f} on {test.df:g} df, {p}"
    if np.isnan(test.statistic):
        found = join("no valid Wald test", test.note)
    return f"Against the model without features: {found}."


def _no_features(fit: Fit) -> Hypothesis:
    fitted, effects = fit.fitted, fit.fitted.effects().flat()
    own = column_effects(fitted, np.arange(len(fitted.coef)), scale=True)
    return Hypothesis(np.eye(len(effects))[own], effects, uncertainty(fitted, fit.covariance))
