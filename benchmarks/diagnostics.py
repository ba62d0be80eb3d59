"""The size and power of the ordinal Hosmer-Lemeshow test."""

import warnings
from unittest.mock import patch

import numpy as np
from scipy import stats

from sklearn_ordinal.inference._diagnostics import hosmer_lemeshow
from tests.inference.fit_designs import RIGHT, WRONG, fitted

from .common import show

DRAWS, SIZES = 500, (200, 1000)


def p_values(design, n_rows, seed):
    """Return our p, and that of the published recipe: no pooled cells, and its formula for df."""
    model, X, y = fitted(design, n_rows, seed)
    try:
        ours = hosmer_lemeshow.hosmer_lemeshow_test(model, X, y)["p"][0]
    except ValueError:  # the cutpoints of a nominal term may cross
        return np.nan, np.nan
    if (n_levels := len(model.classes_)) > hosmer_lemeshow.MAX_LEVELS:
        return ours, np.nan
    with patch.object(hosmer_lemeshow, "MIN_EXPECTED", 0):
        unpooled = hosmer_lemeshow.hosmer_lemeshow_test(model, X, y)["statistic"][0]
    return ours, stats.chi2.sf(unpooled, 8 * (n_levels - 1) + n_levels - 2)


def rejected(design, n_rows):
    with warnings.catch_warnings(action="ignore"):
        p = np.ma.masked_invalid([p_values(design, n_rows, seed) for seed in range(DRAWS)])
    return [*(p < 0.05).mean(axis=0).filled(np.nan), p[:, 0].count()]


def run(data):
    header = [f"{name}, {n} rows" for n in SIZES for name in ("Ours", "Published", "Tests")]
    for title, designs in {"Size at 5%": RIGHT, "Power at 5%": WRONG}.items():
        rows = [[name, *(x for n in SIZES for x in rejected(name, n))] for name in designs]
        show(title, ["Design", *header], rows)
