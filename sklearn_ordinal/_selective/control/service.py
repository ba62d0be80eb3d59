"""Deciding rows and taking in labels: what passes between a model, the policy and the log."""

import time
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..._data.dask import gather
from ..._utils.messages import listing, warn
from ..._utils.types import Array, Estimator, TableLike
from ...exceptions import LabelWarning
from ..decisions.explain import full_outputs
from ..decisions.outputs import LOW_CONFIDENCE, Outputs
from ..rules.misses import miss_reason
from .claims import Claims, find_claims
from .entries import CANCELLED, ENTRY, UNASKED, WAITING, join
from .forecast import probability_at
from .log import KnownIdError, Rows, Store, no_rows, take_rows
from .policy import Policy, add_model, judge, record
from .promises import Promises, are_wrong


class Service(NamedTuple):
    """A model in service.

    Attributes
    ----------
    name : what the log knows it by.
    terms : the controller's ``max_risk`` and the model's labels as text, which shows a change.
    """

    model: Estimator
    promises: Promises
    name: str
    terms: str

    def ask(self, X: TableLike) -> tuple[Outputs, Claims]:
        outputs = full_outputs(self.model, *gather(X))
        return outputs, find_claims(self.promises, outputs)

    def decide(
        self, policy: Policy, claims: Claims, audit_rate: float
    ) -> tuple[Policy, Array, Rows]:
        """Return the policy with this model in service, and the rows' entries and log rows."""
        policy = add_model(policy, self.name, error_rule := self.promises.error_rule)
        entries, objects, cuts = judge(policy, claims.entries, audit_rate)
        reasons = np.where(claims.entries["exposed"][:, 0], "", claims.reasons)
        if objects.any():
            for j, text in enumerate([LOW_CONFIDENCE, *map(miss_reason, error_rule[2])]):
                reasons[objects[:, j]] = text
                by_certificate = objects[:, j] & np.isnan(cuts[:, j])
                reasons[by_certificate] = claims.reasons[by_certificate]
                reasons[objects[:, j] & (cuts[:, j] == -np.inf)] = "stopped"
        lanes, n_rows = entries["lane"][:, 0], len(entries)
        asked, packed = lanes != UNASKED, np.full(n_rows, b"", dtype=object)
        packed[asked] = entries.view(f"V{entries[0].nbytes}")[asked, 0].tolist()
        logged = {
            "position": entries["position"][:, 0],
            "time": np.full(n_rows, time.time_ns() // 1000),
            "model": np.array([self.name], dtype=object).repeat(n_rows),
            "label": claims.labels,
            "confidence": claims.confidence,
            "threshold": np.where(cuts[:, 0] == -np.inf, np.inf, 1 - probability_at(cuts[:, 0])),
            "reason": reasons,
            "lane": lanes,
            "wrong": np.full(n_rows, WAITING, dtype=np.int8),
            "truth": np.full(n_rows, None),
            "entries": packed,
        }
        return policy, entries.ravel(), logged

    def serve(
        self, store: Store, claims: Claims, ids: list[Hashable], audit_rate: float, *, fresh: bool
    ) -> Rows:
        """Return each id's decision. Unless they are ``fresh``, some may have one already."""

        def log(ids: list[Hashable], claims: Claims) -> Rows:
            policy, entries, new = self.decide(store.policy, claims, audit_rate)
            new["id"], policy = np.array(ids, object), record(policy, entries, claims.names)
            store.append(new)
            store.policy = policy
            return new

        if fresh or len(set(ids)) == len(ids):  # a retry is rare, so it is not looked for at first
            try:
                with store.session(write=True):
                    return log(ids, claims)
            except KnownIdError:
                if fresh:  # the logged decision would be another case's
                    raise
        first = _first_rows(ids, claims)
        with store.session(write=True):
            found = store.find(list(first))
            for each in found["id"].tolist():
                del first[each]
            new = log(list(first), claims.take([*first.values()])) if first else no_rows()
        return arrange({name: np.append(found[name], new[name]) for name in new}, ids)


def _first_rows(ids: list[Hashable], claims: Claims) -> dict[Hashable, int]:
    """Return each distinct id's first row. Rows that share an id must be the same case."""
    first: dict[Hashable, int] = {}
    rows = [first.setdefault(each, row) for row, each in enumerate(ids)]
    same = np.isclose(claims.confidence[rows], claims.confidence, equal_nan=True)
    if not (same := same & (claims.labels[rows] == claims.labels)).all():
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
        n_entries = [len(each) // ENTRY.itemsize for each in old["entries"]]
        row = np.repeat(np.arange(len(new)), n_entries)
        protected = np.full(len(entries), None)
        for name in set(old["model"].tolist()):
            (tolerance, order, classes), own = policy.models[name], old["model"] == name
            wrong[own] = are_wrong(new[own], old["label"][own], tolerance, order)
            protected[own[row]] = np.array([None, *classes])[entries["column"][own[row]]]
        wrong[cancels] = CANCELLED
        for field, truth, errors in ("event", new, wrong), ("replaced", old["truth"], old["wrong"]):
            is_miss = (entries["column"] > 0) & (errors[row] >= 0)
            entries[field] = np.where(is_miss, truth[row] == protected, errors[row])
        policy = record(policy, entries, {})
        store.relabel(old | {"wrong": wrong, "truth": new})
        store.policy = policy
