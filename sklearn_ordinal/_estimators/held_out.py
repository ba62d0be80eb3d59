"""What the meta-estimators share: fitting on some rows, and calibrating on the others."""

from contextlib import suppress
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._data.copies import find_copies
from .._data.dask import check_pairing
from .._data.features import Features, as_given, is_dask, read_if_table, take
from .._data.labels import (
    check_order,
    distinct,
    own_order,
    positions,
    read_labels,
    refuse_continuous,
    tidy_labels,
)
from .._data.order import Labelled, find_levels
from .._io.storage import Stored, atomic
from .._mixed.groups import determines
from .._selective.decisions.order import agreed_order, fitted_order
from .._selective.decisions.outputs import Outputs, join_outputs
from .._selective.rules.segments import fit_segments
from .._selective.rules.table_limits import fit_table_limits
from .._selective.wrapping.changes import FrozenCopies, Snapshot
from .._selective.wrapping.fitting import fit_member
from .._selective.wrapping.nested import (
    final_estimator,
    first_step,
    fit_parameter,
    is_native,
    is_ours,
    is_precomputed,
    learner,
)
from .._selective.wrapping.precomputed import fit_precomputed
from .._selective.wrapping.schema import fit_schema
from .._selective.wrapping.split import (
    CV,
    Fold,
    group_codes,
    is_pairwise,
    keep_copies_apart,
    mark_repeats,
    read_train_only,
    split_rows,
)
from .._utils.checks import check_number, check_option, check_seed
from .._utils.messages import listing
from .._utils.types import Array, Columns, Order, Seed, TableLike, VectorLike
from .wrapper import WrappingClassifier


class Sample(NamedTuple):
    """Rows with their labels, the codes of their groups, and their folds."""

    X: TableLike
    y: VectorLike
    groups: Array | None
    train_only: Array
    folds: list[Fold]

    def held(self) -> tuple[Array, Array | None]:
        """Return the labels and groups of each fold's held-out rows in turn."""
        rows = np.concatenate([fold.held for fold in self.folds])
        return read_labels(self.y)[0][rows], None if self.groups is None else self.groups[rows]


