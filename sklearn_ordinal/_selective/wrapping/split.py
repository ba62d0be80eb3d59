"""Splitting rows, and fitting an estimator on some of them.

The split never looks at the labels. A held-out row of a class that training lacks is a
certain error, and such rows must be as frequent here as they will be in use.
"""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.utils import _safe_indexing, get_tags

from ..._data.labels import distinct, positions, read_labels
from ..._utils.messages import warn
from ..._utils.types import Array, Matrix
from ...exceptions import CertificationWarning
from .nested import Wrapper, is_ours, learner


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


def allow_for_absent(estimator: Any, absent: set[Any], levels: Callable[[], Array]) -> None:
    """Keep the parameters that go by label valid, when only held-out rows have some labels."""
    final = learner(estimator)
    if not absent or not is_ours(final) or isinstance(final, FrozenEstimator | Wrapper):
        return
    weighted, fixed = isinstance(final.class_weight, Mapping), np.ndim(vars(final).get("cutpoints"))
    if not hasattr(final, "order"):
        if weighted:
            final.class_weight = {k: w for k, w in final.class_weight.items() if k not in absent}
    elif final.order is None and (weighted or fixed or final.costs is not None):
        final.order = levels()


def fit_estimator(
    estimator: Any, X: Matrix, y: Any, order: Any, params: dict[str, Any]
) -> Array | None:
    """Fit a clone in place. If it had to be given codes, return the labels that they stand for.

    One of our estimators that has no ``order`` of its own gets this one.
    """
    final = learner(estimator)
    if is_ours(final) and not isinstance(final, FrozenEstimator):
        if getattr(final, "order", ()) is None:
            final.order = order
        estimator.fit(X, y, **params)
        return None
    labels = read_labels(y)[0]
    known = distinct(labels)
    # XGBoost takes only the labels 0, 1, 2 and so on, and the split may leave a gap in them.
    is_xgboost = any(kind.__module__.startswith("xgboost") for kind in type(final).__mro__)
    gapped = is_xgboost and known.tolist() != list(range(len(known)))
    if not gapped and (_is_usual(known) or isinstance(final, FrozenEstimator)):
        # A plain Series keeps its index; other dtypes are not for every package.
        plain = isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype == labels.dtype
        estimator.fit(X, y if plain else labels, **params)
        return None
    recoded = {
        name: [_recode(rows, truth, known) for rows, truth in pairs]
        for name, pairs in params.items()
        if name.rpartition("__")[2] == "eval_set" and pairs
    }
    estimator.fit(X, positions(labels, known), **params | recoded)
    return known


def _is_usual(labels: Array) -> bool:
    """Tell whether scikit-learn takes these labels; it refuses intervals and half stars."""
    if labels.dtype.kind == "f":
        return not (labels % 1).any()
    return labels.dtype.kind != "O" or isinstance(labels[0], str)


def _recode(X: Matrix, y: Any, known: Array) -> tuple[Matrix, Array]:
    labels = read_labels(y)[0]
    rows = np.flatnonzero(np.isin(labels, known))
    return take(X, rows), positions(labels[rows], known)
