"""Averages of the model's probabilities over rows, with their gradients."""

from typing import NamedTuple

import numpy as np

from ..._data.rows import dense
from ..._models.linear import LinearOrdinalModel
from ..._utils.blocks import row_blocks
from ..._utils.messages import warn
from ..._utils.types import Array, Matrix
from ...exceptions import CrossingWarning
from .._fit.covariance import NOT_ESTIMABLE, Uncertainty
from .._fit.record import effect_layout, effect_positions
from .._fit.significance import join


class Estimates(NamedTuple):
    """m functions of the P effects: values (m,), gradients (m, P), and troubles (m,)."""

    values: Array
    gradients: Array
    troubles: Array

    def combine(self, weights: Array, offset: Array | float = 0.0) -> "Estimates":
        """Return the linear combinations that the rows of the weights (n, m) give."""
        troubles = [join(*self.troubles[row != 0]) for row in weights]
        return Estimates(
            weights @ self.values + offset,
            weights @ self.gradients,
            np.array(troubles, dtype=object),
        )

    def by_level(self, total: float) -> "Estimates":
        """Turn cumulative probabilities into those of each level, which sum to the total."""
        m = len(self.values)
        return self.combine(np.eye(m + 1, m) - np.eye(m + 1, m, -1), np.append(np.zeros(m), total))

    def columns(self, uncertainty: Uncertainty) -> tuple[Array, Array, Array]:
        """Return the values, their errors and degrees of freedom, with NaN where invalid."""
        unknown = [NOT_ESTIMABLE in trouble for trouble in self.troubles]
        errors = np.where(self.troubles == "", uncertainty.errors(self.gradients), np.nan)
        return np.where(unknown, np.nan, self.values), errors, uncertainty.degrees(self.gradients)


def stack(parts: list[Estimates]) -> Estimates:
    return Estimates(*map(np.concatenate, zip(*parts, strict=True)))


def average_cumulative(
    fitted: LinearOrdinalModel,
    uncertainty: Uncertainty,
    design: Matrix,
    weights: Array,
    baseline: Matrix = None,
) -> Estimates:
    """Sum each weighted P(y <= k) over the rows, less its value at the baseline's row.

    The sum has no valid error if any row's z, or its change, runs along a direction that
    the rows of the fit did not determine.
    """
    spec, effects = fitted.spec(free_cutpoints=True), fitted.effects()
    m = len(effects.cutpoints)
    found = Estimates(np.zeros(m), np.zeros((m, spec.size)), np.full(m, "", dtype=object))
    signed = [(1, design)] if baseline is None else [(1, design), (-1, baseline)]
    for part in row_blocks(len(weights), 8 * spec.size):
        blocks = [(sign, dense(each[part]).astype(float)) for sign, each in signed]
        for k in range(m):
            change: Array = np.zeros(1)
            for sign, X in blocks:
                with np.errstate(all="ignore"):
                    z, by_z = spec.boundary(effects, X, np.full(len(X), k))
                    density = np.exp(spec.link.log_pdf(z))
                found.values[k] += sign * weights[part] @ spec.link.cdf(z)
                found.gradients[k] += sign * (weights[part] * density) @ by_z
                change = change + sign * by_z
            reasons = uncertainty.troubles(change[weights[part] != 0])
            found.troubles[k] = join(found.troubles[k], *reasons)
    return found


def warn_of_crossing(fitted: LinearOrdinalModel, design: Matrix) -> None:
    """Say so if the model gives some rows no proper distribution."""
    if len(fitted.nominal_features):
        crossed = (np.diff(fitted.spec().row_cutpoints(fitted.effects(), design)) < 0).any(axis=1)
        if crossed.any():
            warn(
                f"On {crossed.sum():,} of {crossed.size:,} rows the nominal effects make the "
                "cumulative curves cross, and these averages include their negative "
                "probabilities. Use fewer nominal_features, or leave those rows out.",
                CrossingWarning,
            )


def with_aliasing(
    fitted: LinearOrdinalModel, uncertainty: Uncertainty, design: Matrix, weights: Array
) -> Uncertainty:
    """Add the directions along which the effects can move without changing any row.

    An aliased coefficient was set to 0 by convention, and what rests on that convention,
    such as the mean of an empty cell, is not estimable.
    """
    if fitted.alpha or not fitted.aliased.any():
        return uncertainty
    X = dense(design[np.flatnonzero(weights)]).astype(float)
    mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    X, kept, aliased = (X - mean) / spread, ~fitted.aliased, fitted.aliased
    kept &= np.arange(len(kept)) != fitted.offset
    change = np.zeros((len(mean), aliased.sum()))
    change[aliased] = np.eye(aliased.sum())
    change[kept] = -np.linalg.lstsq(X[:, kept], X[:, aliased])[0]
    change = np.where(np.abs(change) > 1e-7, change, 0) / spread[:, None]
    shift = mean @ change
    shift[np.abs(shift) < 1e-7 * np.abs(mean) @ np.abs(change)] = 0
    basis, at = np.zeros((effect_layout(fitted).size, len(shift))), effect_positions(fitted)
    basis[at.cutpoints], basis[at.coef] = shift, change
    return uncertainty.also(NOT_ESTIMABLE, basis)
