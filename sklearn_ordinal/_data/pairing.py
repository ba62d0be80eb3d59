"""X, y and the weights are paired by position; this refuses those whose row order differs."""

import re
from itertools import combinations
from typing import Any

import narwhals.stable.v2 as nw

from .features import as_given, is_dask

# Dask's names for the tasks that reorder rows. Its helper tasks, "shuffle-...", get a new name each
# time, and so are not matched.
_REORDERING = re.compile("[a-z]shuffle-|blockwisemerge|(hash|broadcast)join|sort_(index|values)")
PAIRING = (
    "So their rows cannot be paired for certain. Take all from one frame, after any such step."
)


def check_pairing(X: Any = None, y: Any = None, sample_weight: Any = None, **others: Any) -> None:
    """Raise if one of these arguments was sorted, shuffled or merged apart from another.

    pandas shows that by the same index in another order, and Dask by the steps in its graph.
    """
    given = {"X": as_given(X), "y": y, "sample_weight": sample_weight, **others}
    lazy = {name: each for name, each in given.items() if is_dask(each)}
    if len(lazy) > 1 and len(set(map(_reorderings, lazy.values()))) > 1:
        raise ValueError(f"{' and '.join(lazy)} were shuffled, sorted or merged apart. {PAIRING}")
    pandas = nw.dependencies.get_pandas()
    indexed = (pandas.Series, pandas.DataFrame) if pandas else ()
    indexes = [(name, each.index) for name, each in given.items() if isinstance(each, indexed)]
    for (first, index), (second, other) in combinations(indexes, 2):
        alike = (len(index), index.nlevels) == (len(other), other.nlevels)
        if alike and not index.equals(other) and index.isin(other).all():
            raise ValueError(
                f"{first} and {second} have the same index in different orders, so their rows "
                "could be paired by index or by position. To pair them by index, select the "
                "second with .loc[first.index]; to pair them by position, pass its .values."
            )


def _reorderings(data: Any) -> frozenset[str]:
    """Return the names of the steps that have moved a collection's rows."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in data.__dask_graph__()}
    return frozenset(filter(_REORDERING.search, names))
