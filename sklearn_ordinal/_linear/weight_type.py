"""Telling frequency weights (counts) from sampling weights.

A count says how often a row occurred, so a count of 1,000 is 1,000 observations. A sampling
weight says how much of a population one observation stands for, and its unit means nothing.

Counts give the smaller errors. So weights are read as counts only where the rows cannot be
single observations. Other whole numbers get the larger errors, or are "unclear" and get none.
"""

from functools import partial

import numpy as np
from scipy import sparse

from .._data.rows import Block, Rows
from .._data.target import Target
from .._utils.types import Array

WEIGHT_TYPES = ("auto", "counts", "sampling")
# A convention: where nearly all rows differ, a frequency weight seldom exceeds this, while a
# survey's weights mostly do.
SMALL_COUNT = 10
# If 15 duplicates are expected among single observations, the chance of seeing none is e^-15.
CONVINCING_DUPLICATES = 15
# Bounds the memory: in a larger table, a hash picks about this many rows to compare. Equal rows
# have equal hashes, so duplicates are kept together.
MAX_COMPARED_ROWS = 100_000


def read_weights(rows: Rows, target: Target, declared: str) -> tuple[str, Target]:
    """Return the weights' type, which may be "unclear", and the target in their unit.

    Sampling weights are rescaled to sum to Kish's effective sample size.
    """
    factors = np.ones(len(target.levels)) if target.factors is None else target.factors
    factors, mean = factors[target.modelled], rows.total / rows.shape[0]
    sums = rows.total * rows.mean(partial(_weight_sums, factors, mean))
    n_fractions, n_ones, n_small = sums[:3].sum(axis=1).round()
    sizes, totals, squares = sums[3:]
    found = declared
    if declared == "auto" and (n_fractions or n_ones == rows.shape[0]):
        found = "sampling" if n_fractions else "counts"
    elif declared == "auto":
        # The weights have no variance within labels, as after downsampling some classes.
        by_label = np.allclose(sizes * squares, totals**2, rtol=1e-9, atol=0)
        found = _whole_type(rows, len(factors), by_label, n_small < rows.shape[0] / 4)
    if found == "sampling":
        effective_size = rows.shape[0] ** 2 / squares.sum()
        target = target._replace(totals=target.totals / rows.total * effective_size)
    return found, target


def _weight_sums(factors: Array, mean: float, block: Block) -> Array:
    """By label, count the fractional, unit and small weights, and sum three powers of them."""
    weights = block.row_weights
    given = weights / factors[block.y]
    whole = given.round()
    terms = [np.abs(given - whole) > 1e-12 * given, whole == 1, whole <= SMALL_COUNT]
    terms += [(weights / mean) ** power for power in range(3)]
    return np.array([np.bincount(block.y, term, len(factors)) for term in terms])


def _whole_type(rows: Rows, n_levels: int, by_label: bool, large: bool) -> str:
    """Return the type of weights that are all whole numbers.

    ``by_label`` says that the label determines the weight, and ``large`` that most weights exceed
    `SMALL_COUNT`. A frequency table lists each cell, a pair of X and label, once or, if some of its
    columns were dropped, equally often. Single observations repeat cells unevenly, by chance.
    """
    direction = np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    stride = 1 + rows.shape[0] // MAX_COMPARED_ROWS
    cells = rows.mean(partial(_count_cells, direction, stride))
    repeats, n_cells = (rows.total * cells.data).round(), cells.nnz
    labels = np.unique(cells.indices, return_counts=True)[1]  # their number at each distinct X
    most = repeats.max(initial=0)
    # A full cross-table: three quarters of the cells occur, and most of them equally often.
    complete = 4 * n_cells >= 3 * len(labels) * n_levels and 2 * (repeats == most).sum() > n_cells
    # Two observations with one X share their label with a chance of at least 1 / n_levels.
    expected = (labels * (labels - 1) / 2).sum() / n_levels
    if complete or (most == 1 and expected > CONVINCING_DUPLICATES):
        return "unclear" if by_label else "counts"  # matched cases and controls look alike
    return "sampling" if by_label or (large and len(labels) > 0.9 * repeats.sum()) else "unclear"


def _count_cells(direction: Array, stride: int, block: Block) -> sparse.csr_array:
    """Count the rows by their label, and by a hash of X: the bits of its projection."""
    # A matrix product's last bit would depend on the row's place in the block.
    keys = ((block.X * direction).sum(axis=1).view(np.uint64) >> np.uint64(2)).astype(np.int64)
    kept = keys % stride == 0
    places = block.y[kept] % 1024, keys[kept]
    cells = sparse.coo_array((np.ones(kept.sum()), places), shape=(1024, 2**62))
    cells.sum_duplicates()  # scipy 1.13's conversion would keep them apart
    return cells.tocsr()
