"""The account of errors against the promise, and the brake that bounds its debt.

**The account.** Each answer adds its forecast error less ``max_risk`` to the debt, and an audited
one adds ``(error - forecast) / audit_rate``. Audits are drawn independently of the rows, so the
debt estimates the errors beyond the promised count without bias, however poor the forecasts are.
An overdue audit counts as an error, and credit beyond a cap is lost. Both only raise the debt.

**The brake.** No row is answered while the debt is above a limit. Since only answers repay a debt,
the limit may be raised to one step above the debt, but the k-th raise since the debt was last
0 comes only after at least ``k * WAIT`` rows without an answer, and later if the debt is large. So
there are at most ``sqrt(2 t / WAIT)`` raises in t rows. Each lets the debt grow by a step, and by
what was in flight when it passed the limit. The debt therefore grows no faster than ``sqrt(t)``,
whatever the rows are.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._utils.records import stored_as

# With every label, a debt is repaid and credit is spent over about so many answers. With few
# audits the debt is noisier, and is followed more slowly.
HORIZON = 1000
# In standard deviations of the debt over the horizon: the brake's first limit, each step by which
# it is raised, and the most credit that is kept beyond the reserve.
LIMIT, STEP, CREDIT = 5.0, 1.5, 6.0
WAIT = 100
# The reserve is so many standard errors of the debt, as if so many more answers had been given.
RESERVE, HEAD_START = 0.75, 6000
# The target stays between these shares of the promised rate.
TARGET_SHARES = 0.7, 2.0


@stored_as("account")
@dataclass
class Account:
    """The debt, and the counts behind a summary.

    Attributes
    ----------
    variance : of the debt, as an estimate of the true excess of errors.
    peak : the highest debt so far, not counting overdue audits.
    raised_limit, n_raises : the brake's limit if it has been raised, and how often it has.
    braked_at : the number of rows that had been served when it stopped the answers, or None.
    n_audits, n_wrong, n_waiting, n_overdue : of audited answers. The waiting include the overdue.
    """

    max_risk: float
    audit_rate: float
    debt: float = 0.0
    variance: float = 0.0
    peak: float = 0.0
    raised_limit: float = 0.0
    n_raises: int = 0
    braked_at: int | None = None
    n_answers: int = 0
    n_audits: int = 0
    n_wrong: int = 0
    n_waiting: int = 0
    n_overdue: int = 0

    @property
    def _unit(self) -> float:
        """Return how far the debt moves by chance over the horizon, plus one audit's worth."""
        return (
            math.sqrt(HORIZON * self.max_risk * (1 - self.max_risk) / self.audit_rate)
            + 1 / self.audit_rate
        )

    @property
    def reserve(self) -> float:
        """Return the credit to aim at: for the audits' noise, and half the worst debt."""
        prior = HEAD_START * self.max_risk * (1 - self.max_risk) * (1 / self.audit_rate - 1)
        return RESERVE * math.sqrt(self.variance + prior) + self.peak / 2

    @property
    def target(self) -> float:
        """Return the error rate to aim at now."""
        rate = self.max_risk - (self.debt + self.reserve) / HORIZON * self.audit_rate**0.25
        low, high = (share * self.max_risk for share in TARGET_SHARES)
        return min(max(rate, low), high, (1 + self.max_risk) / 2)

    def charge(self, amount: float) -> None:
        """Add to the debt, or take from it."""
        self.debt = max(self.debt + amount, -self.reserve - CREDIT * self._unit)
        self.peak = max(self.peak, self.debt - self.n_overdue / self.audit_rate)
        self.raised_limit = min(self.raised_limit, self.debt + STEP * self._unit)
        self.n_raises *= self.debt > 0

    def brakes(self, n_rows: int, has_recovered: bool) -> bool:
        """Tell whether answers must stop. It raises the limit if that is due and looks safe."""
        if self.debt <= max(LIMIT * self._unit, self.raised_limit):
            self.braked_at = None
        elif self.braked_at is None:
            self.braked_at = n_rows
        elif has_recovered and n_rows - self.braked_at >= WAIT + self.n_raises * (
            WAIT + 2 * self.debt
        ):
            self.raised_limit, self.braked_at = self.debt + STEP * self._unit, None
            self.n_raises += 1
        return self.braked_at is not None

    def errors_so_far(self, delta: float) -> tuple[float, float]:
        """Bound the number of wrong answers. With chance ``1 - delta`` this holds at all times.

        Each wrong answer is audited with chance q. If k of n are, then for any r the capital
        ``r**k / (1 + q (r - 1))**n`` is a martingale, and by Ville's inequality it seldom gets
        large. The upper bound takes each audit that has not come back for an error.
        """
        logs = np.append(2.0 ** np.arange(-8, 3), 30)
        allowed = math.log(2 * len(logs) / delta)
        up, down = (
            np.log(1 - self.audit_rate + self.audit_rate * np.exp(each)) for each in (logs, -logs)
        )
        most = self.n_wrong + self.n_waiting
        low = max(np.ceil((self.n_wrong * logs - allowed) / up).max(), self.n_wrong)
        high = min(
            np.floor((most * logs + allowed) / -down).min(), most + self.n_answers - self.n_audits
        )
        return min(low, high), high
