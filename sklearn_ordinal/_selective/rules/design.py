"""The sampling design of the held-out rows, and their effective sample size.

Equally weighted, independent rows are simply counted, and every test on them is exact. Other rows
get an effective number, as in Korn and Graubard (1998): ``p (1 - p)`` over the cluster-robust
variance of the weighted error rate p, and at most Kish's size. That is approximate.

An estimated variance reflects only the errors in the sample. If errors cluster in rare groups or in
rare, heavy rows, a sample often has none of them. So one pseudo-group of average weight, all of
whose rows are errors, is added before p and its variance are computed. For independent rows that
gives Clopper and Pearson's exact bound, which likewise adds one error. It also allows for having
few groups.

If it is unknown how the rows were sampled, there is one design for each possibility, and a
threshold must pass under all of them. The test under the true design then bounds the chance of a
false pass, with no correction for the others (an intersection-union test).
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._utils.types import Array
from ..decisions.outputs import Outputs
from .cuts import Cuts

# The share of delta that an approximate test spends. The exact ones spend nearly all, so any error
# of the approximation would show: with all of 5%, promises on film raters failed in 6 to 8%.
APPROXIMATE_SHARE = 0.6


class Design(NamedTuple):
    """How much of the population each held-out row stands for, and which rows belong together.

    Attributes
    ----------
    weights : in the units of `rescaled`, since the pseudo-group weighs at least 1.
        A weight of 0 leaves a row out.
    groups : codes, or None for independent rows.
    error_weight : the factor by which a wrong answer weighs more than ``weights`` says.
        Only the certificate reads it.
    """

    weights: Array
    groups: Array | None = None
    error_weight: float = 1.0

    def take(self, rows: Array) -> "Design":
        """Return the design of the rows at these positions. Groups of one row are no groups."""
        if self.groups is None:
            return Design(self.weights[rows])
        names, groups = np.unique(self.groups[rows], return_inverse=True)
        return Design(self.weights[rows], groups if len(names) < len(rows) else None)

    def rescaled(self, errors: Array | slice = slice(0)) -> "Design":
        """Rescale the weights so that one more error would be expected to weigh 1.

        The unit is the weighted mean of the weights, over all rows or over the ``errors``,
        whichever is larger. After undersampling it is the weight of the common class.
        """
        weights = self.weights / (self.weights.max(initial=0) or 1)  # equal ones become exactly 1
        unit = max(w @ w / max(w.sum(), 1e-300) for w in (weights, weights[errors]))
        return self._replace(weights=weights / (unit or 1))

    def weight_ratio(self, rows: Array) -> float | None:
        """Return the other rows' weight over that of these rows, if each kind has only one."""
        own, others = (self.weights[mask & (self.weights > 0)] for mask in (rows, ~rows))
        if len(own) and len(others) and not np.ptp(own) and not np.ptp(others):
            return float(others[0] / own[0])
        return None

    @property
    def exact(self) -> bool:
        return self.groups is None and bool((self.weights == (self.weights > 0)).all())

    @property
    def share(self) -> float:
        """Return the share of delta that a test on these rows may spend."""
        return 1.0 if self.exact else APPROXIMATE_SHARE

    @property
    def sizes(self) -> Array:
        """Return the weight of each group, or of each independent row."""
        return self.weights if self.groups is None else np.bincount(self.groups, self.weights)

    @property
    def room(self) -> float:
        """Return the total weight, plus that of a new group as heavy as any.

        A threshold that keeps some share of this keeps that share of new rows, on average. This
        is conformal risk control (Angelopoulos et al., 2024) on each group's loss beyond its
        allowance: a new group is exchangeable with the held-out ones, and at worst loses every
        row. For single rows it is split conformal's ``n + 1``.
        """
        return float(self.weights.sum() + self.sizes.max(initial=1))

    def upper_bound(self, events: Array, among: Array, delta: float) -> float:
        """Bound the rate of some events among some rows. Both are masks."""
        others, count = self.counts(1 - among, 1 - (among & events), 1)
        return risk_bound(count[0], count[0] + others[0], delta * self.share)

    def counts(self, answered_at: Array, wrong_at: Array, n_steps: int) -> tuple[Array, Array]:
        """Return the effective numbers of right and of wrong answers at each of some steps.

        Each row counts from its step in ``answered_at`` on, and as an error from that in
        ``wrong_at``. The step ``n_steps`` never comes.
        """

        def running(steps: Array, values: Array) -> Array:
            return np.cumsum(np.bincount(steps, values, n_steps + 1)[:-1])

        total, wrong = running(answered_at, self.weights), running(wrong_at, self.weights)
        if self.exact:
            return total - wrong, wrong
        groups = np.arange(len(self.weights)) if self.groups is None else self.groups
        first = np.full(len(groups), n_steps)
        np.minimum.at(first, groups, np.where(self.weights > 0, answered_at, n_steps))
        extra = np.maximum(total / running(first, np.ones(len(first))).clip(1), 1)
        rate = (wrong + extra) / (total + extra)
        # Each row changes its group's total once, and its errors once. From those changes follow
        # the sums over groups of total**2, total * errors and errors**2.
        groups, steps = np.tile(groups, 2), np.append(answered_at, wrong_at)
        order = np.argsort(groups * (n_steps + 1) + steps)
        order = order[steps[order] < n_steps]
        change = np.kron(np.eye(2), self.weights)[:, order]
        before = np.cumsum(change, axis=1) - change
        before -= before[:, np.searchsorted(groups[order], groups[order])]
        after = before + change
        totals, products, errors = (
            running(steps[order], after[i] * after[j] - before[i] * before[j])
            for i, j in ((0, 0), (0, 1), (1, 1))
        )
        squares = errors - 2 * rate * products + rate**2 * totals + (extra * (1 - rate)) ** 2
        robust = rate * (1 - rate) * (total + extra) ** 2 / np.maximum(squares, 1e-300)
        size = np.minimum(robust, (total + 1) ** 2 / (running(answered_at, self.weights**2) + 1))
        return np.maximum(size * (1 - rate), 0), np.maximum(size * rate - 1, 0)


