"""How much of a log-likelihood is owed to cutpoints that cross.

Where nominal effects reverse two of a row's cutpoints, the level between them has a negative
probability, and the others sum to more than 1. The likelihood sees only each row's own level,
so it gains from that. With a rare level the gain can be hundreds, and would pass for evidence.
"""

from functools import partial

import numpy as np

from .._data.rows import Block, Rows
from .._models.effects import Effects, Specification
from .._utils.blocks import dense, row_blocks
from .._utils.types import Array


def crossing_gain(rows: Rows, spec: Specification, effects: Effects) -> float:
    """Return what the log-likelihood would lose if rows' positive probabilities summed to 1."""
    if not len(spec.nominal):
        return 0.0
    return float(rows.total * rows.mean(partial(_gain, spec, effects, rows.centre)))


def _gain(spec: Specification, effects: Effects, centre: Array, block: Block) -> float:
    excess = np.zeros(len(block.y))
    for rows in row_blocks(len(excess), spec.size):
        cumulative = spec.link.cdf(spec.boundaries(effects, dense(block.X[rows]) + centre))
        excess[rows] = np.maximum(-np.diff(cumulative), 0).sum(axis=1)
    return block.weigh(np.log1p(excess)).sum()
