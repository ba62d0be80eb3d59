"""The parameter ``monotonic_cst``, as one sign for each column."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._utils.messages import listing
from .._utils.types import Array
from .columns import find_columns, in_column_order


def read_monotonic(
    monotonic_cst: Any, n_features: int, names: Any, categorical: Array | None = None
) -> Array:
    """Return 1, -1 or 0 for each column of X: increasing, decreasing or free.

    ``names`` are those of the columns, or None; ``categorical`` marks columns.
    """
    if hasattr(monotonic_cst, "items"):
        # A pandas Series that is indexed by names may, like a dict, leave columns out.
        given = dict(monotonic_cst.items())
        if isinstance(monotonic_cst, Mapping) or any(isinstance(key, str) for key in given):
            monotonic_cst = [0] * n_features
            for key, sign in given.items():
                for j in find_columns("Each key of monotonic_cst", key, n_features, names):
                    monotonic_cst[j] = sign
    values = np.asarray(monotonic_cst, dtype=object)
    if values.shape != (n_features,):
        raise ValueError(
            "monotonic_cst must be None, a dict from column names, or have one entry for each "
            f"of the {n_features} columns of X; got {monotonic_cst!r}."
        )
    if wrong := [v for v in values if not (isinstance(v, Real) and v in (-1, 0, 1))]:
        raise ValueError(
            "monotonic_cst may hold only 1 (increasing), -1 (decreasing) and 0 (free); "
            f"got {listing(wrong)}."
        )
    signs = np.array(in_column_order(monotonic_cst, values.tolist(), names), dtype=np.int8)
    if categorical is not None and len(at := np.flatnonzero(categorical & (signs != 0))):
        raise ValueError(
            "monotonic_cst constrains the categorical columns "
            f"{listing(at if names is None else [names[j] for j in at])}, whose values have "
            "no direction. Give them 0, or turn them into numbers first."
        )
    return signs
