"""What random effects add to a summary and to a likelihood-ratio test."""

from itertools import combinations
from typing import cast

import numpy as np
from scipy import stats

from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import Grouping, MixedModel, fitted_groupings, n_random_parameters, spreads
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator
from .._fit.columns import feature_names, input_columns
from .._fit.covariance import ON_BOUND
from .._fit.pooling import Fit, Quantities, pool
from .._fit.record import join, linear_ordinal
from .._fit.refit import Maximum, maximum, ratio_test
from .._fit.significance import Result, critical_value

# From G groups, a standard deviation has a relative error of at least 1 / sqrt(2 (G - 1)), and
# maximum likelihood understates the variance by about 1 / G. At 4 groups that is 41% and 25%.
FEW_GROUPS = 5
# Where the error of Laplace's approximation cannot be measured, the summary warns of it if the
# median group has fewer rows than this for each of its effects. A rule of thumb.
FEW_ROWS = 5
# The summary reports the approximation's error from this many standard errors on. Such a bias
# lowers the coverage of a 95% interval to 94.5%.
NOTABLE_ERROR = 0.2


def _grouping_name(model: Estimator, grouping: Grouping) -> str:
    """Name a grouping as R does, such as ``school:room``."""
    inputs = input_columns(model)
    return ":".join(inputs[j].name for j in grouping.columns)


def spread_names(model: Estimator, grouping: Grouping) -> list[str]:
    """Name a grouping's `spreads`: ``sd(id)``, ``sd(week | id)``, ``cor(1, week | id)``."""
    name, columns = _grouping_name(model, grouping), feature_names(model)
    slopes = [columns[j] for j in grouping.slopes]
    pairs = [f"cor({one}, {other} | {name})" for one, other in combinations(["1", *slopes], 2)]
    return [f"sd({name})", *(f"sd({slope} | {name})" for slope in slopes), *pairs]


def spread_rows(fits: list[Fit], k: int, level: float) -> dict[str, Array]:
    """Return the summary's columns for the standard deviations and correlations of grouping k.

    The intervals are Wald's, for the logarithm and for Fisher's z. There is no test, as a
    standard deviation of 0 lies on the boundary.
    """
    parts = []
    for fit in fits:
        grouping = cast(MixedModel, fit.fitted).groupings[k]
        values, errors = spreads(grouping.factor, grouping.root_changes)
        errors[0], count = grouping.sd_error, len(values)
        parts.append(Quantities(values, errors, np.full(count, np.inf), np.full(count, "")))
    values, errors, df, *_ = pooled = pool(parts, fits[0].residual_df)
    is_sd = np.arange(len(values)) < len(grouping.factor)
    converged = all(fit.fitted.converged for fit in fits)
    # One over the derivative of the logarithm, or of Fisher's z. It is 0 on the boundary.
    room = np.where(is_sd, values, 1 - values**2)
    with np.errstate(all="ignore"):
        margins = np.outer([-1, 1], critical_value(level, df) * errors / room)
        # If the error exceeds the estimate, the likelihood is far from quadratic in the logarithm.
        margins[:, is_sd & ~(errors < room)] = np.nan
        ends = np.where(is_sd, values * np.exp(margins), np.tanh(np.arctanh(values) + margins))
    near = np.where(is_sd, "near 0", "barely known")
    places = np.where(room > 0, near, np.where(np.isnan(values), "undefined", ON_BOUND))
    advice = np.where(is_sd, ": see profile_intervals", "")
    few = "few groups: likely too small" if len(grouping.keys) < FEW_GROUPS else ""
    failure = "left out" if grouping.left_out else "" if converged else "not converged"
    notes = [
        failure or join("" if errors[j] < room[j] else places[j] + advice[j], few if sd else "")
        for j, sd in enumerate(is_sd)
    ]
    return {
        "kind": np.full(len(values), "random"),
        "estimate": values,
        "std_error": errors,
        "lower": ends[0],
        "upper": ends[1],
        "note": np.array(notes, dtype=object),
        **pooled.columns,
    }


