"""What the accounts say of the decisions that were served."""

import numpy as np

from ..._utils.messages import listing
from ..._utils.table import Table
from ..._utils.types import Array
from .account import N_SILENT, NUMBERS, count_bounds, is_young, settle
from .forecast import EDGES, probability_at
from .lanes import patience
from .policy import Policy

OVERDUE = "audits are overdue"
IN_DEBT = "the answers had too many errors"
HOPELESS = "even the most confident rows are wrong too often"


def find_stops(policy: Policy) -> tuple[Array, Array]:
    """Return why each account has stopped or "", and the confidence that it asks of an answer."""
    accounts = policy.accounts
    cuts, exposed, braked = accounts["cut"], accounts["exposed"], accounts["braked_at"] >= 0
    passing = np.vecdot(exposed, EDGES[:-1] < cuts[:, None])
    hopeless = (
        (passing < 0.001 * exposed.sum(axis=1)) & ~is_young(accounts) & ~accounts["of_misses"]
    )
    silent = (accounts["n_silent"] >= N_SILENT) | braked & (
        accounts["overdue"] > accounts["debt"] / 2
    )
    stops = np.select([silent, braked, hopeless], [OVERDUE, IN_DEBT, HOPELESS], "")
    stops[accounts["rate"] == 1] = ""
    thresholds = np.where(stops == "", 1 - probability_at(cuts), np.inf)
    return stops, np.where(accounts["of_misses"], np.nan, thresholds)


def in_use(policy: Policy) -> Array:
    """Mark the accounts that have had a row lately; others may be an earlier model's."""
    return (
        policy.n_rows - policy.accounts["last_position"]
        <= patience(policy.lanes, policy.batch).min()
    )


def why_stopped(policy: Policy) -> str | None:
    """Give the reason, with the promises' names if several are kept."""
    stops, used = find_stops(policy)[0], in_use(policy) & (policy.accounts["rate"] < 1)
    texts = []
    for reason in dict.fromkeys(stops[used & (stops != "")].tolist()):
        names = [policy.names[key] for key in policy.accounts["key"][used & (stops == reason)]]
        texts.append(reason if used.sum() == 1 else f"{reason}, for {listing(sorted(names))}")
    return "; ".join(texts) or None


def _rates(settled: Array, known: Array, delta: float) -> tuple[Array, Array]:
    """Return errors and rates, each as estimate, lower and upper bound.

    The estimate is from the ``settled`` accounts, in which quick labels are not overrepresented.
    The bounds are from the ``known`` ones, which have all labels that have come.
    """
    of_misses, chance, n_at_stake = known["of_misses"], known["least_chance"], known["n_at_stake"]
    delta = delta / (1 + of_misses)
    low, high = count_bounds(known["errors"], known["overdue"] + known["cancelled"], chance, delta)
    n_right = (known["n_back"] - known["n_wrong"]) * ~of_misses
    high = np.minimum(high, n_at_stake - n_right)
    errors = np.array([np.minimum(np.maximum(low, known["n_wrong"]), high), high])
    least, most = count_bounds(known["cases"], known["unknown_cases"], chance, delta)
    with np.errstate(divide="ignore", invalid="ignore"):
        bounds = np.minimum(errors / np.where(of_misses, [most, least], n_at_stake), 1)
        seen = settled["cases"] + settled["overdue"]
        rate = (settled["errors"] + settled["overdue"]) / np.where(seen > 0.5, seen, np.nan)
    estimate = np.clip(rate * n_at_stake, *errors)
    return np.array([estimate, *errors]), np.array([np.clip(rate, *bounds), *bounds])


def _total(accounts: Array) -> Array:
    """Add up the accounts of risk, which have each row once."""
    own, total = accounts[~accounts["of_misses"]], np.zeros(1, accounts.dtype)
    for name in NUMBERS:
        total[name] = own[name].sum()
    total["least_chance"] = own["least_chance"].min(initial=1)
    return total


def summarise(policy: Policy, confidence_level: float) -> Table:
    """Return the counts over all decisions, and then a row for each promise."""
    settled, known, flight = policy.accounts, policy.accounts.copy(), policy.flight
    settle(known, known["key"].searchsorted(flight["account"]), flight, np.ones(len(flight)))
    ripe, total, delta = _total(settled), _total(known), 1 - confidence_level
    errors, risk = _rates(ripe, total, delta)
    rows = {"rows": total["n_rows"], "answered": total["n_at_stake"], "errors": errors}
    rows |= {"risk": risk, "audits": total["n_back"], "waiting": total["n_overdue"]}
    rows |= {"overdue": ripe["n_overdue"]}
    counts = np.array([np.append(row, [np.nan] * 2)[:3] for row in rows.values()]).T

    names = np.array([policy.names[key] for key in settled["key"].tolist()], dtype=object)
    shown = (order := names.argsort())[settled["rate"][order] < 1]
    stops, thresholds = find_stops(policy)
    waits = is_young(settled) & (settled["n_at_stake"] == 0)
    values = np.hstack([counts, _rates(settled, known, delta)[1][:, shown]])
    columns = dict(zip(("value", "lower", "upper"), values, strict=True))
    for name, each, blank in (
        ("promised", settled["rate"], np.nan),
        ("rows", settled["n_rows"], np.nan),
        ("threshold", thresholds, np.nan),
        ("note", np.where(waits & (stops == ""), "waits for labels", stops), ""),
    ):
        columns[name] = np.append([blank] * len(rows), each[shown])
    stopped = why_stopped(policy)
    notes = [
        f"STOPPED: {stopped}. It resumes as good labels come." if stopped else "Answering.",
        f"Each interval has {confidence_level:.0%} confidence. Its upper end counts the audits "
        "that have no label as errors, and the value counts the overdue ones.",
    ]
    return Table("Risk controller", [*rows, *names[shown]], columns, notes)
