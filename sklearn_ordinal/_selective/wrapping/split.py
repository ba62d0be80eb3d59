"""Splitting rows into those that train and those that calibrate.

The split never looks at the labels. A held-out row of a class that training lacks is a
certain error, and such rows must be as frequent here as they will be in use.
"""

from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    ShuffleSplit,
)
from sklearn.utils import get_tags

from ..._data.features import as_given, take
from ..._data.labels import read_labels
from ..._utils.messages import listing, warn
from ..._utils.types import Array, Estimator, TableLike, VectorLike
from ...exceptions import CertificationWarning

# A share of the rows, a number of folds, or a splitter.
CV: TypeAlias = float | int | BaseCrossValidator


def group_codes(groups: VectorLike | None, n_rows: int) -> Array | None:
    """Number the groups from 0."""
    if groups is None:
        return None
    values = read_labels(groups, "groups")[0]
    if len(values) != n_rows:
        raise ValueError(f"groups has {len(values):,} entries for {n_rows:,} rows. Pass one a row.")
    return np.unique(values, return_inverse=True)[1]


class Fold(NamedTuple):
    """The rows that train a model, and those that it has not seen."""

    train: Array
    held: Array


class Sample(NamedTuple):
    """The rows that were given to ``fit``.

    Attributes
    ----------
    X, y : as the estimator will get them.
    labels : y as an array.
    groups : codes from 0, or None.
    train_only : the mask of the rows that never calibrate.
    folds : one for each model. A model that is fitted already may have no training rows.
    """

    X: TableLike
    y: VectorLike
    labels: Array
    groups: Array | None
    train_only: Array
    folds: list[Fold]

    @property
    def held(self) -> Array:
        """Return the held-out rows of each fold in turn."""
        return np.concatenate([fold.held for fold in self.folds])


def read_train_only(train_only: VectorLike | None, n_rows: int) -> Array:
    """Return the mask of the rows that never calibrate."""
    mask = np.zeros(n_rows, dtype=bool) if train_only is None else np.asarray(train_only)
    if mask.shape != (n_rows,) or not set(mask.tolist()) <= {0, 1}:
        raise ValueError(
            f"train_only must hold True or False for each of the {n_rows:,} rows; got shape "
            f"{mask.shape}, with {listing(mask.ravel(), 5)}."
        )
    if mask.all():
        raise ValueError(
            "train_only marks every row, so none is left to calibrate. Add rows that were drawn "
            "at random, and mark those False."
        )
    return mask.astype(bool)


def split_rows(
    cv: CV,
    X: TableLike,
    y: Array | None,
    groups: Array | None,
    train_only: Array,
    rng: np.random.RandomState,
) -> list[Fold]:
    """Return one fold, or as many as an integer says."""
    free, extra = np.flatnonzero(~train_only), np.flatnonzero(train_only)
    if isinstance(cv, Real):
        if isinstance(cv, Integral):
            splitter = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=rng)
        else:
            kind = ShuffleSplit if groups is None else GroupShuffleSplit
            splitter = kind(1, test_size=cv, random_state=rng)
        splits = splitter.split(free, groups=None if groups is None else groups[free])
        folds = [Fold(np.sort(free[train]), np.sort(free[held])) for train, held in splits]
    else:
        folds = [_last_split(cv, X, y, groups, train_only, rng)]
    if not len(extra):
        return folds
    # A held-out group stays unseen. Moving it to training would take the groups that have had
    # a review, which are the hard ones, out of the calibration.
    codes = np.arange(len(train_only)) if groups is None else groups
    return [
        Fold(np.union1d(train, extra[~np.isin(codes[extra], codes[held])]), held)
        for train, held in folds
    ]


def keep_copies_apart(folds: list[Fold], copies: Array) -> list[Fold]:
    """Take the copies of each fold's held-out rows out of its training rows."""
    return [Fold(train[~np.isin(copies[train], copies[held])], held) for train, held in folds]


def mark_repeats(copies: Array, train_only: Array) -> Array:
    """Return ``train_only`` with all but one of each row's copies added, so that it counts once."""
    free, marked = np.flatnonzero(~train_only), np.ones(len(copies), dtype=bool)
    marked[free[np.unique(copies[free], return_index=True)[1]]] = False
    return marked


def _last_split(
    cv: BaseCrossValidator,
    X: TableLike,
    y: Array | None,
    groups: Array | None,
    train_only: Array,
    rng: np.random.RandomState,
) -> Fold:
    *_, (train, held) = cv.split(as_given(X), y, groups)
    if "Stratified" in type(cv).__name__:
        warn(
            f"{type(cv).__name__} chooses the held-out rows by their labels, and a promise needs a "
            "random sample, so as many rows were drawn at random. Pass a share such as cv=0.25.",
            CertificationWarning,
        )
        return split_rows(len(held) / len(train_only), X, y, groups, train_only, rng)[0]
    held = np.asarray(held, dtype=np.intp)[~train_only[held]]
    if not len(held):
        raise ValueError(
            "cv holds out no rows in its last split, or only train_only ones. Use another splitter."
        )
    if np.intersect1d(train, held).size:
        raise ValueError("cv holds out rows that it also trains on. Use another splitter.")
    if groups is not None and np.intersect1d(*(take(groups, rows) for rows in (train, held))).size:
        raise ValueError(
            f"{type(cv).__name__} puts some groups on both sides of the split, so the promise "
            "would not hold for new groups. Pass a share such as cv=0.25, or a group splitter."
        )
    return Fold(np.asarray(train), held)


def is_pairwise(estimator: Estimator, X: TableLike) -> bool:
    """Tell whether X has a column for each row; not every meta-estimator's tags say so."""
    named = any(isinstance(v, str) and v == "precomputed" for v in estimator.get_params().values())
    square = len(shape := getattr(X, "shape", [])) == 2 and shape[0] == shape[1]
    return get_tags(estimator).input_tags.pairwise or (named and square)


def take_parameters(params: dict[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Cut the fit parameters that have an entry for each row; ``eval_set`` and such pass."""

    def is_aligned(value: Any) -> bool:
        if hasattr(value, "shape"):
            return value.shape[:1] == (n_rows,)
        listed = isinstance(value, list | tuple | range) or hasattr(value, "__array__")
        return listed and len(value) == n_rows

    return {
        name: take(value, rows) if is_aligned(value) else value for name, value in params.items()
    }
