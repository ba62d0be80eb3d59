"""The layers between a net's inputs and its output layer. `_models` has their numpy twins."""

from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad, softplus

from .._models.monotone import Monotone
from .._models.network import MLPBody
from .._utils.types import Array
from .devices import send

# The members' typical frequencies, in cycles for each standard deviation, span this
# range: some members are smooth, and some can follow sharp steps. Without the cosines, the loss
# on small tables is 5% higher (the net-parts benchmark).
FREQUENCIES = (0.125, 3.0)
# More rows than this can resolve finer detail, so the initial frequencies then grow with the number
# of rows. It is the size of the largest training sets in the quality benchmark.
FINER_FROM = 3500
# Narrower layers are padded to 16 outputs, by which MKL multiplies in a third of the time.
NARROW = 16
# The monotone term's mean initial weight. It is near 0, since the body would overfit before
# training had undone a steep start.
INITIAL_SLOPE = 0.025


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

    def forward(self, x: Tensor, factor: float = 1.0) -> Tensor:
        weight = self.weight if factor == 1 else factor * self.weight
        if (n_out := weight.shape[-1]) < NARROW:
            return torch.bmm(x, pad(weight, (0, NARROW - n_out)))[..., :n_out] + self.bias
        return torch.baddbmm(self.bias, x, weight)


class Periodic(nn.Module):
    """Cosines of the columns with over two values, with learnt frequencies, phases and amplitudes.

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

    def draw(self, rng: np.random.Generator, n_rows: int) -> None:
        shape, (low, high) = self.frequency.shape, FREQUENCIES
        finer = np.clip(n_rows / FINER_FROM, 1, 10) ** 0.5
        low, high = low * finer**0.5, high * finer
        typical = np.geomspace(low, high, shape[0]) if shape[0] > 1 else np.sqrt([low * high])
        _fill(self.frequency, 2 * np.pi * typical[:, None, None] * rng.normal(size=shape))
        _fill(self.phase, rng.uniform(0, 2 * np.pi, shape))

    def forward(self, x: Tensor, gates: Tensor | None, factor: float) -> Tensor:
        """Map (members, rows, n_inputs) to (members, rows, size * n_graded)."""
        graded = x if len(self.columns) == x.shape[-1] else x[..., self.columns]
        repeated = torch.cat([graded] * self.size, dim=-1)
        amplitude = (2 * factor) * self.gain
        if gates is not None:
            amplitude = amplitude * gates[..., self.columns].repeat(1, 1, self.size)
        return torch.addcmul(self.phase, repeated, self.frequency).cos() * amplitude


class Vectors(nn.Module):
    """A table of vectors for each member, which start at 0."""

    def __init__(self, n_members: int, n_vectors: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(n_members, n_vectors, width))

    def forward(self, vector_weights: sparse.csr_array) -> Tensor:
        """Map weights (members * rows, n_vectors) to sums (members, rows, width)."""
        n_members, n_vectors, width = self.weight.shape
        counts = np.diff(vector_weights.indptr[:: vector_weights.shape[0] // n_members])
        slots = vector_weights.indices + np.repeat(n_vectors * np.arange(n_members), counts)
        table = self.weight.view(-1, width)
        slots, starts = (
            send(each, table.device, torch.long) for each in (slots, vector_weights.indptr[:-1])
        )
        weights = send(vector_weights.data, table.device, table.dtype)
        sums = embedding_bag(slots, table, starts, mode="sum", per_sample_weights=weights)
        return sums.view(n_members, -1, width)


class Dropout(nn.Module):
    """Dropout from a private generator.

    Drawing each mask would cost as much as a layer, so masks are windows into one long draw.
    """

    rate = 0.0

    def start(self, rate: float, largest: int, like: Tensor, rng: np.random.Generator) -> None:
        """Prepare masks of about ``largest`` values, and up to twice as many."""
        if rate:
            self.rate = rate
            self._pool = torch.from_numpy(rng.random(3 * largest, np.float32) >= rate).to(like)

    @property
    def factor(self) -> float:
        """Return the factor that restores the mean after dropout, which is 1 outside training."""
        return 1 / (1 - self.rate) if self.training else 1.0

    def mask(self, x: Tensor, seed: int) -> Tensor:
        """Return zeros and ones in the shape of x."""
        start = seed % (len(self._pool) - x.numel())
        return self._pool[start : start + x.numel()].view(x.shape)

    def forward(self, x: Tensor, seed: int) -> Tensor:
        """Drop values. The caller applies `factor`, where that is cheapest: often to weights."""
        return x if self.factor == 1 else x * self.mask(x, seed)


class MLP(nn.Module):
    """ReLU layers on the inputs and their embeddings; see `MLPBody`."""

    def __init__(self, n_members: int, body: MLPBody) -> None:
        super().__init__()
        self.width, self.gate_speed = body.sizes[-1], body.gate_speed
        embeds = body.embedding_size and len(body.graded)
        self.periodic = Periodic(n_members, body.graded, body.embedding_size) if embeds else None
        self.layers = nn.ModuleList(Layer(n_members, *pair) for pair in pairwise(body.sizes))
        self.vectors = Vectors(n_members, *body.vectors) if body.vectors[0] else None
        log_gates = torch.zeros(n_members, 1, body.n_features)
        self.log_gates = nn.Parameter(log_gates) if body.gated else None
        self.dropout = Dropout()

    def forward(self, x: Tensor, vector_weights: sparse.csr_array | None, seed: int) -> Tensor:
        """Map (members, rows, n_inputs) to features. The seed picks the dropout's masks."""
        gates = None if self.log_gates is None else (self.gate_speed * self.log_gates).exp()
        parts, dropout = [x if gates is None else x * gates], self.dropout
        if self.periodic is not None:
            parts.append(dropout(self.periodic(x, gates, dropout.factor), seed))
        if self.vectors is not None:
            parts.append(dropout(self.vectors(vector_weights), 2 * seed) * dropout.factor)
        x = torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
        for depth, layer in enumerate(self.layers):
            x = layer(x, dropout.factor if depth else 1.0)
            # No dropout before the output layer, where its noise would blur sharp labels.
            if dropout.factor > 1 and depth + 1 < len(self.layers):
                # Unseen by autograd, which saves a pass: the ReLU passes no gradient at 0.
                x.data.mul_(dropout.mask(x, (3 + depth) * seed))
            x = x.relu_()
        return x


