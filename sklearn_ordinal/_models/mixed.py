"""The fitted model with random effects, and its distribution over unknown groups."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import special

from .._data.encoding import Encoding
from .._loss.cumulative import all_intervals
from .._utils.blocks import dense, row_blocks
from .._utils.records import stored_as
from .._utils.types import Array, Matrix
from .cumulative import Cumulative, noise_variance
from .linear import LinearOrdinalModel, NoCovarianceError

# A difference of cumulative probabilities has a rounding error near 1e-16, so below this it has
# under ten digits left. Such rows are integrated again in log space.
SMALL_PROBABILITY = 1e-6


def group_keys(encoding: Encoding, matrix: Matrix, columns: tuple[int, ...]) -> Array:
    """Return one integer for each row's combination of values; -1 if one is unseen or missing."""
    codes = dense(matrix[:, list(columns)]).astype(np.intp).T
    known = (codes >= 0).all(axis=0)
    keys = np.full(matrix.shape[0], -1)
    keys[known] = np.ravel_multi_index(tuple(codes[:, known]), _shape(encoding, columns))
    return keys


def _shape(encoding: Encoding, columns: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(len(encoding.categories[j]), 1) for j in columns)


@stored_as("grouping")
class Grouping(NamedTuple):
    """The random effects of one set of groups: an intercept, and perhaps slopes; q terms in all.

    Attributes
    ----------
    columns : the positions in X of the columns whose values together name a group.
    keys : (n_groups,), the sorted `group_keys` of the groups that the fit saw.
    sizes : (n_groups,), the weight of each group's rows.
    n_missing : the weight of the rows whose group was missing.
    within : the positions of the other groupings that this one is nested in.
    sd, sd_error : the intercepts' standard deviation, and its standard error or NaN.
    effects, effect_errors : conditional modes and standard deviations; (n_groups,), or with
        slopes (n_groups, q).
    left_out : why the effects were held at zero, or "".
    slopes : the design columns that have a slope in each group.
    root : (q, q); the effects' covariance is ``root @ root.T``. A column of zeros puts that on
        its boundary. None in format 2.
    root_changes : (q, q, r), the rows for ``root`` that extend the model's own ``root`` to the
        covariance of all estimates. None without errors, and in format 2.
    """

    columns: tuple[int, ...]
    keys: Array
    sizes: Array
    n_missing: float
    within: tuple[int, ...]
    sd: float
    sd_error: float
    effects: Array
    effect_errors: Array
    left_out: str
    slopes: tuple[int, ...] = ()
    root: Array | None = None
    root_changes: Array | None = None

    @property
    def factor(self) -> Array:
        """Return ``root``, in any format."""
        return np.array([[self.sd]]) if self.root is None else self.root

    @property
    def singular(self) -> bool:
        """Tell whether some combination of the effects has a variance of 0."""
        return not self.factor.any(axis=0).all()

    def multipliers(self, design: Matrix) -> Array:
        """Return what each row multiplies the effects by: 1, and its slopes' columns."""
        return np.column_stack([np.ones(design.shape[0]), dense(design[:, list(self.slopes)])])

    def name(self, encoding: Encoding) -> Hashable:
        """Return the column's name or position, or a tuple of several."""
        names = tuple(map(encoding.name, self.columns))
        return names if len(names) > 1 else names[0]

    def labels(self, encoding: Encoding) -> list[Hashable]:
        """Return each group's value in the column, or a tuple of several."""
        codes = np.unravel_index(self.keys, _shape(encoding, self.columns))
        values = [encoding.categories[j][c] for j, c in zip(self.columns, codes, strict=True)]
        return list(zip(*values, strict=True) if len(values) > 1 else values[0])


def spreads(root: Array, changes: Array | None) -> tuple[Array, Array]:
    """Return a grouping's standard deviations and then its correlations, and their errors.

    What is on its bound has no error, and an effect without variance has no correlations.
    """
    changes = np.full((*root.shape, 1), np.nan) if changes is None else changes
    sd, (i, j) = np.linalg.norm(root, axis=1), np.triu_indices(len(root), 1)
    with np.errstate(all="ignore"):
        unit = root / sd[:, None]
        by_sd = np.einsum("ik,ikr->ir", unit, changes)
        by_unit = (changes - unit[:, :, None] * by_sd[:, None]) / sd[:, None, None]
    correlations = (unit[i] * unit[j]).sum(axis=1).clip(-1, 1)
    by_correlation = (unit[i, :, None] * by_unit[j] + unit[j, :, None] * by_unit[i]).sum(axis=1)
    by_correlation[np.abs(correlations) == 1] = np.nan
    return np.append(sd, correlations), np.linalg.norm(np.vstack([by_sd, by_correlation]), axis=1)


