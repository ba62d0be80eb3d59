"""Rows that stay on Dask's workers."""

from functools import partial
from typing import Any

import numpy as np

from .._utils.types import Array
from .dask import sum_partitions
from .rows import ArrayRows, Block, BlockSums, Rows


class PartitionedRows(Rows):
    """Delayed ``(X, y, weights)`` triples, none of them empty."""

    def __init__(
        self, parts: list[Any], shape: tuple[int, int], total: float, centre: Array
    ) -> None:
        self.shape, self.total, self.centre = shape, total, centre
        self._parts = parts

    def mean(self, function: BlockSums) -> list[Any]:
        sums = sum_partitions(partial(_partition_sums, function, self.centre), self._parts)
        return [np.divide(value, self.total) for value in sums]


def _partition_sums(function: BlockSums, centre: Array, part: Block) -> list[Any]:
    return ArrayRows(*part, centre=centre).sum(function)
