"""What a model promises, and what counts as an error. The controller and the monitor read it."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sized
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.cells import as_builtins
from ..._data.labels import read_labels, read_pair, read_partial_labels, tidy_labels
from ..._utils.types import Array, Estimator
from ..decisions.outputs import Outputs
from ..rules.calibrate import Calibration
from ..rules.risk import Rates, check_rates, read_rates
from ..rules.segments import Segments
from ..wrapping.nested import final_estimator, is_ours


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


def calibration_of(model: Estimator) -> Calibration | None:
    """Return that of the outermost fitted `TunedRejectClassifier` in a model, if there is one."""
    return getattr(final_estimator(model, "_calibration"), "_calibration", None)


def cells_of(decider: Estimator) -> list[tuple[tuple[Hashable, ...], Hashable]]:
    """Return the segment and the label of each of a model's thresholds, in their order."""
    if (calibration := calibration_of(decider)) is None:
        return [((), None)]
    labels = as_builtins(decider.classes_) if calibration.threshold.by_class else [None]
    return list(product(_as_tuples(getattr(decider, "segments_", [()])), labels))


def _as_tuples(segments: list[Any]) -> list[tuple[Hashable, ...]]:
    return [each if isinstance(each, tuple) else (each,) for each in segments]


def account_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())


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
    calibration, by : those of the `TunedRejectClassifier` that decides, or None.
    """

    labels: list[Any]
    max_risk: Rates | None
    risks: Array
    by_label: bool
    certified: Array
    misses: dict[int, float]
    tolerance: int
    order: list[Any] | None
    calibration: Calibration | None
    by: Segments | None

    @classmethod
    def of(cls, model: Estimator, max_risk: Rates | None, inherited: Rates | None) -> Self:
        """Read a model's promises, with any ``max_risk`` in place of its own.

        A model that was not asked for any rate keeps the ``inherited`` one, or else its bound.
        """
        check_rates("max_risk", max_risk)
        classes, decider = read_labels(model.classes_)[0], final_estimator(model, "_calibration")
        own, misses, by_label, by = None, {}, False, None
        if found := calibration_of(decider):
            rates, by_label = found.miss_bound, found.threshold.by_class
            misses = {j: rates[c] for j, c in enumerate(classes.tolist()) if c in rates}
            own, by = found.goals.max_risk, decider._source.segments
        if own is None and not misses:
            own = decider.risk_bound_ if found and 0 < decider.risk_bound_ < 1 else None
            max_risk = inherited if max_risk is None else max_risk
        max_risk = own if max_risk is None else max_risk
        if max_risk is None and not misses:
            raise ValueError(
                f"This {type(decider).__name__} promises no error rate. Pass max_risk, such as "
                "max_risk=0.05, or a TunedRejectClassifier that has max_risk or max_miss."
            )
        by_label |= hasattr(max_risk, "items")
        risks = _by_answer(max_risk, classes)
        labels, certified = as_builtins(classes), _by_answer(own, classes) <= risks
        tolerance, order = error_rule(decider)
        return cls(
            labels, max_risk, risks, by_label, certified, misses, tolerance, order, found, by
        )

    @property
    def error_rule(self) -> list[Any]:
        """Return what turns a true label into events: tolerance, order and protected classes."""
        return [self.tolerance, self.order, [self.labels[j] for j in self.misses]]

    def errs_like(self, other: "Promises") -> bool:
        """Tell whether the labels that both have are as far apart, with the same tolerance."""
        own, theirs = self.order or [], other.order or []
        shifts = {theirs.index(label) - rank for rank, label in enumerate(own) if label in theirs}
        return self.tolerance == other.tolerance and len(shifts) == bool(own)

    def verdict(self, outputs: Outputs) -> Any:
        """Return the `Rejection` by the wrapper's threshold, which has the rows as it saw them."""
        threshold = self.calibration and self.calibration.threshold
        return next(each for each in outputs.rejections if each.rule is threshold)

    def segments(self, outputs: Outputs) -> tuple[list[tuple[Hashable, ...]], Array]:
        """Return the values of ``by`` that some rows have, and each row's place among them."""
        if self.by is None:
            return [()], np.zeros(len(outputs.codes), dtype=np.intp)
        values, places = self.by.read(self.verdict(outputs).X)
        return _as_tuples(values), places


def _by_answer(rates: Rates | None, classes: Array) -> Array:
    """Return the rate for each answer; 1 where none is promised."""
    return np.nan_to_num(read_rates("max_risk", 1.0 if rates is None else rates, classes), nan=1)


def error_rule(decider: Estimator) -> tuple[int, list[Any] | None]:
    """Return by how many ranks a model's answers may be off, and then the order of the labels."""
    goals = calibration.goals if (calibration := calibration_of(decider)) else decider
    tolerance = int(getattr(goals, "tolerance", 0)) if is_ours(decider) else 0
    return tolerance, as_builtins(decider.order_) if tolerance else None


def read_truth(y: Any, n_rows: int, classes: Array) -> tuple[list[Any], Array]:
    """Return the labels that have come, as builtins in the model's spelling, and their mask."""
    if isinstance(y, str | Mapping) or not isinstance(y, Sized):
        raise ValueError(
            f"y must have a label for each row, but is a {type(y).__name__}. Put a single label in "
            "a list, and of a dict pass list(y.values())."
        )
    labels, has_label = read_partial_labels(y, n_rows)
    if len(labels):
        read_pair(labels[:1], classes[:1], None)  # refuses text beside numbers
    if labels.dtype.kind == classes.dtype.kind == "f":  # so that float32(0.1) is the label 0.1
        labels, classes = (np.array(as_builtins(each), float) for each in (labels, classes))
    return as_builtins(np.asarray(tidy_labels(labels, classes))), has_label


def are_wrong(
    truth: Iterable[Any], labels: Iterable[Any], tolerance: int, order: list[Any] | None
) -> Array:
    """Tell which answers are errors. A true label that the model lacks always is one."""
    ranks = {label: rank for rank, label in enumerate(order or ())}

    def is_right(true: Any, label: Any) -> bool:
        return true == label or abs(ranks.get(true, np.nan) - ranks.get(label, np.nan)) <= tolerance

    return ~np.fromiter(map(is_right, truth, labels), dtype=bool)
