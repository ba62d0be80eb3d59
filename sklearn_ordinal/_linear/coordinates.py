"""Between the solver's parameters, for centred columns, and the user's effects."""

from typing import NamedTuple

import numpy as np

from .._models.effects import Effects, Specification
from .._utils.messages import listing
from .._utils.types import Array


class Coordinates(NamedTuple):
    """How the solver's columns are centred.

    Attributes
    ----------
    centre : subtracted from every column.
    origin : the centred scale columns' values at which the solver's scale is 1.
    """

    spec: Specification
    centre: Array
    origin: Array

    def _log_unit(self, scale: Array) -> Array:
        """Return the log of the user's noise scale where the solver's is 1."""
        return (self.centre[self.spec.scale] + self.origin) @ scale[: len(self.origin)]

    def unit(self, x: Array) -> float:
        """Return the factor from the solver's latent scale to the user's."""
        if not len(self.origin):
            return 1.0
        log_unit = self._log_unit(self.spec.split(x).scale)
        if abs(log_unit) > 200:
            raise ValueError(
                f"The scale features {listing(self.spec.scale)} lie so far from 0 that "
                "the noise's scale at 0 overflows. Centre them, for instance with "
                "sklearn.preprocessing.StandardScaler."
            )
        return float(np.exp(log_unit))

    def _shift(self, coef: Array, nominal: Array) -> Array:
        if not np.count_nonzero(self.centre):
            return np.zeros(coef.shape[1:])
        by_nominal = np.einsum("j,kj...->k...", self.centre[self.spec.nominal], nominal)
        return self.centre @ coef + by_nominal

    def to_effects(self, x: Array) -> Effects:
        cutpoints, coef, nominal, scale = self.spec.effects(x)
        cutpoints, unit = cutpoints + self._shift(coef, nominal), self.unit(x)
        return Effects(unit * cutpoints, unit * coef, unit * nominal, scale)

    def from_effects(self, effects: Effects) -> Array:
        """Return parameters near these effects; exact if the structure allows."""
        unit = np.exp(self._log_unit(effects.scale))
        cutpoints, coef, nominal = (part / unit for part in effects[:3])
        nearest = self.spec.structure.nearest
        by_column = [nearest(column) for column in nominal.T]
        centred = nearest(cutpoints - self._shift(coef, nominal))
        return np.concatenate([centred, coef, *by_column, effects.scale])

    def push(self, x: Array, changes: Array) -> Array:
        """Multiply columns of changes by the Jacobian of `Effects.flat` at x (the delta method)."""
        cutpoints, coef, nominal, scale = self.spec.split(changes)
        nominal = self.spec.structure.spread(nominal)
        cutpoints = self.spec.structure.spread(cutpoints) + self._shift(coef, nominal)
        pushed = np.concatenate([cutpoints, coef, *nominal.swapaxes(0, 1)])
        if len(scale):
            linear = self.to_effects(x).flat()[: len(pushed)]
            pushed = self.unit(x) * pushed + np.outer(linear, self._log_unit(scale))
        return np.concatenate([pushed, scale])
