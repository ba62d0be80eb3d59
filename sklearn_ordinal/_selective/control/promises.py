"""What a model promises, and which of those promises concern each row.

Each row belongs to one part of the table: its segment, and the column in which it is unfamiliar,
if there is one. Every promise is kept in each part by itself, and so in their unions.
"""

import hashlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._data.cells import as_builtins
from ..._data.labels import positions, read_labels, read_pair, read_partial_labels, tidy_labels
from ..._utils.types import Array, Estimator
from ..decisions.outputs import Ground, Outputs, Rejection
from ..rules.risk import Rates, check_rates, read_rates
from ..rules.table_limits import TableLimits
from ..wrapping.nested import final_estimator, is_ours
from .entries import ANSWER, ENTRY, REJECT, TRUST, WAITING
from .forecast import score


def promise_name(
    kind: str, label: Hashable = None, segment: tuple[Hashable, ...] = (), column: Hashable = None
) -> str:
    """Name the "risk" of an answer or the "misses" of a class, in some part of the table.

    An account is known by this name, so the wording is part of the stored format.
    """
    of = "" if label is None else f" of {label!r}"
    where = f" in {', '.join(map(repr, segment))}" if segment else ""
    unfamiliar = "" if column is None else f" if unfamiliar in {column!r}"
    return kind + (of + where + unfamiliar or " of all answers")


def cells_of(decider: Estimator) -> list[tuple[tuple[Hashable, ...], Hashable]]:
    """Return the segment and the label of each of a model's thresholds, in their order."""
    if not hasattr(decider, "risk_bound_"):
        return [((), None)]
    values = decider.segments_ if decider._segments else [()]
    labels = as_builtins(decider.classes_) if decider._threshold.by_class else [None]
    return [(each if isinstance(each, tuple) else (each,), c) for each in values for c in labels]


def account_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())


class Claims(NamedTuple):
    """What some rows ask of the accounts.

    Attributes
    ----------
    entries : of shape (n_rows, 1 + n_protected), as far as they do not depend on the policy.
    names : of their accounts, by key.
    confidence : the model's, which here is not 0 in an unfamiliar row that may earn its answer.
    """

    entries: Array
    names: dict[int, str]
    confidence: Array


