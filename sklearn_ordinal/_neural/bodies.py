"""Bodies: from inputs to the features that the output layer reads."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from .._utils.types import Array

# The members' typical frequencies, in cycles for each standard deviation, span this
# range: some members are smooth, and some can follow sharp steps.
FREQUENCIES = (0.125, 3.0)


class Layer(nn.Module):
    """One linear layer for each member."""

    def __init__(self, n_members: int, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(n_members, n_in, n_out))
        self.bias = nn.Parameter(torch.empty(n_members, 1, n_out))

    def draw(self, rng: np.random.Generator) -> None:
        bound = max(self.weight.shape[1], 1) ** -0.5
        for parameter in (self.weight, self.bias):
            _fill(parameter, rng.uniform(-bound, bound, parameter.shape))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Periodic(nn.Module):
    """Cosines of the graded columns, with learnt frequencies, phases and amplitudes.

    The amplitudes let a member silence its fast cosines where the truth is smooth.
    """

    columns: Tensor

    def __init__(self, n_members: int, columns: Array, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.frequency = nn.Parameter(torch.empty(n_members, 1, size * len(columns)))
        self.phase = nn.Parameter(torch.empty_like(self.frequency))
        # Half the amplitude, so that Adam's steps move it twice as fast.
        self.gain = nn.Parameter(torch.full_like(self.frequency, 0.25))

    def draw(self, rng: np.random.Generator) -> None:
        shape = self.frequency.shape
        typical = (
            np.geomspace(*FREQUENCIES, shape[0])
            if shape[0] > 1
            else np.sqrt([math.prod(FREQUENCIES)])
        )
        _fill(self.frequency, 2 * np.pi * typical[:, None, None] * rng.normal(size=shape))
        _fill(self.phase, rng.uniform(0, 2 * np.pi, shape))

    def forward(self, x: Tensor) -> Tensor:
        graded = x if len(self.columns) == x.shape[-1] else x[..., self.columns]
        repeated = torch.cat([graded] * self.size, dim=-1)
        return torch.addcmul(self.phase, repeated, self.frequency).cos() * (2 * self.gain)


class Vectors(nn.Module):
    """A table of vectors for each member, which start at 0."""

    def __init__(self, n_members: int, n_vectors: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(n_members, n_vectors, width))

    def forward(self, bags: sparse.csr_array) -> Tensor:
        """Map weights (members * rows, n_vectors) to sums (members, rows, width)."""
        n_members, n_vectors, width = self.weight.shape
        counts = np.diff(bags.indptr[:: bags.shape[0] // n_members])
        slots = bags.indices + np.repeat(n_vectors * np.arange(n_members), counts)
        slots, starts = (
            torch.tensor(each, dtype=torch.long, device=self.weight.device)
            for each in (slots, bags.indptr[:-1])
        )
        weights, table = torch.from_numpy(bags.data).to(self.weight), self.weight.view(-1, width)
        sums = embedding_bag(slots, table, starts, mode="sum", per_sample_weights=weights)
        return sums.view(n_members, -1, width)


class Dropout(nn.Module):
    """Dropout from a private generator.

    Drawing each mask would cost as much as a layer, so masks are windows at random
    offsets into one long draw.
    """

    rate = 0.0

    def start(self, rate: float, rng: np.random.Generator) -> None:
        self.rate, self._rng, self._pool = rate, rng, torch.empty(0)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        size = x.numel()
        if len(self._pool) < 2 * size:
            kept = self._rng.random(4 * size, dtype=np.float32) >= self.rate
            self._pool = torch.tensor(kept).to(x) / (1 - self.rate)
        start = int(self._rng.integers(len(self._pool) - size))
        return x * self._pool[start : start + size].view(x.shape)


class MLP(nn.Module):
    """ReLU layers on the inputs and their periodic embeddings."""

    def __init__(
        self,
        n_members: int,
        n_features: int,
        hidden: Sequence[int],
        graded: Array,
        embedding_size: int,
        vectors: tuple[int, int],
    ) -> None:
        super().__init__()
        n_embedded = embedding_size * len(graded)
        sizes = [n_features + n_embedded + vectors[1], *hidden]
        self.width = sizes[-1]
        self.periodic = Periodic(n_members, graded, embedding_size) if n_embedded else None
        self.layers = nn.ModuleList(Layer(n_members, *pair) for pair in pairwise(sizes))
        self.vectors = Vectors(n_members, *vectors) if vectors[0] else None
        self.dropout = Dropout()

    def forward(self, x: Tensor, bags: Any) -> Tensor:
        if self.periodic is not None:
            x = torch.cat([x, self.dropout(self.periodic(x))], dim=-1)
        if self.vectors is not None:
            x = torch.cat([x, self.dropout(self.vectors(bags))], dim=-1)
        for depth, layer in enumerate(self.layers):
            # None before the output layer, where its noise would blur sharp labels.
            x = layer(self.dropout(x) if depth else x).relu_()
        return x


class Copies(nn.Module):
    """The user's module, once for each member."""

    def __init__(self, members: Sequence[nn.Module], width: int) -> None:
        super().__init__()
        self.members, self.width = nn.ModuleList(members), width

    def forward(self, x: Tensor, bags: None) -> Tensor:
        return torch.stack([member(rows) for member, rows in zip(self.members, x, strict=True)])


def _fill(parameter: Tensor, values: Array) -> None:
    with torch.no_grad():
        parameter.copy_(torch.from_numpy(values))
