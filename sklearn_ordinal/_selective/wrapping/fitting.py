"""Fitting any classifier on some of the rows, and reading it in terms of all the labels."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from ..._data.features import as_given, take
from ..._data.labels import distinct, ordered_levels, positions, read_labels
from ..._utils.types import Array, Estimator, Order, TableLike, VectorLike
from ..decisions.order import spread_proba
from ..decisions.outputs import Outputs
from ..decisions.pooling import ProbabilityRule
from ..decisions.predict import class_positions, predict_labels, predict_outputs, predict_proba
from .nested import Wrapper, is_ours, learner, takes_features
from .split import take_parameters


class Member(NamedTuple):
    """A fitted classifier, and the labels behind its own if it had to be fitted on codes."""

    estimator: Estimator
    decoded: Array | None

    @property
    def classes(self) -> Array:
        return self.estimator.classes_ if self.decoded is None else self.decoded

    def labels(self, X: TableLike) -> Array:
        found = predict_labels(self.estimator, X, unseen={})
        return found if self.decoded is None else self.decoded[found]

    def proba(self, X: TableLike, classes: Array) -> Array:
        return self._spread(predict_proba(self.estimator, X, unseen={}), classes)

    def outputs(self, X: TableLike, classes: Array, **options: Any) -> Outputs:
        """Return `predict_outputs` in terms of these classes, which may be more than its own."""
        found = predict_outputs(self.estimator, X, **options)
        if len(found.classes) < len(classes):
            proba = None if found.proba is None else self._spread(found.proba, classes)
            codes = class_positions(self.classes, classes)[found.codes]
            found = found._replace(codes=codes, proba=proba)
        return found._replace(classes=classes, segments=0)

    def _spread(self, proba: Array, classes: Array) -> Array:
        lacking = proba.shape[1] < len(classes)
        return spread_proba(np.asarray(proba), self.classes, classes) if lacking else proba


def pool_outputs(each: list[Outputs], rule: ProbabilityRule) -> Outputs:
    """Return the outputs under a wrapper's rule. A row that any member rejects is rejected."""
    codes, proba, confidence = rule.pool(
        [own.codes for own in each],
        [own.proba.astype(float) for own in each if own.proba is not None],
        [own.confidence for own in each],
    )
    rejections = (rejection for own in each for rejection in own.rejections)
    return reduce(Outputs.add, rejections, Outputs(each[0].classes, codes, confidence, proba))


def fit_member(
    estimator: Estimator,
    X: TableLike,
    y: VectorLike,
    rows: Array,
    order: Order | None,
    params: dict[str, Any],
) -> Member:
    """Fit a clone on some of the rows."""
    estimator, (labels, declared) = clone(estimator), read_labels(y)
    order, seen = declared if order is None else order, distinct(labels)
    absent = set(seen.tolist()) - set(distinct(labels[rows]).tolist())
    _allow_for_absent(estimator, absent, lambda: ordered_levels(seen, None, order))
    params = take_parameters(params, rows, len(labels))
    return Member(estimator, _fit(estimator, take(X, rows), take(y, rows), order, params))


def _allow_for_absent(
    estimator: Estimator, absent: set[object], levels: Callable[[], Array]
) -> None:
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


def _fit(
    estimator: Estimator, X: TableLike, y: VectorLike, order: Order | None, params: dict[str, Any]
) -> Array | None:
    """Fit a clone in place. If it had to be given codes, return the labels that they stand for.

    One of our estimators that has no ``order`` of its own gets this one.
    """
    final, X = learner(estimator), X if takes_features(estimator) else as_given(X)
    if is_ours(final) and not isinstance(final, FrozenEstimator):
        if getattr(final, "order", ()) is None:
            final.order = order
        estimator.fit(X, y, **params)
        return None
    labels = read_labels(y)[0]
    known = distinct(labels)
    # XGBoost takes only the labels 0, 1, 2 and so on, and the split may leave one out.
    is_xgboost = any(kind.__module__.startswith("xgboost") for kind in type(final).__mro__)
    skips = is_xgboost and known.tolist() != list(range(len(known)))
    if not skips and (_is_usual(known) or isinstance(final, FrozenEstimator)):
        # A plain Series keeps its index; other dtypes are not for every package.
        plain = isinstance(dtype := getattr(y, "dtype", None), np.dtype) and dtype == labels.dtype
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


def _recode(X: TableLike, y: VectorLike, known: Array) -> tuple[TableLike, Array]:
    labels = read_labels(y)[0]
    rows = np.flatnonzero(np.isin(labels, known))
    return take(X, rows), positions(labels[rows], known)
