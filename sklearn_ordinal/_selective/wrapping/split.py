"""Splitting rows into those that train and those that calibrate.

The split never looks at the labels. A held-out row of a class that training lacks is a
certain error, and such rows must be as frequent here as they will be in use.
"""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.utils import _safe_indexing, get_tags

from ..._data.labels import read_labels
from ..._utils.messages import warn
from ..._utils.types import Array, Matrix
from ...exceptions import CertificationWarning


def group_codes(groups: Any, n_rows: int) -> Array | None:
    """Number the groups from 0."""
    if groups is None:
        return None
    values = read_labels(groups, "groups")[0]
    if len(values) != n_rows:
        raise ValueError(f"groups has {len(values):,} entries for {n_rows:,} rows. Pass one a row.")
    return np.unique(values, return_inverse=True)[1]


def split_rows(
    cv: Any, X: Matrix, y: Any, groups: Any, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Return the rows that train and those that are held out."""
    if isinstance(cv, Real):
        kind = ShuffleSplit if groups is None else GroupShuffleSplit
        train, held = next(kind(1, test_size=cv, random_state=rng).split(X, groups=groups))
        return np.sort(train), np.sort(held)
    if "Stratified" in type(cv).__name__:
        warn(
            f"{type(cv).__name__} chooses the held-out rows by their labels, so they are no "
            "random sample, and the promise may fail where classes are rare. Pass a share "
            "such as cv=0.25, or a splitter that ignores y.",
            CertificationWarning,
        )
    *_, (train, held) = cv.split(X, y, groups)
    if not len(held):
        raise ValueError("cv holds out no rows in its last split. Use another splitter.")
    if np.intersect1d(train, held).size:
        raise ValueError("cv holds out rows that it also trains on. Use another splitter.")
    if groups is not None and np.intersect1d(*(take(groups, rows) for rows in (train, held))).size:
        warn(
            f"{type(cv).__name__} puts some groups on both sides of the split, so the promise "
            "does not hold for new groups. Pass a share such as cv=0.25, or a group splitter.",
            CertificationWarning,
        )
    return train, held


def is_pairwise(estimator: Any, X: Matrix) -> bool:
    """Tell whether X has a column for each row; not every meta-estimator's tags say so."""
    named = any(isinstance(v, str) and v == "precomputed" for v in estimator.get_params().values())
    square = getattr(X, "ndim", 0) == 2 and X.shape[0] == X.shape[1]
    return get_tags(estimator).input_tags.pairwise or (named and square)


def take(data: Any, rows: Array) -> Any:
    """Return some rows of any container, in a container of the same kind."""
    # scikit-learn indexes neither Arrow's own containers nor pandas' arrays of them.
    if type(data).__module__.startswith(("pyarrow", "pandas.arrays", "pandas.core.arrays")):
        return data.take(rows)
    return _safe_indexing(data, rows)


def take_parameters(params: dict[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Cut the fit parameters that have an entry for each row; ``eval_set`` and such pass."""

    def is_aligned(value: Any) -> bool:
        if hasattr(value, "shape"):
            return value.shape[:1] == (n_rows,)
        listed = isinstance(value, list | tuple | range) or hasattr(value, "__array__")
        return listed and len(value) == n_rows

    return {
        name: take(value, rows) if is_aligned(value) else value for name, value in params.items()
    }
