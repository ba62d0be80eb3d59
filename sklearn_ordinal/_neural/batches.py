"""Each member's rows, held-out rows, and batches sliced from tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.data import Dataset

from .._blocks import row_blocks
from .._validation import Array, Matrix
from .ensemble import State, prepare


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
        return np.tile(by_class, (n_members, 1)), np.empty(
            (n_members, 0), dtype=np.intp
        )
    stride = len(spare) / size
    starts = np.arange(n_members)[:, None] * max(stride / n_members, 1) % stride
    held = (starts + stride * np.arange(size)).astype(np.intp)
    return np.array([np.append(kept, np.delete(spare, at)) for at in held]), spare[held]


class Table:
    """The training data on the device. Sparse X stays on the host until it is batched."""

    def __init__(
        self,
        state: State,
        X: Matrix,
        y: Array,
        weights: Array | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._state, self._dtype, self.device = state, dtype, device
        self.X = X
        if not sparse.issparse(X):
            self.X = torch.empty(X.shape, dtype=dtype, device=device)
            for rows in row_blocks(len(X), 4 * X[0].size):
                self.X[rows] = self._tensor(X[rows])
        self.y = torch.tensor(y, dtype=torch.long, device=device)
        self.weights = None
        if weights is not None:
            self.weights = torch.tensor(
                weights / weights.mean(), dtype=dtype, device=device
            )

    def _tensor(self, X: Matrix) -> Tensor:
        return torch.from_numpy(prepare(self._state, X)).to(self.device, self._dtype)

    def take(self, rows: Tensor) -> tuple[dict[str, Any], Tensor]:
        """Return a batch as skorch expects one."""
        if isinstance(self.X, Tensor):
            X = self.X.index_select(0, rows)
        else:
            X = self._tensor(self.X[rows.cpu().numpy()])
        weights = {} if self.weights is None else {"weights": self.weights[rows]}
        return {"X": X, **weights}, self.y.index_select(0, rows)


class Batches(Dataset[Any]):
    """Batches of nearly equal size, reshuffled on each pass if given a generator.

    skorch's own loader collates row by row, which takes longer than the net does.
    """

    def __init__(
        self,
        table: Table,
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
        for batch in torch.tensor(rows, device=self.table.device).tensor_split(
            self.count, dim=1
        ):
            yield self.table.take(batch.flatten())
