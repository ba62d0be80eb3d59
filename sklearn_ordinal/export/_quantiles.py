"""``QuantileTransformer`` with a uniform output: each column's empirical CDF, interpolated.

skl2onnx takes most of a minute to convert one with the default 1,000 quantiles.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.preprocessing import QuantileTransformer

from .._utils.types import Array, Estimator, TableLike, is_sparse
from ._inputs import SymbolicTable, finite_numbers
from ._rounding import Error, measure_error
from ._symbol import Symbol


def is_empirical_cdf(step: Estimator, X: TableLike) -> bool:
    """Tell whether `empirical_cdf` applies. Sparse zeros and empty columns have other rules."""
    if type(step) is not QuantileTransformer or is_sparse(X):
        return False
    return step.output_distribution == "uniform" and not np.isnan(step.quantiles_).any()


def empirical_cdf(step: QuantileTransformer, table: SymbolicTable) -> tuple[Symbol, Error]:
    """Return the transformer's columns, and whether their last bit may differ from Python's."""
    quantiles, levels = step.quantiles_.astype(float), step.references_

    def cdf(x: Any) -> Any:
        # Tied quantiles have several levels, of which the highest and the lowest are averaged.
        highest = _interpolate(x, quantiles, levels)
        lowest = -_interpolate(-x, -quantiles[::-1], -levels[::-1])
        result = np.where(x == quantiles[-1], 1.0, 0.5 * (highest + lowest))
        return np.where(np.isnan(x), np.nan, np.where(x == quantiles[0], 0.0, result))

    # On some processors numpy fuses the multiplication and the addition, and so rounds otherwise.
    rows = np.linspace(quantiles[0], quantiles[-1], 1000)
    with warnings.catch_warnings(action="ignore"):  # of the columns' names
        error = measure_error(cdf(rows), step.transform(rows.copy()))
    return cdf(finite_numbers(step, table, allow_nan=True)), error


def _interpolate(x: Any, knots: Array, values: Array) -> Any:
    """As ``np.interp``, for ``knots`` that have a column for each of x."""
    n_knots, columns = len(knots), np.arange(knots.shape[1])
    slopes = np.zeros(knots.shape)
    slopes[:-1] = np.diff(values)[:, None] / np.diff(knots, axis=0)
    knots, values, slopes = (np.asarray(each, like=x) for each in (knots, values, slopes))
    # Bisect for the last knot that x has reached.
    place = np.zeros(x.shape, dtype=np.int64, like=x)
    for power in reversed(range(n_knots.bit_length())):
        tried = np.minimum(place + 2**power, n_knots - 1)
        place = np.where(knots[tried, columns] <= x, tried, place)
    beyond = x - knots[place, columns]
    return values[place] + np.where(beyond > 0, slopes[place, columns] * beyond, 0.0)