class Scored(NamedTuple):
    """All that a rule is fitted on.

    Attributes
    ----------
    outputs : of the held-out rows, as the rules before this one have judged them.
    y, errors, costs : each row's label, whether its prediction is wrong, and what that costs.
    designs : one for each way in which the rows may have been drawn. Reports use the first.
    segments : the values of ``by``, or None.
    advice : another way to more held-out rows, for the warnings.
    """

    outputs: Outputs
    y: Array
    errors: Array
    costs: Array
    designs: list[Design]
    segments: list[Hashable] | None
    advice: str


def risk_bound(n_errors: float, n_rows: float, delta: float) -> float:
    """Return Clopper and Pearson's upper bound on a rate."""
    if n_errors >= n_rows:
        return 1.0
    return float(special.betainccinv(n_errors + 1, n_rows - n_errors, delta))


def kept_shares(cuts: Cuts, designs: list[Design], rows: Array | slice = slice(None)) -> Array:
    """Return the share of new rows that each cut keeps on average. ``rows`` made the cuts."""
    # Rounding must not leave 9 rows of 10 short of 0.9.
    return np.min([(cuts.total(d.weights[rows]) + 1e-9) / d.room for d in designs], axis=0)


def rows_by_cell(
    cells: Array, n_cells: int, designs: list[Design]
) -> list[tuple[Array, list[Design]]]:
    """Return the positions and the designs of each cell's rows, less those of no weight."""
    kept = np.logical_or.reduce([design.weights > 0 for design in designs])
    if n_cells == 1 and kept.all():
        return [(np.arange(len(kept)), designs)]
    cells = np.where(kept, cells, n_cells)
    ends = np.cumsum(np.bincount(cells, minlength=n_cells))[:n_cells]
    parts = np.split(np.argsort(cells, kind="stable"), ends)[:-1]
    return [(rows, [design.take(rows) for design in designs]) for rows in parts]
