"""The monotone part of a net's latent score. `_neural.bodies` holds it in torch.

The body sees only the free columns, and so do the noise's scale and the reservation. From
its features ``h`` and the constrained columns ``z``, the latent score gains

    sum_j  softplus(gain_j(h)) * activation_j(ramps(z) @ |W_j| + shift_j(h))

Each step from z is non-decreasing, whatever the weights and the free columns are.
"""

from typing import NamedTuple

import numpy as np

from .._utils.records import stored_as
from .._utils.types import Array


@stored_as("monotone")
class Monotone(NamedTuple):
    """The constraints, and the shape of the term that keeps them.

    Attributes
    ----------
    signs : for each of the net's dense inputs, 1 (increasing), -1 (decreasing) or 0 (free).
    edges : the points at which a scaled column is cut into ramps. The outer two have no end.
    n_units : the number of convex units, and of concave ones.
    """

    signs: Array
    edges: Array = np.array([-np.inf, *np.linspace(-2, 2, 11), np.inf])
    n_units: int = 8

    @property
    def columns(self) -> Array:
        return np.flatnonzero(self.signs)

    def free(self, x: Array) -> Array:
        """Return inputs (rows, n_inputs) with the constrained ones at 0."""
        return np.where(self.signs == 0, x, 0)

    def term(self, weights: dict[str, Array], x: Array, features: Array) -> Array:
        """Map inputs, and the body's (members, rows, width), to (members, rows)."""
        z = (x[:, self.columns] * self.signs[self.columns])[:, :, None]
        low, high = self.edges[:-1], self.edges[1:]
        ramps = np.clip(z, low, high) - np.clip(0, low, high)
        modulation = features @ weights["monotone.free.weight"] + weights["monotone.free.bias"]
        gain, shift = modulation[..., : 2 * self.n_units], modulation[..., 2 * self.n_units :]
        units = ramps.reshape(len(x), -1) @ np.abs(weights["monotone.weight"]) + shift
        bend = np.repeat([1.0, -1.0], self.n_units)
        return (np.logaddexp(0, gain) * bend * np.logaddexp(0, bend * units)).sum(axis=-1)
