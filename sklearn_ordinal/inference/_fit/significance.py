"""Wald and chi-squared tests. One that cannot be made has NaN, and gives its reason."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from ..._utils.checks import check_number
from ..._utils.table import Table
from ..._utils.types import Array
from .covariance import Uncertainty
from .pooling import Quantities, pooled_df
from .record import join


class Result(NamedTuple):
    """One test; or, with the defaults, the reason for having none."""

    statistic: float = np.nan
    df: float = np.nan
    p: float = np.nan
    note: str = ""
    fmi: float = np.nan


def chi_squared(statistic: float, df: float, note: str = "") -> Result:
    return Result(max(statistic, 0.0), df, float(stats.chi2.sf(statistic, df)), note)


def results_table(
    title: str, names: list[str], results: list[Result], *notes: str, pooled: bool = False
) -> Table:
    columns = {
        name: np.array([result[j] for result in results], dtype=str if name == "note" else float)
        for j, name in enumerate(Result._fields)
        if pooled or name != "fmi"
    }
    return Table(title, names, columns, notes)


def critical_value(level: float, df: Array | float = np.inf) -> Array:
    """Return the critical value of a two-sided interval, from the t or normal distribution."""
    check_number("level", level, 0, 1, closed="neither")
    return stats.t.ppf((1 + level) / 2, df)


def wald_columns(quantities: Quantities, level: float) -> dict[str, Array]:
    """Return a table's columns of estimates, with their Wald tests and intervals."""
    estimates, errors, df, *_ = quantities
    margin = critical_value(level, df) * errors
    z = estimates / np.where(errors > 0, errors, np.nan)
    return {
        "estimate": estimates,
        "std_error": errors,
        "z": z,
        "p": 2 * stats.t.sf(np.abs(z), df),
        "lower": estimates - margin,
        "upper": estimates + margin,
        **quantities.columns,
    }


def odds_columns(columns: dict[str, Array], known: Array | bool) -> dict[str, Array]:
    """Return odds ratios and their intervals, where a table's estimates are their logarithms."""
    names = {"estimate": "odds_ratio", "lower": "odds_lower", "upper": "odds_upper"}
    with np.errstate(over="ignore"):
        return {new: np.where(known, np.exp(columns[old]), np.nan) for old, new in names.items()}


def quadratic_form(values: Array, covariance: Array) -> float:
    """Return ``values' covariance^-1 values``, whatever the units; NaN if it is singular."""
    errors = np.sqrt(np.maximum(np.diag(covariance), 0))
    if not (errors > 0).all():
        return np.nan
    spectrum, axes = linalg.eigh(covariance / np.outer(errors, errors))
    if spectrum[0] < 1e-13 * spectrum[-1]:  # rounding would leave under three digits
        return np.nan
    return float(((values / errors @ axes) ** 2 / spectrum).sum())


class Hypothesis(NamedTuple):
    """That q independent contrasts (q, P) of one fit's effects are all zero."""

    contrasts: Array
    effects: Array
    uncertainty: Uncertainty


def wald_test(fits: Sequence[Hypothesis], complete_df: float) -> Result:
    """Test a hypothesis in one fit, or in the pool of several, whose rows leave ``complete_df``.

    With a covariance from clusters the statistic is Hotelling's T squared. The pooled one is q
    times the D1 of Li, Raghunathan and Rubin (1991).
    """
    if reason := join(*(each for rows, _, found in fits for each in found.troubles(rows))):
        return Result(note=reason)
    if len({len(fit.contrasts) for fit in fits}) > 1:
        return Result(note="aliased in some of the imputations")
    q, df = len(fits[0].contrasts), np.mean([found.degrees(rows) for rows, _, found in fits])
    if df - q + 1 < 1:
        return Result(note=f"too few clusters to test {q} coefficients together")
    values = np.array([rows @ effects for rows, effects, _ in fits])
    within = np.mean([rows @ np.nan_to_num(found.matrix) @ rows.T for rows, _, found in fits], 0)
    statistic = quadratic_form(values.mean(axis=0), within)
    if np.isnan(statistic):
        return Result(note="the covariance is singular")
    hotelling, df, fmi = 1 if np.isinf(df) else (df - q + 1) / df, df - q + 1, np.nan
    if (m := len(fits)) > 1:
        # The mean relative increase in variance that the missing values cause.
        spread = sum(quadratic_form(each, within) for each in values - values.mean(axis=0))
        increase = (1 + 1 / m) * spread / ((m - 1) * q)
        statistic, share = statistic / (1 + increase), increase / (1 + increase)
        # B's q variances each have m - 1 degrees of freedom.
        df, fmi = pooled_df(share, 1 + q * (m - 1), min(df, complete_df))
    if np.isinf(df):
        return chi_squared(statistic, q)
    return Result(statistic, q, stats.f.sf(statistic * hotelling / q, q, df), fmi=fmi)
