"""Which promises concern each row, and what the model's own rules say of it.

Each row belongs to one part of the table: its segment, and the column in which it is unfamiliar,
if there is one. Every promise is kept in each part by itself, and so in their unions.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._data.labels import positions
from ..._utils.types import Array
from ..decisions.explain import find_reasons
from ..decisions.outputs import Ground, Outputs, Rejection
from ..rules.table_limits import TableLimits
from .entries import ANSWER, ENTRY, REJECT, TRUST, WAITING
from .forecast import score
from .promises import Promises, account_key, promise_name


class Claims(NamedTuple):
    """What some rows ask of the accounts. It is found before the store is locked.

    Attributes
    ----------
    names : of the rows' accounts, by key.
    entries : of shape (n_rows, 1 + n_protected), as far as they do not depend on the policy.
    confidence : the model's, which here is not 0 in an unfamiliar row that may earn its answer.
    labels, reasons : each row's answer as a builtin, and the model's reason to reject it.
    """

    names: dict[int, str]
    entries: Array
    confidence: Array
    labels: Array
    reasons: Array

    def take(self, rows: list[int]) -> "Claims":
        return Claims(self.names, *(each[rows] for each in self[1:]))


def find_claims(promises: Promises, outputs: Outputs) -> Claims:
    """Return the claims of some rows, whose outputs have probabilities if the model has any.

    A row is *barred* if no account may answer it. An unfamiliar row is, unless a single column
    makes it so: such rows get accounts of their own, and may *earn* answers from their reviews.
    """
    calibration, codes, unfamiliar = promises.calibration, outputs.codes, outputs.unfamiliar
    segments, places = promises.segments(outputs)
    parts: list[Any] = [(segment, None) for segment in segments]
    barred, confidence = unfamiliar.copy(), outputs.confidence.copy()
    if unfamiliar.any():
        by = [*promises.by.columns, *(promises.by.names or ())] if promises.by else []
        rows, columns = _earners(outputs, by)
        # Only a promise can earn an answer.
        barred[rows] = (promises.risks[codes[rows]] == 1) & (not promises.misses)
        confidence[rows] = _within_tolerance(promises, outputs, rows)
        known = {part: i for i, part in enumerate(parts)}
        pairs = zip(places[rows].tolist(), columns, strict=True)
        places[rows] = [known.setdefault((segments[i], c), len(known)) for i, c in pairs]
        parts = list(known)
    for each in outputs.rejections:  # those of an inner model, whose promises have no accounts
        if each.ground is Ground.PROMISE and not (calibration and each.rule is calibration.misses):
            barred |= each.rows

    entries = np.zeros((len(codes), 1 + len(promises.misses)), ENTRY)
    entries["column"], entries["event"] = np.arange(entries.shape[1]), WAITING
    risk, protected = entries[:, 0], entries[:, 1:]
    risk["rate"], risk["start"] = promises.risks[codes], TRUST
    if calibration is not None:
        judged = promises.verdict(outputs).outputs._replace(confidence=confidence)
        passes = ~calibration.threshold.rejects(judged, None)
        if promises.max_risk is None:  # a threshold for coverage or cost stays as it is
            barred |= ~passes & np.greater_equal(judged.segments, 0)
        # What the model rejects is rejected at first, also if it certifies another rate or none.
        risk["start"] = np.where(passes, np.where(promises.certified[codes], ANSWER, TRUST), REJECT)
        if (misses := calibration.misses) is not None:
            protected["rate"] = list(promises.misses.values())
            protected["score"] = score(judged.proba[:, list(promises.misses)])
            protected["exposed"] = misses.missed_by[codes] & ~barred[:, None]
            protected["start"] = np.where(misses.too_likely(judged), REJECT, ANSWER)
    risk["score"], risk["exposed"] = np.where(barred, np.nan, score(1 - confidence)), ~barred
    entries["start"][unfamiliar] = REJECT
    entries["account"], names = _find_accounts(promises, codes, parts, places)
    labels = np.array(promises.labels, dtype=object)[codes]
    return Claims(names, entries, confidence, labels, find_reasons(outputs))


def _find_accounts(
    promises: Promises, codes: Array, parts: list[Any], places: Array
) -> tuple[Array, dict[int, str]]:
    """Return the key of each entry's account, and those accounts' names."""
    labels, names = promises.labels, []
    cells = np.unique(of_rows := places * len(labels) + codes * promises.by_label)
    for place, code in (divmod(cell, len(labels)) for cell in cells.tolist()):
        names += [promise_name("risk", labels[code] if promises.by_label else None, *parts[place])]
        names += [promise_name("misses", labels[j], *parts[place]) for j in promises.misses]
    keys = list(map(account_key, names))
    by_cell = np.array(keys).reshape(len(cells), -1)
    return by_cell[cells.searchsorted(of_rows)], dict(zip(keys, names, strict=True))


def _within_tolerance(promises: Promises, outputs: Outputs, rows: Array) -> Array | float:
    """Return the probability that these rows' answers are right."""
    if outputs.proba is None:
        return 0.0
    labels = np.array(promises.labels, dtype=object)
    ranks = positions(labels, np.array(promises.order or promises.labels, dtype=object))
    near = np.abs(ranks - ranks[outputs.codes[rows], None]) <= promises.tolerance
    return (outputs.proba[rows] * near).sum(axis=1).clip(0, 1)


def _earners(outputs: Outputs, by: list[Hashable]) -> tuple[Array, list[Hashable]]:
    """Return the rows that are unfamiliar in one column, and each one's column.

    A new value in a column of ``by`` does not count, since its rows are a segment already.
    """
    found: dict[int, list[Hashable]] = {}
    # A wrapper's limits name the user's own columns, and an inner model's may be transformed ones.
    for each in sorted(outputs.rejections, key=lambda each: isinstance(each.rule, TableLimits)):
        if each.ground is Ground.UNFAMILIAR and each.rows.any():
            found |= _odd_columns(each, np.flatnonzero(each.rows))
    others = {row: [name for name in names if name not in by] for row, names in found.items()}
    rows = [row for row, names in others.items() if len(names) <= 1]
    return np.array(rows, dtype=np.intp), [(*others[row], None)[0] for row in rows]


def _odd_columns(rejection: Rejection, rows: Array) -> dict[int, list[Hashable]]:
    """Return the columns in which each row is unfamiliar, if the rule can name them."""
    rule: Any = rejection.rule
    if hasattr(rule, "column"):
        return {row: [rule.column] for row in rows.tolist()}
    found: dict[int, list[Hashable]] = {}
    if hasattr(rule, "columns"):
        names, mask = rule.columns(rejection.outputs, rejection.X, rows)
        for i, j in np.argwhere(mask).tolist():
            found.setdefault(int(rows[i]), []).append(names[j])
    return found
