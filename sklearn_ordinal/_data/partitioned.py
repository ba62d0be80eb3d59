"""Rows that stay on Dask's workers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .._utils.blocks import Sums, divide
from .._utils.types import Array
from .dask import sum_partitions
from .rows import ArrayRows, Block, Rows


class PartitionedRows(Rows):
    """Delayed ``(X, y, weights)`` triples, none of them empty."""

    def __init__(
        self, parts: list[Any], shape: tuple[int, int], total: float, centre: Array
    ) -> None:
        self.shape, self.total, self.centre = shape, total, centre
        self._parts = parts

    def mean(self, function: Callable[[Block], Sums]) -> Sums:
        sums = sum_partitions(partial(_partition_sums, function, self.centre), self._parts)
        return divide(sums, self.total)


def _partition_sums(function: Callable[[Block], Sums], centre: Array, part: Block) -> Sums:
    return ArrayRows(*part, centre=centre).sum(function)
