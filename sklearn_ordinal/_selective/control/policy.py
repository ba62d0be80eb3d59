"""The policy: the accounts, and the labels in flight. `record` gives the next from new entries."""

from typing import Any, NamedTuple

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array
from . import account
from .account import ACCOUNT, BLANK, N_SILENT, add_rows, find_cuts, is_young
from .entries import (
    ANSWER,
    AUDITED_ANSWER,
    ENTRY,
    REJECT,
    UNASKED,
    WAITING,
    assumed_event,
    find_lanes,
    is_audited,
    join,
    stake,
)
from .forecast import fit_forecast, forecast, histogram
from .lanes import LANE, count_delays, move_lines, read_waits, trust

# These constants are conventions, which benchmarks/controller.py tries on real streams.

# The forecast forgets over the rows that hold 100 audits, within these numbers of rows. A shorter
# memory follows a change sooner, and is noisier.
MEMORY_AUDITS, MEMORY_ROWS = 100, (1000, 10_000)
# The least slope of a forecast of risk. A threshold needs errors to fall as the confidence rises.
MIN_SLOPE = 0.05
# A new model is presumed to err as the last one did, whose labels keep this much weight.
EARLIER_MODEL = 0.2
# While audits stay out, this share of the audited rows is answered, to see when they are back.
PROBE_SHARE = 0.1
# The policy steps after 20 entries. A large one steps less often, since it is copied each time.
INTERVAL, BYTES_AN_ENTRY = 20, 8000
# An account takes 1.5 kB, so this bounds the policy to 150 MB.
MAX_ACCOUNTS = 100_000


@stored_as("policy")
class Policy(NamedTuple):
    """All that decisions depend on.

    Attributes
    ----------
    seed : with a row's position, it decides whether that row is audited.
    n_rows, batch : the number of rows before the news, and the number that come at once.
    new_since : the position at which the latest model came into service.
    names : each account's promise, by its key.
    models : the `Promises.error_rule` of each model that has served.
    accounts : in the order of their keys.
    lanes : how far each kind of label has come, and how long it takes.
    flight : the entries beyond the lines, in the order of position and column.
    news, new_names : what has been recorded since the last `step`. The entry of a decision is
        still `WAITING`, and that of a label is not.
    """

    seed: int
    names: dict[int, str]
    new_names: dict[int, str]
    models: dict[str, Any]
    n_rows: int = 0
    batch: float = 0.0
    new_since: int = 0
    accounts: Array = np.zeros(0, ACCOUNT)
    lanes: Array = np.zeros(3, LANE)
    flight: Array = np.zeros(0, ENTRY)
    news: Array = np.zeros(0, ENTRY)

    @property
    def next_position(self) -> int:
        new = (self.news["event"] == WAITING) & (self.news["column"] == 0)
        return self.n_rows + int(np.count_nonzero(new))

    def select(self, keys: Array) -> Array:
        """Return a copy of the accounts with these keys; new ones are blank."""
        known = self.accounts if len(self.accounts) else BLANK
        found = known.take(known["key"].searchsorted(keys), mode="clip")
        if (new := found["key"] != keys).any():
            found[new], found["key"] = BLANK, keys
        return found


def judge(policy: Policy, claims: Array, audit_rate: float) -> tuple[Array, Array, Array]:
    """Decide the next rows, given the entries of their `Claims`.

    Returns
    -------
    entries : of shape (n_rows, n_columns), with the forecasts and what is exposed and at stake.
    objects : for each entry, whether its promise keeps the row from being answered.
    cuts : the cut that applied; minus infinity under the brake, NaN for a young account's start.
    """
    entries, positions = claims.copy(), policy.next_position + np.arange(len(claims))
    entries["position"], entries["chance"] = positions[:, None], audit_rate
    objects, cuts = np.zeros(claims.shape, dtype=bool), np.empty(claims.shape)
    draws, probes = draw(policy.seed, positions) / audit_rate, np.zeros(len(claims), dtype=bool)
    for j in reversed(range(claims.shape[1])):  # the risk is that of the rows that misses leave
        own = entries[:, j]
        accounts = policy.select(np.unique(own["account"]))
        at = accounts["key"].searchsorted(own["account"])
        own["exposed"] &= ~objects.any(axis=1)
        # The cut allows for these rows, since a batch may be harder than the last.
        add_rows(accounts, at, own)
        scores, start = own["score"], own["start"]
        own["forecast"] = forecast(accounts["coef"][at], scores)
        own["clock"] = accounts["n_rows"][at]
        cut, young = find_cuts(accounts)[at], is_young(accounts)[at]
        debt = accounts["debt"] + accounts["expected"]
        follows = young & ((start == REJECT) | (start == ANSWER) & (debt <= 0)[at])
        agrees = np.where(follows, start == ANSWER, scores <= cut)
        bound = claims["exposed"][:, j] & (own["rate"] < 1)
        silent = (accounts["n_silent"] >= N_SILENT)[at] & bound
        stopped = (accounts["braked_at"] >= 0)[at] & bound | silent & (draws >= PROBE_SHARE)
        objects[:, j], probes = bound & ~agrees | stopped, probes | silent
        cuts[:, j] = np.where(stopped, -np.inf, np.where(follows & bound, np.nan, cut))
    n_objections = objects.sum(axis=1, keepdims=True)
    answered, audited = claims["exposed"][:, 0] & (n_objections[:, 0] == 0), draws < 1
    entries["exposed"] = claims["exposed"] & (n_objections == objects)
    entries["at_stake"] = claims["exposed"] & answered[:, None]
    entries["chance"][probes & answered] = 1  # a probe is answered only because it is audited
    entries["lane"] = find_lanes(answered, audited)[:, None]
    return entries, objects, cuts


