"""Dask collections as lists of delayed partitions. Dask is imported only if given one."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._utils.blocks import Sums, add
from .._utils.types import Array
from .features import is_dask
from .pairing import check_pairing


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
    """Bring those columns that are lazy to the client, at once so that their rows match."""
    check_pairing(**{f"argument {i}": column for i, column in enumerate(columns, 1)})
    if not any(map(is_dask, columns)):
        return list(columns)
    from dask import compute

    found = compute(*(partitions(column) if is_dask(column) else [] for column in columns))
    return [
        _join(pieces) if pieces else column for pieces, column in zip(found, columns, strict=True)
    ]


def _join(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    import pandas as pd

    return pd.concat(pieces)  # which keeps the order of categories


def blank_row(X: Any) -> Any:
    """Return one row of zeros with the columns of X, which are known without reading."""
    if not hasattr(X, "columns"):
        return np.zeros((1,) * (X.ndim - 1) + X.shape[-1:]) if X.ndim > 1 else np.zeros(1)
    import pandas as pd

    return pd.DataFrame(0.0, index=[0], columns=X.columns)


def sum_partitions(function: Callable[[Any], Sums], parts: list[Any]) -> Sums:
    """Sum the function's results in a tree, so that the client receives only the total."""
    from dask import delayed

    sums = [delayed(function)(part) for part in parts]
    while len(sums) > 1:
        sums = [delayed(_total)(*sums[i : i + 8]) for i in range(0, len(sums), 8)]
    return sums[0].compute()


def _total(*sums: Sums) -> Sums:
    return reduce(add, sums)


def map_partitions(
    function: Callable[[Any], Sequence[Array]], X: Any, empty: Sequence[Array]
) -> list[Any]:
    """Return each of the function's results as a lazy array; ``empty`` has them for no rows."""
    import dask.array as da
    from dask import delayed

    task = delayed(lambda part: function(part) if part.shape[0] else empty)
    results = [task(part) for part in partitions(X)]
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(results)
    return [
        da.concatenate(
            [
                da.from_delayed(result[i], (length, *meta.shape[1:]), meta=meta)
                for result, length in zip(results, lengths, strict=True)
            ]
        )
        for i, meta in enumerate(empty)
    ]
