"""What random intercepts add to a summary and to a likelihood-ratio test."""

from typing import Any

import numpy as np
from scipy import stats

from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import Grouping, MixedModel, fitted_groupings
from ..._utils.types import Array
from .._fit.columns import input_columns
from .._fit.refit import Maximum, maximum, ratio_test
from .._fit.significance import Result, critical_value, join

# With fewer groups than this, a standard deviation is barely known.
FEW_GROUPS = 5
# With fewer rows in a group than this, Laplace's approximation is poor.
FEW_ROWS = 5
# In standard errors: an error of the approximation that a reader should know of.
NOTABLE_ERROR = 0.2


def grouping_names(model: Any, groupings: list[Grouping]) -> list[str]:
    """Name groupings of a model as R does, such as ``school:room``."""
    inputs = input_columns(model)
    return [":".join(inputs[j].name for j in each.columns) for each in groupings]


def sd_rows(fitted: MixedModel, level: float) -> dict[str, Array]:
    """Return the summary's columns for the standard deviations.

    The intervals are Wald's for the logarithm. There is no z, as 0 lies on the boundary.
    """
    errors = np.array([grouping.sd_error for grouping in fitted.groupings])
    with np.errstate(all="ignore"):
        factors = np.exp(critical_value(level) * errors / fitted.sd)
    # Around so vague an estimate, the logarithm's likelihood is nowhere near quadratic.
    factors[~(errors < fitted.sd)] = np.nan
    return {
        "kind": np.full(len(errors), "random"),
        "estimate": fitted.sd,
        "std_error": errors,
        "lower": fitted.sd / factors,
        "upper": fitted.sd * factors,
        "note": np.array([_sd_note(fitted, each) for each in fitted.groupings], dtype=object),
    }


def _sd_note(fitted: MixedModel, grouping: Grouping) -> str:
    if grouping.left_out:
        return "left out"
    if not fitted.converged:
        return "not converged"
    place = "near 0" if grouping.sd else "on its bound"
    return join(
        "" if grouping.sd_error < grouping.sd else f"{place}: see profile_intervals",
        "few groups: likely too small" if len(grouping.keys) < FEW_GROUPS else "",
    )


def describe_groups(fitted: MixedModel, names: list[str]) -> list[str]:
    """Return the summary's lines on the groupings, which have these names."""
    lines = []
    for k, (name, grouping) in enumerate(zip(names, fitted.groupings, strict=True)):
        if grouping.left_out:
            lines.append(f"{name} was left out: {grouping.left_out}.")
            continue
        others = [j for j, other in enumerate(fitted.groupings) if j != k and not other.left_out]
        nests = [names[j] for j in others if j in grouping.within]
        crosses = [
            names[j]
            for j in others
            if j < k and j not in grouping.within and k not in fitted.groupings[j].within
        ]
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
    return lines


def mixed_notes(fitted: MixedModel) -> list[str]:
    """Return the caveats of a summary with random intercepts."""
    groupings, notes = fitted_groupings(fitted), []
    if groupings and len(fitted.coef):
        notes.append("Coefficients and odds ratios compare rows whose groups have equal effects.")
    if fitted.approximation_error > NOTABLE_ERROR:
        notes.append(fitted.describe_approximation())
    if len(groupings) > 1 and any(np.median(each.sizes) < FEW_ROWS for each in groupings):
        notes.append(
            "Where groups have so few rows, Laplace's approximation tends to understate the "
            "standard deviations and the coefficients."
        )
    return notes


def against_no_groups(fitted: MixedModel) -> Result:
    """Test that all standard deviations are zero."""
    large, n_sd = maximum(fitted), len(fitted_groupings(fitted))
    if fitted.alpha or not (fitted.converged and n_sd):
        return Result()
    small = Maximum(fitted.supremum_without_groups, large.n_parameters - n_sd, fitted.separated)
    return at_boundary(ratio_test(small, large), n_sd)


def at_boundary(result: Result, n_variances: int) -> Result:
    """Correct a likelihood-ratio test whose smaller model holds some variances at zero.

    With one, the statistic follows an equal mixture of chi-squared distributions on df - 1
    and df degrees of freedom (Self and Liang, 1987). With more, the mixture also has fewer
    degrees; those of either parity still weigh a half, so the same p is an upper bound.
    """
    statistic, df, p, note = result
    if not n_variances or np.isnan(p):
        return result
    # On 0 degrees of freedom the statistic is 0, which a fit reaches up to its tolerance.
    fewer = stats.chi2.sf(statistic, df - 1) if df > 1 else float(statistic < 1e-5)
    how = "a variance of 0 is on the boundary: p is from a mixture of chi-squared"
    if n_variances > 1:
        how = "variances of 0 are on the boundary: p is an upper bound"
    return Result(statistic, df, float(p + fewer) / 2, join(note, how))


def why_groups_not_nested(small: LinearOrdinalModel, large: LinearOrdinalModel) -> str:
    """Give the reason if the larger model's random intercepts do not contain the smaller's."""
    unmatched = [_signature(large, each) for each in fitted_groupings(large)]
    for grouping in fitted_groupings(small):
        names, sizes = _signature(small, grouping)
        same = [
            other
            for other in unmatched
            if other[1] == sizes and (other[0] == names or not (names and other[0]))
        ]
        if not same:
            return f"the second lacks the grouping {grouping.name(small.encoding)!r}"
        unmatched.remove(same[0])
    nodes = [each.n_quadrature for each in (small, large) if isinstance(each, MixedModel)]
    if fitted_groupings(small) and nodes[0] != nodes[1]:
        return f"their n_quadrature differ, {nodes[0]} and {nodes[1]}"
    return ""


def _signature(fitted: LinearOrdinalModel, grouping: Grouping) -> tuple[set[str], list[float]]:
    """Return what identifies a grouping across models: its columns' names, and its sizes."""
    names = fitted.encoding.names
    # Without the prefix that a ColumnTransformer adds.
    own = {names[j].rpartition("__")[2] for j in grouping.columns} if names else set()
    return own, np.sort(grouping.sizes).astype(np.float32).tolist()
