"""Tables of chi-squared tests, in which a test that cannot be made gives its reason."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._models.linear import LinearOrdinalModel
from .._utils.table import Table
from .._utils.types import Array

OVERALL = "(all tested)"


class ChiSquared(NamedTuple):
    """One test; or, with the defaults, the reason for having none."""

    statistic: float = np.nan
    df: float = np.nan
    note: str = ""


def chi_squared_table(title: str, names: list[str], tests: list[ChiSquared], *notes: str) -> Table:
    statistics, dfs, reasons = zip(*tests, strict=True)
    columns = {
        "statistic": statistics,
        "df": np.array(dfs, dtype=float),
        "p": stats.chi2.sf(statistics, dfs),
        "note": reasons,
    }
    return Table(title, names, columns, notes)


def overall_test(tests: list[ChiSquared], test: Callable[[Array], ChiSquared]) -> ChiSquared:
    """Test together the features that could each be tested."""
    tested = np.flatnonzero([np.isfinite(each.statistic) for each in tests])
    return test(tested) if len(tested) else ChiSquared(note="no feature can be tested")


def require_maximum_likelihood(fitted: LinearOrdinalModel) -> None:
    """Raise unless the fit is one that chi-squared tests apply to."""
    if fitted.penalised:
        raise ValueError(
            "This test needs a maximum-likelihood fit, and this one is penalised. Fit "
            "with alpha=0, leaving out any columns that separate the labels."
        )
    if not fitted.converged:
        raise ValueError("This test needs a converged fit. Raise max_iter and fit again.")


def why_untestable(fitted: LinearOrdinalModel) -> list[str]:
    """For each feature, give the reason if its proportional odds cannot be tested."""
    reasons = np.where(fitted.aliased, "aliased with other columns", "").astype(object)
    reasons[fitted.nominal_features] = "already has nominal effects"
    if fitted.structure == "fixed":
        reasons[:] = "the cutpoints are fixed"
    if np.count_nonzero(fitted.target.modelled) < 3:
        reasons[:] = "two levels have only one cutpoint"
    return list(reasons)
