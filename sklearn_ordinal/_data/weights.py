"""Checks of the rows' weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from .._utils.checks import refuse_masked
from .._utils.types import Array


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return the row weights as finite, non-negative floats."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    refuse_masked(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected ({n_rows},), "
            "one weight for each row."
        )
    if negative := np.count_nonzero(weights < 0):
        raise ValueError(
            f"sample_weight has {negative} negative values. A weight counts how "
            "often a row occurs: use 0 to leave a row out."
        )
    return weights


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return weights that a mean can be taken with; ones if none are given."""
    weights = check_weights(sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights
    check_total_weight(weights.sum())
    return weights


def check_total_weight(total: float) -> None:
    """Raise if no row has any weight."""
    if not total > 0:
        raise ValueError(
            "All weights are zero, so no rows are left. Give at least one row a non-zero weight."
        )