def draw(seed: int, positions: Array) -> Array:
    """Return a uniform number for each position, by SplitMix64, whatever batch it comes in."""
    bits = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) * 2.0**-53


def record(policy: Policy, entries: Array, names: dict[int, str]) -> Policy:
    """Return the policy with the entries of new decisions or labels, and their accounts' names."""
    new_names = policy.new_names | {k: name for k, name in names.items() if k not in policy.names}
    if len(policy.names) + len(new_names) > MAX_ACCOUNTS:
        raise ValueError(
            f"These rows would give the controller over {MAX_ACCOUNTS:,} promises, one for each "
            "segment and label. Let `by` name a column with fewer values."
        )
    policy = policy._replace(news=join(policy.news, entries), new_names=new_names)
    size = policy.accounts.nbytes + policy.flight.nbytes
    return step(policy) if len(policy.news) >= max(INTERVAL, size / BYTES_AN_ENTRY) else policy


def add_model(policy: Policy, name: str, error_rule: list[Any]) -> Policy:
    """Return the policy with a model in service, whose labels soon outweigh the last one's."""
    if name in policy.models:
        return policy
    policy = step(policy)
    accounts, models = policy.accounts.copy(), policy.models | {name: error_rule}
    for field in "labelled", "events":
        accounts[field] *= EARLIER_MODEL
    return policy._replace(models=models, accounts=accounts, new_since=policy.n_rows)


def step(policy: Policy) -> Policy:
    """Return the policy with its news entered in the accounts, and leave the old one as it was."""
    if not len(news := policy.news):
        return policy
    is_label = news["event"] != WAITING
    decisions, labels = news.compress(~is_label), news.compress(is_label)
    n_new = policy.next_position - policy.n_rows
    policy = policy._replace(
        n_rows=policy.next_position,
        batch=max(policy.batch - n_new / 10, n_new),
        news=news[:0].copy(),
    )
    flight = join(policy.flight, decisions.compress(decisions["lane"] != UNASKED))
    is_late = labels["position"] < policy.lanes["line"][labels["lane"]]
    timely, late = labels.compress(~is_late), labels.compress(is_late)
    places = flight["position"].searchsorted(timely["position"]) + timely["column"]
    flight["event"][places] = timely["event"]
    lanes = count_delays(policy.lanes, labels, policy.n_rows) if len(labels) else policy.lanes
    policy = policy._replace(lanes=move_lines(lanes, flight, policy.n_rows, policy.batch))
    behind = flight["position"] < policy.lanes["line"][flight["lane"]]
    ripe, flight = flight.compress(behind), flight.compress(~behind)

    keys = np.unique(np.concatenate([each["account"] for each in (news, ripe, flight)]))
    accounts = policy.select(keys)
    if n_new:
        account.charge_forecasts(accounts, keys.searchsorted(decisions["account"]), decisions)
    if len(labels) or len(ripe):
        _settle(policy, accounts, ripe, late)
        _count_silence(accounts, ripe, labels)
        _anticipate(policy, accounts, flight)
    account.review_brakes(accounts)
    accounts["cut"] = find_cuts(accounts)
    names = policy.names | policy.new_names if policy.new_names else policy.names
    every = policy.select(np.array(sorted(names))) if policy.new_names else policy.accounts.copy()
    every.put(every["key"].searchsorted(keys), accounts)
    return policy._replace(accounts=every, flight=flight, names=names, new_names={})


def _count_silence(accounts: Array, ripe: Array, labels: Array) -> None:
    def count(entries: Array, chosen: Array) -> Array:
        keys = entries["account"][chosen & (entries["lane"] == AUDITED_ANSWER)]
        return np.bincount(accounts["key"].searchsorted(keys), minlength=len(accounts))

    heard = count(labels, labels["replaced"] == WAITING) > 0
    accounts["n_silent"] = (accounts["n_silent"] + count(ripe, ripe["event"] == WAITING)) * ~heard


