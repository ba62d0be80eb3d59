"""A wrapper's source of outputs: its models, how they are fitted, and its checks of new rows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GroupKFold, TunedThresholdClassifierCV
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from ..._data.copies import were_seen
from ..._data.features import Features, as_given, read_if_table, take
from ..._data.labels import check_order, distinct, ordered_levels, own_order, positions, read_labels
from ..._data.order import Labelled, find_levels
from ..._utils.messages import listing
from ..._utils.records import stored_as
from ..._utils.types import Array, Estimator, Order, TableLike, VectorLike
from ..decisions.order import agreed_order, all_labels, fitted_order, spread_proba
from ..decisions.outputs import Outputs, Rule, join_outputs
from ..decisions.predict import class_positions, predict_labels, predict_outputs, predict_proba
from ..decisions.readout import ProbabilityRule
from ..rules.segments import Segments
from ..rules.table_limits import fit_table_limits
from .nested import (
    Wrapper,
    final_estimator,
    first_step,
    folds_of,
    is_formula,
    is_imputation,
    is_native,
    is_ours,
    is_own_model,
    last_step,
    layers,
    learner,
    outermost,
    own_encoding,
    splits_by,
    unwrap,
)
from .schema import Schema, fit_schema
from .split import Sample, is_pairwise, take_parameters


@stored_as("member")
class Member(NamedTuple):
    """A fitted classifier, and the labels behind its own if it had to be fitted on codes."""

    estimator: Estimator
    decoded: Array | None

    @property
    def classes(self) -> Array:
        return self.estimator.classes_ if self.decoded is None else self.decoded

    def proba(self, X: TableLike, classes: Array) -> Array:
        return self._spread(predict_proba(self.estimator, X, unseen={}), classes)

    def outputs(
        self, X: TableLike, classes: Array, proba: bool, threshold: float | None
    ) -> Outputs:
        """Return `predict_outputs` in terms of these classes, which may be more than its own."""
        found = predict_outputs(self.estimator, X, proba=proba, threshold=threshold)
        if len(found.classes) < len(classes):
            spread = None if found.proba is None else self._spread(found.proba, classes)
            codes = class_positions(self.classes, classes)[found.codes]
            found = found._replace(codes=codes, proba=spread)
        return found._replace(classes=classes, segments=0)

    def _spread(self, proba: Array, classes: Array) -> Array:
        lacking = proba.shape[1] < len(classes)
        return spread_proba(np.asarray(proba), self.classes, classes) if lacking else proba


@stored_as("source")
@dataclass(frozen=True)
class Source:
    """The fitted models and checks that score the held-out rows, and later new rows alike.

    Attributes
    ----------
    members : one for each fold. A frozen model or precomputed probabilities are a single one.
    classes : the sorted labels, of which a member may lack some.
    pooling : how probabilities give label and confidence; None to keep a single member's own.
    schema, checks : what refuses a frame with other columns, and what rejects unfamiliar rows.
    segments : those of ``by``, or None.
    """

    members: list[Member]
    classes: Array
    pooling: ProbabilityRule | None = None
    schema: Schema | None = None
    checks: tuple[Rule, ...] = ()
    segments: Segments | None = None

    @property
    def estimators(self) -> list[Estimator]:
        return [member.estimator for member in self.members]

    def _read(self, X: TableLike) -> TableLike:
        """Return new rows, read once for the estimator and for all rules."""
        X = read_if_table(X)
        if self.schema is not None:
            self.schema.check(X)
        return X

    def outputs(
        self, X: TableLike, proba: bool, threshold: float | None = None, fold: int | None = None
    ) -> Outputs:
        """Return the checked outputs of all members together, or of one fold's."""
        X, members = self._read(X), self.members if fold is None else [self.members[fold]]
        proba |= self.pooling is not None
        found = self.pool(
            [m.outputs(X, self.classes, proba, threshold) for m in members], threshold
        )
        segments = 0 if self.segments is None else self.segments.find(X)
        return found._replace(segments=segments, fold=fold).judge(self.checks, X)

    def pool(self, each: list[Outputs], threshold: float | None) -> Outputs:
        """Combine the members' outputs. A row that any of them rejects is rejected."""
        if self.pooling is None:
            return each[0]
        codes, proba, confidence = self.pooling.pool(
            [own.codes for own in each],
            [own.proba.astype(float) for own in each if own.proba is not None],
            [own.confidence for own in each],
        )
        rejections = (rejection for own in each for rejection in own.rejections)
        return reduce(Outputs.add, rejections, Outputs(self.classes, codes, confidence, proba))

    def held_out(self, rows: Sample, proba: bool) -> Outputs:
        """Return the outputs for `Sample.held`, each from the model that has not seen the row."""
        whole = len(rows.folds[0].held) == len(rows.labels)
        parts = (rows.X if whole else take(rows.X, fold.held) for fold in rows.folds)
        return join_outputs([self.outputs(X, proba, fold=i) for i, X in enumerate(parts)])

    def labels(self, X: TableLike) -> Array:
        """Return the labels, which need no checks, and without pooling no probabilities."""
        X, (estimator, decoded) = self._read(X), self.members[0]
        if self.pooling is not None:
            each = [member.outputs(X, self.classes, True, None) for member in self.members]
            return self.pool(each, None).labels
        found = predict_labels(estimator, X, unseen={})
        return found if decoded is None else decoded[found]

    def proba(self, X: TableLike) -> Array:
        X = self._read(X)
        each = [member.proba(X, self.classes) for member in self.members]
        return each[0] if len(each) == 1 else np.mean(each, axis=0, dtype=float)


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
    every = all_labels(classes, rows.labels)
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


