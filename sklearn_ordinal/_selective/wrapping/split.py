"""A wrapper's rows: what they weigh, and which of them train and which calibrate.

The split never looks at the labels. A held-out row of a class that training lacks is a
certain error, and such rows must be as frequent here as they will be in use.
"""

from itertools import islice
from numbers import Integral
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

from ..._data.copies import find_duplicates, may_be_tabulated
from ..._data.features import as_given, take
from ..._data.labels import distinct, positions
from ..._mixed.groups import determines
from ..._utils.messages import listing, warn
from ..._utils.types import Array, Estimator, TableLike, VectorLike
from ...exceptions import CertificationWarning
from ..rules.design import Design

# A share of the rows, a number of folds, or a splitter.
CV: TypeAlias = float | int | BaseCrossValidator
# Every fold's model is stored and runs on each new row, so leave-one-out is refused.
MAX_SPLITS = 100
# Shuffling more rows takes half as long as fitting a linear model, so each is drawn on its own.
MANY_ROWS = 10**6
# Counts are written out as rows, which must fit the memory: 80 MB for each column of floats.
MAX_COUNTED = 10**7
# An item's number of duplicates is capped at this quantile when it is used as a weight. A few very
# common rows, such as an empty form, would otherwise shrink the effective sample size to a handful.
# They recur among new rows, so the design that counts every row covers them. 99% is a convention.
COMMON = 0.99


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
    groups : the codes of the user's groups, or None.
    train_only : the mask of the rows that never calibrate.
    folds : one for each model. A model that is fitted already may have no training rows.
    weights : of each row, for each way in which the rows may have been drawn.
    items : a code that each row shares with its duplicates, or None if there are none.
    """

    X: TableLike
    y: VectorLike
    labels: Array
    groups: Array | None
    train_only: Array
    folds: list[Fold]
    weights: list[Array]
    items: Array | None = None

    @property
    def held(self) -> Array:
        """Return the held-out rows of each fold in turn."""
        return np.concatenate([fold.held for fold in self.folds])

    def designs(self) -> list[Design]:
        """Return the designs of `held`."""
        designs = [Design(each, self.groups).take(self.held).rescaled() for each in self.weights]
        if not designs[0].weights.any():
            raise ValueError(
                "Every held-out row is a duplicate of a training row, so none is left to calibrate "
                "on. Hold out a larger share with cv, or pass groups."
            )
        return designs

    def with_duplicates(self, rng: np.random.RandomState) -> "Sample":
        """Return the sample with weights for each way in which its duplicates may have arisen.

        Each set of equal rows is an item, represented by one random row. If that row is held out,
        none of its duplicates is used in training. There are three weightings, and a promise must
        hold under all: new items that occur once each; new items that are repeated as often as
        these were; and traffic, in which any held-out row counts, since an item recurs whether or
        not the model was trained on it. The user's ``groups`` take the place of all this.
        """
        if self.groups is not None or (pattern := find_duplicates(self.X, self.labels)) is None:
            return self
        free = rng.permutation(np.flatnonzero(~self.train_only))
        sizes = np.zeros(len(pattern))
        _, first, counts = np.unique(pattern[free], return_index=True, return_counts=True)
        sizes[free[first]] = np.minimum(counts, np.quantile(counts, COMMON, method="lower"))
        weights = [each * factor for each in self.weights for factor in (sizes > 0, sizes, 1)]
        return self._replace(weights=weights, items=pattern).with_folds(self.folds)

    def with_folds(self, folds: list[Fold]) -> "Sample":
        """Return the sample with these folds, less the training rows of any held-out item."""
        if (items := self.items) is not None:
            folds = [
                Fold(train[~np.isin(items[train], items[held[self.weights[0][held] > 0]])], held)
                for train, held in folds
            ]
        return self._replace(folds=folds)


def read_train_only(train_only: VectorLike | None, n_rows: int) -> Array:
    """Return the mask of the rows that never calibrate."""
    mask = np.zeros(n_rows, dtype=bool) if train_only is None else np.asarray(train_only)
    if mask.shape != (n_rows,) or not (mask.dtype == bool or set(mask.tolist()) <= {0, 1}):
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


def expand_counts(counts: Array) -> Array:
    """Return the position of each row, as many times as it is counted."""
    if (counts % 1).any() or counts.sum() > MAX_COUNTED:
        raise ValueError(
            f"weight_type='counts' needs whole weights that sum to at most {MAX_COUNTED:,}. Draw "
            "a random share of the counted rows, or pass weight_type='sampling'."
        )
    return np.repeat(np.arange(len(counts)), counts.astype(np.intp))


def weigh(X: TableLike, labels: Array, weights: Array) -> list[Array]:
    """Return the weightings under which a promise must hold, if ``weight_type`` is "auto".

    Reading counts as sampling weights is safe, but would waste most of a frequency table, so what
    looks like one is refused. Weights that balance the classes may be meant for training alone, so
    the promise must then hold for the unweighted rows as well.
    """
    classes, ones = distinct(labels), np.ones(len(labels))
    codes = positions(labels, classes)
    varied = len(np.unique(weights)) > len(classes)
    if varied and not (weights % 1).any() and may_be_tabulated(X):
        raise ValueError(
            "sample_weight holds whole numbers for rows of few patterns, so they may be counts. "
            "Pass weight_type='counts' if each row was observed that often, or "
            "weight_type='sampling' if it was observed once and stands for others."
        )
    plain, weighted = (np.bincount(codes, each).max() / each.sum() for each in (ones, weights))
    balances = weighted < plain - 1e-9 and determines(codes, weights)
    return [ones, weights] if balances else [weights]


def split_rows(cv: CV, rows: Sample, rng: np.random.RandomState) -> list[Fold]:
    """Return one fold, or several for an integer or for a splitter that partitions the rows."""
    groups, train_only = rows.groups, rows.train_only
    if not hasattr(cv, "split"):
        return random_folds(cv, groups, train_only, rng)
    name, n_rows = type(cv).__name__, len(train_only)
    splits = list(islice(cv.split(as_given(rows.X), rows.labels, groups), MAX_SPLITS + 1))
    if len(splits) > MAX_SPLITS:
        raise ValueError(f"{name} makes over {MAX_SPLITS} splits, each with its model. Pass cv=5.")
    folds = [Fold(*(np.asarray(side, dtype=np.intp) for side in split)) for split in splits]
    times_held = np.bincount(np.concatenate([fold.held for fold in folds]), minlength=n_rows)
    if (times_held != 1).any():
        folds = folds[-1:]
        if "Stratified" in name:
            warn(
                f"{name} chooses the held-out rows by their labels, and a promise needs a random "
                "sample, so as many rows were drawn at random. Pass a share such as cv=0.25.",
                CertificationWarning,
            )
            return random_folds(len(folds[0].held) / n_rows, groups, train_only, rng)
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
    return [_add_train_only(fold, groups, train_only) for fold in folds]


def random_folds(
    cv: CV, groups: Array | None, train_only: Array, rng: np.random.RandomState
) -> list[Fold]:
    """Hold out a share of the rows or groups at random, or divide them into a number of folds."""
    free = np.flatnonzero(~train_only)
    if isinstance(cv, float) and groups is None and len(free) > MANY_ROWS:
        masks = [rng.random_sample(len(free)) < cv]
    else:
        if isinstance(cv, Integral):
            splitter = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=rng)
        else:
            kind = ShuffleSplit if groups is None else GroupShuffleSplit
            splitter = kind(1, test_size=cv, random_state=rng)
        splits = splitter.split(free, groups=None if groups is None else groups[free])
        masks = [np.bincount(held, minlength=len(free)) > 0 for _, held in splits]
    folds = (Fold(free.compress(~held), free.compress(held)) for held in masks)
    return [_add_train_only(fold, groups, train_only) for fold in folds]


def _add_train_only(fold: Fold, groups: Array | None, train_only: Array) -> Fold:
    """Add the ``train_only`` rows to the training rows, unless their group is held out.

    Moving such a group to training instead would take the groups that have had a review, which are
    the hard ones, out of the calibration set.
    """
    if not len(extra := np.flatnonzero(train_only)):
        return fold
    if groups is not None:
        extra = extra[~np.isin(groups[extra], groups[fold.held])]
    return Fold(np.union1d(fold.train, extra), fold.held)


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
