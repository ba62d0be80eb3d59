"""What the meta-estimators share once they are fitted: predicting, and being stored."""

import copy
import re
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.dask import check_pairing, gather, map_partitions
from .._data.features import is_dask, read_if_table
from .._data.labels import accuracy
from .._io.storage import Stored
from .._selective.decisions.outputs import Outputs, Rule, partition_outputs
from .._selective.decisions.pooling import ProbabilityRule
from .._selective.decisions.reject import check_marker
from .._selective.rules.segments import Segments
from .._selective.wrapping.changes import FrozenCopies, Snapshot
from .._selective.wrapping.fitting import Member, pool_outputs
from .._selective.wrapping.nested import Wrapper, final_estimator, is_precomputed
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
    # The wrapper's own rules of rejection, the strongest reason first.
    _rules: tuple[Rule, ...] = ()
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
            if inner := [
                path for path in changed if re.match("estimators?_($|[.[])|the fit", path)
            ]:
                raise ValueError(
                    f"{listing(inner)} changed after this {type(self).__name__} was calibrated, "
                    "so its promise is void. Undo that, or call fit again."
                )
            warn(
                f"{listing(changed)} changed after this {type(self).__name__} was calibrated. "
                "It still decides as it was calibrated to. Call fit again.",
                CertificationWarning,
            )

    def _read(self, X: TableLike) -> TableLike:
        """Return new rows, read once for the estimator and for all rules."""
        self._check_calibrated()
        X = read_if_table(X)
        if self._schema is not None:
            self._schema.check(X)
        return X

    def _outputs(
        self,
        X: TableLike,
        *,
        proba: bool = False,
        threshold: float | None = None,
        fold: int | None = None,
    ) -> Outputs:
        """Return the outputs in terms of ``classes_``, from all folds' models or from one's."""
        if is_dask(X):
            self._check_calibrated()
            of_partition = partial(self._outputs, proba=proba, threshold=threshold, fold=fold)
            return partition_outputs(of_partition, X, self.classes_, proba=proba)
        X = self._read(X)
        return self._judge(self._member_outputs(X, proba, threshold, fold), X, threshold)

    def _member_outputs(
        self, X: TableLike, proba: bool, threshold: float | None, fold: int | None
    ) -> Outputs:
        members, rule = (
            self._members() if fold is None else [self._members()[fold]],
            self._probability_rule,
        )
        options = {
            "proba": proba or rule is not None,
            "threshold": threshold,
            "top_probability": self._top_probability and rule is None,
        }
        each = [member.outputs(X, self.classes_, **options) for member in members]
        return (each[0] if rule is None else pool_outputs(each, rule))._replace(fold=fold)

    def _judge(self, outputs: Outputs, X: TableLike, threshold: float | None) -> Outputs:
        """Apply the wrapper's own rules to the estimator's outputs."""
        return outputs.judge(self._rules, X)

    def _labels(self, X: TableLike) -> Array:
        """Return the labels, which need no rules, and without pooling no probabilities."""
        if is_dask(X):
            self._check_calibrated()
            return map_partitions(lambda part: [self._labels(part)], X, [self.classes_[:0]])[0]
        X = self._read(X)
        if self._probability_rule is None:
            return self._members()[0].labels(X)
        return self._member_outputs(X, True, None, None).labels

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
        if is_dask(X):
            self._check_calibrated()
            empty = np.zeros((0, len(self.classes_)))
            return map_partitions(lambda part: [self.predict_proba(part)], X, [empty])[0]
        X = self._read(X)
        each = [member.proba(X, self.classes_) for member in self._members()]
        return each[0] if len(each) == 1 else np.mean(each, axis=0, dtype=float)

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
