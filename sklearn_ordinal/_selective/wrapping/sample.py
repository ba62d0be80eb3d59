"""The rows that a wrapper is fitted on: their weights, groups, duplicates and folds."""

from typing import NamedTuple

import numpy as np

from ..._data.copies import may_be_tabulated
from ..._data.labels import distinct, positions
from ..._data.weights import check_total_weight
from ..._mixed.groups import determines
from ..._utils.messages import listing
from ..._utils.types import Array, TableLike, VectorLike
from ..rules.design import Design
from .split import Fold

# Counts are written out as rows, which must fit the memory.
MAX_COUNTED = 10**7
# A few very common rows, such as an empty form, recur among new rows, and are traffic. Taken for
# typical items of their size, they would leave the sample worth a handful of rows.
COMMON = 0.99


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
    """

    X: TableLike
    y: VectorLike
    labels: Array
    groups: Array | None
    train_only: Array
    folds: list[Fold]
    weights: list[Array]

    @property
    def held(self) -> Array:
        """Return the held-out rows of each fold in turn."""
        return np.concatenate([fold.held for fold in self.folds])

    def designs(self) -> list[Design]:
        """Return the designs of `held`."""
        designs = [Design(each, self.groups).take(self.held).rescaled() for each in self.weights]
        check_total_weight(designs[0].weights.sum())
        return designs

    def with_duplicates(self, pattern: Array, rng: np.random.RandomState) -> "Sample":
        """Allow for duplicates, whether they are copies or traffic.

        One random row stands for each distinct one, and where it is held out, none of its equals
        trains. Those rows are a sample of new items, which may come once each or as often as
        they did here. All held-out rows together are a sample of traffic, in which an item recurs
        whether or not the model was trained on it.
        """
        free = rng.permutation(np.flatnonzero(~self.train_only & (self.weights[0] > 0)))
        sizes = np.zeros(len(pattern))
        _, first, counts = np.unique(pattern[free], return_index=True, return_counts=True)
        sizes[free[first]] = np.minimum(counts, np.quantile(counts, COMMON, method="lower"))
        folds = [
            Fold(train[~np.isin(pattern[train], pattern[held[sizes[held] > 0]])], held)
            for train, held in self.folds
        ]
        weights = [each * factor for each in self.weights for factor in (sizes > 0, sizes, 1)]
        return self._replace(folds=folds, weights=weights)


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
    """Return what weights of no declared type may mean.

    It is safe to read counts as sampling weights, but would waste a table of them. Weights that
    even out the classes may be meant for training alone, so the plain rows must pass as well.
    """
    classes, kept = distinct(labels), weights > 0
    codes = positions(labels, classes)
    varied = len(np.unique(weights[kept])) > len(classes)
    if varied and not (weights % 1).any() and may_be_tabulated(X):
        raise ValueError(
            "sample_weight holds whole numbers for rows of few patterns, so they may be counts. "
            "Pass weight_type='counts' if each row was observed that often, or "
            "weight_type='sampling' if it was observed once and stands for others."
        )
    plain, weighted = (np.bincount(codes, each).max() / each.sum() for each in (kept, weights))
    balances = weighted < plain - 1e-9 and determines(codes[kept], weights[kept])
    return [kept * 1.0, weights] if balances else [weights]
