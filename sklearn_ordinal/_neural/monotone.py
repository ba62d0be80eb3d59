"""The monotone part of a net's latent score in torch. See `_models.monotone`."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from .._models.monotone import Monotone
from .bodies import Layer

# Near 0, since the body would overfit before training had undone a steep start.
INITIAL_SLOPE = 0.025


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
        with torch.no_grad():
            self.weight.copy_(torch.from_numpy(slopes))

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