class HeldOutClassifier(WrappingClassifier):
    """A classifier that is calibrated on rows which it has not been fitted on."""

    # Nothing else could be meant by it, so it needs no set_fit_request.
    __metadata_request__fit: ClassVar = {"train_only": True}

    by: Columns | None
    cv: CV
    n_jobs: int | None
    order: Order | None
    per_class: bool
    random_state: Seed

    # What a new fit forgets.
    _LEARNT: tuple[str, ...] = (
        "_probability_rule",
        "_rules",
        "_schema",
        "_segments",
        "_top_probability",
        "_watch",
    )

    def _check_parameters(self) -> None:
        if not (is_precomputed(self.estimator) or hasattr(self.estimator, "fit")):
            raise ValueError(
                f"estimator must be a classifier or 'precomputed'; got {self.estimator!r}."
            )
        share = isinstance(self.cv, Real) and 0 < float(self.cv) < 1
        if not (share or self._cross_fits or hasattr(self.cv, "get_n_splits")):
            raise ValueError(
                "cv must be a share of the rows in (0, 1), a number of folds from 2, or a "
                f"splitter; got {self.cv!r}. For a fitted model, wrap it in FrozenEstimator."
            )
        if self._cross_fits and not self._trains:
            raise ValueError(
                f"cv={self.cv} cross-fits, but a frozen or precomputed model is not fitted, and "
                "all rows calibrate it already. Leave cv out."
            )
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, -np.inf, integer=True)
        check_option("per_class", self.per_class, (False, True))
        if self.order is not None:
            check_order(self.order)

    @property
    def _cross_fits(self) -> bool:
        return isinstance(self.cv, Integral) and int(self.cv) >= 2

    @property
    def _trains(self) -> bool:
        return not isinstance(self.estimator, FrozenEstimator | str)

    def _has_guard(self) -> bool:
        return False

    def _calibrate(self, rows: Sample, rng: np.random.RandomState) -> None:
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
            Rows that train and never calibrate, because they are no random sample: those
            that came back from review, for instance. A model does not train on one whose
            group it is calibrated on.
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
            for name in [name for name in vars(self) if name.endswith("_") or name in self._LEARNT]:
                delattr(self, name)
            self._copies = FrozenCopies()
            rng, groups = check_seed(self.random_state), params.pop("groups", None)
            self._check_input(X, y, params)
            check_pairing(X, y, params.get("sample_weight"))
            rows = self._read_rows(X, y, groups, train_only, rng)
            if self._trains:
                self._fit_members(rows, self._route(params, groups=groups, train_only=train_only))
            else:
                self._adopt(rows)
            self._describe_columns(rows.X)
            self._fit_limits(rows)
            self._calibrate(rows, rng)
            self._watch = Snapshot(self)
        return self

    def _check_input(self, X: TableLike, y: VectorLike, params: dict[str, Any]) -> None:
        name = type(self).__name__
        if hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self.estimator):
            raise TypeError(
                f"{name} needs a classifier, but {type(learner(self.estimator)).__name__} is a "
                "regressor. For ordered labels, use OrdinalLogitClassifier."
            )
        if params and not self._trains:
            raise ValueError(
                f"A frozen estimator is not fitted, nor a precomputed one, so {sorted(params)} "
                "would have no effect. Leave them out."
            )
        if is_dask(X) or is_dask(y):
            raise TypeError(
                f"{name}.fit does not take Dask collections. Fit the estimator on most of the "
                "rows, wrap it in FrozenEstimator, and pass the others in memory: "
                "X, y = dask.compute(X, y)."
            )
        if self._trains and is_pairwise(self.estimator, X):
            raise ValueError(
                f"{name} cannot split a precomputed kernel or distance matrix. Fit the "
                "estimator on some rows, wrap it in FrozenEstimator, and pass the matrix "
                "between the other rows and those."
            )

    def _read_rows(
        self,
        X: TableLike,
        y: VectorLike,
        groups: VectorLike | None,
        train_only: VectorLike | None,
        rng: np.random.RandomState,
    ) -> Sample:
        inner = learner(self.estimator)
        known = (
            self.order,
            getattr(inner, "order", None),
            None if self._trains else getattr(inner, "classes_", None),
        )
        y = tidy_labels(y, next((each for each in known if each is not None), None))
        labels, declared = read_labels(y)
        if declared is None and not (hasattr(y, "dtype") and len(getattr(y, "shape", "1")) == 1):
            y = labels
        if not isinstance(X, Features):
            X = read_if_table(indexable(X)[0])
        y = indexable(as_given(X), y)[1]
        if self.order is None and declared is None and not is_ours(inner):
            refuse_continuous(distinct(labels), len(labels), "Use a regressor, or bin y.")
        if self.by is not None:
            self._segments = fit_segments(X, self.by)
            self.segments_ = self._segments.values
        codes, mask = group_codes(groups, len(labels)), read_train_only(train_only, len(labels))
        copies = (
            None
            if is_precomputed(self.estimator)
            else find_copies(X, positions(labels, distinct(labels)))
        )
        # Groups that hold their copies see to them already.
        if copies is not None and codes is not None and determines(copies, codes):
            copies = None
        mask = mask if copies is None else mark_repeats(copies, mask)
        folds = [Fold(np.arange(0), np.flatnonzero(~mask))]
        if self._trains or self._has_guard():
            folds = split_rows(self.cv, X, labels, codes, mask, rng)
        return Sample(
            X, y, codes, mask, folds if copies is None else keep_copies_apart(folds, copies)
        )

    def _route(self, params: dict[str, Any], **own: VectorLike | None) -> dict[str, Any]:
        """Return the parameters for the estimator's fit, with ours if it takes them too."""
        own = {name: value for name, value in own.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", **params, **own).estimator.fit
        names = {name: fit_parameter(self.estimator, name) for name in own}
        return {inner: own[name] for name, inner in names.items() if inner} | params

    def _fit_members(self, rows: Sample, params: dict[str, Any]) -> None:
        template = self._copies.clone(self.estimator)
        members = Parallel(self.n_jobs if self._cross_fits else 1)(
            delayed(fit_member)(template, rows.X, rows.y, fold.train, self.order, params)
            for fold in rows.folds
        )
        estimators, self._decoded = map(list, zip(*members, strict=True))
        if self._cross_fits:
            self.estimators_ = estimators
        else:
            (self.estimator_,) = estimators
        self.classes_ = members[0].classes
        # A class may have fallen wholly among the held-out rows.
        seen = distinct(read_labels(rows.y)[0])
        every = distinct(np.concatenate([read_labels(self.classes_)[0], seen]))
        if len(every) > len(self.classes_):
            self.classes_ = every

    def _adopt(self, rows: Sample) -> None:
        if is_precomputed(self.estimator):
            self.estimator_ = fit_precomputed(rows.X, rows.y, self.order, self._segments)
        else:
            self.estimator_ = self._copies.clone(self.estimator).estimator
        check_is_fitted(self.estimator_)
        self.classes_, self._decoded = self.estimator_.classes_, [None]
        seen, classes = distinct(read_labels(rows.y)[0]).tolist(), self.classes_.tolist()
        if not set(seen) <= set(classes) and set(seen) <= set(range(len(classes))):
            raise ValueError(
                f"y holds {listing(seen)}, which look like codes for the frozen estimator's "
                f"labels, {listing(classes)}, as cross_val_predict, voting and stacking pass "
                "them. Pass the labels themselves, or an estimator that is not frozen."
            )

    def _describe_columns(self, X: TableLike) -> None:
        inner = self._members()[0].estimator
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(inner, name):
                setattr(self, name, getattr(inner, name))
        if is_precomputed(self.estimator):
            self.n_features_in_ = inner.n_columns
        elif not isinstance(reader := first_step(inner), Stored):  # ours check X themselves
            self._schema = fit_schema(X, reader)

    def _fit_limits(self, rows: Sample) -> None:
        """Check new rows against the training rows, unless the estimator sees to that itself."""
        inner = self._members()[0].estimator
        reader = first_step(inner)
        if is_precomputed(self.estimator) or is_pairwise(inner, rows.X):
            return
        if (
            isinstance(reader, Stored)
            and getattr(final_estimator(inner), "_limits", None)
            and (is_native(reader) or not is_ours(reader))
        ):
            return
        X = rows.X
        with suppress(ValueError, TypeError):  # documents, images and the like are no table
            X = Features(X)
        if isinstance(X, Features):
            train = rows.folds[0].train
            limits = fit_table_limits(
                X.take(train) if len(train) and len(rows.folds) == 1 else X, inner
            )
            self._rules = (limits,) if limits else ()

    def _find_order(self, rows: Sample, *, needed: bool) -> None:
        """Set ``order_`` if it is needed or known. That of words is learnt from the rows."""
        orders = [fitted_order(member.estimator) for member in self._members()]
        learnt = max((each for each in orders if each is not None), key=len, default=None)
        labels, declared = read_labels(rows.y)
        if not (needed or self.order is not None or learnt is not None):
            return
        seen = distinct(np.concatenate([read_labels(self.classes_)[0], distinct(labels)]))
        # Codes beside an order have two readings, and words have none.
        unsettled = (
            own_order(seen) is None
            if self.order is None
            else not np.isin(seen, check_order(self.order)).all()
        )
        if learnt is None and unsettled:
            held = rows.folds[0].held
            proba = self._members()[0].proba(take(rows.X, held), self.classes_)
            self.order_ = find_levels(
                seen, declared, self.order, Labelled(np.asarray(proba), labels[held])
            )[0]
        else:
            order = None if learnt is not None and unsettled else self.order
            self.order_ = agreed_order(seen, declared, order, learnt)

    @property
    def _levels(self) -> Array:
        return getattr(self, "order_", read_labels(self.classes_)[0])

    def _out_of_fold(self, rows: Sample, proba: bool) -> Outputs:
        """Return the outputs for `Sample.held`, each from the model that has not seen the row."""
        whole = len(rows.folds[0].held) == len(rows.train_only)
        parts = [rows.X if whole else take(rows.X, fold.held) for fold in rows.folds]
        return join_outputs([self._outputs(X, proba=proba, fold=i) for i, X in enumerate(parts)])

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata reaches the estimator.

        Returns
        -------
        MetadataRouter
            The routing; ``groups`` is always accepted.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        fit, split = (MethodMapping().add(caller="fit", callee=name) for name in ("fit", "split"))
        router.add(estimator=self.estimator, method_mapping=fit)
        return router.add(splitter=GroupShuffleSplit(), method_mapping=split)
