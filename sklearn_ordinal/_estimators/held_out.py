"""What the meta-estimators share: fitting on some rows, and calibrating on the others."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.dask import gather, is_dask
from .._data.labels import (
    accuracy,
    check_order,
    distinct,
    ordered_levels,
    read_labels,
    refuse_continuous,
)
from .._io.storage import Stored, atomic
from .._selective.decisions.order import spread_proba
from .._selective.decisions.outputs import predict_outputs
from .._selective.decisions.reject import Decisions, check_marker
from .._selective.thresholds.segments import Segments, fit_segments
from .._selective.wrapping.changes import Snapshot
from .._selective.wrapping.fitting import allow_for_absent, fit_estimator
from .._selective.wrapping.frozen import FrozenCopies
from .._selective.wrapping.nested import (
    Wrapper,
    final_estimator,
    first_step,
    groups_parameter,
    is_ours,
    learner,
)
from .._selective.wrapping.schema import Schema, fit_schema
from .._selective.wrapping.split import (
    group_codes,
    is_pairwise,
    split_rows,
    take,
    take_parameters,
)
from .._utils.checks import check_number, check_option, check_seed
from .._utils.messages import listing, warn
from .._utils.types import Array, Matrix
from ..exceptions import CertificationWarning, LabelWarning


class Sample(NamedTuple):
    """Rows with their labels, the codes of their groups, if any, and their segments."""

    X: Matrix
    y: Any
    groups: Array | None
    segments: Array

    def take(self, rows: Array) -> "Sample":
        return Sample(*(None if part is None else take(part, rows) for part in self))  # type: ignore[arg-type]


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class HeldOutClassifier(ClassifierMixin, MetaEstimatorMixin, Wrapper, Stored):
    """A classifier that is calibrated on rows which it has not been fitted on."""

    by: Any
    cv: Any
    estimator: Any
    order: Any
    per_class: bool
    random_state: Any

    # The labels behind the estimator's, if it had to be fitted on codes.
    _decoded: Array | None = None
    _schema: Schema | None = None
    _segments: Segments | None = None
    _top_probability = False
    _watch: Snapshot | None = None

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = copy.copy(inner.input_tags)
        # Only a frozen model takes a kernel, whose columns a search must then leave whole.
        tags.input_tags.pairwise = False
        if inner.classifier_tags is not None:
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._watch is None:
            return state
        copies = state.pop("_copies")
        state["_changed"] = state.pop("_watch").changed(self)
        return state | {name: copies.to_store(state[name]) for name in self._get_param_names()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimator_" not in state:
            return
        self._copies = FrozenCopies()
        if "_changed" in state:
            for name in self._get_param_names():
                setattr(self, name, self._copies.from_store(getattr(self, name)))
        elif isinstance(self.estimator, FrozenEstimator):  # format 1 held both
            self._copies.pairs.append((self.estimator.estimator, self.estimator_))
        self._watch = Snapshot(self, self.__dict__.pop("_changed", ()))

    # Fitting.

    def _check_parameters(self) -> None:
        if not hasattr(self.cv, "get_n_splits"):
            try:
                check_number("cv", self.cv, 0, 1, closed="neither")
            except ValueError:
                raise ValueError(
                    "cv must be a share of the rows in (0, 1), or a splitter; got "
                    f"{self.cv!r}. For a fitted model, wrap it in FrozenEstimator."
                ) from None
        check_option("per_class", self.per_class, (False, True))
        if self.order is not None:
            check_order(self.order)

    def _has_guard(self) -> bool:
        return False

    def _calibrate(self, train: Sample | None, held: Sample, rng: np.random.RandomState) -> None:
        raise NotImplementedError

    def fit(self, X: Matrix, y: Any, **params: Any) -> Self:
        """Fit the estimator on some rows, unless it is frozen, and calibrate on the rest.

        It is not refitted on all rows afterwards, as that would void the calibration.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            The labels.
        **params : dict
            ``groups`` names rows that resemble each other. Each group stays on one side of
            the split, the promise is made for rows of new groups, and an inner search
            with a group splitter gets them too. The others go to the estimator's ``fit``.
            Every held-out row counts once, whatever its weight.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic(self):
            self._check_parameters()
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            self._copies, self._top_probability = FrozenCopies(), False
            self._decoded = self._schema = self._segments = self._watch = None
            rng, groups = check_seed(self.random_state), params.pop("groups", None)
            frozen = isinstance(self.estimator, FrozenEstimator)
            self._check_input(X, y, frozen, params)
            rows = self._read_rows(X, y, groups)
            train, held = None, rows
            if not frozen or self._has_guard():
                chosen = split_rows(self.cv, rows.X, read_labels(rows.y)[0], rows.groups, rng)
                train, held = map(rows.take, chosen)
            if frozen:
                self._adopt(rows.y)
            else:
                params = self._route(params, groups)
                params = take_parameters(params, chosen[0], len(rows.segments))
                self._fit_estimator(train, rows.y, params)  # type: ignore[arg-type]
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(self.estimator_, name):
                    setattr(self, name, getattr(self.estimator_, name))
            if not isinstance(reader := first_step(self.estimator_), Stored):  # ours check X
                self._schema = fit_schema(X, reader)
            self._calibrate(train, held, rng)
            self._watch = Snapshot(self)
        return self

    def _check_input(self, X: Matrix, y: Any, frozen: bool, params: dict[str, Any]) -> None:
        name = type(self).__name__
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise TypeError(
                f"{name} needs a classifier, but {type(learner(self.estimator)).__name__} is a "
                "regressor. For ordered labels, use OrdinalLogitClassifier."
            )
        if frozen and params:
            raise ValueError(
                f"A frozen estimator is not fitted, so {sorted(params)} would have no "
                "effect. Leave them out."
            )
        if is_dask(X) or is_dask(y):
            raise TypeError(
                f"{name}.fit does not take Dask collections. Fit the estimator on most of the "
                "rows, wrap it in FrozenEstimator, and pass the others in memory: "
                "X, y = dask.compute(X, y)."
            )
        if not frozen and is_pairwise(self.estimator, X):
            raise ValueError(
                f"{name} cannot split a precomputed kernel or distance matrix. Fit the "
                "estimator on some rows, wrap it in FrozenEstimator, and pass the matrix "
                "between the other rows and those."
            )

    def _read_rows(self, X: Matrix, y: Any, groups: Any) -> Sample:
        labels, declared = read_labels(y)
        if declared is None and not (hasattr(y, "dtype") and np.ndim(y) == 1):
            y = labels
        X, y = indexable(X, y)
        if self.order is None and declared is None and not is_ours(learner(self.estimator)):
            refuse_continuous(distinct(labels), len(labels), "Use a regressor, or bin y.")
        segments = np.zeros(len(labels), dtype=np.intp)
        if self.by is not None:
            self._segments, segments = fit_segments(X, self.by)
            self.segments_ = self._segments.values
        return Sample(X, y, group_codes(groups, len(labels)), segments)

    def _route(self, params: dict[str, Any], groups: Any) -> dict[str, Any]:
        """Return the parameters for the estimator's fit."""
        if get_config()["enable_metadata_routing"]:
            given = params if groups is None else params | {"groups": groups}
            return process_routing(self, "fit", **given).estimator.fit
        name = None if groups is None else groups_parameter(self.estimator)
        return params if name is None else {name: groups} | params

    def _fit_estimator(self, train: Sample, y: Any, params: dict[str, Any]) -> None:
        labels, declared = read_labels(y)
        order = declared if self.order is None else self.order
        self.estimator_ = self._copies.clone(self.estimator)
        seen = distinct(labels)
        absent = set(seen.tolist()) - set(distinct(read_labels(train.y)[0]).tolist())
        allow_for_absent(self.estimator_, absent, lambda: ordered_levels(seen, None, order))
        self._decoded = fit_estimator(self.estimator_, train.X, train.y, order, params)
        self.classes_ = self._learnt_classes()
        # A class may have fallen wholly among the held-out rows.
        every = distinct(np.concatenate([read_labels(self.classes_)[0], seen]))
        if len(every) > len(self.classes_):
            self.classes_ = every

    def _adopt(self, y: Any) -> None:
        self.estimator_ = self._copies.clone(self.estimator).estimator
        check_is_fitted(self.estimator_)
        self.classes_ = self.estimator_.classes_
        seen, classes = distinct(read_labels(y)[0]).tolist(), self.classes_.tolist()
        if not set(seen) <= set(classes) and set(seen) <= set(range(len(classes))):
            warn(
                f"y holds {listing(seen)}, which look like codes for the frozen estimator's "
                f"labels, {listing(classes)}, as cross_val_predict, voting and stacking pass "
                "them. They are compared as they stand. Pass the labels themselves, or an "
                "estimator that is not frozen.",
                LabelWarning,
            )

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata reaches the estimator.

        Returns
        -------
        MetadataRouter
            The routing; ``groups`` is always accepted.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        fit, split = (MethodMapping().add(caller="fit", callee=name) for name in ("fit", "split"))
        return router.add(estimator=self.estimator, method_mapping=fit).add(
            splitter=GroupShuffleSplit(), method_mapping=split
        )

    # Predicting.

    def _learnt_classes(self) -> Array:
        return self.estimator_.classes_ if self._decoded is None else self._decoded

    def _check_calibrated(self) -> None:
        if "estimator_" not in vars(self):
            check_is_fitted(self, "estimator_")
        if self._watch is not None and (changed := self._watch.changed(self)):
            warn(
                f"{listing(changed)} changed after this {type(self).__name__} was calibrated. "
                "The old calibration is still in force, and may no longer keep its promise. "
                "Call fit again.",
                CertificationWarning,
            )

    def _refuse_dask(self, X: Matrix, parameter: str) -> None:
        if is_dask(X):
            raise TypeError(
                f"With {parameter}, {type(self).__name__} does not take Dask collections. "
                "Call it on each partition, with map_partitions or map_blocks."
            )

    def _find_segments(self, X: Matrix, consequence: str) -> Array | int:
        """Return each row's segment, -1 for a new one; without ``by``, 0 for all."""
        if self._segments is None:
            return 0
        self._refuse_dask(X, "by")
        return self._segments.find(X, consequence)

    def _predict(self, X: Matrix, *names: str, threshold: float | None = None) -> tuple[Array, ...]:
        """Return the estimator's `predict_outputs`, in terms of ``classes_``."""
        self._check_calibrated()
        if self._schema is not None:
            self._schema.check(X)
        outputs = predict_outputs(
            self.estimator_, X, *names, threshold=threshold, top_probability=self._top_probability
        )
        found = dict(zip(names, outputs, strict=True))
        if "labels" in found and self._decoded is not None:
            found["labels"] = self._decoded[found["labels"]]
        if "proba" in found and found["proba"].shape[1] < len(self.classes_):
            proba = np.asarray(found["proba"])
            found["proba"] = spread_proba(proba, self._learnt_classes(), self.classes_)
        return tuple(found.values())

    def predict(self, X: Matrix) -> Array:
        """Predict a label for every row; this method abstains only under ``reject_label``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The estimator's predictions.
        """
        marker = getattr(final_estimator(self, "reject_label"), "reject_label", None)
        if marker is None:
            return self._predict(X, "labels")[0]
        decisions = Decisions(*self._predict(X, "labels", "rejected"))
        check_marker(marker, self.classes_)
        return decisions.filled(marker)

    @_inner_has("predict_proba")
    def predict_proba(self, X: Matrix) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The estimator's probabilities; 0 for a class that only held-out rows had.
        """
        return self._predict(X, "proba")[0]

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the labels on all rows, rejected or not.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        float
            The share of rows predicted exactly.
        """
        return accuracy(*gather(y, self._predict(X, "labels")[0], sample_weight))
