"""The general linear model: z_k = (t_k - x'b - x_nominal'g_k) / exp(x_scale's)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._loss.cutpoints import Structure
from .._loss.links import Link
from .._optimize.parameters import ParameterLayout
from .._utils.blocks import dense, finite_product
from .._utils.types import Array, Matrix


class Effects(NamedTuple):
    """The model's numbers, for m cutpoints and p features.

    Their shapes: t (m,), b (p,), g (m, n_nominal) and s (n_scale,).
    """

    cutpoints: Array
    coef: Array
    nominal: Array
    scale: Array

    def flat(self) -> Array:
        """Return one vector, the nominal effects feature by feature."""
        return np.concatenate([self.cutpoints, self.coef, self.nominal.T.ravel(), self.scale])


class Specification(NamedTuple):
    """What is fitted: the link, the cutpoints' structure, and the columns with special roles.

    With ``learn_scale`` the scale effects end in one more, for a column of ones: the
    logarithm of the noise's scale, which fixed cutpoints make estimable. The coefficient of the
    column ``offset`` is held at 1.
    """

    link: Link
    structure: Structure
    n_features: int
    nominal: Array
    scale: Array
    learn_scale: bool = False
    offset: int | None = None

    @property
    def proportional(self) -> bool:
        return not (len(self.nominal) or len(self.scale) or self.learn_scale)

    @property
    def layout(self) -> ParameterLayout:
        """Return the solver's parameters, with cutpoints in the structure's terms."""
        n_scale = len(self.scale) + self.learn_scale
        return _layout(self.structure.size, self.n_features, len(self.nominal), n_scale)

    @property
    def size(self) -> int:
        """Count the parameters."""
        return self.layout.size

    def free_cutpoints(self) -> "Specification":
        """Return the model whose parameters are the entries of `Effects.flat`."""
        return self._replace(structure=Structure("flexible", self.structure.n_cutpoints + 1))

    def tied(self) -> "Specification":
        """Return the model whose cutpoints, and each column's nominal effects, move as one.

        Its derivatives at a cutpoint are those by that cutpoint's own effects, without the zeros
        for all the others. `places` says where they belong.
        """
        count = self.structure.n_cutpoints
        return self._replace(structure=Structure(np.arange(count), count + 1))

    def positions(self) -> Effects:
        """Return the position of each effect in `Effects.flat`."""
        free = self.free_cutpoints()
        return free.split(np.arange(free.size))

    def places(self, k: Array) -> Array:
        """For each cutpoint in k, return the positions of its effects in `Effects.flat`."""
        at = self.positions()
        coef, scale = (np.tile(shared, (len(k), 1)) for shared in (at.coef, at.scale))
        return np.column_stack([k, coef, at.nominal[k], scale])

    def untie(self, derivatives: Array, k: Array) -> Matrix:
        """Spread rows of derivatives of the `tied` model, each at its k, over `Effects.flat`."""
        starts = np.arange(len(k) + 1) * derivatives.shape[1]
        entries = derivatives.ravel(), self.places(k).ravel(), starts
        return sparse.csr_array(entries, shape=(len(k), self.free_cutpoints().size))

    def marked_effects(self, marked: Array) -> Array:
        """Mark the entries of `Effects.flat` that depend on the marked parameters."""
        cutpoints, coef, nominal, scale = self.split(marked.astype(float))
        spread = self.structure.spread
        return Effects(spread(cutpoints), coef, spread(nominal), scale).flat() > 0

    def split(self, x: Array) -> Effects:
        """Split parameters along the first axis, leaving them in the structure's terms."""
        layout = self.layout
        cutpoints, coef, nominal, scale = (layout.block(x, name) for name in Effects._fields)
        return Effects(cutpoints, coef, nominal.swapaxes(0, 1), scale)

    def effects(self, x: Array) -> Effects:
        """Return the effects that the parameters stand for."""
        cutpoints, coef, nominal, scale = self.split(x)
        structure = self.structure
        return Effects(structure.cutpoints(cutpoints), coef, structure.spread(nominal), scale)

    def for_columns(self, location: Array, nominal: Array, scale: Array) -> Array:
        """Give each parameter its column's value, and those without a column zero."""
        zero = location.dtype.type(0)
        scale = np.append(scale, zero) if self.learn_scale else scale
        return self.layout.fill(zero, coef=location, nominal=nominal[:, None], scale=scale)

    def row_cutpoints(self, effects: Effects, X: Matrix) -> Array:
        """Return each row's cutpoints, which may be out of order."""
        shifts = finite_product(dense(X[:, self.nominal]), effects.nominal.T)
        return effects.cutpoints - shifts

    def scale_design(self, X: Matrix, origin: Array | float = 0.0) -> Array:
        """Return the columns that the scale effects multiply."""
        columns = dense(X[:, self.scale]) - origin
        return np.column_stack([columns, np.ones(len(columns))]) if self.learn_scale else columns

    def row_scale(self, effects: Effects, X: Matrix, origin: Array | float = 0.0) -> Array:
        """Return each row's noise scale, which is 1 where its columns are ``origin``."""
        log_scale = finite_product(self.scale_design(X, origin), effects.scale)
        return np.exp(np.clip(log_scale, -700, 700))

    def boundaries(self, effects: Effects, X: Array) -> Array:
        """Return z at every cutpoint, of shape (n_rows, n_cutpoints)."""
        if self.proportional:
            return effects.cutpoints - (X @ effects.coef)[:, None]
        shifted = self.row_cutpoints(effects, X) - (X @ effects.coef)[:, None]
        return shifted / self.row_scale(effects, X)[:, None]

    def boundary(
        self, effects: Effects, X: Array, k: Array, origin: Array | float = 0.0
    ) -> tuple[Array, Array]:
        """Return z at each row's cutpoint k, and its derivative by the parameters.

        The shapes are (n_rows,) and (n_rows, size).
        """
        inverse = 1 / self.row_scale(effects, X, origin)[:, None]
        nominal = X[:, self.nominal]
        shift = X @ effects.coef + (nominal * effects.nominal[k]).sum(axis=1)
        z = (effects.cutpoints[k] - shift) * inverse[:, 0]
        basis = self.structure.spread(np.eye(self.structure.size))[k] * inverse
        by_nominal = (nominal[:, :, None] * basis[:, None, :]).reshape(len(X), -1)
        by_scale = z[:, None] * self.scale_design(X, origin)
        return z, np.hstack([basis, -X * inverse, -by_nominal, -by_scale])


@lru_cache  # a fit asks for it dozens of times
def _layout(n_cutpoints: int, n_features: int, n_nominal: int, n_scale: int) -> ParameterLayout:
    return ParameterLayout(
        cutpoints=(n_cutpoints,),
        coef=(n_features,),
        nominal=(n_nominal, n_cutpoints),
        scale=(n_scale,),
    )


def rests_on(contrasts: Array, diverging: Array) -> Array:
    """Mark the contrasts, rows over `Effects.flat`, that a separated fit cannot estimate.

    They are those that are not orthogonal to the columns of ``diverging``. Where a basis of the
    diverging directions is unknown or too large, one generic combination of them stands for all.
    """
    # Directions and slopes are found numerically, so a sum under 1e-4 of its terms counts as 0.
    rounding = 1e-4 * (np.abs(contrasts) @ np.abs(diverging))
    return (np.abs(contrasts @ diverging) > rounding).any(axis=1)