def refuse_seen_rows(estimator: Estimator, X: TableLike, frozen: bool = False) -> None:
    """Raise if the calibration rows overlap those that a frozen model of ours was fitted on."""
    final = final_estimator(estimator)
    frozen |= any(isinstance(layer, FrozenEstimator) for layer in layers(estimator))
    parts = folds_of(final) or [c.estimator for c in getattr(final, "calibrated_classifiers_", ())]
    if isinstance(final, FixedThresholdClassifier | TunedThresholdClassifierCV):
        parts = [getattr(final, "estimator_", final.estimator)]
    remembered = getattr(final, "_remembered", None) if frozen else None
    if remembered is None and not parts:
        return
    X = unwrap(estimator, X, unseen={})[1]
    if is_imputation(final):
        parts, X = parts[:1], final.impute(X)[0]
    for part in parts:
        refuse_seen_rows(part, X, frozen)
    if remembered is not None and were_seen(final._encode(X), remembered):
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
    ours = is_ours(reader) or is_formula(reader)  # these read columns by name
    source = source if ours else replace(source, schema=fit_schema(X, inner))
    # A subclass that predicts in its own way may ignore its limits.
    overridden = is_ours(reader) and not is_native(reader)
    limited = getattr(final_estimator(inner), "_limits", None) and not overridden
    # An inner wrapper with unchecked columns checks the others, and ours would undo its choice.
    nested = getattr(outermost(inner), "unchecked_features", None) is not None
    if (ours and limited) or nested or is_pairwise(inner, X):
        return source
    with suppress(ValueError, TypeError):  # documents, images and the like are no table
        X = Features(X)
    if not isinstance(X, Features):
        return source
    # With several folds or a frozen model, the limits come from all rows.
    (seen, _), *others = rows.folds
    groups = rows.items if rows.groups is None else rows.groups
    if len(seen) and not others:
        X, groups = X.take(seen), None if groups is None else groups[seen]
    limits = fit_table_limits(X, inner, unchecked, groups)
    return replace(source, checks=(limits,) if limits else ())


def find_order(source: Source, rows: Sample, order: Order | None, *, needed: bool) -> Array | None:
    """Return the labels' order if it is needed or known. That of words is learnt from the rows."""
    orders = map(fitted_order, source.estimators)
    learnt = max((each for each in orders if each is not None), key=len, default=None)
    if not (needed or order is not None or learnt is not None):
        return None
    seen, declared = all_labels(source.classes, rows.labels), read_labels(rows.y)[1]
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
    """Fit a clone on some of the rows. A calibrator inside it gets folds that respect groups."""
    from sklearn.calibration import CalibratedClassifierCV  # slow to import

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
    """Keep ``class_weight``, ``cutpoints`` and ``costs`` valid if training lacks some labels."""
    final = learner(estimator)
    if not absent or not is_own_model(final):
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
    if is_ours(final):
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


def stop_checking(model: Estimator, columns: Sequence[int]) -> None:
    """Make a fitted model accept any value in these columns of its X. This changes the model.

    Behind a transformer, an estimator's columns cannot be traced to those of X. It then loses all
    its limits, and the caller checks X with `fit_table_limits`. An inner wrapper keeps its own.
    """
    final = outermost(model)
    if not columns or isinstance(final, Wrapper):
        return
    if is_formula(reader := first_step(model)):
        reader._unchecked = [reader._names[j] for j in columns]
    if is_ours(final) and final._limits is not None:
        final._limits = None if own_encoding(model) is None else final._limits.without(columns)