class MonotoneTerm(nn.Module):
    """Non-decreasing units of the constrained inputs, shifted and scaled by the free ones."""

    signs: Tensor
    columns: Tensor
    edges: Tensor
    bend: Tensor

    def __init__(self, n_members: int, record: Monotone, width: int) -> None:
        super().__init__()
        constants = {
            "signs": record.signs.astype(float),
            "columns": record.columns,
            "edges": record.edges,
            "bend": np.repeat([1.0, -1.0], record.n_units),
        }
        for name, value in constants.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)
        n_ramps = len(record.columns) * (len(record.edges) - 1)
        self.weight = nn.Parameter(torch.empty(n_members, n_ramps, 2 * record.n_units))
        self.free = Layer(n_members, width, 4 * record.n_units)

    def draw(self, rng: np.random.Generator) -> None:
        slopes = rng.exponential(INITIAL_SLOPE * len(self.columns) ** -0.5, self.weight.shape)
        _fill(self.weight, slopes)

    def blank(self, x: Tensor) -> Tensor:
        """Return inputs with the constrained ones at 0."""
        return x.masked_fill(self.signs != 0, 0)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        """Map (members, rows, n_inputs) and (members, rows, width) to (members, rows)."""
        z = (x[..., self.columns] * self.signs[self.columns])[..., None]
        low, high = self.edges[:-1], self.edges[1:]
        ramps = z.clamp(low, high) - torch.zeros_like(low).clamp(low, high)
        gain, shift = self.free(features).chunk(2, dim=-1)
        units = torch.baddbmm(shift, ramps.flatten(-2), self.weight.abs())
        return (softplus(gain) * self.bend * softplus(self.bend * units)).sum(dim=-1)


class Copies(nn.Module):
    """The user's module, once for each member. `build` adds them, in their own dtype."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.members, self.width = nn.ModuleList(), width

    def forward(self, x: Tensor, vector_weights: None, seed: int) -> Tensor:
        return torch.stack([member(rows) for member, rows in zip(self.members, x, strict=True)])


def _fill(parameter: Tensor, values: Array) -> None:
    with torch.no_grad():
        parameter.copy_(torch.from_numpy(values))
