"""The cumulative-link distribution: P(y <= k) = F((t_k - latent) / scale)."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from .._loss.cumulative import all_intervals, standardised_cutpoints
from .._loss.links import Link
from .._utils.types import Array


@dataclass(frozen=True)
class Cumulative:
    """Distributions over ranks, one for each row of a block.

    Attributes
    ----------
    link : the noise.
    cutpoints : between the modelled levels; one increasing row, or one for each row.
    ranks : the rank of each modelled level among all the declared ones.
    latent, scale : one number for each row.
    """

    link: Link
    cutpoints: Array
    ranks: Array
    latent: Array
    scale: Array

    def log_proba(self) -> Array:
        """Return the log-probability of each modelled level."""
        return self.link.log_interval(*all_intervals(self.cutpoints, self.latent, self.scale))

    def cdf(self) -> Array:
        """Return P(y <= k) at each cutpoint."""
        return self.link.cdf(standardised_cutpoints(self.cutpoints, self.latent, self.scale))

    def quantile(self, q: float) -> Array:
        """Return the lowest rank with P(y <= rank) >= q, with no array over levels."""
        point = self.latent + self.scale * self.link.quantile(q)
        ranks = np.asarray(self.ranks, like=point)
        if self.cutpoints.ndim == 1:
            return ranks[np.searchsorted(self.cutpoints, point)]
        return ranks[(self.cutpoints < point[:, None]).sum(axis=1)]


def spread_cutpoints(values: Array, modelled: Array, low: float, high: float) -> Array:
    """Extend values at the model's cutpoints, on the last axis, to the declared ones.

    An empty level is an interval of no width, or one beyond either end.
    """
    if modelled.all():
        return values
    edges = [(0, 0)] * (values.ndim - 1) + [(1, 1)]
    padded = np.pad(values, edges, constant_values=(low, high))
    return padded[..., np.cumsum(modelled)[:-1]]


def model_cutpoints(modelled: Array) -> Array:
    """Return which of the declared cutpoints are the model's own."""
    return np.flatnonzero(modelled)[:-1]


def uncross(cutpoints: Array) -> Array:
    """Make each row of cutpoints non-decreasing, with the least largest change.

    Sorting them instead would make a level likelier the further its cutpoints cross.
    """
    rising = np.maximum.accumulate(cutpoints, axis=1)
    falling = np.minimum.accumulate(cutpoints[:, ::-1], axis=1)[:, ::-1]
    return rising / 2 + falling / 2


def pool(link: Link, latents: Array, scales: Array, *, widen: bool = True) -> tuple[Array, Array]:
    """Return one latent score and scale for members that share their cutpoints.

    The mean of ``(cutpoint - latent) / scale`` over the members has the same form. Its latent score
    weights each member by the inverse of its scale. With ``widen``, the variance between the
    members' latent scores is added to that of the noise.
    """
    scale = 1 / (1 / scales).mean(axis=0)
    weights = scale / scales
    latent = (weights * latents).mean(axis=0)
    if not widen:
        return latent, scale
    disagreement = (weights * (latents - latent) ** 2).mean(axis=0)
    return latent, np.sqrt(scale**2 + disagreement / noise_variance(link))


def noise_variance(link: Link) -> Array:
    """Return the noise's variance as read from its quartiles, which even Cauchy noise has."""
    # 1.349 is the interquartile range of the standard normal distribution.
    return ((link.quantile(0.75) - link.quantile(0.25)) / 1.349) ** 2


@dataclass(frozen=True)
class CumulativeMixture(Cumulative):
    """Equally likely parts over the same levels. The inherited fields are the first part's."""

    parts: list[Cumulative]

    @classmethod
    def of(cls, parts: list[Cumulative]) -> Self:
        first = parts[0]
        return cls(first.link, first.cutpoints, first.ranks, first.latent, first.scale, parts)

    def log_proba(self) -> Array:
        total = reduce(np.logaddexp, (part.log_proba() for part in self.parts))
        return total - np.log(len(self.parts))

    def cdf(self) -> Array:
        return reduce(np.add, (part.cdf() for part in self.parts)) / len(self.parts)

    def quantile(self, q: float) -> Array:
        return self.ranks[(self.cdf() < q).sum(axis=1)]
