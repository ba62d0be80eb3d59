"""Splitting rows into those that train and those that calibrate.

The split never looks at the labels. A held-out row of a class that training lacks is a
certain error, and such rows must be as frequent here as they will be in use.
"""

from itertools import islice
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
from ..._utils.messages import warn
from ..._utils.types import Array, Estimator, TableLike
from ...exceptions import CertificationWarning

# A share of the rows, a number of folds, or a splitter.
CV: TypeAlias = float | int | BaseCrossValidator
# Every fold's model is stored and runs on each new row, so leave-one-out is refused.
MAX_SPLITS = 100


class Fold(NamedTuple):
    """The rows that train a model, and those that it has not seen."""

    train: Array
    held: Array


def split_rows(
    cv: CV,
    X: TableLike,
    y: Array | None,
    groups: Array | None,
    train_only: Array,
    rng: np.random.RandomState,
) -> list[Fold]:
    """Return one fold, or several for an integer or for a splitter that partitions the rows."""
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
        folds = _given_folds(cv, X, y, groups, train_only, rng)
    if not len(extra):
        return folds
    # A held-out group stays unseen. Moving it to training would take the groups that have had
    # a review, which are the hard ones, out of the calibration.
    codes = np.arange(len(train_only)) if groups is None else groups
    return [
        Fold(np.union1d(train, extra[~np.isin(codes[extra], codes[held])]), held)
        for train, held in folds
    ]


def _given_folds(
    cv: BaseCrossValidator,
    X: TableLike,
    y: Array | None,
    groups: Array | None,
    train_only: Array,
    rng: np.random.RandomState,
) -> list[Fold]:
    """Return all of a splitter's folds if they hold each row out once, and else its last."""
    name, n_rows = type(cv).__name__, len(train_only)
    splits = list(islice(cv.split(as_given(X), y, groups), MAX_SPLITS + 1))
    if len(splits) > MAX_SPLITS:
        raise ValueError(f"{name} makes over {MAX_SPLITS} splits, each with its model. Pass cv=5.")
    folds = [Fold(*(np.asarray(rows, dtype=np.intp) for rows in split)) for split in splits]
    if (np.bincount(np.concatenate([fold.held for fold in folds]), minlength=n_rows) != 1).any():
        folds = folds[-1:]
        if "Stratified" in name:
            warn(
                f"{name} chooses the held-out rows by their labels, and a promise needs a random "
                "sample, so as many rows were drawn at random. Pass a share such as cv=0.25.",
                CertificationWarning,
            )
            return split_rows(len(folds[0].held) / n_rows, X, y, groups, train_only, rng)
    folds = [
        Fold(train, held[~train_only[held]]) for train, held in folds if not train_only[held].all()
    ]
    if not folds:
        raise ValueError("cv holds out no rows, or only train_only ones. Use another splitter.")
    codes = np.arange(n_rows) if groups is None else groups
    if any(np.isin(codes[held], codes[train]).any() for train, held in folds):
        raise ValueError(
            f"{name} puts some {'rows' if groups is None else 'groups'} on both sides of the "
            "split, so the promise would not hold for new ones. Pass a share such as cv=0.25."
        )
    return folds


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
