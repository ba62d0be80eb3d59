"""Wald and chi-squared tests. One that cannot be made has NaN, and gives its reason."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from ..._utils.checks import check_number
from ..._utils.table import Table
from ..._utils.types import Array
from .covariance import Uncertainty


class Result(NamedTuple):
    """One test; or, with the defaults, the reason for having none."""

    statistic: float = np.nan
    df: float = np.nan
    p: float = np.nan
    note: str = ""


def chi_squared(statistic: float, df: float, note: str = "") -> Result:
    return Result(max(statistic, 0.0), df, float(stats.chi2.sf(statistic, df)), note)


def results_table(title: str, names: list[str], results: list[Result], *notes: str) -> Table:
    columns = {
        name: np.array([result[j] for result in results], dtype=str if name == "note" else float)
        for j, name in enumerate(Result._fields)
    }
    return Table(title, names, columns, notes)


def join(*notes: str) -> str:
    """Put the notes of one row together."""
    return "; ".join(dict.fromkeys(filter(None, notes)))


def critical_value(level: float, df: Array | float = np.inf) -> Array:
    """Return the standard errors that a confidence interval reaches on each side."""
    check_number("level", level, 0, 1, closed="neither")
    return stats.t.ppf((1 + level) / 2, df)


def wald_columns(
    estimates: Array, errors: Array, level: float, df: Array | float = np.inf
) -> dict[str, Array]:
    """Return the columns that follow from estimates and their standard errors."""
    margin = critical_value(level, df) * errors
    z = estimates / np.where(errors > 0, errors, np.nan)
    return {
        "estimate": estimates,
        "std_error": errors,
        "z": z,
        "p": 2 * stats.t.sf(np.abs(z), df),
        "lower": estimates - margin,
        "upper": estimates + margin,
    }


def quadratic_form(values: Array, covariance: Array) -> float:
    """Return ``values' covariance^-1 values``, whatever the units; NaN if it is singular."""
    errors = np.sqrt(np.maximum(np.diag(covariance), 0))
    if not (errors > 0).all():
        return np.nan
    spectrum, axes = linalg.eigh(covariance / np.outer(errors, errors))
    if spectrum[0] < 1e-13 * spectrum[-1]:
        return np.nan
    return float(((values / errors @ axes) ** 2 / spectrum).sum())


def wald_test(contrasts: Array, effects: Array, uncertainty: Uncertainty) -> Result:
    """Test that q independent contrasts (q, P) of the effects are all zero.

    With a covariance from clusters the statistic is Hotelling's T squared.
    """
    if reason := join(*uncertainty.troubles(contrasts)):
        return Result(note=reason)
    q, df = len(contrasts), uncertainty.degrees(contrasts).mean()
    if df - q + 1 < 1:
        return Result(note=f"too few clusters to test {q} coefficients together")
    spread = contrasts @ np.nan_to_num(uncertainty.matrix) @ contrasts.T
    statistic = quadratic_form(contrasts @ effects, spread)
    if np.isnan(statistic):
        return Result(note="the covariance is singular")
    if np.isinf(df):
        return chi_squared(statistic, q)
    return Result(statistic, q, stats.f.sf(statistic * (df - q + 1) / (df * q), q, df - q + 1))
