"""Averages of the model's probabilities over rows, with their gradients."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._data.rows import dense
from ..._loss.links import Link
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import Grouping, fitted_groupings, normal_rules
from ..._utils.blocks import row_blocks
from ..._utils.types import Array, Matrix
from .._fit.covariance import DIVERGES, NOT_ESTIMABLE, Uncertainty, information_root, uncertainty
from .._fit.record import effect_layout, effect_positions, estimated_effects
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


class Averager(NamedTuple):
    """A model whose probabilities are to be averaged.

    Attributes
    ----------
    groupings : those whose random effects are integrated out; the others' are taken as 0.
    uncertainty : of the effects, and then of each of those groupings' ``root``.
    """

    fitted: LinearOrdinalModel
    uncertainty: Uncertainty
    groupings: list[Grouping]

    @classmethod
    def of(cls, fitted: LinearOrdinalModel, covariance: ArrayLike | None, population: bool) -> Self:
        found = uncertainty(fitted, covariance)
        groupings = fitted_groupings(fitted) if population else []
        if not groupings:
            return cls(fitted, found, [])
        changes = [each.root_changes for each in groupings if each.root_changes is not None]
        if covariance is not None or not changes:
            raise ValueError(
                "population=True needs the joint covariance of the fixed and the random part. "
                "Pass no covariance; and if an earlier release stored this model, fit it again."
            )
        root = information_root(fitted) * estimated_effects(fitted)[:, None]
        root = np.vstack([root, *(each.reshape(-1, root.shape[1]) for each in changes)])
        joint = found._replace(matrix=root @ root.T, df=np.full(len(root), np.inf), directions={})
        return cls(fitted, joint, groupings).also(DIVERGES, fitted.diverging)

    def also(self, reason: str, basis: Array | None) -> Self:
        """Return this with more directions of the effects in which there are no errors."""
        if basis is not None:
            basis = np.pad(basis, [(0, len(self.uncertainty.df) - len(basis)), (0, 0)])
        return self._replace(uncertainty=self.uncertainty.also(reason, basis))

    def cumulative(
        self, design: Matrix, weights: Array, baseline: Matrix | None = None
    ) -> Estimates:
        """Sum each weighted P(y <= k) over the rows, less its value at the baseline's row.

        The sum has no valid error if any row's z, or its change, runs along a direction that
        the rows of the fit did not determine.
        """
        spec, effects = self.fitted.spec(free_cutpoints=True), self.fitted.effects()
        m, size = len(effects.cutpoints), len(self.uncertainty.df)
        found = Estimates(np.zeros(m), np.zeros((m, size)), np.full(m, "", dtype=object))
        signed = [(1, design)] if baseline is None else [(1, design), (-1, baseline)]
        for part in row_blocks(len(weights), 8 * size):
            blocks = [(sign, dense(each[part]).astype(float)) for sign, each in signed]
            for k in range(m):
                change = np.zeros((len(weights[part]), size))
                for sign, X in blocks:
                    with np.errstate(all="ignore"):
                        z, by_z = spec.boundary(effects, X, np.full(len(X), k))
                        cdf, density, by_roots = self._integrate(spec.link, z, X)
                    own = sign * weights[part]
                    found.values[k] += own @ cdf
                    found.gradients[k] += np.append((own * density) @ by_z, own @ by_roots)
                    change[:, : spec.size] += sign * by_z
                reasons = self.uncertainty.troubles(change[weights[part] != 0])
                found.troubles[k] = join(found.troubles[k], *reasons)
        return found

    def _integrate(self, link: Link, z: Array, X: Array) -> tuple[Array, Array, Array]:
        """Return E F(z - random part), and its derivatives by z and by the groupings' roots."""
        if not self.groupings:
            return link.cdf(z), np.exp(link.log_pdf(z)), X[:, :0]
        variance, by_roots = np.zeros(len(z)), []
        for grouping in self.groupings:
            loadings = (multipliers := grouping.multipliers(X)) @ grouping.factor
            variance += (loadings**2).sum(axis=1)
            by_roots.append((multipliers[:, :, None] * loadings[:, None]).reshape(len(z), -1))
        found = np.empty((3, len(z)))
        for rows, points, weights, noise in normal_rules(np.sqrt(variance), 8):
            at = (z[rows, None] - points) / noise[:, None]
            density = np.exp(link.log_pdf(at)) / noise[:, None]
            parts = link.cdf(at), density, density * link.slope(at) / noise[:, None]
            found[:, rows] = (weights * parts).sum(axis=2)
        # By the heat equation, the derivative by the variance is half the second by z.
        return found[0], found[1], found[2, :, None] * np.hstack(by_roots)


def refuse_crossing(fitted: LinearOrdinalModel, design: Matrix) -> None:
    """Raise if the model gives some rows no proper distribution."""
    if len(fitted.nominal_features):
        crossed = (np.diff(fitted.spec().row_cutpoints(fitted.effects(), design)) < 0).any(axis=1)
        if crossed.any():
            raise ValueError(
                f"On {crossed.sum():,} of {crossed.size:,} rows the nominal effects make the "
                "cumulative curves cross, and these averages would include their negative "
                "probabilities. Use fewer nominal_features, or leave those rows out.",
            )


def aliased_directions(fitted: LinearOrdinalModel, design: Matrix, weights: Array) -> Array | None:
    """Return the directions along which the effects can move without changing any row.

    An aliased coefficient was set to 0 by convention, and what rests on that convention,
    such as the mean of an empty cell, is not estimable.
    """
    if fitted.alpha or not fitted.aliased.any():
        return None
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
    return basis
