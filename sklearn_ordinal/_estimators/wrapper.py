"""What the meta-estimators share: fitting on some rows, calibrating on others, and predicting."""

import copy
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.columns import find_columns
from .._data.copies import read_groups
from .._data.dask import gather, map_partitions
from .._data.features import Features, as_given, is_dask, read_if_table, take
from .._data.labels import (
    accuracy,
    check_order,
    distinct,
    read_labels,
    refuse_continuous,
    tidy_labels,
)
from .._data.pairing import check_pairing
from .._data.weights import row_weights
from .._io.storage import Stored, atomic
from .._linear.weight_type import WEIGHT_TYPES
from .._selective.decisions.outputs import Outputs, partition_outputs
from .._selective.decisions.predict import check_marker
from .._selective.rules.segments import fit_segments
from .._selective.wrapping.changes import FrozenCopies, take_snapshots
from .._selective.wrapping.nested import (
    Wrapper,
    final_estimator,
    fit_parameter,
    is_ours,
    learner,
    outermost,
)
from .._selective.wrapping.precomputed import fit_precomputed
from .._selective.wrapping.source import (
    Source,
    adopt,
    find_order,
    refuse_seen_rows,
    train,
    with_checks,
)
from .._selective.wrapping.split import (
    CV,
    Fold,
    Sample,
    expand_counts,
    read_train_only,
    split_rows,
    take_parameters,
    weigh,
)
from .._utils.checks import check_number, check_option, check_seed
from .._utils.messages import listing, warn
from .._utils.types import Array, Columns, Estimator, Order, Seed, TableLike, VectorLike
from ..exceptions import CertificationWarning

# The parameters of ``fit`` that the wrapper reads itself.
ROW_PARAMS = "groups", "sample_weight", "train_only"


def _has_probabilities(wrapper: "WrappingClassifier") -> bool:
    inner = wrapper._source.estimators[0] if "_source" in vars(wrapper) else wrapper.estimator
    return isinstance(inner, str) or hasattr(inner, "predict_proba")