def describe_groups(model: Estimator, groupings: list[Grouping]) -> list[str]:
    """Return the summary's lines on a model's groupings."""
    lines, encoding = [], linear_ordinal(model).encoding
    names = [_grouping_name(model, grouping) for grouping in groupings]
    for k, (name, grouping) in enumerate(zip(names, groupings, strict=True)):
        if grouping.left_out:
            lines.append(f"{name} was left out: {grouping.left_out}.")
            continue
        others = [j for j, other in enumerate(groupings) if j != k and not other.left_out]
        nests = [names[j] for j in others if j in grouping.within]
        earlier = [j for j in others if j < k and j not in grouping.within]
        crosses = [names[j] for j in earlier if k not in groupings[j].within]
        least, most = (f"{size:,.6g}" for size in (grouping.sizes.min(), grouping.sizes.max()))
        parts = (
            f"{name}: {len(grouping.keys):,} groups of {least} "
            + ("rows" if least == most else f"to {most} rows"),
            f"nested in {' and '.join(nests)}" * bool(nests),
            f"crossed with {' and '.join(crosses)} (if labels only repeat, nest them by a tuple)"
            * bool(crosses),
            f"missing in {grouping.n_missing:,.10g} rows, each taken for a group of its own"
            * bool(grouping.n_missing),
        )
        lines.append(join(*parts) + ".")
        alone = [each.columns[0] for each in groupings if len(each.columns) == 1]
        bare = [j for j in grouping.columns if encoding.kinds[j] == "group" and j not in alone]
        if bare:
            named = listing([encoding.name(j) for j in bare])
            lines.append(f"In {name}, {named} only name the groups: they have no coefficients.")
        if grouping.slopes and grouping.singular:
            lines.append(
                f"The covariance of {name}'s effects is on its boundary (singular): a variance is "
                "0, or some effects determine another. The rows support fewer random_slopes."
            )
    return lines


def mixed_notes(fitted: MixedModel) -> list[str]:
    """Return the caveats of a summary with random effects."""
    groupings, notes = fitted_groupings(fitted), []
    if groupings and len(fitted.coef):
        notes.append("Coefficients and odds ratios compare rows whose groups have equal effects.")
    if fitted.approximation_error > NOTABLE_ERROR:
        notes.append(fitted.describe_approximation())
    few = any(np.median(each.sizes) < FEW_ROWS * len(each.factor) for each in groupings)
    if few and fitted.converged and np.isnan(fitted.approximation_error):
        notes.append(
            "Where groups have so few rows, Laplace's approximation tends to understate the "
            "standard deviations and the coefficients."
        )
    return notes


def against_no_groups(fitted: MixedModel) -> Result:
    """Test that all standard deviations are zero."""
    large, count = maximum(fitted), n_random_parameters(fitted)
    if fitted.alpha or not (fitted.converged and count):
        return Result()
    small = Maximum(fitted.supremum_without_groups, large.n_parameters - count, fitted.separated)
    return at_boundary(ratio_test(small, large), count_variances(fitted))


def count_variances(fitted: LinearOrdinalModel) -> int:
    return sum(len(each.factor) for each in fitted_groupings(fitted))


def at_boundary(result: Result, n_variances: int) -> Result:
    """Correct a likelihood-ratio test whose smaller model holds some variances at zero.

    With one, the statistic follows an equal mixture of chi-squared distributions on df - 1
    and df degrees of freedom (Self and Liang, 1987), also if its covariances go with it. With
    more, the mixture (chi-bar-squared) also has parts on fewer degrees. Its even and its odd
    degrees still weigh a half each, so the same p is an upper bound.
    """
    statistic, df, p, note, _ = result
    if not n_variances or np.isnan(p):
        return result
    # On 0 degrees of freedom the statistic is 0, which a fit reaches up to its tolerance.
    fewer = stats.chi2.sf(statistic, df - 1) if df > 1 else float(statistic < 1e-5)
    how = "a variance of 0 is on the boundary: p is from a mixture of chi-squared"
    if n_variances > 1:
        how = "variances of 0 are on the boundary: p is an upper bound"
    return Result(statistic, df, float(p + fewer) / 2, join(note, how))