class Promises(NamedTuple):
    """The promises of a fitted model. Arrays over labels follow its ``classes_``.

    Attributes
    ----------
    labels : the classes as builtins.
    max_risk : as it was given, or None.
    risks : the rate for each answer; 1 where none is promised.
    by_label : whether each answer has a promise of its own.
    certified : for each answer, whether the model's threshold certifies that rate.
    misses : the rate of each protected class, by its position.
    tolerance, order : by how many ranks an answer may be off, and then the labels' order.
    tuned : the `TunedRejectClassifier` that decides, or None.
    """

    labels: list[Hashable]
    max_risk: Rates | None
    risks: Array
    by_label: bool
    certified: Array
    misses: dict[int, float]
    tolerance: int
    order: list[Hashable] | None
    tuned: Estimator

    @classmethod
    def of(
        cls, model: Estimator, max_risk: Rates | None, inherited: Rates | None = None
    ) -> "Promises":
        """Read a model's promises, with any ``max_risk`` in place of its own.

        A model that was not asked for any rate keeps the ``inherited`` one, or else its bound.
        """
        check_rates("max_risk", max_risk)
        classes, decider = read_labels(model.classes_)[0], final_estimator(model, "risk_bound_")
        tuned = decider if hasattr(decider, "risk_bound_") else None
        misses, own, by_label = {}, None, False
        if tuned is not None:
            goals, rates = tuned._calibration.goals, tuned.miss_bound_ if tuned._misses else {}
            misses = {j: rates[c] for j, c in enumerate(classes.tolist()) if c in rates}
            own, by_label = goals.max_risk, tuned._threshold.by_class
        max_risk = own if max_risk is None else max_risk
        if own is None and not misses:
            own = tuned.risk_bound_ if tuned is not None and 0 < tuned.risk_bound_ < 1 else None
            max_risk = next((each for each in (max_risk, inherited) if each is not None), own)
        if max_risk is None and not misses:
            raise ValueError(
                f"This {type(decider).__name__} promises no error rate. Pass max_risk, such as "
                "max_risk=0.05, or a TunedRejectClassifier that has max_risk or max_miss."
            )
        by_label |= hasattr(max_risk, "items")
        risks, owns = (
            np.nan_to_num(read_rates("max_risk", 1.0 if each is None else each, classes), nan=1)
            for each in (max_risk, own)
        )
        tolerance, order = error_rule(decider)
        labels, certified = as_builtins(classes), owns <= risks
        return cls(labels, max_risk, risks, by_label, certified, misses, tolerance, order, tuned)

    @property
    def error_rule(self) -> list[Any]:
        """Return what turns a true label into events: tolerance, order and protected classes."""
        return [self.tolerance, self.order, [self.labels[j] for j in self.misses]]

    def _verdicts(self, outputs: Outputs) -> list[Rejection]:
        """Return what the wrapper's threshold rejects, with the rows as the wrapper saw them."""
        return [
            each for each in outputs.rejections if self.tuned and each.rule is self.tuned._threshold
        ]

    def segments(self, outputs: Outputs) -> tuple[list[tuple[Hashable, ...]], Array]:
        """Return the values of ``by`` that some rows have, and each row's place among them."""
        if self.tuned is None or self.tuned._segments is None:
            return [()], np.zeros(len(outputs.codes), dtype=np.intp)
        values, places = self.tuned._segments.read(self._verdicts(outputs)[0].X)
        return [value if isinstance(value, tuple) else (value,) for value in values], places

    def claims(self, outputs: Outputs) -> Claims:
        """Return the entries of some rows, which need probabilities if the model has them."""
        tuned, codes, own = self.tuned, outputs.codes, self._verdicts(outputs)
        rules = (None, None) if tuned is None else (tuned._threshold, tuned._misses)
        segments, places = self.segments(outputs)
        by = [*tuned._segments.columns, *(tuned._segments.names or ())] if segments[0] else []
        parts, confidence = [(segment, None) for segment in segments], outputs.confidence
        barred, closed = (outputs.unfamiliar,) * 2
        if closed.any():
            rows, columns = _earners(outputs, by)
            barred, confidence = barred.copy(), confidence.copy()
            # Only a promise can earn an answer.
            barred[rows] = (self.risks[codes[rows]] == 1) & (not self.misses)
            confidence[rows] = self._within_tolerance(outputs, rows)
            known = {part: i for i, part in enumerate(parts)}
            pairs = zip(places[rows].tolist(), columns, strict=True)
            places[rows] = [known.setdefault((segments[i], c), len(known)) for i, c in pairs]
            parts = list(known)
        for each in outputs.rejections:  # the promises of a model that has no accounts here
            if each.ground is Ground.PROMISE and not (own and each.rule is rules[1]):
                barred = barred | each.rows

        entries = np.zeros((len(codes), 1 + len(self.misses)), ENTRY)
        entries["column"], entries["event"] = np.arange(entries.shape[1]), WAITING
        risk = entries[:, 0]
        risk["rate"], risk["start"] = self.risks[codes], TRUST
        if own:
            judged = own[0].outputs._replace(confidence=confidence)  # type: ignore[union-attr]
            passes, is_new = ~rules[0].rejects(judged, None), np.less(judged.segments, 0)
            if self.max_risk is None:  # a threshold for coverage or cost stays as it is
                barred = barred | ~passes & ~is_new
            # Thresholds by segment or by class hold at first, also if they certify too little.
            has_cells, certified = np.ndim(rules[0].values) > 0, self.certified[codes]
            follows = has_cells or certified & np.isfinite(rules[0].values)
            risk["start"] = np.where(follows, np.where(certified, ANSWER, TRUST) * passes, TRUST)
        risk["score"], risk["exposed"] = np.where(barred, np.nan, score(1 - confidence)), ~barred
        if self.misses:
            protected, chances = entries[:, 1:], outputs.proba[:, list(self.misses)]  # type: ignore[index]
            protected["rate"], protected["score"] = list(self.misses.values()), score(chances)
            protected["exposed"] = rules[1].missed_by[codes] & ~barred[:, None]
            protected["start"] = np.where(rules[1]._too_likely(judged), REJECT, ANSWER)
        entries["start"][closed] = REJECT
        entries["start"][entries["rate"] == 1] = TRUST
        return Claims(entries, self._name(entries, codes, parts, places), confidence)

    def _name(
        self, entries: Array, codes: Array, parts: list[Any], places: Array
    ) -> dict[int, str]:
        """Fill in the entries' accounts, and return their names."""
        width = len(self.labels)
        cells, at = np.unique(places * width + codes * self.by_label, return_inverse=True)
        names = []
        for place, code in (divmod(cell, width) for cell in cells.tolist()):
            label = self.labels[code] if self.by_label else None
            names += [promise_name("risk", label, *parts[place])]
            names += [promise_name("misses", self.labels[j], *parts[place]) for j in self.misses]
        keys = list(map(account_key, names))
        entries["account"] = np.array(keys).reshape(len(cells), -1)[at]
        return dict(zip(keys, names, strict=True))

    def _within_tolerance(self, outputs: Outputs, rows: Array) -> Array | float:
        """Return the probability that these rows' answers are right."""
        if outputs.proba is None:
            return 0.0
        labels = np.array(self.labels, dtype=object)
        ranks = positions(labels, np.array(self.order or self.labels, dtype=object))
        near = np.abs(ranks - ranks[outputs.codes[rows], None]) <= self.tolerance
        return (outputs.proba[rows] * near).sum(axis=1).clip(0, 1)


