"""The record of a classifier's outputs, and the interface of the rules that reject rows."""

from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._data.dask import gather, map_partitions
from ..._data.features import is_dask
from ..._utils.types import Array, TableLike

LOW_CONFIDENCE = "low confidence"


class Decisions(NamedTuple):
    """Predicted labels, and which of them should go unanswered.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The labels of ``predict``, for every row.
    rejected : ndarray of bool of shape (n_samples,)
        True where the confidence is below the threshold, or the row is unfamiliar.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_ordinal import Decisions
    >>> decisions = Decisions(np.array(["no", "yes"]), np.array([False, True]))
    >>> decisions.filled("ask a person").tolist()
    ['no', 'ask a person']
    """

    labels: Array
    rejected: Array

    def filled(self, value: Any) -> Array:
        """Return the labels with a marker in the rejected places.

        Parameters
        ----------
        value : object
            The marker, for instance ``None``, ``-1`` or ``"review"``.

        Returns
        -------
        ndarray of shape (n_samples,)
            In a dtype that holds labels and marker unchanged.
        """
        labels, rejected, marker = map(np.asarray, [*gather(*self), value])
        kinds = {labels.dtype.kind, marker.dtype.kind}
        dtype = np.dtype(object)
        if len(kinds) == 1 or kinds <= set("iuf"):
            common = np.result_type(labels, marker)
            # Large integers do not survive in floats.
            if all(
                (a.astype(common).astype(a.dtype) == a).all()
                for a in (labels, marker)
                if a.dtype.kind in "iu"
            ):
                dtype = common
        result = labels.astype(dtype)
        result[rejected] = value
        return result


class Ground(Enum):
    """Why a rule rejects a row."""

    UNFAMILIAR = "the row is unlike the training rows"
    CONFIDENCE = "the confidence is below a threshold"
    PROMISE = "the answer would put a promise at risk, however confident it is"


class Rule(Protocol):
    """A fitted rule of rejection.

    `export` runs `rejects` on a symbolic row, so it does not branch on a row's values, and
    it creates lookup tables with ``like=``.
    """

    @property
    def ground(self) -> Ground:
        """The kind of reason that it has."""

    def rejects(self, outputs: "Outputs", X: Any) -> Array:
        """Return the mask of the rows of X that it rejects."""

    def reasons(self, outputs: "Outputs", X: Any, rows: Array) -> Array | list[str] | str:
        """Say why it rejects the rows at these positions, in a few words for each or for all."""


class Rejection(NamedTuple):
    """The rows that one rule rejects, as a mask, and the kind of reason.

    On Dask, only the mask is kept. Otherwise ``rule`` made it from ``outputs`` and ``X``.
    """

    ground: Ground
    rows: Array
    rule: Rule | None = None
    outputs: "Outputs | None" = None
    X: Any = None

    def reasons(self, rows: Array) -> Array | list[str] | str:
        """Say why the rows at these positions were rejected."""
        if self.rule is None or self.outputs is None:  # another package's own rule
            return LOW_CONFIDENCE
        return self.rule.reasons(self.outputs, self.X, rows)


