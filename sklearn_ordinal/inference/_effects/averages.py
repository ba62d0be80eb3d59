"""Averages of the model's probabilities over rows, with their gradients."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._data.labels import level_values
from ..._data.rows import scale_rows
from ..._models.linear import LinearOrdinalModel
from ..._models.mixed import fitted_groupings, normal_rules
from ..._utils.blocks import dense, row_blocks
from ..._utils.types import Array, Matrix
from .._fit.covariance import DIVERGES, NOT_ESTIMABLE, Uncertainty, information_root, uncertainty
from .._fit.pooling import Quantities
from .._fit.record import cutpoint_names, estimated_effects, join, linear_ordinal, modelled_labels
from .features import Inputs

SCALES = {
    "latent": "the latent score",
    "probability": "each label's probability",
    "cumulative": "the probability up to each cutpoint",
    "rank": "the label's rank, counted from 1",
    "mean": "the label's value",
}
# The rows' densities at all cutpoints are the same for each feature's slope. They are cached if
# they and the design take at most this many floats (128 MiB), and else computed again each time.
MAX_KEPT_DENSITIES = 2**24


class Estimates(NamedTuple):
    """The input of the delta method, for m functions of the P effects.

    Attributes
    ----------
    values, gradients : (m,) and (m, P).
    troubles : (m,), the reason why a value has no valid standard error, or "".
    """

    values: Array
    gradients: Array
    troubles: Array

    def combine(self, weights: Array, offset: Array | float = 0.0) -> "Estimates":
        """Return the linear combinations that the rows of the weights (n, m) give."""
        troubles = np.array([join(*self.troubles[row != 0]) for row in weights], dtype=object)
        return Estimates(weights @ self.values + offset, weights @ self.gradients, troubles)

    def on_scale(self, scale: str, fitted: LinearOrdinalModel, total: float) -> "Estimates":
        """Convert from the cumulative scale. ``total`` is 1 for probabilities, 0 for changes."""
        if scale == "cumulative":
            return self
        if scale == "probability":
            troubles = np.pad(self.troubles, 1, constant_values="")
            return Estimates(
                np.diff(self.values, prepend=0, append=total),
                np.diff(self.gradients, axis=0, prepend=0, append=0),
                np.array(list(map(join, troubles[:-1], troubles[1:])), dtype=object),
            )
        target = fitted.target
        values = level_values(target.levels)[target.ranks] if scale == "mean" else target.ranks + 1
        return self.combine(-np.diff(values)[None], total * values[-1])

    def quantities(self, uncertainty: Uncertainty, scale: str) -> Quantities:
        """Add errors. A value that is not estimable, or is an infinite latent score, is NaN."""
        lost = [NOT_ESTIMABLE in t or (scale == "latent" and DIVERGES in t) for t in self.troubles]
        errors = np.where(self.troubles == "", uncertainty.errors(self.gradients), np.nan)
        values = np.where(lost, np.nan, self.values)
        return Quantities(values, errors, uncertainty.degrees(self.gradients), self.troubles)


# The change of each weighted sum of P(y <= k), given a small move of the design and the weights.
Slopes = Callable[[Matrix, Array], Estimates]


def stack(parts: list[Estimates]) -> Estimates:
    return Estimates(*map(np.concatenate, zip(*parts, strict=True)))


class Averager:
    """A model whose probabilities are to be averaged, for a table of rows with these weights.

    Attributes
    ----------
    groupings : those whose random effects are integrated out; the others' are taken as 0.
    uncertainty : of the effects, and then of each of those groupings' ``root``.
    """

    def __init__(
        self, inputs: Inputs, weights: Array, covariance: ArrayLike | None, population: bool
    ) -> None:
        self.fitted = fitted = linear_ordinal(inputs.model)
        self.spec, self.effects = fitted.spec(), fitted.effects()
        self.groupings = fitted_groupings(fitted) if population else []
        found = uncertainty(fitted, covariance)
        if self.groupings:
            changes = [g.root_changes for g in self.groupings if g.root_changes is not None]
            if covariance is not None or not changes:
                raise ValueError(
                    "population=True needs the joint covariance of the fixed and the random part. "
                    "Pass no covariance; and if an earlier release stored this model, fit it again."
                )
            root = information_root(fitted) * estimated_effects(fitted)[:, None]
            root = np.vstack([root, *(each.reshape(-1, root.shape[1]) for each in changes)])
            found = Uncertainty(root @ root.T, np.full(len(root), np.inf), {}, found.invalid)
            found = found.also(DIVERGES, fitted.diverging)
        self.uncertainty = found.also(NOT_ESTIMABLE, _aliased_directions(fitted, inputs, weights))

    def cumulative(self, design: Matrix, weights: Array) -> tuple[Array, Array]:
        """Sum each weighted P(y <= k) over the rows, and its gradient."""
        values, tied, by_roots = np.zeros((3, 1))
        with np.errstate(all="ignore"):
            for part in self._blocks(design):
                X, own = dense(design[part]).astype(float), weights[part]
                z = self.spec.boundaries(self.effects, X)
                cdf, density, roots = self._integrate(z, X, own)
                values, by_roots = values + own @ cdf, by_roots + roots
                tied = tied + self._through_z(X, z, own, density)
        return values, np.hstack([self._untie(tied), by_roots])

    def slopes(self, design: Matrix) -> Slopes:
        """Return the function that gives slopes at these rows.

        It uses analytic derivatives for a proportional-odds model whose random effects, if any, are
        taken as 0. Otherwise it uses central differences.
        """
        spec, effects, blocks = self.spec, self.effects, self._blocks(design)

        def by_differences(move: Matrix, weights: Array) -> Estimates:
            above, below = (self.cumulative(design + move * half, weights) for half in (0.5, -0.5))
            changes = above[0] - below[0], above[1] - below[1]
            return Estimates(*changes, self.troubles(design, weights, move))

        def curves(i: int) -> tuple[Array, Array, Array]:
            z = spec.boundaries(effects, X := dense(design[blocks[i]]).astype(float))
            density = spec.link.cdf_and_pdf(z)[1]
            return X, density, density * spec.link.slope(z)

        small = design.shape[0] * (spec.size + spec.structure.n_cutpoints) <= MAX_KEPT_DENSITIES
        kept = cache(curves) if small else curves

        def by_derivatives(move: Matrix, weights: Array) -> Estimates:
            values, tied = np.zeros((2, 1))
            with np.errstate(all="ignore"):
                for i, part in enumerate(blocks):
                    (X, density, bend), moves = kept(i), scale_rows(move[part], weights[part])
                    shifts = -(moves @ effects.coef)
                    own = self._through_z(X, bend, shifts, bend)
                    own[:, 1:] -= density.T @ moves
                    values, tied = values + shifts @ density, tied + own
            return Estimates(values, self._untie(tied), self.troubles(design, weights, move))

        return by_derivatives if spec.proportional and not self.groupings else by_differences

    def troubles(self, design: Matrix, weights: Array, move: Matrix | None = None) -> Array:
        """For each cutpoint, give the reason if the sum, or its change, has no valid error.

        That is so if the linear predictor z of any row with weight, or its change under ``move``,
        depends on one of the undetermined `Uncertainty.directions`.
        """
        spec, effects, found = self.spec.tied(), self.effects, self.uncertainty
        reasons = np.full(len(effects.cutpoints), found.invalid, dtype=object)
        if not (found.directions or np.isnan(np.diag(found.matrix)).any()):
            return reasons
        alike = move is not None and spec.proportional  # then all z move together
        for part in row_blocks(len(weights), 4 * spec.size):
            X = dense(design[part]).astype(float)
            for k, at in enumerate(spec.places(np.arange(1 if alike else len(reasons)))):
                with np.errstate(all="ignore"):
                    by_z = spec.boundary(effects, X, cut := np.full(len(X), k))[1]
                    if move is not None:
                        by_z = spec.boundary(effects, X + dense(move[part]), cut)[1] - by_z
                own = found.select(at).troubles(by_z[weights[part] != 0])
                reasons[np.s_[:] if alike else k] = join(reasons[k], *own)
        return reasons

    def _blocks(self, design: Matrix) -> list[slice]:
        return row_blocks(design.shape[0], 3 * len(self.uncertainty.df))

    def _through_z(self, X: Array, z: Array, weights: Array, by_z: Array) -> Array:
        """Apply the chain rule from z to the effects, and sum over the weighted rows.

        ``by_z`` is (n_rows, n_cutpoints). The result has a row for each cutpoint, in the parameters
        of `Specification.tied`.
        """
        spec = self.spec
        per_scale = (weights / spec.row_scale(self.effects, X))[:, None]
        sums = by_z.T @ (np.column_stack([np.ones(len(X)), -X, -X[:, spec.nominal]]) * per_scale)
        if spec.proportional:
            return sums
        return np.hstack([sums, -(by_z * z).T @ (spec.scale_design(X) * weights[:, None])])

    def _untie(self, tied: Array) -> Array:
        return dense(self.spec.untie(tied, np.arange(len(tied))))

    def _integrate(self, z: Array, X: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Integrate the random effects out of P(y <= k) = F(z - random part).

        Return the integral, its derivative by z, and its derivatives by the entries of the
        groupings' ``root``. Only the last are summed over the weighted rows.
        """
        link = self.spec.link
        if not self.groupings:
            return *link.cdf_and_pdf(z), np.zeros((z.shape[1], 0))
        variance, by_roots = np.zeros(len(z)), []
        for grouping in self.groupings:
            loadings = (multipliers := grouping.multipliers(X)) @ grouping.factor
            variance += (loadings**2).sum(axis=1)
            by_roots.append((multipliers[:, :, None] * loadings[:, None]).reshape(len(z), -1))
        found = np.empty((3, *z.shape))
        for rows, points, shares, noise in normal_rules(np.sqrt(variance), 8 * z.shape[1]):
            noise = noise[:, None, None]
            cdf, density = link.cdf_and_pdf(at := (z[rows, :, None] - points[:, None]) / noise)
            parts = cdf, density / noise, density * link.slope(at) / noise**2
            found[:, rows] = (shares[:, None] * parts).sum(axis=3)
        # By the heat equation, the derivative by the variance is half the second by z.
        return found[0], found[1], (found[2].T * weights) @ np.hstack(by_roots)


