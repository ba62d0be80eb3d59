"""A wrapper's source of outputs: one model, or one for each fold, and its checks of new rows."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._data.features import read_if_table, take
from ..._utils.records import stored_as
from ..._utils.types import Array, Estimator, TableLike
from ..decisions.order import spread_proba
from ..decisions.outputs import Outputs, Rule, join_outputs
from ..decisions.pooling import ProbabilityRule
from ..decisions.predict import class_positions, predict_labels, predict_outputs, predict_proba
from ..rules.segments import Segments
from .schema import Schema
from .split import Sample


@stored_as("member")
class Member(NamedTuple):
    """A fitted classifier, and the labels behind its own if it had to be fitted on codes."""

    estimator: Estimator
    decoded: Array | None

    @property
    def classes(self) -> Array:
        return self.estimator.classes_ if self.decoded is None else self.decoded

    def proba(self, X: TableLike, classes: Array) -> Array:
        return self._spread(predict_proba(self.estimator, X, unseen={}), classes)

    def outputs(
        self, X: TableLike, classes: Array, proba: bool, threshold: float | None
    ) -> Outputs:
        """Return `predict_outputs` in terms of these classes, which may be more than its own."""
        found = predict_outputs(self.estimator, X, proba=proba, threshold=threshold)
        if len(found.classes) < len(classes):
            spread = None if found.proba is None else self._spread(found.proba, classes)
            codes = class_positions(self.classes, classes)[found.codes]
            found = found._replace(codes=codes, proba=spread)
        return found._replace(classes=classes, segments=0)

    def _spread(self, proba: Array, classes: Array) -> Array:
        lacking = proba.shape[1] < len(classes)
        return spread_proba(np.asarray(proba), self.classes, classes) if lacking else proba


@stored_as("source")
@dataclass(frozen=True)
class Source:
    """The fitted models and checks that score the held-out rows, and later new rows alike.

    Attributes
    ----------
    members : one for each fold. A frozen model or precomputed probabilities are a single one.
    classes : the sorted labels, of which a member may lack some.
    pooling : how probabilities give label and confidence; None to keep a single member's own.
    schema, checks : what refuses a frame with other columns, and what rejects unfamiliar rows.
    segments : those of ``by``, or None.
    """

    members: list[Member]
    classes: Array
    pooling: ProbabilityRule | None = None
    schema: Schema | None = None
    checks: tuple[Rule, ...] = ()
    segments: Segments | None = None

    @property
    def estimators(self) -> list[Estimator]:
        return [member.estimator for member in self.members]

    def _read(self, X: TableLike) -> TableLike:
        """Return new rows, read once for the estimator and for all rules."""
        X = read_if_table(X)
        if self.schema is not None:
            self.schema.check(X)
        return X

    def outputs(
        self, X: TableLike, proba: bool, threshold: float | None = None, fold: int | None = None
    ) -> Outputs:
        """Return the checked outputs of all members together, or of one fold's."""
        X, members = self._read(X), self.members if fold is None else [self.members[fold]]
        proba |= self.pooling is not None
        found = self.pool(
            [m.outputs(X, self.classes, proba, threshold) for m in members], threshold
        )
        segments = 0 if self.segments is None else self.segments.find(X)
        return found._replace(segments=segments, fold=fold).judge(self.checks, X)

    def pool(self, each: list[Outputs], threshold: float | None) -> Outputs:
        """Combine the members' outputs. A row that any of them rejects is rejected."""
        if self.pooling is None:
            return each[0]
        codes, proba, confidence = self.pooling.pool(
            [own.codes for own in each],
            [own.proba.astype(float) for own in each if own.proba is not None],
            [own.confidence for own in each],
        )
        rejections = (rejection for own in each for rejection in own.rejections)
        return reduce(Outputs.add, rejections, Outputs(self.classes, codes, confidence, proba))

    def held_out(self, rows: Sample, proba: bool) -> Outputs:
        """Return the outputs for `Sample.held`, each from the model that has not seen the row."""
        whole = len(rows.folds[0].held) == len(rows.labels)
        parts = (rows.X if whole else take(rows.X, fold.held) for fold in rows.folds)
        return join_outputs([self.outputs(X, proba, fold=i) for i, X in enumerate(parts)])

    def labels(self, X: TableLike) -> Array:
        """Return the labels, which need no checks, and without pooling no probabilities."""
        X, (estimator, decoded) = self._read(X), self.members[0]
        if self.pooling is not None:
            each = [member.outputs(X, self.classes, True, None) for member in self.members]
            return self.pool(each, None).labels
        found = predict_labels(estimator, X, unseen={})
        return found if decoded is None else decoded[found]

    def proba(self, X: TableLike) -> Array:
        X = self._read(X)
        each = [member.proba(X, self.classes) for member in self.members]
        return each[0] if len(each) == 1 else np.mean(each, axis=0, dtype=float)