@stored_as("mixed")
@dataclass(frozen=True, eq=False, kw_only=True)
class MixedModel(LinearOrdinalModel):
    """A linear cumulative-link model with random effects.

    The inherited fields describe the fixed part. Its covariance allows for that of the random
    effects being estimated, and the log-likelihood is the marginal one.

    Attributes
    ----------
    supremum_without_groups : the ``supremum`` of the model without random effects.
    approximation_error : by about how many standard errors more quadrature nodes would move
        the estimates. NaN with several groupings.
    noiseless : whether groups and columns together separate the labels, so that the estimates
        ran off and did not converge.
    """

    groupings: list[Grouping]
    n_quadrature: int
    supremum_without_groups: float
    approximation_error: float
    noiseless: bool

    @property
    def sd(self) -> Array:
        return np.array([grouping.sd for grouping in self.groupings])

    @property
    def more_nodes(self) -> int:
        """Return the next ``n_quadrature`` to try: 15 after Laplace's 1, or 7 with slopes.

        It at least doubles, so that few refits are needed. Slopes raise the cost to a power.
        """
        return min(2 * self.n_quadrature + (5 if self.groupings[0].slopes else 13), 100)

    def require_known_weights(self) -> None:
        super().require_known_weights()
        # With that grouping left out, the copies would count as independent rows.
        if any("holds copies" in grouping.left_out for grouping in self.groupings):
            raise NoCovarianceError(
                "Each group holds copies of one row, so standard errors and tests would be too "
                "sure. Drop the copies, and fit again."
            )

    def describe_approximation(self) -> str:
        """Say how large ``approximation_error`` is, and what to do about it."""
        return (
            "The likelihood's approximation moves the estimates by about "
            f"{self.approximation_error:.1f} standard errors. Fit with a larger n_quadrature, "
            f"such as {self.more_nodes}."
        )

    def distribution(self, block: Matrix) -> Cumulative:
        design = self.encoding.design(block)
        fixed = self.given_design(design)
        latent, variance = fixed.latent, np.zeros(block.shape[0])
        for grouping in self.groupings:
            if grouping.factor.any():
                keys = group_keys(self.encoding, block, grouping.columns)
                at = np.searchsorted(grouping.keys, keys).clip(max=len(grouping.keys) - 1)
                known, z = grouping.keys[at] == keys, grouping.multipliers(design)
                own = (z * grouping.effects[at].reshape(z.shape)).sum(axis=1)
                latent = latent + np.where(known, own, 0)
                variance += np.where(known, 0, ((z @ grouping.factor) ** 2).sum(axis=1))
        parts = fixed.link, fixed.cutpoints, fixed.ranks, latent
        if not variance.any():
            return Cumulative(*parts, fixed.scale)
        variance = np.fmin(variance, 1e300)
        scale = np.sqrt(1 + variance / noise_variance(fixed.link))
        return Marginal(*parts, scale, np.sqrt(variance))


def fitted_groupings(model: LinearOrdinalModel) -> list[Grouping]:
    """Return the groupings whose covariance was estimated; a linear model has none."""
    groupings = model.groupings if isinstance(model, MixedModel) else []
    return [grouping for grouping in groupings if not grouping.left_out]


def n_random_parameters(model: LinearOrdinalModel) -> int:
    """Count the variances and correlations that were estimated."""
    return sum(comb(len(each.factor) + 1, 2) for each in fitted_groupings(model))


def normal_rules(sd: Array, width: int) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield trapezoid rules for centred normal variables, in blocks of ``width`` numbers a node.

    A block is some rows, their points and weights, both (n_rows, n_nodes), and their noise's scale.

    The rule's error falls exponentially as the spacing shrinks against both the normal's width and
    the noise's. The nodes span 7 standard deviations each way, and lie at most 0.35 of the noise's
    scale apart. That leaves about exp(-2 pi / 0.35) = 2e-8 for the least smooth link, Cauchy's.
    Gauss-Hermite nodes would drift apart as sd grows.

    A random slope far beyond its data can make sd any size. The noise is then widened to a
    thousandth of it, which bounds the number of nodes and moves a probability by under 1e-3.
    """
    noise = np.maximum(sd / 1000, 1)
    spacing = 0.35 / np.maximum(sd / noise, 0.5)
    counts = np.where(sd > 0, 7 / spacing, 0).astype(int)
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        for part in row_blocks(len(alike), (2 * count + 1) * width):
            rows = alike[part]
            z = np.outer(spacing[rows], np.arange(-count, count + 1))
            weights = special.softmax(-z * z / 2, axis=1)
            yield rows, sd[rows, None] * z, weights, noise[rows]


@dataclass(frozen=True)
class Marginal(Cumulative):
    """P(y <= k) = E F(t_k - latent - effect), over a normal effect with each row's ``sd``.

    ``scale`` only reports how much wider that makes the noise.
    """

    sd: Array

    @cached_property
    def _cdf(self) -> Array:
        cdf = np.empty((len(self.latent), len(self.cutpoints)))
        for rows, points, weights, noise in normal_rules(self.sd, len(self.cutpoints)):
            latent = self.latent[rows, None] + points
            z = (self.cutpoints[:, None] - latent[:, None]) / noise[:, None, None]
            cdf[rows] = (self.link.cdf(z) * weights[:, None]).sum(axis=2)
        return cdf.clip(0, 1)

    def cdf(self) -> Array:
        return self._cdf

    def log_proba(self) -> Array:
        proba = np.diff(self._cdf, prepend=0, append=1)
        log_proba = np.log(proba)
        # Known groups go this way too, so that other rows in the block never change theirs.
        in_logs = np.flatnonzero((proba.min(axis=1) < SMALL_PROBABILITY) | (self.sd == 0))
        for own, points, weights, noise in normal_rules(self.sd[in_logs], 4 * proba.shape[1]):
            latent = self.latent[in_logs[own], None] + points
            ends = all_intervals(self.cutpoints, latent.ravel(), noise.repeat(points.shape[1]))
            at_nodes = self.link.log_interval(*ends).reshape(*points.shape, -1)
            at_nodes += np.log(weights)[:, :, None]
            log_proba[in_logs[own]] = np.logaddexp.reduce(at_nodes, axis=1)
        return log_proba

    def quantile(self, q: float) -> Array:
        return self.ranks[(self._cdf < q).sum(axis=1)]