class WrappingClassifier(ClassifierMixin, MetaEstimatorMixin, Wrapper, Stored):
    """A classifier that is calibrated on rows which it has not been fitted on.

    ``fit`` chooses a `Source` of outputs once. A subclass calibrates on its held-out outputs.
    """

    # These have only one meaning here, so metadata routing requests them by default.
    __metadata_request__fit: ClassVar = dict.fromkeys(ROW_PARAMS, True)

    by: Columns | None
    cv: CV
    estimator: Estimator | str
    n_jobs: int | None
    order: Order | None
    per_class: bool
    random_state: Seed
    unchecked_features: Columns | None
    weight_type: str

    _source: Source

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, str):
            return tags
        inner = get_tags(self.estimator)
        tags.input_tags = copy.copy(inner.input_tags)
        # Only a frozen model takes a kernel, whose columns a search must then leave whole.
        tags.input_tags.pairwise = False
        if inner.classifier_tags is not None:
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_source" not in state:
            return state
        copies = state.pop("_copies")
        state["_changed"] = [each.changed(self) for each in state.pop("_snapshots")]
        return state | {name: copies.to_store(state[name]) for name in self._get_param_names()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_source" in vars(self):
            self._copies = FrozenCopies()
            for name in self._get_param_names():
                setattr(self, name, self._copies.from_store(getattr(self, name)))
            self._snapshots = take_snapshots(self, *self.__dict__.pop("_changed"))

    def _check_parameters(self) -> None:
        if not (hasattr(self.estimator, "fit") or str(self.estimator) == "precomputed"):
            raise ValueError(
                f"estimator must be a classifier or 'precomputed'; got {self.estimator!r}."
            )
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise TypeError(
                f"{type(self).__name__} needs a classifier, but "
                f"{type(learner(self.estimator)).__name__} is a regressor. For ordered labels, "
                "use OrdinalLogitClassifier."
            )
        share = isinstance(self.cv, Real) and 0 < float(self.cv) < 1
        folds = isinstance(self.cv, Integral) and int(self.cv) >= 2
        if not (share or folds or hasattr(self.cv, "get_n_splits")):
            raise ValueError(
                "cv must be a share of the rows in (0, 1), a number of folds from 2, or a "
                f"splitter; got {self.cv!r}. For a fitted model, wrap it in FrozenEstimator."
            )
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, -np.inf, integer=True)
        check_option("per_class", self.per_class, (False, True))
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        if self.order is not None:
            check_order(self.order)

    @property
    def _trains(self) -> bool:
        return not isinstance(self.estimator, str | FrozenEstimator)

    def _needs_order(self) -> bool:
        """Tell whether the calibration needs the order of the labels."""
        return True

    def _needs_training_rows(self) -> bool:
        """Tell whether the wrapper fits something of its own, also around a frozen model."""
        return False

    def _calibrate(self, source: Source, rows: Sample, rng: np.random.RandomState) -> Source:
        """Set what the subclass learns, and return the source as it is to serve."""
        raise NotImplementedError

    def fit(
        self, X: TableLike, y: VectorLike, *, train_only: VectorLike | None = None, **params: Any
    ) -> Self:
        """Fit the estimator on some rows, unless it is frozen, and calibrate on the rest.

        It is not refitted on all rows afterwards, as that would void the calibration.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            The labels.
        train_only : array-like of bool of shape (n_samples,), default=None
            Rows to use for training but never for calibration, because they are not a random
            sample: those that came back from review, for instance. One whose group is held out is
            not used in training either.
        **params : dict
            ``groups`` names rows that resemble each other, in one column or several. Each
            group stays on one side of the split, and the promise is about rows of new groups.
            Without it, duplicates are found from X; ``np.arange(n_samples)`` declares all rows
            independent. ``sample_weight`` says how much of the population each row stands for,
            and 0 leaves it out. Both also go to the estimator's ``fit``, as all others do.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic(self):
            self._check_parameters()
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            self._copies, rng = FrozenCopies(), check_seed(self.random_state)
            source, rows = self._fit_source(X, y, params | {"train_only": train_only}, rng)
            self._describe(source, rows)
            self._source = self._calibrate(source, rows, rng)
            self._snapshots = take_snapshots(self)
        return self

    def _fit_source(
        self, X: TableLike, y: VectorLike, params: dict[str, Any], rng: np.random.RandomState
    ) -> tuple[Source, Sample]:
        """Read and split the rows, and fit the estimator or take it as it is."""
        unused = sorted(params.keys() - set(ROW_PARAMS))
        if not self._trains and (unused or isinstance(self.cv, Integral)):
            what = f"{unused} would have no effect" if unused else f"cv={self.cv} cross-fits"
            raise ValueError(
                f"{what}, but a frozen or precomputed model is not fitted, and all rows "
                "calibrate it. Leave that out."
            )
        rows, params, cv = self._read_sample(X, y, params, self.cv)
        segments = None if self.by is None else fit_segments(rows.X, self.by)
        if self._trains:
            rows = rows._replace(folds=split_rows(cv, rows, rng))
        elif self._needs_training_rows():
            rows = rows._replace(folds=split_rows(cv, rows, rng)[-1:])
        if isinstance(self.estimator, str):
            # Equal probabilities are no duplicates: a tree gives few distinct ones.
            source = adopt(fit_precomputed(rows.X, rows.y, self.order, segments), rows)
        else:
            rows = rows.with_duplicates(rng)
            source = self._fit_models(rows, params)
        return replace(source, segments=segments), rows

    def _fit_models(self, rows: Sample, params: dict[str, Any]) -> Source:
        """Fit a clone on each fold, or copy a frozen model, and add the checks of new rows."""
        estimator = self._copies.clone(self.estimator)
        if isinstance(estimator, FrozenEstimator):
            source = adopt(estimator.estimator, rows)
        else:
            source = train(estimator, rows, self.order, self._route(params), self.n_jobs)
        if self._copies.pairs:  # something in it is frozen
            refuse_seen_rows(source.estimators[0], take(rows.X, rows.held), not self._trains)
        if unchecked := self._unchecked(rows.X):
            # The copies are about to change, and can no longer be stored in their originals' place.
            self._copies = FrozenCopies()
        return with_checks(source, rows, unchecked)

    def _read_sample(
        self, X: TableLike, y: VectorLike, params: dict[str, Any], cv: CV
    ) -> tuple[Sample, dict[str, Any], CV]:
        """Return the rows that have weight, all still held out, and their parameters and cv."""
        params = {k: v for k, v in params.items() if v is not None or not k.endswith(ROW_PARAMS)}
        # In a Pipeline, the weights may be addressed to a step.
        keys = sorted((key for key in params if key.endswith("sample_weight")), key=len)
        given = params[keys[0]] if keys else None
        check_pairing(X, y, given, groups=params.get("groups"), train_only=params.get("train_only"))
        X, y, labels = self._read_rows(X, y)
        weights = row_weights(given, len(labels))
        groups = read_groups(params.get("groups"), len(labels))
        params = params if groups is None else params | {"groups": groups}
        train_only = read_train_only(params.get("train_only"), len(labels))
        kind = self.weight_type
        kind = getattr(learner(self.estimator), "weight_type", kind) if kind == "auto" else kind
        counted = keys and kind == "counts"  # frequency weights become repeated rows
        if counted or not weights.all():
            rows = expand_counts(weights) if counted else np.flatnonzero(weights)
            if self._trains and len(distinct(labels[rows])) == 1:
                raise ValueError(
                    "Only one class has a sample_weight above 0. Give weight to two or more."
                )
            params = {key: v for key, v in params.items() if not (counted and key in keys)}
            params = take_parameters(params, rows, len(labels))
            cv = PredefinedSplit(cv.test_fold[rows]) if isinstance(cv, PredefinedSplit) else cv
            return self._read_sample(take(as_given(X), rows), take(y, rows), params, cv)
        weightings = weigh(X, labels, weights) if keys and kind == "auto" else [weights]
        whole = Fold(np.arange(0), np.flatnonzero(~train_only))
        return Sample(X, y, labels, groups, train_only, [whole], weightings), params, cv

    def _read_rows(self, X: TableLike, y: VectorLike) -> tuple[TableLike, VectorLike, Array]:
        """Return X and y in containers that can be indexed, and the labels as an array."""
        if is_dask(X) or is_dask(y):
            raise TypeError(
                f"{type(self).__name__}.fit does not take Dask collections. Fit the estimator on "
                "most of the rows, wrap it in FrozenEstimator, and pass the others in memory: "
                "X, y = dask.compute(X, y)."
            )
        inner = learner(self.estimator)
        fitted = getattr(inner, "classes_", None) if isinstance(inner, FrozenEstimator) else None
        known = self.order, getattr(inner, "order", None), fitted
        y = tidy_labels(y, next((each for each in known if each is not None), None))
        labels, declared = read_labels(y)
        if declared is None and not (hasattr(y, "dtype") and len(getattr(y, "shape", "1")) == 1):
            y = labels
        if self.order is None and declared is None and not is_ours(outermost(inner)):
            refuse_continuous(distinct(labels), len(labels), "Use a regressor, or bin y.")
        X = X if isinstance(X, Features) else read_if_table(indexable(X)[0])
        return X, indexable(as_given(X), y)[1], labels

    def _route(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters for the estimator's fit. It gets ours only if it takes them."""
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", **params).estimator.fit
        # Weights with no known way in are passed as they are, and the estimator may refuse them.
        names = {name: fit_parameter(self.estimator, name) for name in ("groups", "train_only")}
        names["sample_weight"] = fit_parameter(self.estimator, "sample_weight") or "sample_weight"
        return {inner: v for name, v in params.items() if (inner := names.get(name, name))}

    def _unchecked(self, X: TableLike) -> list[int]:
        """Return the positions of ``unchecked_features``."""
        if (given := self.unchecked_features) is None:
            return []
        table = Features(X)
        return find_columns("unchecked_features", given, table.shape[1], table.names, words=[None])

    def _describe(self, source: Source, rows: Sample) -> None:
        """Set the public attributes that do not depend on the calibration."""
        self.classes_, estimators = source.classes, source.estimators
        if len(estimators) > 1:
            self.estimators_ = estimators
        else:
            (self.estimator_,) = estimators
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(estimators[0], name):
                setattr(self, name, getattr(estimators[0], name))
        if source.segments is not None:
            self.segments_ = source.segments.values
        if (order := find_order(source, rows, self.order, needed=self._needs_order())) is not None:
            self.order_ = order

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata reaches the estimator.

        Returns
        -------
        MetadataRouter
            The routing; ``groups``, ``sample_weight`` and ``train_only`` are always accepted.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=mapping)

    @property
    def _levels(self) -> Array:
        return getattr(self, "order_", read_labels(self.classes_)[0])

    def _check_calibrated(self) -> None:
        """Raise if the wrapper is unfitted or its models have changed; warn of its own changes."""
        if "_source" not in vars(self):
            check_is_fitted(self, "_source")
        refitted, reset = (each.changed(self) for each in self._snapshots)
        if refitted:
            raise ValueError(
                f"{listing(refitted)} changed after this {type(self).__name__} was calibrated, "
                "so its promise is void. Undo that, or call fit again."
            )
        if reset:
            warn(
                f"{listing(reset)} changed after this {type(self).__name__} was calibrated. "
                "It still decides as it was calibrated to. Call fit again.",
                CertificationWarning,
            )

    def _outputs(
        self,
        X: TableLike,
        *,
        proba: bool = False,
        threshold: float | None = None,
        fold: int | None = None,
    ) -> Outputs:
        """Return the outputs in terms of ``classes_``, from all folds' models or from one's."""
        self._check_calibrated()
        if is_dask(X):
            of_partition = partial(self._outputs, proba=proba, threshold=threshold, fold=fold)
            return partition_outputs(of_partition, X, self.classes_, proba=proba)
        return self._decide(X, proba, threshold, fold)

    def _decide(
        self, X: TableLike, proba: bool, threshold: float | None, fold: int | None
    ) -> Outputs:
        return self._source.outputs(X, proba, threshold, fold)

    def _labels(self, X: TableLike) -> Array:
        """Return the labels, which need no rules."""
        self._check_calibrated()
        if is_dask(X):
            return map_partitions(lambda part: [self._labels(part)], X, [self.classes_[:0]])[0]
        return self._source.labels(X)

    def predict(self, X: TableLike) -> Array:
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
            return self._labels(X)
        decisions = self._outputs(X).decisions
        check_marker(marker, self.classes_)
        return decisions.filled(marker)

    @available_if(_has_probabilities)
    def predict_proba(self, X: TableLike) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The estimator's probabilities, or the mean of the folds'. It is 0 for a class that
            only held-out rows had.
        """
        self._check_calibrated()
        if is_dask(X):
            empty = np.zeros((0, len(self.classes_)))
            return map_partitions(lambda part: [self.predict_proba(part)], X, [empty])[0]
        return self._source.proba(X)

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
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
        check_pairing(X, y, sample_weight)
        return accuracy(*gather(y, self._labels(X), sample_weight))
