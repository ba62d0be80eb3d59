"""What the meta-estimators share once they are fitted: predicting, and being stored."""

import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.dask import gather, is_dask, map_partitions
from .._data.labels import (
    accuracy,
)
from .._io.storage import Stored
from .._selective.decisions.pooling import ProbabilityRule
from .._selective.decisions.reject import Decisions, check_marker
from .._selective.rules.segments import Segments
from .._selective.wrapping.changes import FrozenCopies, Snapshot
from .._selective.wrapping.fitting import Member, pooled_outputs
from .._selective.wrapping.nested import (
    Wrapper,
    final_estimator,
)
from .._selective.wrapping.precomputed import is_precomputed
from .._selective.wrapping.schema import Schema
from .._utils.messages import listing, warn
from .._utils.types import Array, Estimator, TableLike, VectorLike
from ..exceptions import CertificationWarning


def _has_probabilities(wrapper: "WrappingClassifier") -> bool:
    inner = wrapper._members()[0].estimator if wrapper._decoded else wrapper.estimator
    return is_precomputed(inner) or hasattr(inner, "predict_proba")


class WrappingClassifier(ClassifierMixin, MetaEstimatorMixin, Wrapper, Stored):
    """A classifier that predicts through the one that it holds, or through several folds'."""

    estimator: Estimator | str

    # For each fitted estimator, `Member.decoded`.
    _decoded: list[Array | None] | None = None
    # None where the one estimator's own labels and confidence stand.
    _probability_rule: ProbabilityRule | None = None
    _schema: Schema | None = None
    _segments: Segments | None = None
    _top_probability = False
    _watch: Snapshot | None = None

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
        if self._watch is None:
            return state
        copies = state.pop("_copies")
        state["_changed"] = state.pop("_watch").changed(self)
        return state | {name: copies.to_store(state[name]) for name in self._get_param_names()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._decoded is None:
            return
        self._copies = FrozenCopies()
        if "_changed" in state:
            for name in self._get_param_names():
                setattr(self, name, self._copies.from_store(getattr(self, name)))
        elif isinstance(self.estimator, FrozenEstimator):  # format 1 held both
            self._copies.pairs.append((self.estimator.estimator, self.estimator_))
        self._watch = Snapshot(self, self.__dict__.pop("_changed", ()))

    def _members(self) -> list[Member]:
        estimators = vars(self).get("estimators_") or [self.estimator_]
        return [Member(*pair) for pair in zip(estimators, self._decoded or (), strict=True)]

    def _check_calibrated(self) -> None:
        if "classes_" not in vars(self):
            check_is_fitted(self, "classes_")
        if self._watch is not None and (changed := self._watch.changed(self)):
            warn(
                f"{listing(changed)} changed after this {type(self).__name__} was calibrated. "
                "The old calibration is still in force, and may no longer keep its promise. "
                "Call fit again.",
                CertificationWarning,
            )

    def _refuse_dask(self, X: TableLike, parameter: str) -> None:
        if is_dask(X):
            raise TypeError(
                f"With {parameter}, {type(self).__name__} does not take Dask collections. "
                "Call it on each partition, with map_partitions or map_blocks."
            )

    def _find_segments(self, X: TableLike, consequence: str) -> Array | int:
        """Return each row's segment, -1 for a new one; without ``by``, 0 for all."""
        if self._segments is None:
            return 0
        self._refuse_dask(X, "by")
        return self._segments.find(X, consequence)

    def _predict(
        self, X: TableLike, *names: str, threshold: float | None = None, fold: int | None = None
    ) -> tuple[Array, ...]:
        """Return `predict_outputs` in terms of ``classes_``, from all folds' models or one's."""
        self._check_calibrated()
        if self._schema is not None:
            self._schema.check(X)
        members = self._members() if fold is None else [self._members()[fold]]
        rule, options = self._probability_rule, {"top_probability": self._top_probability}
        if rule is None:
            found = members[0].outputs(X, self.classes_, names, threshold=threshold, **options)
        elif is_dask(X):
            empty = {"labels": self.classes_[:0], "proba": np.zeros((0, len(self.classes_)))}
            empty |= {"confidence": np.zeros(0)}
            lazily = partial(_pool_partition, self, names, threshold)
            metas = [empty.get(name, np.zeros(0, dtype=bool)) for name in names]
            return tuple(map_partitions(lazily, X, metas))
        else:
            found = pooled_outputs(members, rule, X, self.classes_, names, threshold)
        return tuple(found[name] for name in names)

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
            return self._predict(X, "labels")[0]
        decisions = Decisions(*self._predict(X, "labels", "rejected"))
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
        return self._predict(X, "proba")[0]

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
        return accuracy(*gather(y, self._predict(X, "labels")[0], sample_weight))


def _pool_partition(
    wrapper: WrappingClassifier, names: tuple[str, ...], threshold: float | None, X: TableLike
) -> tuple[Array, ...]:
    return WrappingClassifier._predict(wrapper, X, *names, threshold=threshold)
