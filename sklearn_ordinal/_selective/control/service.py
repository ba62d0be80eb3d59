"""Deciding rows and taking in labels: what passes between a model, the policy and the log."""

import time
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..._data.dask import gather
from ..._utils.messages import listing, warn
from ..._utils.types import Array, Estimator, TableLike
from ...exceptions import LabelWarning
from ..decisions.explain import find_reasons
from ..decisions.outputs import LOW_CONFIDENCE, Outputs
from ..decisions.predict import predict_outputs
from ..wrapping.nested import final_estimator
from .claims import find_claims
from .entries import CANCELLED, ENTRY, UNASKED, WAITING, join
from .forecast import probability_at
from .log import KnownIdError, Rows, Store, no_rows, take_rows
from .policy import Policy, add_model, judge, record
from .promises import Promises, are_wrong


class Request(NamedTuple):
    """What a model says of some rows, which is found before the store is locked.

    Attributes
    ----------
    entries, names, confidence : as in `Claims`.
    labels, reasons : each row's answer as a builtin, and the model's reason to reject it.
    """

    outputs: Outputs
    entries: Array
    names: dict[int, str]
    confidence: Array
    labels: Array
    reasons: Array


class Service(NamedTuple):
    """A model in service: its promises, and the name that the log knows it by."""

    model: Estimator
    promises: Promises
    name: str

    def ask(self, X: TableLike) -> Request:
        proba = hasattr(final_estimator(self.model, "_outputs"), "predict_proba")
        outputs = predict_outputs(self.model, *gather(X), proba=proba)
        labels = np.array(self.promises.labels, dtype=object)[outputs.codes]
        return Request(outputs, *find_claims(self.promises, outputs), labels, find_reasons(outputs))

    def decide(
        self, policy: Policy, request: Request, rows: Array | slice, audit_rate: float
    ) -> tuple[Policy, Array, Rows]:
        """Return the policy with this model in service, and some rows' entries and log rows."""
        claims, error_rule = request.entries[rows], self.promises.error_rule
        policy = add_model(policy, self.name, error_rule)
        entries, objects, cuts = judge(policy, claims, audit_rate)
        texts = [
            LOW_CONFIDENCE,
            *(f"could be {c}, which must not be missed" for c in error_rule[2]),
        ]
        reasons = np.where(claims["exposed"][:, 0], "", request.reasons[rows])
        for j, text in enumerate(texts if objects.any() else ()):
            reasons[objects[:, j]] = text
            starts = objects[:, j] & np.isnan(cuts[:, j])
            reasons[starts] = request.reasons[rows][starts]
            reasons[objects[:, j] & (cuts[:, j] == -np.inf)] = "stopped"
        lanes, n_rows = entries["lane"][:, 0], len(entries)
        asked, packed = lanes != UNASKED, np.full(n_rows, b"", dtype=object)
        packed[asked] = entries.view(f"V{entries[0].nbytes}")[asked, 0].tolist()
        logged = {
            "position": entries["position"][:, 0],
            "time": np.full(n_rows, time.time_ns() // 1000),
            "model": np.array([self.name], dtype=object).repeat(n_rows),
            "label": request.labels[rows],
            "confidence": request.confidence[rows],
            "threshold": np.where(cuts[:, 0] == -np.inf, np.inf, 1 - probability_at(cuts[:, 0])),
            "reason": reasons,
            "lane": lanes,
            "wrong": np.full(n_rows, WAITING, dtype=np.int8),
            "truth": np.full(n_rows, None),
            "entries": packed,
        }
        return policy, entries.ravel(), logged

    def serve(
        self, store: Store, request: Request, ids: list[Hashable], audit_rate: float, *, fresh: bool
    ) -> Rows:
        """Return each id's decision. Unless they are ``fresh``, some may have one already."""

        def log(ids: list[Hashable], rows: Array | slice) -> Rows:
            policy, entries, new = self.decide(store.policy, request, rows, audit_rate)
            new["id"], policy = np.array(ids, object), record(policy, entries, request.names)
            store.append(new)
            store.policy = policy
            return new

        if fresh or len(set(ids)) == len(ids):  # a retry is rare, so it is not looked for at first
            with suppress(*[KnownIdError] * (not fresh)), store.session(write=True):
                return log(ids, slice(None))
        first = _first_rows(ids, request)
        with store.session(write=True):
            found = store.find(list(first))
            for each in found["id"].tolist():
                del first[each]
            new = log(list(first), np.array([*first.values()])) if first else no_rows()
        return arrange({name: np.append(found[name], new[name]) for name in new}, ids)


def _first_rows(ids: list[Hashable], request: Request) -> dict[Hashable, int]:
    """Return each distinct id's first row. Rows that share an id must be the same case."""
    first: dict[Hashable, int] = {}
    rows = [first.setdefault(each, row) for row, each in enumerate(ids)]
    same = np.isclose(request.confidence[rows], request.confidence, equal_nan=True)
    if not (same := same & (request.labels[rows] == request.labels)).all():
        raise ValueError(
            f"The ids {listing(dict.fromkeys(np.array(ids, object)[~same]))} each stand for "
            "several different rows of this batch. Give each case an id of its own."
        )
    return first


def arrange(rows: Rows, ids: list[Hashable]) -> Rows:
    """Return the row of each id."""
    slots = {each: slot for slot, each in enumerate(rows["id"].tolist())}
    if unknown := [each for each in ids if each not in slots]:
        raise ValueError(
            f"The ids {listing(unknown)} are unknown to this controller's log. They may be another "
            "controller's, or from after the pickle that it was loaded from, or text in place of "
            "numbers. Correct them, or leave them out."
        )
    return take_rows(rows, np.array([slots[each] for each in ids], dtype=np.intp))


def enter_labels(store: Store, truths: dict[Hashable, Hashable]) -> None:
    """Write true labels into the log and the policy. None cancels a label that is awaited."""
    with store.session(write=True):
        rows, policy = store.find(list(truths)), store.policy
        if (n_unknown := len(truths) - len(rows["id"])) and not store.has_dropped:
            arrange(rows, list(truths))  # raises
        if n_unknown:
            message = "ids were ignored, since they are unknown or have been dropped from the log."
            warn(f"{n_unknown:,} {message}", LabelWarning)
        new = np.array([truths[each] for each in rows["id"].tolist()], dtype=object)
        cancels = np.equal(new, None)  # type: ignore[call-overload]
        changes = np.where(cancels, rows["wrong"] == WAITING, new != rows["truth"])
        if not changes.any():
            return
        old, new, cancels = take_rows(rows, changes), new[changes], cancels[changes]
        entries, wrong = join(*old["entries"]), np.empty(len(new), dtype=np.int8)
        row = np.repeat(
            np.arange(len(new)), [len(each) // ENTRY.itemsize for each in old["entries"]]
        )
        protected = np.full(len(entries), None)
        for name in set(old["model"].tolist()):
            (tolerance, order, classes), own = policy.models[name], old["model"] == name
            wrong[own] = are_wrong(new[own].tolist(), old["label"][own].tolist(), tolerance, order)
            protected[own[row]] = np.array([None, *classes])[entries["column"][own[row]]]
        wrong[cancels] = CANCELLED
        for field, truth, errors in ("event", new, wrong), ("replaced", old["truth"], old["wrong"]):
            is_miss = (entries["column"] > 0) & (errors[row] >= 0)
            entries[field] = np.where(is_miss, truth[row] == protected, errors[row])
        policy = record(policy, entries, {})
        store.relabel(old | {"wrong": wrong, "truth": new})
        store.policy = policy
