"""Making a wrapper's `Source`: by fitting any classifier on some rows, or from a fitted one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from ..._data.copies import were_seen
from ..._data.features import Features, as_given, take
from ..._data.labels import check_order, distinct, ordered_levels, own_order, positions, read_labels
from ..._data.order import Labelled, find_levels
from ..._utils.messages import listing
from ..._utils.types import Array, Estimator, Order, TableLike, VectorLike
from ..decisions.order import agreed_order, fitted_order
from ..rules.table_limits import fit_table_limits, stop_checking
from .nested import (
    Wrapper,
    final_estimator,
    first_step,
    is_native,
    is_ours,
    last_step,
    learner,
    splits_by,
    unwrap,
)
from .schema import fit_schema
from .source import Member, Source
from .split import Sample, is_pairwise, take_parameters


def train(
    estimator: Estimator,
    rows: Sample,
    order: Order | None,
    params: dict[str, Any],
    n_jobs: int | None,
) -> Source:
    """Fit a clone on the training rows of each fold."""
    if is_pairwise(estimator, rows.X):
        raise ValueError(
            "A wrapper cannot split a precomputed kernel or distance matrix. Fit the estimator "
            "on some rows, wrap it in FrozenEstimator, and pass the matrix between the other "
            "rows and those."
        )
    members = Parallel(n_jobs if len(rows.folds) > 1 else 1)(
        delayed(_fit_member)(estimator, rows, fold.train, order, params) for fold in rows.folds
    )
    # A class may have fallen wholly among the held-out rows.
    classes = members[0].classes
    every = distinct(np.concatenate([read_labels(classes)[0], distinct(rows.labels)]))
    return Source(members, every if len(every) > len(classes) else classes)


def adopt(estimator: Estimator, rows: Sample) -> Source:
    """Take an estimator that is fitted already."""
    check_is_fitted(estimator)
    seen, classes = distinct(rows.labels).tolist(), estimator.classes_.tolist()
    if not set(seen) <= set(classes) and set(seen) <= set(range(len(classes))):
        raise ValueError(
            f"y holds {listing(seen)}, which look like codes for the frozen estimator's "
            f"labels, {listing(classes)}, as cross_val_predict, voting and stacking pass "
            "them. Pass the labels themselves, or an estimator that is not frozen."
        )
    return Source([Member(estimator, None)], estimator.classes_)


def refuse_seen_rows(estimator: Estimator, rows: Sample) -> None:
    """Raise if the calibration rows overlap the training rows that one of our models hashed."""
    if (remembered := getattr(final_estimator(estimator), "_remembered", None)) is None:
        return
    held = rows.held[rows.weights[-1][rows.held] > 0]
    final, X = unwrap(estimator, take(rows.X, held), unseen={})
    if were_seen(final._encode(X), remembered):
        raise ValueError(
            f"The frozen {type(final).__name__} was fitted on some or all of these rows, so it "
            "errs less on them than on new ones, and no promise would hold. Calibrate on other "
            "rows, mark those as train_only, or let the wrapper fit a model that is not frozen."
        )


def with_checks(source: Source, rows: Sample, unchecked: list[int]) -> Source:
    """Add checks of new rows against the training rows, unless the estimator has its own."""
    for estimator in source.estimators:
        stop_checking(estimator, unchecked)
    inner, X = source.estimators[0], rows.X
    reader = first_step(inner)
    ours = is_ours(reader) or hasattr(reader, "_evaluate_formula")  # these read columns by name
    source = source if ours else replace(source, schema=fit_schema(X, reader))
    # A subclass that predicts in its own way may ignore its limits. A wrapper inside that leaves
    # columns unchecked has its own checks of the others.
    limited = getattr(final_estimator(inner), "_limits", None) and is_native(reader) == is_ours(
        reader
    )
    nested = getattr(final_estimator(inner, "_outputs"), "unchecked_features", None) is not None
    if (ours and limited) or nested or is_pairwise(inner, X):
        return source
    with suppress(ValueError, TypeError):  # documents, images and the like are no table
        X = Features(X)
    if not isinstance(X, Features):
        return source
    (seen, _), *others = rows.folds
    limits = fit_table_limits(X if others or not len(seen) else X.take(seen), inner, unchecked)
    return replace(source, checks=(limits,) if limits else ())


def find_order(source: Source, rows: Sample, order: Order | None, *, needed: bool) -> Array | None:
    """Return the labels' order if it is needed or known. That of words is learnt from the rows."""
    orders = map(fitted_order, source.estimators)
    learnt = max((each for each in orders if each is not None), key=len, default=None)
    if not (needed or order is not None or learnt is not None):
        return None
    declared = read_labels(rows.y)[1]
    seen = distinct(np.concatenate([read_labels(source.classes)[0], distinct(rows.labels)]))
    # Integers beside an order may be ranks or an encoder's codes. Strings have no order.
    unsettled = (
        own_order(seen) is None if order is None else not np.isin(seen, check_order(order)).all()
    )
    if learnt is not None or not unsettled:
        return agreed_order(seen, declared, None if unsettled else order, learnt)
    held = rows.folds[0].held
    proba = source.members[0].proba(take(rows.X, held), source.classes)
    return find_levels(seen, declared, order, Labelled(np.asarray(proba), rows.labels[held]))[0]


def _fit_member(
    estimator: Estimator, sample: Sample, rows: Array, order: Order | None, params: dict[str, Any]
) -> Member:
    """Fit a clone on some of the rows."""
    estimator, (labels, declared) = clone(estimator), read_labels(sample.y)
    order, seen = declared if order is None else order, distinct(labels)
    absent = set(seen.tolist()) - set(distinct(labels[rows]).tolist())
    _allow_for_absent(estimator, absent, lambda: ordered_levels(seen, None, order))
    X, y = take(sample.X, rows), take(sample.y, rows)
    params = take_parameters(params, rows, len(labels))
    final = last_step(estimator)[1]
    if sample.groups is None or not isinstance(final, CalibratedClassifierCV):
        return Member(estimator, _fit(estimator, X, y, order, params))
    # Without metadata routing its splitter gets no groups, and its default one ignores them.
    cv, routed = final.cv, get_config()["enable_metadata_routing"]
    splitter = GroupKFold(cv or 5) if isinstance(cv, Integral | None) else None
    if splitter or (splits_by(final, "groups") and not routed):
        final.cv = list((splitter or cv).split(rows, labels[rows], sample.groups[rows]))
    decoded, final.cv = _fit(estimator, X, y, order, params), cv
    return Member(estimator, decoded)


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
    final, X = learner(estimator), X if is_native(estimator, "fit") else as_given(X)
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