def _settle(policy: Policy, accounts: Array, ripe: Array, late: Array) -> None:
    """Enter the entries that a line has passed, and the labels of those that it passed earlier."""
    undone = late.copy()
    undone["event"] = late["replaced"]
    settled, n_ripe = join(ripe, late, undone), len(ripe)
    signs = np.repeat([1, -1], [n_ripe + len(late), len(late)])
    at = accounts["key"].searchsorted(settled["account"])
    account.settle(accounts, at, settled, signs)

    event, is_audit = settled["event"], settled["lane"] == AUDITED_ANSWER
    is_ripe = np.arange(len(settled)) < n_ripe
    # An overdue audit is taken for an error. A rejected row that was overdue is left out for good.
    assumed = (event == WAITING) & is_audit & settled["at_stake"]
    used = assumed | (event >= 0) & (is_audit | is_ripe | (settled["replaced"] >= 0))
    learnt = _learn(
        policy, accounts, at, settled, signs * used, signs * used * assumed_event(settled)
    )
    for name, values in learnt.items():
        accounts[name] = values
    is_case = np.where(
        settled["column"] > 0, event == 1, ~np.isnan(settled["score"]) & (event >= 0)
    )
    accounts["n_labels"] += np.bincount(at, is_case & is_ripe, len(accounts))


def _anticipate(policy: Policy, accounts: Array, flight: Array) -> None:
    """Fit the forecasts and find the expected debt, with what is known of the labels in flight.

    That a label has not come is evidence too, where events take longer or less long than the
    others. Bayes' rule gives such a row's chance of the event. None of this is lasting.
    """
    flight = flight.compress(flight["event"] >= WAITING)
    at, waits = accounts["key"].searchsorted(flight["account"]), flight["event"] == WAITING
    prior = forecast(accounts["coef"][at], flight["score"])
    if_not, if_so, sure = read_waits(policy.lanes, flight, policy.n_rows)
    posterior = prior * if_so / (prior * if_so + (1 - prior) * if_not)
    events = prior + sure * (np.where(waits, posterior, flight["event"]) - prior)
    # A row that waits weighs as much as its wait tells, and has its likelihood's gradient.
    weights = sure * np.where(waits, np.abs(if_so - if_not) / np.maximum(if_so, if_not), 1)
    learnt = _learn(policy, accounts, at, flight, weights, events - (1 - weights) * prior)
    least = np.where(accounts["of_misses"], -np.inf, MIN_SLOPE)
    accounts["coef"] = fit_forecast(accounts["coef"], learnt["labelled"], learnt["events"], least)
    audits = is_audited(flight["lane"]) / flight["chance"]
    surprise = stake(flight) * (events - flight["forecast"])
    cases = np.where(flight["column"] > 0, prior, flight["at_stake"])
    unproven = cases * np.maximum(waits, np.abs(if_so - if_not))
    for name, each in ("expected", surprise), ("unproven", unproven):
        accounts[name] = np.bincount(at, audits * each, len(accounts))


def _learn(
    policy: Policy, accounts: Array, at: Array, entries: Array, counts: Array, events: Array
) -> dict[str, Array]:
    """Return what the accounts remember of their labels, once they have these entries too."""
    clock, lane, n_accounts = accounts["clock"].copy(), entries["lane"], len(accounts)
    np.maximum.at(clock, at, entries["clock"] * (counts > 0.5))
    passed, ages = clock - accounts["clock"], np.maximum(clock[at] - entries["clock"], 0)
    # A rare class needs more rows, but its reviews hold many of its cases.
    cases = accounts["chance"] * np.sqrt(accounts["case_share"] + 1e-9)
    memory = np.minimum(np.maximum(MEMORY_AUDITS / cases, MEMORY_ROWS[0]), MEMORY_ROWS[1])
    # Rejected rows are many, and weighted equally they would hide a change among the answers.
    of_rejected = np.sqrt(entries["chance"]) * trust(policy.lanes)[lane]
    weights = np.where(lane == AUDITED_ANSWER, 1, of_rejected)
    weights[entries["position"] < policy.new_since] *= EARLIER_MODEL

    weights, fading = weights * np.exp(-ages / memory[at]), np.exp(-passed / memory)[:, None]
    learnt = {"clock": clock}
    for name, each in ("labelled", counts), ("events", events):
        new = histogram(at, n_accounts, entries["score"], weights * each)
        learnt[name] = np.maximum(accounts[name] * fading + new, 0)
    return learnt | {"events": np.minimum(learnt["events"], learnt["labelled"])}