def _earners(outputs: Outputs, by: list[Hashable]) -> tuple[Array, list[Hashable]]:
    """Return the rows that are unfamiliar in one column, and each one's column.

    A new value in a column of ``by`` does not count, since its rows are a segment already.
    """
    found: dict[int, list[Hashable]] = {}
    # A wrapper's limits name the user's own columns, and an inner model's may be transformed ones.
    for each in sorted(outputs.rejections, key=lambda each: isinstance(each.rule, TableLimits)):
        if each.ground is Ground.UNFAMILIAR and len(rows := np.flatnonzero(each.rows)):
            found |= _odd_columns(each, rows)
    others = {row: [name for name in names if name not in by] for row, names in found.items()}
    rows = [row for row, names in others.items() if len(names) <= 1]
    return np.array(rows, dtype=np.intp), [(*others[row], None)[0] for row in rows]


def _odd_columns(rejection: Rejection, rows: Array) -> dict[int, list[Hashable]]:
    rule: Any = rejection.rule
    if hasattr(rule, "column"):
        return {row: [rule.column] for row in rows.tolist()}
    if not hasattr(rule, "columns"):
        return {}
    names, mask = rule.columns(rejection.outputs, rejection.X, rows)
    found: dict[int, list[Hashable]] = {}
    for i, j in np.argwhere(mask).tolist():
        found.setdefault(int(rows[i]), []).append(names[j])
    return found


def error_rule(decider: Estimator) -> tuple[int, list[Hashable] | None]:
    """Return by how many ranks a model's answers may be off, and then the order of the labels."""
    goals = decider._calibration.goals if hasattr(decider, "risk_bound_") else decider
    tolerance = int(getattr(goals, "tolerance", 0)) if is_ours(decider) else 0
    return tolerance, as_builtins(decider.order_) if tolerance else None


def read_truth(y: Any, n_rows: int, classes: Array) -> tuple[list[Hashable], Array]:
    """Return the labels that have come, as builtins in the model's spelling, and their mask."""
    labels, has_label = read_partial_labels(y, n_rows)
    if len(labels):
        read_pair(labels[:1], classes[:1], None)  # refuses text beside numbers
    return as_builtins(np.asarray(tidy_labels(labels, classes))), has_label


def are_wrong(
    truth: list[Any], labels: list[Any], tolerance: int, order: list[Any] | None
) -> Array:
    """Tell which answers are errors. A true label that the model lacks always is one."""
    ranks = {label: rank for rank, label in enumerate(order or ())}
    return np.array(
        [
            true != label
            and not abs(ranks.get(true, np.nan) - ranks.get(label, np.nan)) <= tolerance
            for true, label in zip(truth, labels, strict=True)
        ],
        dtype=bool,
    )
