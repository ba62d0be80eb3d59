"""The account of one promise: its debt, the cut that repays it, and the brake that bounds it.

**The debt.** Each row adds its forecast loss, and an audited one adds the forecast's error over
its chance of an audit. Audits are drawn independently of the rows, so the debt estimates the
errors beyond the promised count without bias, however poor the forecasts are. An overdue audit
counts as the worst case, and credit beyond a cap is lost. Both only raise the debt.

**The brake.** No row is put at stake while the debt is above a limit. Since only answers repay a
debt of errors, the limit may be raised to one step above the debt, but the k-th raise since the
debt was last 0 comes only after at least ``k * WAIT`` rows under the brake, and later if the debt
is large. So there are at most ``sqrt(2 t / WAIT)`` raises in t rows. Each lets the debt grow by a
step, and by what was in flight when it passed the limit. The debt therefore grows no faster than
``sqrt(t)``, whatever the rows are.

Each function works on an array of accounts. Counts of "cases" are in the promise's own unit:
answers for a risk, and rows of the protected class for misses.
"""

import numpy as np
from scipy.special import logit

from ..._utils.types import Array
from .entries import AUDITED_ANSWER, CANCELLED, WAITING, assumed_event, is_audited, stake
from .forecast import CENTRES, N_BINS, TRUSTING, forecast, highest_score, histogram

# The constants were chosen on the streams `TUNED_ON` of benchmarks/streams.py.
# With every label, a debt is repaid over about 1,000 cases. With few audits it is noisier, and is
# followed more slowly. Repaid over fewer than 4 batches, it would swing.
HORIZON, HORIZON_BATCHES = 1000, 4
# In standard deviations of the debt over the horizon: the brake's first limit, each step by which
# it is raised, and the most credit that is kept beyond the reserve.
LIMIT, STEP, CREDIT = 5.0, 1.5, 6.0
WAIT = 100
# The reserve, a safety margin: 0.75 standard errors of the debt, with a prior of 1,500 cases
# that the segments share; and, against a collapse, 0.3 of the errors that unproven cases may have.
RESERVE, HEAD_START, BLIND_SPOT = 0.75, 1500, 0.3
# The target stays between these multiples of the promised rate. That of misses may go lower,
# since there a rejected row repays debt too.
LOWEST, LOWEST_MISSES, HIGHEST = 0.7, 0.4, 2.0
# An answer whose forecast is below this multiple of the rate repays debt, whatever the target.
HARMLESS = 0.8
# The cut is set on about the last 1,000 rows. A sample of 64 shows ties that hold a tenth.
N_RECENT, N_SAMPLED = 1000, 64
# Fewer labels than this say nothing of a model, or of the rows since a stop.
MIN_LABELS = 30
# After this number of overdue audits in a row, the labels have stopped coming.
N_SILENT = 5

NUMBERS = (
    "rate",  # the latest promised rate, and the latest and the least chance of an audit
    "chance",
    "least_chance",
    "debt",
    "expected",  # what the audits in flight are likely to add to it
    "variance",  # of the debt, as an estimate of the true excess of errors
    "peak",  # the highest debt so far, without overdue audits
    "cut",  # as `find_cuts` last gave it
    "raised_limit",
    "n_raises",
    "braked_at",  # `n_rows` when the brake was pulled, or -1
    "n_rows",
    "last_position",  # of its latest row in the log
    "clock",  # that of the latest entry that was learnt from
    "unproven",  # the cases of which the labels so far say too little
    "batch",  # the number of rows that come at once
    "case_share",  # of recent rows, those that can be cases
    "n_labels",  # the cases that were learnt from
    "n_silent",  # the audits that became overdue since one last came back
    "n_at_stake",
    # Audited answers that are settled: with a label, with a wrong one, and still without one.
    "n_back",
    "n_wrong",
    "n_overdue",
    # Sums of 1 / chance over settled audits. Errors and cases are known, overdue or cancelled.
    "errors",
    "overdue",
    "cancelled",
    "cases",
    "unknown_cases",
)
# Part of the stored format, also in a database.
ACCOUNT = np.dtype(
    [("key", "<i8"), ("of_misses", "?"), ("coef", "<f8", 2)]
    + [(name, "<f8") for name in NUMBERS]
    # Fading histograms: recent rows, the exposed ones among them, labels, and their events.
    + [(name, "<f4", N_BINS) for name in ("rows", "exposed", "labelled", "events")]
    + [("sample", "<f4", N_SAMPLED)]  # the scores of some recent exposed rows, which show ties
)
BLANK = np.zeros(1, ACCOUNT)
BLANK["coef"], BLANK["braked_at"], BLANK[["least_chance", "case_share"]] = TRUSTING, -1, 1
BLANK["sample"] = np.nan


