"""The held-out rows on which rules are fitted, and their worth when they come in groups.

Promises are about rows of new groups, and assume that no new group is larger than the
largest that was held out.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..._utils.types import Array
from ..decisions.outputs import Ground, Outputs


class HeldOut(NamedTuple):
    """One entry for each held-out row.

    Attributes
    ----------
    confidence : NaN where the row is rejected whatever the threshold.
    errors, costs : whether the prediction is wrong, and what it costs.
    groups : codes, or None.
    """

    confidence: Array
    errors: Array
    costs: Array
    groups: Array | None

    def take(self, rows: Array) -> "HeldOut":
        groups = None if self.groups is None else self.groups[rows]
        return HeldOut(self.confidence[rows], self.errors[rows], self.costs[rows], groups)

    def answerable(self) -> "HeldOut":
        return self.take(~np.isnan(self.confidence))

    def independent(self, rng: np.random.RandomState) -> "HeldOut":
        return self.take(independent_rows(self.groups, len(self.errors), rng))


class Scored(NamedTuple):
    """All that a rule is fitted on.

    Attributes
    ----------
    outputs : of the held-out rows, as the rules before this one have judged them.
    y, errors, costs : each row's label, whether its prediction is wrong, and what that costs.
    groups : codes, or None.
    segments : the values of ``by``, or None.
    delta : the probability that any promise fails.
    advice : another way to more held-out rows, for the warnings.
    """

    outputs: Outputs
    y: Array
    errors: Array
    costs: Array
    groups: Array | None
    segments: list[Hashable] | None
    delta: float
    advice: str

    def rows(self) -> HeldOut:
        rejected = self.outputs.rejected_on(Ground.UNFAMILIAR, Ground.PROMISE)
        confidence = np.where(rejected, np.nan, self.outputs.confidence)
        return HeldOut(confidence, self.errors, self.costs, self.groups)


def rows_by_cell(cells: Array, n_cells: int) -> list[Array]:
    """Return the positions of each cell's rows."""
    ends = np.cumsum(np.bincount(cells, minlength=n_cells))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])


def largest_group(groups: Array | None) -> int:
    """Count the rows of the largest group; rows without groups stand alone."""
    return 1 if groups is None else int(np.bincount(groups).max(initial=1))


def rows_to_keep(share: float, n_rows: int, largest: int = 1) -> int:
    """Count the held-out rows that a threshold must keep, for this share of new rows on average.

    This is conformal risk control (Angelopoulos et al., 2024) on each group's rows lost
    beyond its allowance. A new group is exchangeable with the held-out ones, and at worst
    it is of the largest size and loses every row. For single rows it is split conformal's
    ``share * (n + 1)``. The count exceeds ``n_rows`` if they are too few.
    """
    return max(math.ceil(share * (n_rows + largest) - 1e-9), 1)


def independent_rows(groups: Array | None, n_rows: int, rng: np.random.RandomState) -> Array:
    """Return rows that are independent, and distributed as a row of the population is.

    Take one random row from each group, and keep it with a chance in proportion to the
    group's size, so that large groups count for as much as they will in use.
    """
    if groups is None or not n_rows:
        return np.arange(n_rows)
    shuffled = rng.permutation(n_rows)
    _, first, sizes = np.unique(groups[shuffled], return_index=True, return_counts=True)
    return shuffled[first[rng.random_sample(len(sizes)) * sizes.max() < sizes]]


def effective_rows(groups: Array | None, n_rows: int) -> float:
    """Count the independent rows that are worth as much, if a group's rows were all alike."""
    return n_rows if groups is None else n_rows**2 / float((np.bincount(groups) ** 2).sum())