def outcome_columns(fitted: LinearOrdinalModel, scale: str) -> dict[str, list[object]]:
    """Return a table's ``label`` or ``cutpoint`` column, on a scale that has a row for each."""
    if scale == "cumulative":
        return {"cutpoint": [*cutpoint_names(fitted)]}
    return {"label": modelled_labels(fitted).tolist()} if scale == "probability" else {}


def crossing_rows(fitted: LinearOrdinalModel, design: Matrix) -> Array:
    """Mark the rows to which the nominal effects give a negative probability."""
    if not len(fitted.nominal_features):
        return np.zeros(design.shape[0], dtype=bool)
    return np.diff(fitted.spec().row_cutpoints(fitted.effects(), design)).min(axis=1, initial=0) < 0


def refuse_crossing(fitted: LinearOrdinalModel, design: Matrix) -> None:
    """Raise if there are `crossing_rows`."""
    if (crossed := crossing_rows(fitted, design)).any():
        raise ValueError(
            f"On {crossed.sum():,} of {crossed.size:,} rows the nominal effects make the "
            "cumulative curves cross, and these averages would include their negative "
            "probabilities. Use fewer nominal_features, or leave those rows out.",
        )


def _aliased_directions(fitted: LinearOrdinalModel, inputs: Inputs, weights: Array) -> Array | None:
    """Return the design's null space: moves of the effects that change no row's prediction.

    An aliased coefficient was set to 0 by convention, and what rests on that convention,
    such as the mean of an empty cell, is not estimable.
    """
    if fitted.alpha or not fitted.aliased.any():
        return None
    X = dense(inputs.design()[np.flatnonzero(weights)]).astype(float)
    mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    X, kept, aliased = (X - mean) / spread, ~fitted.aliased, fitted.aliased
    kept &= np.arange(len(kept)) != fitted.offset
    change = np.zeros((len(mean), aliased.sum()))
    change[aliased] = np.eye(aliased.sum())
    change[kept] = -np.linalg.lstsq(X[:, kept], X[:, aliased])[0]
    # The columns are standardised, so a coefficient under 1e-7 is taken for rounding error.
    change = np.where(np.abs(change) > 1e-7, change, 0) / spread[:, None]
    shift = mean @ change
    shift[np.abs(shift) < 1e-7 * np.abs(mean) @ np.abs(change)] = 0
    at = fitted.spec().positions()
    basis = np.zeros((len(at.flat()), len(shift)))
    basis[at.cutpoints], basis[at.coef] = shift, change
    return basis