def add_rows(accounts: Array, at: Array, entries: Array) -> Array:
    """Put new rows into the histograms, and take their terms. Return each account's count."""
    counts = np.bincount(at, minlength=len(accounts))
    fading = np.exp(-counts / N_RECENT)[:, None]
    for name, weights in ("rows", None), ("exposed", entries["exposed"]):
        new = histogram(at, len(accounts), entries["score"], weights)
        accounts[name] = accounts[name] * fading + new
    accounts["of_misses"][at], accounts["chance"][at] = entries["column"] > 0, entries["chance"]
    exposed = np.where(entries["exposed"], entries["score"], np.nan)
    accounts["sample"][at, entries["position"] % N_SAMPLED] = exposed
    before = accounts["rate"].copy()
    accounts["rate"][at] = entries["rate"]
    accounts["batch"] = np.maximum(accounts["batch"] - counts / 10, counts)
    if (stricter := accounts["rate"] < before).any():  # its credit was earned on easier terms
        floor = np.where(stricter, -_reserve(accounts), -np.inf)
        accounts["debt"] = np.maximum(accounts["debt"], floor)
    return counts


def charge_forecasts(accounts: Array, at: Array, entries: Array) -> None:
    """Enter new decisions."""
    accounts["n_rows"] += add_rows(accounts, at, entries)
    stakes, chances = stake(entries), entries["forecast"]
    allowed = entries["rate"] * entries["at_stake"] * (entries["column"] == 0)
    variance = stakes**2 * chances * (1 - chances) * (1 / entries["chance"] - 1)
    _add(accounts, at, debt=stakes * chances - allowed, variance=variance)
    _add(accounts, at, n_at_stake=entries["at_stake"])
    accounts["last_position"][at] = entries["position"]
    np.minimum.at(accounts["least_chance"], at, entries["chance"])
    recent = accounts["rows"]
    of_class = np.vecdot(recent, forecast(accounts["coef"][:, None], CENTRES))
    share = of_class / np.maximum(recent.sum(axis=1), 1e-9)
    accounts["case_share"] = np.where(accounts["of_misses"], share, 1)


def settle(accounts: Array, at: Array, entries: Array, signs: Array) -> None:
    """Enter the outcome of audits, or with a sign of -1 take it out again."""
    event, at_stake, of_misses = entries["event"], entries["at_stake"], entries["column"] > 0
    weights = signs * is_audited(entries["lane"]) / entries["chance"]
    surprise = (assumed_event(entries) - entries["forecast"]) * (event != CANCELLED)
    answers, staked = signs * (entries["lane"] == AUDITED_ANSWER), weights * at_stake
    _add(
        accounts,
        at,
        debt=weights * stake(entries) * surprise,
        n_back=answers * (event >= 0),
        n_wrong=answers * at_stake * (event == 1),
        n_overdue=answers * (event == WAITING),
        errors=staked * (event == 1),
        overdue=staked * (event == WAITING),
        cancelled=staked * (event == CANCELLED),
        cases=np.where(of_misses, weights * (event == 1), staked * (event >= 0)),
        unknown_cases=weights * of_misses * (event < 0),
    )


def _add(accounts: Array, at: Array, **values: Array) -> None:
    for name, each in values.items():
        accounts[name] += np.bincount(at, each, len(accounts))


def _horizon(accounts: Array, least: Array | float) -> Array:
    return np.maximum(least, HORIZON_BATCHES * accounts["batch"] * accounts["case_share"])


def noise(accounts: Array) -> Array:
    """Return how far the debt moves by chance over the horizon, plus one audit's worth."""
    rate, chance = accounts["rate"], accounts["chance"]
    return np.sqrt(_horizon(accounts, HORIZON) * rate * (1 - rate) / chance) + 1 / chance


