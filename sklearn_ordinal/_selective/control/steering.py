"""The controller's state: it turns confidences into answers, and learns from labels."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..._utils.records import stored_as
from ..._utils.types import Array
from .account import Account
from .forecast import TRUSTING, fit_forecast, forecast, highest_score, score
from .ledger import OVERDUE, WAITING, Ledger

# So many audited answers are remembered, as many rejected rows, and the scores of so many rows.
N_KEPT, N_RECENT = 50_000, 1000
# The forecast forgets over the rows that hold so many audits, within these numbers of rows.
MEMORY_AUDITS, MEMORY_ROWS = 100, (1000, 10_000)
# A retrained model is presumed to err as the last one did, whose labels keep this much weight.
EARLIER_MODEL = 0.2
# With fewer labels than this, nothing is known of the model, or of the rows since a stop.
MIN_LABELS = 30
# An audit is overdue after so many rows, or after three times the usual delay if that is more.
PATIENCE = 2000
# Once so many audits in a row are overdue, only about as many more are asked for at a time.
N_PROBES = 5
# The threshold is set anew after so many rows, and the forecast after so many labels.
INTERVAL = 20


@stored_as("steering")
@dataclass(eq=False)
class Steering:
    """All that a controller remembers, in memory that does not grow with the rows.

    Attributes
    ----------
    seed : with a row's id, it decides whether that row is audited.
    audits, reviews : the audited answers, and the rejected rows.
    recent : the latest rows' scores, by id modulo its length; NaN if another rule rejected them.
    coef, cut : the forecast, and the highest score that is answered.
    first_id, n_labels : the present model's first row, and the number of labels so far.
    delay : the mean wait for the last few dozen audits, in rows.
    checked : the id below which all audits that still wait are marked as overdue.
    fitted_at, set_at : the labels at the last fit of the forecast, and the rows at the last cut.
    n_silent : the audits that have become overdue since one last came back.
    is_hopeless : whether none of the recent rows passes the cut.
    """

    account: Account
    seed: int
    audits: Ledger = field(default_factory=lambda: Ledger.empty(N_KEPT))
    reviews: Ledger = field(default_factory=lambda: Ledger.empty(N_KEPT))
    recent: Array = field(default_factory=lambda: np.full(N_RECENT, np.nan, np.float32))
    coef: Array = field(default_factory=TRUSTING.copy)
    cut: float = -np.inf
    n_rows: int = 0
    first_id: int = 0
    n_labels: int = 0
    delay: float = 0.0
    checked: int = 0
    fitted_at: int = 0
    set_at: int = -INTERVAL
    n_silent: int = 0
    is_hopeless: bool = False

    @property
    def stopped(self) -> str | None:
        """Say why answers have stopped, if they have."""
        account = self.account
        braked, owed = account.braked_at is not None, account.n_overdue / account.audit_rate
        if self.n_silent >= N_PROBES or (braked and owed > account.debt / 2):
            return "audits are overdue"
        if braked:
            return "the answers had too many errors"
        return "even the most confident rows are wrong too often" if self.is_hopeless else None

    def decide(
        self, codes: Array, confidence: Array, barred: Array, certified: Array | None
    ) -> tuple[Array, Array, Array]:
        """Return the next rows' ids, and which are answered and which audited.

        Other rules reject the ``barred`` rows. Until labels have come, the ``certified`` ones
        are answered, if the model has a certificate.
        """
        account, scores = self.account, score(confidence)
        ids = np.arange(self.n_rows, self.n_rows + len(codes))
        scores[barred] = np.nan
        self.recent[ids[-N_RECENT:] % N_RECENT] = scores[-N_RECENT:]
        if ids[-1] - self.set_at >= INTERVAL:
            self._set_threshold(ids[-1], scores if len(ids) > N_RECENT else self.recent)
        answered = scores <= self.cut
        if certified is not None and self.n_labels < MIN_LABELS and account.debt <= 0:
            answered, self.is_hopeless = certified, False
        if self.n_silent >= N_PROBES:
            room = N_PROBES - (account.n_waiting - account.n_overdue)
            answered = answered & (answered.cumsum() * account.audit_rate <= room)
        if account.brakes(self.n_rows, has_recovered=False):
            answered = np.zeros(len(ids), dtype=bool)
        audited = _draw(self.seed, ids) < account.audit_rate
        self._record(ids, codes, scores, answered, audited)
        return ids, answered, audited

    def _record(
        self, ids: Array, codes: Array, scores: Array, answered: Array, audited: Array
    ) -> None:
        account, asked = self.account, np.flatnonzero(answered & audited)
        forecasts = forecast(self.coef, scores).astype(np.float32)
        expected = forecasts[answered].astype(float)
        self._mark_overdue(self.audits.n_to_forget(len(asked)))
        fields = {"id": ids, "code": codes, "score": scores, "forecast": forecasts}
        self.audits.append(asked, **fields)
        self.reviews.append(np.flatnonzero(~answered), **fields)
        account.variance += float(expected @ (1 - expected)) * (1 / account.audit_rate - 1)
        account.charge(float(expected.sum()) - account.max_risk * len(expected))
        account.n_answers += len(expected)
        account.n_audits += len(asked)
        account.n_waiting += len(asked)
        self.n_rows += len(ids)

    def _mark_overdue(self, end: int) -> None:
        """Count the audits that still wait, among the first so many in the ledger, as errors."""
        if not end or end <= (start := int(np.searchsorted(self.audits["id"], self.checked))):
            return
        late = start + np.flatnonzero(self.audits["error"][start:end] == WAITING)
        self.audits["error"][late], self.checked = OVERDUE, int(self.audits["id"][end - 1]) + 1
        self.account.charge(
            float((1.0 - self.audits["forecast"][late]).sum()) / self.account.audit_rate
        )
        self.account.n_overdue += len(late)
        self.n_silent += len(late)
        self.fitted_at -= len(late)

    def learn(self, ids: Array, are_wrong: Callable[[Array, Array], Array]) -> None:
        """Take in the labels of these distinct ids, if they were asked for.

        ``are_wrong`` gets positions in ``ids`` and the codes of those rows' answers.
        """
        found = []
        for ledger in self.audits, self.reviews:
            rows, at = ledger.find(ids)
            found.append((ledger, at, are_wrong(rows, ledger["code"][at]).astype(np.int8)))
        self._settle(*found[0][1:])
        for ledger, at, errors in found:
            changed = ledger["error"][at] != errors
            ledger["error"][at] = errors
            self.n_labels += int(changed.sum())
        if self.n_labels - self.fitted_at >= INTERVAL:
            self._fit_forecast()

    def _settle(self, at: Array, errors: Array) -> None:
        """Enter in the account the errors of the audits at these places in the ledger."""
        account = self.account
        before = self.audits["error"][at]
        # A label that comes again replaces the earlier one.
        charged = np.where(before == WAITING, self.audits["forecast"][at], before != 0)
        account.charge(float((errors - charged.astype(float)).sum()) / account.audit_rate)
        account.n_wrong += int(errors.sum() - (before == 1).sum())
        account.n_waiting -= int((before < 0).sum())
        account.n_overdue -= int((before == OVERDUE).sum())
        if len(new := self.audits["id"][at][before < 0]):
            self.delay += (1 - 0.98 ** len(new)) * (float(self.n_rows - new.mean()) - self.delay)
            self.n_silent = 0

    def _labelled(self, ledger: Ledger, since: int) -> tuple[Array, Array, Array]:
        """Return the ids, scores and errors of the labelled or overdue rows from an id on."""
        start = np.searchsorted(ledger["id"], since)
        ids, scores, errors = (ledger[name][start:] for name in ("id", "score", "error"))
        known = (errors != WAITING) & ~np.isnan(scores)
        return ids[known], scores[known].astype(float), errors[known] != 0

    def _fit_forecast(self) -> None:
        rate = self.account.audit_rate
        memory = np.clip(MEMORY_AUDITS / rate, *MEMORY_ROWS)
        since = int(self.n_rows - self.delay - 4 * memory)
        parts = self._labelled(self.audits, since), self._labelled(self.reviews, since)
        ids, scores, errors = map(np.concatenate, zip(*parts, strict=True))
        # Reviews are many, and weighted equally they would hide a change among the answers.
        weights = np.repeat([1.0, rate**0.5], [len(part[0]) for part in parts])
        weights[ids < self.first_id] *= EARLIER_MODEL
        if len(ids):
            self.coef = fit_forecast(scores, errors, weights * np.exp((ids - ids.max()) / memory))
        self.fitted_at, self.set_at = self.n_labels, -INTERVAL

    def _set_threshold(self, last_id: int, scores: Array) -> None:
        account = self.account
        self._mark_overdue(
            int(np.searchsorted(self.audits["id"], self.n_rows - max(PATIENCE, 3 * self.delay)))
        )
        if self.n_labels - self.fitted_at >= INTERVAL:
            self._fit_forecast()
        scores = scores[~np.isnan(scores)]
        self.cut, self.set_at = (
            highest_score(self.coef, scores, account.target, account.max_risk),
            int(last_id),
        )
        some = bool((scores <= self.cut).any())
        fresh = (
            account.braked_at is not None
            and len(self._labelled(self.reviews, account.braked_at)[0]) >= MIN_LABELS
        )
        self.is_hopeless = bool(len(scores)) and not some
        account.brakes(self.n_rows, has_recovered=some and fresh)


def _draw(seed: int, ids: Array) -> Array:
    """Return a uniform number for each id, by SplitMix64, whatever batch the row comes in."""
    bits = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) * 2.0**-53
