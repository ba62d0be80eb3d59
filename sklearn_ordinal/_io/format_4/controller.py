"""A controller's record, from format 4 to format 5.

Format 4 had one account, for the risk of all answers, and two ledgers: of audited answers and of
reviewed rejections. The ledgers become the log. They held no time of decision and no true label.
"""

from typing import Any

import numpy as np

from ..._data.cells import as_builtins
from ..._selective.control import entries, lanes
from ..._selective.control.account import BLANK, HEAD_START, settle
from ..._selective.control.forecast import histogram, probability_at
from ..._selective.control.log import COLUMNS, N_KEPT
from ..._selective.control.policy import Policy, draw
from ..._selective.control.promises import account_key, cells_of, promise_name
from ..._selective.wrapping.nested import final_estimator
from ..._utils.types import Array
from ..plain import to_plain

MODEL, NO_TIME = "unknown", np.datetime64("NaT").astype(np.int64)
REPLACED = "_state", "_settings", "_error_rule", "_known"


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    if "_state" not in state or "audit_rate" not in state:
        return state
    old, (tolerance, levels) = state["_state"], state["_error_rule"]
    books, name = old["account"], promise_name("risk")
    rows = {
        field: np.concatenate(
            [old[n]["columns"][field][: old[n]["size"]] for n in ("audits", "reviews")]
        )
        for field in old["audits"]["columns"]
    }
    rows["answered"] = np.arange(len(rows["id"])) < old["audits"]["size"]
    rows = {field: column[rows["id"].argsort()] for field, column in rows.items()}
    answered, rate, size = rows["answered"], books["audit_rate"], len(rows["id"])

    own = np.zeros(size, entries.ENTRY)
    own["position"] = own["clock"] = rows["id"]
    own["account"], own["rate"], own["chance"] = account_key(name), books["max_risk"], rate
    own["score"], own["forecast"] = rows["score"], np.nan_to_num(rows["forecast"])
    own["at_stake"], own["event"] = answered, np.maximum(rows["error"], entries.WAITING)
    own["lane"] = ~answered * (entries.REJECTION - (draw(old["seed"], rows["id"]) < rate))
    # Every audit that has come, or is overdue, is in the account. The others are in flight.
    flies = answered & (rows["error"] == entries.WAITING)
    lines = np.zeros(3, lanes.LANE)
    lines["line"] = rows["id"][flies].min(initial=old["n_rows"]), old["n_rows"], old["n_rows"]
    lines["delays"][:, 0, :, lanes.DELAYS[:-1].searchsorted(old["delay"])] = 10 * (old["delay"] > 0)
    early = (own["position"] >= lines["line"][own["lane"]]) & (own["event"] >= 0)

    account = BLANK.copy()
    for field in "debt", "variance", "peak", "raised_limit", "n_raises", "n_wrong", "n_overdue":
        account[field] = books[field]
    n_back = books["n_audits"] - books["n_waiting"]
    for field, value in {
        "key": account_key(name),
        "coef": old["coef"],
        "cut": old["cut"],
        "rate": books["max_risk"],
        "chance": rate,
        "least_chance": rate,
        "braked_at": -1 if books["braked_at"] is None else books["braked_at"],
        "n_rows": old["n_rows"],
        "last_position": old["n_rows"],
        "n_labels": old["n_labels"],
        "n_silent": old["n_silent"],
        "n_at_stake": books["n_answers"],
        "n_back": n_back,
        "errors": books["n_wrong"] / rate,
        "overdue": books["n_overdue"] / rate,
        "cases": n_back / rate,
    }.items():
        account[field] = value
    # In format 4 the safety margin had a prior of 6,000 answers, which this controller keeps.
    spread = books["max_risk"] * (1 - books["max_risk"]) * (1 / rate - 1)
    account["variance"] += (6000 - HEAD_START) * spread
    first = np.zeros(size, dtype=np.intp)
    # Labels that came ahead of their turn go back in flight, and are settled again later.
    settle(account, first[early], own[early], -np.ones(early.sum()))
    account["rows"] = account["exposed"] = histogram(0, 1, old["recent"], None)
    learnt = (rows["error"] != entries.WAITING) & ~early
    account["clock"] = clock = rows["id"][learnt].max(initial=0)
    ages = (rows["id"] - clock).clip(max=0) / np.clip(100 / rate, 1000, 10_000)
    weights = learnt * np.where(answered, 1, rate**0.5) * np.exp(ages)
    for field, each in ("labelled", weights), ("events", weights * (rows["error"] != 0)):
        account[field] = histogram(first, 1, rows["score"], each)

    models = {MODEL: [int(tolerance), None if levels is None else as_builtins(levels), []]}
    names, accounts = _share_out(account, final_estimator(state["model"], "risk_bound_"))
    policy = Policy(old["seed"], names, {}, models, old["n_rows"])
    policy = policy._replace(accounts=accounts, lanes=lines, flight=own[flies | early])
    log = _log(rows, own, state["_known"], old["n_rows"])
    memory = to_plain(policy), log, len(log["id"]) < old["n_rows"]
    kept = {name: value for name, value in state.items() if name not in REPLACED}
    return kept | {"_max_risk": books["max_risk"], "_model_id": MODEL, "_memory": memory}


def _log(rows: dict[str, Array], own: Array, labels: Array, n_rows: int) -> dict[str, Array]:
    """Return the log's columns, from the ledgers' rows and their entries."""
    # Of the other answers, only the ids are known. Their labels must still be accepted.
    ids = np.union1d(np.arange(max(n_rows - N_KEPT, 0), n_rows), rows["id"])
    blank: dict[str, Any] = {"position": ids, "id": ids, "time": NO_TIME, "model": MODEL}
    blank |= {"label": None, "confidence": np.nan, "threshold": np.nan, "reason": ""}
    blank |= {"lane": entries.UNASKED, "wrong": entries.WAITING, "truth": None, "entries": b""}
    log = {field: np.full(len(ids), blank[field], dtype) for field, dtype in COLUMNS.items()}
    asked = ids.searchsorted(rows["id"])
    log["label"][asked] = np.array(as_builtins(labels), dtype=object)[rows["code"]]
    log["confidence"][asked] = 1 - probability_at(rows["score"].astype(float))
    log["reason"][asked[~rows["answered"]]] = "unknown"
    log["lane"][asked], log["wrong"][asked] = own["lane"], own["event"]
    log["entries"][asked] = np.array(own.view(f"V{own.itemsize}").tolist(), dtype=object)
    return log


def _share_out(account: Array, decider: Any) -> tuple[dict[int, str], Array]:
    """Give each segment and label that has a promise the old forecast, and its part of the debt."""
    names = {promise_name("risk", label, segment) for segment, label in cells_of(decider)}
    cells = {account_key(name): name for name in names - {promise_name("risk")}}
    own = BLANK.repeat(len(cells))
    for field in "coef", "cut", "rate", "chance", "rows", "exposed", "labelled", "events", "debt":
        own[field] = account[field]
    own["key"] = list(cells)
    own["debt"] /= len(cells) if account["braked_at"] < 0 else 1
    accounts = np.append(account, own)
    names_by_key = cells | {int(account["key"][0]): promise_name("risk")}
    return names_by_key, accounts[accounts["key"].argsort()]
