"""The training rows on the device, and batches sliced from them."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypedDict

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.data import Dataset

from .._models.network import Network
from .._utils.blocks import row_blocks
from .._utils.types import Array, Matrix, is_sparse
from . import decoys
from .dates import hide_dates
from .devices import CPU, send
from .holdout import Rows

# Sparse rows and images that make more inputs than this are converted batch by batch, which
# is slower but bounds the memory. In float32 it is 16 MiB.
MAX_CONVERTED = 2**22
# The most decoys in a member's batch. Their loss is a mean, so more would lower its noise but not
# raise its weight, and each costs as much time as a real row.
MAX_DECOYS = 32


class DeviceRows:
    """The net's inputs for the training rows, then for any validation rows, then for any decoys.

    The vectors' weights stay on the host, and so do large sources that are no dense table.
    """

    def __init__(
        self,
        network: Network,
        data: Rows,
        valid: Rows | None,
        made_up: Matrix | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._network, self.device = network, device
        self._dtype = torch.long if network.takes_integers else dtype
        self.timeline = network.layout and network.layout.timeline
        labelled = [data] if valid is None else [data, valid]
        sources = self._sources = [X for X, _, _ in labelled] + [made_up] * (made_up is not None)
        self._starts = np.cumsum([0, *(X.shape[0] for X in sources)])
        self.n_rows, self.row_shape = self._starts[-1], network.inputs(sources[0][:1]).shape[1:]
        found = [network.vector_weights(X) for X in sources]
        self.vector_weights = None if found[0] is None else sparse.vstack(found, format="csr")
        self._X: Tensor | None = None
        is_table = sources[0].ndim == 2 and not is_sparse(sources[0])
        if is_table or self.n_rows * math.prod(self.row_shape) <= MAX_CONVERTED:
            self._X = self.inputs(np.arange(self.n_rows))
        self.y = send(np.concatenate([y for _, y, _ in labelled]), device, torch.long)
        self.weights = None
        if any(weights is not None for _, _, weights in labelled):
            means_of_1 = [np.ones(len(y)) if w is None else w / w.mean() for _, y, w in labelled]
            self.weights = send(np.concatenate(means_of_1), device, dtype)

    def _convert(self, X: Matrix) -> Array:
        if X.ndim > 2 and X.dtype == np.uint8:
            # Pixels share one scaling, which is ten times quicker to look up.
            return self._network.inputs(np.arange(256).reshape(-1, 1, 1)).ravel()[X]
        return self._network.inputs(X)

    def inputs(self, rows: Array) -> Tensor:
        """Return these rows' dense inputs."""
        if self._X is not None:
            return self._X.index_select(0, send(rows, self.device))
        inputs = torch.empty((len(rows), *self.row_shape), dtype=self._dtype)
        for X, (start, end) in zip(self._sources, pairwise(self._starts), strict=True):
            own = np.flatnonzero((start <= rows) & (rows < end))
            for block in row_blocks(len(own), 16 * math.prod(self.row_shape)):
                at = own[block]
                inputs[at] = send(self._convert(X[rows[at] - start]), CPU, self._dtype)
        return inputs.to(self.device, non_blocking=self.device.type == "cuda")


class Part(NamedTuple):
    """The arguments of `Ensemble.outputs` for some of a batch's rows."""

    X: Tensor
    vector_weights: sparse.csr_array | None
    seed: int


class BatchInputs(TypedDict):
    """The first of skorch's pair ``(X, y)``. Each part has a slice of every member's rows."""

    X: Tensor
    parts: list[Part]
    weights: Tensor | None
    n_decoys: int


Batch = tuple[BatchInputs, Tensor]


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
        size = min(math.ceil(decoys.SHARE * len(self) / self.count), MAX_DECOYS)
        return self.rng.integers(first, end, (*shape, size))

    def __iter__(self) -> Iterator[Batch]:
        table, rng, vectors = self.table, self.rng, self.table.vector_weights
        rows = self.rows if rng is None else rng.permuted(self.rows, axis=1)
        for real, made_up in zip(np.array_split(rows, self.count, 1), self._decoys(), strict=True):
            whole = np.hstack([real, made_up])
            X, size = table.inputs(whole.ravel()), -(-whole.shape[1] // self.n_parts)
            if rng is not None and table.timeline is not None:
                hide_dates(table.timeline, X, rng)
            parts, by_member = [], X.unflatten(0, whole.shape)
            for own in (slice(start, start + size) for start in range(0, whole.shape[1], size)):
                on_vectors = None if vectors is None else vectors[whole[:, own].ravel()]
                seed = 0 if rng is None else int(rng.integers(2**31))
                parts.append(Part(by_member[:, own], on_vectors, seed))
            at = send(real.ravel(), table.device)
            weights = None if table.weights is None else table.weights.index_select(0, at)
            inputs = BatchInputs(X=X, parts=parts, weights=weights, n_decoys=made_up.shape[1])
            yield inputs, table.y.index_select(0, at)
