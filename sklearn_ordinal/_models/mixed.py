"""The fitted model with random intercepts, and its distribution over unknown groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._data.encoding import Encoding
from .._data.rows import dense
from .._loss.cumulative import all_intervals
from .._utils.records import stored_as
from .._utils.types import Array, Matrix
from .cumulative import Cumulative, noise_variance
from .linear import LinearOrdinalModel

# Below this, a difference of cumulative probabilities has lost too many digits.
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
    """One set of random intercepts.

    Attributes
    ----------
    columns : the positions in X of the columns whose values together name a group.
    keys : (n_groups,), the sorted `group_keys` of the groups that the fit saw.
    sizes : (n_groups,), the weight of each group's rows.
    n_missing : the weight of the rows whose group was missing.
    within : the positions of the other groupings that this one is nested in.
    sd, sd_error : the intercepts' standard deviation, and its standard error or NaN.
    effects, effect_errors : (n_groups,), conditional modes and standard deviations.
    left_out : why ``sd`` was held at zero, or "".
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

    def name(self, encoding: Encoding) -> Any:
        """Return the column's name or position, or a tuple of several."""
        names = tuple(map(encoding.name, self.columns))
        return names if len(names) > 1 else names[0]

    def labels(self, encoding: Encoding) -> list[Any]:
        """Return each group's value in the column, or a tuple of several."""
        codes = np.unravel_index(self.keys, _shape(encoding, self.columns))
        values = [encoding.categories[j][c] for j, c in zip(self.columns, codes, strict=True)]
        return list(zip(*values, strict=True) if len(values) > 1 else values[0])


@stored_as("mixed")
@dataclass(frozen=True, eq=False, kw_only=True)
class MixedModel(LinearOrdinalModel):
    """A linear cumulative-link model with random intercepts.

    The inherited fields describe the fixed part. Its covariance allows for the standard
    deviations being estimated, and the log-likelihood is the marginal one.

    Attributes
    ----------
    supremum_without_groups : the ``supremum`` of the model without random intercepts.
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

    def describe_approximation(self) -> str:
        """Say how large ``approximation_error`` is, and what to do about it."""
        return (
            "The likelihood's approximation moves the estimates by about "
            f"{self.approximation_error:.1f} standard errors. Fit with a larger n_quadrature, "
            f"such as {min(2 * self.n_quadrature + 13, 100)}."
        )

    @property
    def row_size(self) -> int:
        n_nodes = len(_normal_nodes(float(np.linalg.norm(self.sd)))[0])
        return super().row_size + n_nodes * len(self.target.totals)

    def distribution(self, block: Matrix) -> Cumulative:
        fixed = super().distribution(block)
        latent, variance = fixed.latent, np.zeros(block.shape[0])
        for grouping in self.groupings:
            if grouping.sd:
                keys = group_keys(self.encoding, block, grouping.columns)
                at = np.searchsorted(grouping.keys, keys).clip(max=len(grouping.keys) - 1)
                known = grouping.keys[at] == keys
                latent = latent + np.where(known, grouping.effects[at], 0)
                variance += np.where(known, 0, grouping.sd**2)
        parts = fixed.link, fixed.cutpoints, fixed.ranks, latent
        if not variance.any():
            return Cumulative(*parts, fixed.scale)
        scale = np.sqrt(1 + variance / noise_variance(fixed.link))
        return Marginal(*parts, scale, np.sqrt(variance))


def fitted_groupings(model: LinearOrdinalModel) -> list[Grouping]:
    """Return the groupings whose standard deviation was estimated; a linear model has none."""
    groupings = model.groupings if isinstance(model, MixedModel) else []
    return [grouping for grouping in groupings if not grouping.left_out]


def _normal_nodes(sd: float) -> tuple[Array, Array]:
    """Return the points and weights of a trapezoid rule for a centred normal variable.

    Its error, under 1e-7 for every link, falls exponentially as the spacing shrinks against
    both the normal's width and the noise's. Gauss-Hermite nodes would part as sd grows.
    """
    if not sd:
        return np.zeros(1), np.ones(1)
    spacing = min(0.7, 0.35 / sd)
    z = spacing * np.arange(-int(7 / spacing), int(7 / spacing) + 1)
    return sd * z, special.softmax(-z * z / 2)


@dataclass(frozen=True)
class Marginal(Cumulative):
    """P(y <= k) = E F(t_k - latent - effect), over a normal effect with each row's ``sd``.

    ``scale`` only reports how much wider that makes the noise.
    """

    sd: Array

    def _by_sd(self, chosen: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield rows of one sd, their (n_rows, n_nodes) latent scores, and the nodes' weights."""
        for sd in np.unique(self.sd[chosen]):
            rows = np.flatnonzero(chosen & (self.sd == sd))
            points, weights = _normal_nodes(sd)
            yield rows, self.latent[rows, None] + points, weights

    @cached_property
    def _cdf(self) -> Array:
        cdf = np.empty((len(self.latent), len(self.cutpoints)))
        for rows, latent, weights in self._by_sd(np.ones(len(cdf), dtype=bool)):
            at_nodes = self.link.cdf(self.cutpoints[:, None] - latent[:, None, :])
            cdf[rows] = (at_nodes * weights).sum(axis=2)
        return cdf.clip(0, 1)

    def cdf(self) -> Array:
        return self._cdf

    def log_proba(self) -> Array:
        proba = np.diff(self._cdf, prepend=0, append=1)
        log_proba = np.log(proba)
        # Known groups go this way too, so that other rows in the block never change theirs.
        in_logs = (proba.min(axis=1) < SMALL_PROBABILITY) | (self.sd == 0)
        for rows, latent, weights in self._by_sd(in_logs):
            ends = all_intervals(self.cutpoints, latent.ravel(), np.ones(latent.size))
            at_nodes = self.link.log_interval(*ends).reshape(*latent.shape, -1)
            log_proba[rows] = np.logaddexp.reduce(at_nodes + np.log(weights)[:, None], axis=1)
        return log_proba

    def quantile(self, q: float) -> Array:
        return self.ranks[(self._cdf < q).sum(axis=1)]
