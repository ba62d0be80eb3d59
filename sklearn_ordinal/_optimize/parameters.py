"""A vector of parameters as named blocks, and the bounds on its entries."""

from math import prod
from typing import NamedTuple

import numpy as np

from .._utils.types import Array


class ParameterLayout:
    """Named blocks of given shapes, which follow one another in a flat vector.

    >>> layout = ParameterLayout(cutpoints=(2,), coef=(3,))
    >>> layout["coef"], layout.fill(0, coef=7).tolist()
    (slice(2, 5, None), [0, 0, 7, 7, 7])
    """

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        self.shapes, self.size = shapes, 0
        self._slices = {}
        for name, shape in shapes.items():
            self._slices[name] = slice(self.size, self.size + prod(shape))
            self.size += prod(shape)

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def block(self, x: Array, name: str) -> Array:
        """Return a view of one block in its shape. Further axes of x are kept."""
        return x[self._slices[name]].reshape(self.shapes[name] + x.shape[1:])

    def fill(self, default: float | np.generic, **blocks: Array | float) -> Array:
        """Return a vector of the default and its type, with values broadcast to blocks."""
        x = np.full(self.size, default)
        for name, values in blocks.items():
            self.block(x, name)[...] = values
        return x


class Bounds(NamedTuple):
    """The least and the greatest value of each parameter. Equal ones hold it fixed."""

    lower: Array
    upper: Array

    @classmethod
    def holding(cls, held: Array, values: Array | float = 0.0) -> "Bounds":
        """Hold the marked parameters at their values, and leave the others unbounded."""
        return cls(np.where(held, values, -np.inf), np.where(held, values, np.inf))

    @property
    def free(self) -> Array:
        return self.lower < self.upper

    def hold(self, held: Array, values: Array | float = 0.0) -> "Bounds":
        """Return these bounds with more parameters held."""
        return Bounds(np.where(held, values, self.lower), np.where(held, values, self.upper))

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def are_active(self, x: Array) -> Array:
        """Mark the free parameters that sit on a bound."""
        return self.free & ((x == self.lower) | (x == self.upper))