def _reserve(accounts: Array) -> Array:
    """Return the credit to aim at: for the audits' noise, a collapse, and half the worst debt."""
    rate, traffic = accounts["rate"], (accounts["n_rows"] + 1) / (accounts["last_position"] + 2)
    prior = HEAD_START * traffic * rate * (1 - rate) * (1 / accounts["chance"] - 1)
    blind = BLIND_SPOT * rate * accounts["unproven"]
    return RESERVE * np.sqrt(accounts["variance"] + prior) + blind + accounts["peak"] / 2


def review_brakes(accounts: Array) -> None:
    """Cap the credit, and pull or release the brakes."""
    unit, n_rows, since = noise(accounts), accounts["n_rows"], accounts["braked_at"]
    accounts["debt"] = np.maximum(accounts["debt"], -_reserve(accounts) - CREDIT * unit)
    accounts["peak"] = np.maximum(accounts["peak"], accounts["debt"] - accounts["overdue"])
    debt = accounts["debt"] + accounts["expected"]
    accounts["n_raises"] *= debt > 0
    limit = np.minimum(accounts["raised_limit"], debt + STEP * unit)
    over = (debt > np.maximum(LIMIT * unit, limit)) & (accounts["rate"] < 1)
    rested = n_rows - since >= WAIT + accounts["n_raises"] * (WAIT + 2 * debt)
    raised = over & (since >= 0) & rested & (accounts["clock"] >= since + MIN_LABELS)
    accounts["raised_limit"] = np.where(raised, debt + STEP * unit, limit)
    accounts["n_raises"] += raised
    accounts["braked_at"] = np.where(over & ~raised, np.where(since < 0, n_rows, since), -1)


def is_young(accounts: Array) -> Array:
    """Tell where labels are too few: even with no error, a rate takes 3 / rate cases to show."""
    return accounts["n_labels"] < np.maximum(MIN_LABELS, 3 / accounts["rate"])


def find_cuts(accounts: Array) -> Array:
    """Return the highest score that each account puts at stake, apart from its brake."""
    rate, coef, exposed = accounts["rate"], accounts["coef"], accounts["exposed"]
    owed = accounts["debt"] + accounts["expected"] + _reserve(accounts)
    target = rate - owed / _horizon(accounts, HORIZON / accounts["chance"] ** 0.25)
    target = np.minimum(
        np.maximum(target, np.where(accounts["of_misses"], LOWEST_MISSES, LOWEST) * rate),
        HIGHEST * rate,
    )
    target = np.minimum(target, (1 + rate) / 2)
    chances, of_misses = forecast(coef[:, None], CENTRES), accounts["of_misses"]
    losses = exposed * (chances - (target * ~of_misses)[:, None])
    allowance = target * of_misses * np.vecdot(accounts["rows"], chances)
    harmless = (logit(np.maximum(target, HARMLESS * rate)) - coef[:, 0]) / coef[:, 1].clip(1e-9)
    cuts = highest_score(losses, allowance, exposed, accounts["sample"])
    cuts = np.where(of_misses, cuts, np.maximum(cuts, harmless))
    return np.where(rate < 1, cuts, np.inf)


def count_bounds(seen: Array, unseen: Array, chance: Array, delta: Array) -> tuple[Array, Array]:
    """Bound a number of events. With probability ``1 - delta`` this holds at all times.

    ``seen`` sums 1 / chance over the audits that had the event, and ``unseen`` over those that
    may have had it. Over n events with the sum S, ``exp(t S) / m(t)**n`` is a supermartingale
    for any t, where m is the moment-generating function of one term at the least ``chance``. By
    Ville's inequality it seldom gets large.
    """
    t = np.append(2.0 ** np.arange(-12, 3), 30)[:, None]
    allowed = np.log(2 * len(t) / delta)
    with np.errstate(divide="ignore"):
        up, down = (np.logaddexp(np.log1p(-chance), np.log(chance) + s / chance) for s in (t, -t))
    low = np.ceil((seen * t - allowed) / up).max(axis=0).clip(0)
    return low, np.floor(((seen + unseen) * t + allowed) / -down).min(axis=0)
