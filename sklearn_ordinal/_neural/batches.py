"""The training rows on the device, and batches sliced from them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.data import Dataset

from .._models.network import Network
from .._utils.blocks import row_blocks
from .._utils.types import Array, Matrix
from . import decoys
from .devices import send


class DeviceRows:
    """The net's inputs for the real rows, then for any decoys.

    Sparse X stays on the host until it is batched, and so do the vectors' weights.
    """

    def __init__(
        self,
        network: Network,
        parts: Sequence[Matrix],
        y: Array,
        weights: Array | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._network, self._dtype, self.device = network, dtype, device
        self.n_rows = sum(part.shape[0] for part in parts)
        self.row_shape = network.inputs(parts[0][:1]).shape[1:]
        vector_weights = [network.vector_weights(part) for part in parts]
        self.vector_weights = (
            None if vector_weights[0] is None else sparse.vstack(vector_weights, format="csr")
        )
        if sparse.issparse(parts[0]):
            self.X = sparse.vstack(parts, format="csr")
        else:
            self.X = torch.empty((self.n_rows, *self.row_shape), dtype=dtype, device=device)
            sizes = [part.shape[0] for part in parts]
            for part, place in zip(parts, self.X.split(sizes), strict=True):
                for rows in row_blocks(len(place), 16 * math.prod(self.row_shape)):
                    place[rows] = self._tensor(part[rows])
        self.y = torch.tensor(y, dtype=torch.long, device=device)
        self.weights = None
        if weights is not None:
            self.weights = torch.tensor(weights / weights.mean(), dtype=dtype, device=device)

    def _tensor(self, X: Matrix) -> Tensor:
        return send(self._network.inputs(X), self.device, self._dtype)

    def inputs(self, rows: Array) -> Tensor:
        """Return these rows' dense inputs."""
        if isinstance(self.X, Tensor):
            return self.X.index_select(0, send(rows, self.device))
        return self._tensor(self.X[rows])


class Part(NamedTuple):
    """The arguments of `Ensemble.outputs` for some of a batch's rows."""

    X: Tensor
    vector_weights: sparse.csr_array | None
    seed: int


class Inputs(TypedDict):
    """The first of skorch's pair ``(X, y)``. The parts cut each member's rows alike."""

    X: Tensor
    parts: list[Part]
    weights: Tensor | None
    n_decoys: int


Batch = tuple[Inputs, Tensor]


class Batches(Dataset[Batch]):
    """Batches of nearly equal size, reshuffled on each pass if given a generator.

    ``rows`` is shaped (members, n). In a batch, ``X`` holds each member's rows in turn. With
    a generator, each member's are followed by ``n_decoys`` decoys, which have no labels.
    skorch's own loader collates row by row, which takes longer than the net does.
    """

    def __init__(
        self,
        table: DeviceRows,
        rows: Array,
        batch_size: int,
        n_parts: int,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.table, self.rows, self.n_parts, self.rng = table, rows, n_parts, rng
        self.count = -(-rows.shape[1] // batch_size)

    def __len__(self) -> int:
        return self.rows.shape[1]

    def _decoys(self) -> Array:
        """Draw the decoys of one pass, shaped (batches, members, n_decoys)."""
        first, end, shape = len(self.table.y), self.table.n_rows, (self.count, len(self.rows))
        if self.rng is None or first == end:
            return np.empty((*shape, 0), dtype=np.intp)
        size = math.ceil(decoys.SHARE * len(self) / self.count)
        return self.rng.integers(first, end, (*shape, size))

    def __iter__(self) -> Iterator[Batch]:
        table, rng = self.table, self.rng
        rows = self.rows if rng is None else rng.permuted(self.rows, axis=1)
        for real, made_up in zip(np.array_split(rows, self.count, 1), self._decoys(), strict=True):
            whole = np.hstack([real, made_up])
            X, size = table.inputs(whole.ravel()), -(-whole.shape[1] // self.n_parts)
            parts = [
                Part(
                    X.unflatten(0, whole.shape)[:, own],
                    None
                    if table.vector_weights is None
                    else table.vector_weights[whole[:, own].ravel()],
                    0 if rng is None else int(rng.integers(2**31)),
                )
                for own in (slice(start, start + size) for start in range(0, whole.shape[1], size))
            ]
            at = send(real.ravel(), table.device)
            weights = None if table.weights is None else table.weights.index_select(0, at)
            inputs = Inputs(X=X, parts=parts, weights=weights, n_decoys=made_up.shape[1])
            yield inputs, table.y.index_select(0, at)