class Outputs(NamedTuple):
    """A classifier's labels, confidences and rejections for some rows; lazy on Dask.

    Attributes
    ----------
    classes : the sorted labels.
    codes : the position in ``classes`` of each row's label.
    confidence : each row's confidence in its label; 0 for unfamiliar rows.
    proba : of shape (n_rows, n_classes), if it was asked for.
    segments : each row's place among a wrapper's segments, -1 for a new one; or 0 for all.
    rejections : one for each rule that has judged the rows.
    fold : for a cross-fitted wrapper, the fold whose model gave these outputs, or None for all.
    """

    classes: Array
    codes: Array
    confidence: Array
    proba: Array | None = None
    segments: Array | int = 0
    rejections: tuple[Rejection, ...] = ()
    fold: int | None = None

    @property
    def labels(self) -> Array:
        if is_dask(self.codes):  # computed here, they could come in another order than y
            classes = self.classes
            return map_partitions(lambda codes: [classes[codes]], self.codes, [classes[:0]])[0]
        return self.classes[self.codes]

    def rejected_on(self, *grounds: Ground) -> Array:
        """Return the mask of the rows that are rejected on any of these grounds."""
        masks = [each.rows for each in self.rejections if each.ground in grounds]
        return reduce(or_, masks) if masks else self.codes < 0  # all False, and lazy on Dask

    @property
    def rejected(self) -> Array:
        return reduce(or_, [each.rows for each in self.rejections] or [self.codes < 0])

    @property
    def unfamiliar(self) -> Array:
        return self.rejected_on(Ground.UNFAMILIAR)

    @property
    def decisions(self) -> Decisions:
        return Decisions(self.labels, self.rejected)

    def judge(self, rules: Iterable[Rule], X: Any) -> "Outputs":
        """Apply these rules in turn. Each sees the rejections of the earlier ones."""
        outputs = self
        for rule in rules:
            rows = rule.rejects(outputs, X)
            outputs = outputs.add(Rejection(rule.ground, rows, rule, outputs, X))
        return outputs

    def add(self, rejection: Rejection) -> "Outputs":
        """Add a rejection, and set the confidence of unfamiliar rows to 0."""
        classes, codes, confidence, proba, segments, rejections, fold = self
        if rejection.ground is Ground.UNFAMILIAR:
            confidence = np.where(rejection.rows, 0.0, confidence)
        return Outputs(classes, codes, confidence, proba, segments, (*rejections, rejection), fold)

    def only(self, ground: Ground) -> "Outputs":
        """Drop the rejections on other grounds."""
        return self._replace(rejections=tuple(r for r in self.rejections if r.ground is ground))

    def gathered(self, *columns: Any) -> tuple["Outputs", list[Any]]:
        """Bring lazy outputs into memory, together with other columns so that the rows match."""
        masks = [each.rows for each in self.rejections]
        parts = self.codes, self.confidence, self.proba, self.segments
        codes, confidence, proba, segments, *others = gather(*parts, *masks, *columns)
        pairs = zip(self.rejections, others, strict=False)
        rejections = tuple(each._replace(rows=rows) for each, rows in pairs)
        outputs = Outputs(self.classes, codes, confidence, proba, segments, rejections, self.fold)
        return outputs, others[len(masks) :]


def name_columns(names: Iterable[Hashable]) -> list[str]:
    """Return the reasons for rows that are unfamiliar in these columns."""
    return [f"unfamiliar: {name if isinstance(name, str) else f'column {name}'}" for name in names]


def join_outputs(parts: list[Outputs]) -> Outputs:
    """Stack the outputs of several sets of rows. Of the rejections, only the masks are kept."""
    columns = zip(*map(_as_arrays, parts), strict=True)
    return _from_arrays(parts[0].classes, map(np.concatenate, columns))


def partition_outputs(
    predict: Callable[[TableLike], Outputs], X: TableLike, classes: Array, *, proba: bool
) -> Outputs:
    """Return the outputs of a Dask collection, which are computed partition by partition."""
    empty = [np.zeros(0, np.intp), np.zeros(0), np.zeros(0, np.intp)]
    empty += [np.zeros(0, bool)] * len(Ground) + [np.zeros((0, len(classes)))] * proba
    arrays = map_partitions(lambda part: _as_arrays(predict(part))[: len(empty)], X, empty)
    return _from_arrays(classes, arrays)


def _as_arrays(outputs: Outputs) -> list[Array]:
    """Return codes, confidences, segments, a mask for each `Ground`, and any probabilities."""
    segments = np.broadcast_to(outputs.segments, outputs.codes.shape)
    arrays = [outputs.codes, outputs.confidence, segments, *map(outputs.rejected_on, Ground)]
    return arrays if outputs.proba is None else [*arrays, outputs.proba]


def _from_arrays(classes: Array, arrays: Iterable[Array]) -> Outputs:
    """Invert `_as_arrays`."""
    codes, confidence, segments, *masks = arrays
    proba = masks.pop() if len(masks) > len(Ground) else None
    rejections = tuple(map(Rejection, Ground, masks))
    return Outputs(classes, codes, confidence, proba, segments, rejections)
