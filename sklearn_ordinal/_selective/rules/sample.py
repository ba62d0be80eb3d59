"""The held-out rows on which rules are fitted."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..._utils.types import Array
from ..decisions.outputs import Outputs
from .design import Design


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


def largest_group(groups: Array | None) -> int:
    """Count the rows of the largest group; rows without groups stand alone."""
    return 1 if groups is None else int(np.bincount(groups).max(initial=1))


def rows_to_keep(share: float, n_rows: int, largest: int = 1) -> int:
    """Count the held-out rows that a threshold must keep, for this share of new rows on average.

    See `Design.room`. The count exceeds ``n_rows`` if they are too few.
    """
    return max(math.ceil(share * (n_rows + largest) - 1e-9), 1)
