"""Dask collections as lists of delayed partitions. Dask is imported only if given one."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .._utils.blocks import Sums, add, divide
from .._utils.types import Array
from .features import is_dask
from .pairing import check_pairing
from .rows import ArrayRows, Block, Rows

# The number of partial sums that one task adds up, as in the reductions of Dask's frames. More
# would hold more Hessians on one worker at once; fewer would make more tasks.
FAN_IN = 8


def partitions(data: Any) -> list[Any]:
    """Return delayed pieces that each hold whole rows."""
    import dask.array as da

    if isinstance(data, da.Array) and data.ndim == 2:
        data = data.rechunk({1: -1})
    # Optimised one by one, the X and y of one frame would be partitioned, and even
    # shuffled, differently.
    pieces = data.to_delayed(optimize_graph=False)
    return list(np.ravel(pieces)) if isinstance(data, da.Array) else pieces


def aligned(column: Any, X: Any, name: str) -> list[Any]:
    """Return a column's pieces, one for each partition of X."""
    import dask.array as da

    count = len(partitions(X))
    if column is None:
        return [None] * count
    if not is_dask(column):
        raise TypeError(
            f"X is a Dask collection, so {name} must be one too; got "
            f"{type(column).__name__}. Convert it with dask.array.from_array or "
            "dask.dataframe.from_pandas."
        )
    if isinstance(X, da.Array) and isinstance(column, da.Array) and X.shape[0] == column.shape[0]:
        column = column.rechunk({0: X.chunks[0]})
    pieces = partitions(column)
    if len(pieces) != count:
        raise ValueError(
            f"X has {count} partitions and {name} has {len(pieces)}. Take both from "
            "one Dask collection, or repartition them alike."
        )
    return pieces


def gather(*columns: Any) -> list[Any]:
    """Check that the columns' rows can be paired, and compute those that are Dask collections.

    They are computed together, since a shuffle may give another row order each time.
    """
    _check_columns(columns)
    if not any(map(is_dask, columns)):
        return list(columns)
    from dask import compute

    found = compute(*(partitions(column) if is_dask(column) else [] for column in columns))
    joined = [_join(own) if own else column for own, column in zip(found, columns, strict=True)]
    _check_columns(joined)  # their indexes are known only now
    return [_unwrap(new) if is_dask(old) else old for new, old in zip(joined, columns, strict=True)]


def _check_columns(columns: Sequence[Any]) -> None:
    check_pairing(**{f"argument {i}": column for i, column in enumerate(columns, 1)})


def _join(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    import pandas as pd

    return pd.concat(pieces)


def _unwrap(column: Any) -> Any:
    """Return an array, unless that would lose the order of categories."""
    return column if str(getattr(column, "dtype", "")) == "category" else np.asarray(column)


def blank_row(X: Any) -> Any:
    """Return one row of zeros with the columns of X, which are known without reading."""
    if not hasattr(X, "columns"):
        return np.zeros((1,) * (X.ndim - 1) + X.shape[-1:]) if X.ndim > 1 else np.zeros(1)
    import pandas as pd

    return pd.DataFrame(0.0, index=[0], columns=X.columns)


def map_partitions(
    function: Callable[[Any], Sequence[Array]], X: Any, empty: Sequence[Array]
) -> list[Any]:
    """Apply a function to each partition lazily. ``empty`` is its result for zero rows.

    For a frame, the results are Series or frames with its index, since an array's rows would no
    longer match the frame's after a shuffle. The function is pickled now, with the estimator that
    it refers to, so that a later refit does not change the lazy results.
    """
    import cloudpickle
    import dask.array as da
    from dask import delayed

    frozen = cloudpickle.dumps((function, empty))
    if not isinstance(X, da.Array):
        whole = X.map_partitions(_as_frame, frozen, meta=_as_frame(X._meta, frozen))
        parts = (partial(_take_result, i, each.ndim) for i, each in enumerate(empty))
        return [whole.map_partitions(part, meta=part(whole._meta)) for part in parts]
    task = delayed(partial(_apply, frozen=frozen))
    results = [task(part) for part in partitions(X)]
    stacked = []
    for i, meta in enumerate(empty):
        chunks = [
            da.from_delayed(result[i], (length, *meta.shape[1:]), meta=meta)
            for result, length in zip(results, X.chunks[0], strict=True)
        ]
        stacked.append(da.concatenate(chunks))
    return stacked


def _apply(part: Any, frozen: bytes) -> Sequence[Array]:
    function, empty = pickle.loads(frozen)
    return function(part) if part.shape[0] else empty


def _as_frame(part: Any, frozen: bytes) -> Any:
    """Return the results for a partition side by side, each under its position."""
    import pandas as pd

    results = [
        pd.DataFrame(each, dtype=each.dtype if each.dtype.kind in "biuf" else object)
        for each in _apply(part, frozen)
    ]
    return pd.concat(dict(enumerate(results)), axis=1).set_axis(part.index)


def _take_result(position: int, ndim: int, whole: Any) -> Any:
    return whole[position] if ndim > 1 else whole[position][0].rename(None)


class PartitionedRows(Rows):
    """Delayed ``(X, y, weights)`` triples, none of them empty."""

    def __init__(
        self, parts: list[Any], shape: tuple[int, int], total: float, centre: Array
    ) -> None:
        self.shape, self.total, self.centre = shape, total, centre
        self._parts = parts

    def mean(self, function: Callable[[Block], Sums]) -> Sums:
        from dask import delayed

        of_partition = delayed(partial(_partition_sums, function, self.centre))
        sums, total = list(map(of_partition, self._parts)), delayed(partial(reduce, add))
        # Summed in a tree, so that the client receives only the total.
        while len(sums) > 1:
            sums = [total(sums[i : i + FAN_IN]) for i in range(0, len(sums), FAN_IN)]
        return divide(sums[0].compute(), self.total)


def _partition_sums(function: Callable[[Block], Sums], centre: Array, part: Block) -> Sums:
    return ArrayRows(*part, centre=centre).sum(function)
