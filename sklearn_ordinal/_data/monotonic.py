"""The parameter ``monotonic_cst``, as one sign for each column."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._utils.messages import listing
from .._utils.types import Array


def read_monotonic(
    monotonic_cst: Any, n_features: int, names: Any, categorical: Array | None = None
) -> Array:
    """Return 1, -1 or 0 for each column of X: increasing, decreasing or free.

    ``names`` are those of the columns, or None; ``categorical`` marks columns.
    """
    signs = np.zeros(n_features, dtype=np.int8)
    if monotonic_cst is None:
        return signs
    if hasattr(monotonic_cst, "items"):
        # A pandas Series is read by its labels, unless they are only positions.
        given = dict(monotonic_cst.items())
        if isinstance(monotonic_cst, Mapping) or any(isinstance(key, str) for key in given):
            monotonic_cst = _by_position(given, n_features, names)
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
    signs[:] = values
    if categorical is not None and len(at := np.flatnonzero(categorical & (signs != 0))):
        raise ValueError(
            "monotonic_cst constrains the categorical columns "
            f"{listing(at if names is None else [names[j] for j in at])}, whose values have "
            "no direction. Give them 0, or turn them into numbers first."
        )
    return signs


def _by_position(given: dict[Any, Any], n_features: int, names: Any) -> list[Any]:
    if names is None and given:
        raise ValueError(
            "monotonic_cst names columns, but X has no column names. Give one sign for each "
            "column; or, in a Pipeline, keep the names with set_output(transform='pandas')."
        )
    columns = [None] * n_features if names is None else list(names)
    if unknown := [key for key in given if key not in columns]:
        raise ValueError(
            f"monotonic_cst names {listing(unknown)}, but the columns of X are "
            f"{listing(columns)}. Correct the names."
        )
    return [given.get(name, 0) for name in columns]
