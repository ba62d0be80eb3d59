"""Probabilities that came from elsewhere, as a classifier that reads them from X."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from ..._data.features import Features
from ..._data.labels import distinct, ordered_levels, read_labels
from ..._data.matching import convert, parse
from ..._utils.messages import listing
from ..._utils.records import stored_as
from ..._utils.types import Array, Order, TableLike, VectorLike
from ..rules.segments import Segments


@stored_as("precomputed")
@dataclass(eq=False)
class Precomputed(ClassifierMixin, BaseEstimator):
    """Where each class's probability stands: by position, and in a frame by name."""

    classes_: Array
    columns: list[int]
    n_columns: int
    names: list[str] | None

    @property
    def n_features_in_(self) -> int:
        return self.n_columns

    def fit(self, X: TableLike, y: VectorLike) -> Self:
        return self

    def predict(self, X: TableLike) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: TableLike) -> Array:
        table = Features(X)
        columns = self._find(table)
        proba = np.column_stack(
            [convert(table.name(j), table.column(j), "number").numbers() for j in columns]
        )
        # Each may have been rounded to two decimals, and so be off by 0.005.
        fine = (proba >= 0).all(axis=1) & (np.abs(proba.sum(axis=1) - 1) <= 0.0051 * len(columns))
        if not fine.all():
            row = int(fine.argmin())
            raise ValueError(
                f"With estimator='precomputed', each row of X holds probabilities that sum to 1, "
                f"but row {row} has {listing(proba[row])}. Apply a softmax to logits, or divide "
                "each row by its sum; where a row has none, give it equal ones."
            )
        return proba

    def _find(self, table: Features) -> list[int]:
        if table.names is not None:
            return _by_label(table, self.classes_, list(range(table.shape[1])), self.names)
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} columns, but had {self.n_columns} in fit, with the "
                f"probabilities of {listing(self.classes_)}. Pass the same columns."
            )
        return self.columns


def fit_precomputed(
    X: TableLike, y: VectorLike, order: Order | None, segments: Segments | None
) -> Precomputed:
    """Find the labels, of which y may lack some. The columns of ``by`` hold no probabilities."""
    if getattr(X, "ndim", 2) == 1:
        raise ValueError(
            "With estimator='precomputed', X needs a column for each label. For two labels, "
            "pass np.column_stack([1 - p, p]), where p is the probability of the later one."
        )
    table, (labels, declared) = Features(X), read_labels(y)
    taken = [] if segments is None else segments.positions(table)
    columns = [j for j in range(table.shape[1]) if j not in taken]
    classes = distinct(labels)
    if order is not None or declared is not None:
        classes = distinct(ordered_levels(classes, declared, order))
    elif len(classes) < len(columns):
        heads = [table.name(j) for j in columns] if table.names else range(len(columns))
        found = list(heads if classes.dtype.kind in "OU" else map(parse, heads))
        if set(classes.tolist()) <= set(found) and len(set(map(type, found))) == 1:
            classes = distinct(read_labels(found)[0])
    if len(classes) != len(columns):
        raise ValueError(
            f"With estimator='precomputed', X needs one column for each of the labels "
            f"{listing(classes)}, and has {len(columns)}. Drop any others; if y lacks a label, "
            "list them all in order=[...]."
        )
    names = table.names and [table.names[j] for j in _by_label(table, classes, columns, None)]
    return Precomputed(classes, columns, table.shape[1], names)


def _by_label(
    table: Features, classes: Array, columns: list[int], names: list[str] | None
) -> list[int]:
    """Return the column of a frame that each class names, as it is spelt or as what it means."""
    index = {key: j for j in columns for key in (parse(table.name(j)), table.name(j))}
    wanted = names or [label if label in index else str(label) for label in classes.tolist()]
    if lacking := [name for name in wanted if name not in index]:
        raise ValueError(
            f"With estimator='precomputed', a frame's columns are named by the labels, but "
            f"{listing(table.names or [])} lacks {listing(lacking)}. Rename them, or pass an "
            f"array whose columns follow {listing(classes)}."
        )
    return [index[name] for name in wanted]
