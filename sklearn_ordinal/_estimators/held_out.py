"""What the meta-estimators share: fitting on some rows, and calibrating on the others."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.labels import accuracy, distinct, positions, read_labels, refuse_continuous
from .._io.storage import Stored, atomic
from .._selective.reach import model_order
from .._utils.checks import check_number, check_seed
from .._utils.types import Array, Matrix


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class HeldOutClassifier(ClassifierMixin, MetaEstimatorMixin, Stored):
    """A classifier that is calibrated on rows which it has not been fitted on."""

    cv: Any
    estimator: Any
    order: Any
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags

    def _check_parameters(self) -> None:
        if not hasattr(self.cv, "get_n_splits"):
            try:
                check_number("cv", self.cv, 0, 1, closed="neither")
            except ValueError:
                raise ValueError(
                    "cv must be a share of the rows in (0, 1), or a splitter; got "
                    f"{self.cv!r}. For a fitted model, wrap it in FrozenEstimator."
                ) from None

    def _calibrate(self, X: Matrix, y: Any) -> None:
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
            ``groups`` keeps each group on one side of the split. The others go to the
            estimator's ``fit``. Every held-out row counts once, whatever its weight.

        Returns
        -------
        self
            The fitted estimator.
        """
        with atomic(self):
            self._check_parameters()
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            labels, _ = read_labels(y)
            X, y = indexable(X, y if hasattr(y, "dtype") and np.ndim(y) == 1 else labels)
            if isinstance(self.estimator, FrozenEstimator):
                if params:
                    raise ValueError(
                        f"A frozen estimator is neither split nor fitted, so {sorted(params)} "
                        "would have no effect. Leave them out."
                    )
                # A copy, or refitting the original would change what was calibrated.
                self.estimator_ = copy.deepcopy(self.estimator.estimator)
                check_is_fitted(self.estimator_)
            else:
                held = self._fit_on_some(X, y, labels, params)
                X, y = _safe_indexing(X, held), _safe_indexing(y, held)
            self.classes_ = self.estimator_.classes_
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(self.estimator_, name):
                    setattr(self, name, getattr(self.estimator_, name))
            self._calibrate(X, y)
        return self

    def _fit_on_some(self, X: Matrix, y: Any, labels: Array, params: dict[str, Any]) -> Array:
        """Fit the estimator, and return the rows that were held out."""
        groups = params.pop("groups", None)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit
        splitter = self.cv
        if isinstance(self.cv, Real):
            kind = ShuffleSplit if groups is None else GroupShuffleSplit
            splitter = kind(1, test_size=self.cv, random_state=check_seed(self.random_state))
        *_, (train, held) = splitter.split(X, labels, groups)
        if isinstance(self.cv, Real) and groups is None:
            train, held = _with_every_class(labels, train, held)
        if not len(held):
            refuse_continuous(distinct(labels), len(labels), "Use a regressor, or bin y.")
            raise ValueError("No rows are left to hold out. Pass several rows of each class.")
        if np.intersect1d(train, held).size:
            raise ValueError("cv holds out rows that it also trains on. Use another splitter.")
        params = {
            name: _safe_indexing(value, train) if np.shape(value)[:1] == labels.shape else value
            for name, value in params.items()
        }
        self.estimator_ = clone(self.estimator).fit(
            _safe_indexing(X, train), _safe_indexing(y, train), **params
        )
        return held

    def _find_order(self, y: Any) -> Array:
        return model_order(self.estimator_, y, self.order)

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

    def predict(self, X: Matrix) -> Array:
        """Predict a label for every row; this method never abstains.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The estimator's predictions.
        """
        check_is_fitted(self)
        return self.estimator_.predict(X)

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
            The estimator's probabilities.
        """
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of ``predict``, on all rows.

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
        return accuracy(y, self.predict(X), sample_weight)


def _with_every_class(labels: Array, train: Array, held: Array) -> tuple[Array, Array]:
    """Move one row to training for each class that fell wholly among the held-out rows.

    Stratifying instead would make the held-out rows no longer an independent sample.
    """
    codes = positions(labels, distinct(labels))
    classes, first = np.unique(codes[held], return_index=True)
    moved = first[~np.isin(classes, codes[train])]
    return np.sort(np.append(train, held[moved])), np.sort(np.delete(held, moved))
