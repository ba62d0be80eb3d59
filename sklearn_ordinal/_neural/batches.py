"""Each member's rows, held-out rows, and batches sliced from tensors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.data import Dataset

from .._models.network import Network
from .._utils.blocks import BLOCK_SIZE, row_blocks
from .._utils.types import Array, Matrix


def split_rows(
    y: Array, n_members: int, fraction: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each member's training and held-out rows, as two matrices.

    Each member holds out another stratified share, so every row trains some member.
    """
    shuffled = rng.permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    # One row of each class stays in training for all, even if it is the only one.
    first = np.diff(y[by_class], prepend=-1) != 0
    kept, spare = by_class[first], by_class[~first]
    size = min(round(fraction * len(y)), len(spare))
    if not size:
        return np.tile(by_class, (n_members, 1)), np.empty((n_members, 0), dtype=np.intp)
    stride = len(spare) / size
    starts = np.arange(n_members)[:, None] * max(stride / n_members, 1) % stride
    held = (starts + stride * np.arange(size)).astype(np.intp)
    return np.array([np.append(kept, np.delete(spare, at)) for at in held]), spare[held]


class DeviceRows:
    """The training data on the device. Sparse X stays on the host until it is batched."""

    def __init__(
        self,
        network: Network,
        X: Matrix,
        y: Array,
        weights: Array | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._network, self._dtype, self.device = network, dtype, device
        self.X = X
        if not sparse.issparse(X):
            self.X = torch.empty(X.shape, dtype=dtype, device=device)
            for rows in row_blocks(len(X), 4 * X[0].size):
                self.X[rows] = self._tensor(X[rows])
        self.y = torch.tensor(y, dtype=torch.long, device=device)
        self.weights = None
        if weights is not None:
            self.weights = torch.tensor(weights / weights.mean(), dtype=dtype, device=device)

    def _tensor(self, X: Matrix) -> Tensor:
        return torch.from_numpy(self._network.inputs(X)).to(self.device, self._dtype)

    def take(self, rows: Array) -> dict[str, Tensor]:
        """Return these rows' X, y and, if there are any, weights."""
        at = torch.from_numpy(rows).to(self.device)
        dense = isinstance(self.X, Tensor)
        X = self.X.index_select(0, at) if dense else self._tensor(self.X[rows])
        weights = {} if self.weights is None else {"weights": self.weights[at]}
        return {"X": X, "y": self.y[at], **weights}


class Batches(Dataset[Any]):
    """Batches of nearly equal size, reshuffled on each pass if given a generator.

    skorch's own loader collates row by row, which takes longer than the net does.
    """

    def __init__(
        self,
        table: DeviceRows,
        rows: Array,
        batch_size: int,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.table, self.rows, self.rng = table, rows, rng
        self.count = -(-rows.shape[1] // batch_size)

    def __len__(self) -> int:
        return self.rows.shape[1]

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Tensor]]:
        rows = self.rows if self.rng is None else self.rng.permuted(self.rows, axis=1)
        batches = [batch.ravel() for batch in np.array_split(rows, self.count, axis=1)]
        # One gather for several batches, which are then views.
        together = max(BLOCK_SIZE // (len(batches[0]) * math.prod(self.table.X.shape[1:])), 1)
        for start in range(0, self.count, together):
            group = batches[start : start + together]
            sizes = [len(batch) for batch in group]
            taken = self.table.take(np.concatenate(group))
            for parts in zip(*(tensor.split(sizes) for tensor in taken.values()), strict=True):
                inputs = dict(zip(taken, parts, strict=True))
                y = inputs.pop("y")
                yield inputs, y
