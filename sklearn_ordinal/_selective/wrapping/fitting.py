"""Fitting any classifier on some of the rows, and reading it in terms of all the labels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..._data.labels import distinct, positions, read_labels
from ..._utils.types import Array, Matrix
from .nested import Wrapper, is_ours, learner
from .split import take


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
