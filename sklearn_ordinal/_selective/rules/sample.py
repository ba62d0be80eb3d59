"""The held-out rows on which rules are fitted."""

import math

import numpy as np

from ..._utils.types import Array


def largest_group(groups: Array | None) -> int:
    """Count the rows of the largest group; rows without groups stand alone."""
    return 1 if groups is None else int(np.bincount(groups).max(initial=1))


def rows_to_keep(share: float, n_rows: int, largest: int = 1) -> int:
    """Count the held-out rows that a threshold must keep, for this share of new rows on average.

    See `Design.room`. The count exceeds ``n_rows`` if they are too few.
    """
    return max(math.ceil(share * (n_rows + largest) - 1e-9), 1)
