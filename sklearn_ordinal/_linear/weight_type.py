"""Telling frequencies from sampling weights.

A count says how often a row occurred, so a count of 1,000 is 1,000 observations. A sampling
weight says how much of a population one observation stands for, and its unit means nothing.
"""

from functools import partial

import numpy as np
from scipy import sparse

from .._data.rows import Block, Rows
from .._data.target import Target
from .._utils.types import Array

WEIGHT_TYPES = ("auto", "counts", "sampling")
# Whole weights up to this are ordinary counts of repeated rows.
SMALL_COUNT = 10
# In a larger table, only a random share of the distinct rows of X is compared.
MAX_COMPARED_ROWS = 100_000


def read_weights(rows: Rows, target: Target, declared: str) -> tuple[str, Target]:
    """Return the weights' type, which may be "unclear", and the target in their unit.

    Sampling weights are rescaled to sum to Kish's effective sample size.
    """
    factors = np.ones(len(target.levels)) if target.factors is None else target.factors
    mean = rows.total / rows.shape[0]
    sums = rows.mean(partial(_weight_sums, factors[target.modelled], mean))
    n_fractions, n_small, squares = rows.total * sums
    found = declared
    if declared == "auto":
        found = "sampling" if n_fractions else _whole_type(rows, round(n_small) / rows.shape[0])
    if found == "sampling":
        effective_size = rows.shape[0] ** 2 / squares
        target = target._replace(totals=target.totals / rows.total * effective_size)
    return found, target


def _weight_sums(factors: Array, mean: float, block: Block) -> Array:
    """Count the fractional and the small sample weights, and sum the squared relative weights."""
    weights = block.weigh(np.ones(len(block.y)))
    given = weights / factors[block.y]
    whole = given.round()
    fractional = np.abs(given - whole) > 1e-12 * given
    return np.array([fractional.sum(), (whole <= SMALL_COUNT).sum(), ((weights / mean) ** 2).sum()])


def _whole_type(rows: Rows, small_share: float) -> str:
    """Judge weights that are whole numbers, of which this share is small.

    Had a row of X occurred hundreds of times, it would have come with several labels. So a
    table of counts repeats X, and lists each pair of X and label once; or, if some of its
    columns were left out, equally often. A survey repeats those pairs unevenly, or not at all.
    """
    if small_share >= 0.5:
        return "counts"
    direction = np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    stride = 1 + rows.shape[0] // MAX_COMPARED_ROWS
    cells = rows.mean(partial(_count_cells, direction, stride))
    repeats, n_distinct = (rows.total * cells.data).round(), len(np.unique(cells.indices))
    if n_distinct > 0.9 * repeats.sum():
        return "sampling" if small_share < 0.25 else "unclear"
    even = 2 * np.count_nonzero(repeats == repeats.max(initial=0)) > len(repeats)
    return "counts" if even and 3 * n_distinct <= 2 * len(repeats) else "unclear"


def _count_cells(direction: Array, stride: int, block: Block) -> sparse.csr_array:
    """Count the rows by their label, and by a hash of X: the bits of its projection."""
    # A matrix product's last bit would depend on the row's place in the block.
    keys = ((block.X * direction).sum(axis=1).view(np.uint64) >> np.uint64(2)).astype(np.int64)
    kept = keys % stride == 0
    places = block.y[kept] % 1024, keys[kept]
    return sparse.csr_array((np.ones(kept.sum()), places), shape=(1024, 2**62))
