"""Noise distributions, and the log-probability of an interval under each.

An interval runs from ``lower`` to ``upper``, either of which may be infinite. Its
``width`` is passed too, since far in a tail the difference of the ends rounds to 0.
Callers silence numpy's floating-point warnings: infinities are part of the method.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._utils.types import Array


def log1mexp(x: Array) -> Array:
    """Return log(1 - exp(-x)) for x >= 0."""
    return np.log(-np.expm1(-x))


class Terms(NamedTuple):
    """An interval's log-probability, and the derivatives of its negative.

    The gradient is ``-upper`` at the upper end and ``lower`` at the lower. The Hessian
    is ``diag(curvature_upper, curvature_lower) + cross * [[1, -1], [-1, 1]]``: ``cross``
    is huge for narrow intervals, and in this form it never has to cancel.
    """

    log_p: Array
    upper: Array
    lower: Array
    curvature_upper: Array
    curvature_lower: Array
    cross: Array


class Link:
    """A noise distribution."""

    log_concave = True

    @cached_property
    def name(self) -> str:
        return type(self).__name__.lower()

    def cdf(self, z: Array) -> Array:
        raise NotImplementedError

    def quantile(self, p: Array | float) -> Array:
        raise NotImplementedError

    def log_pdf(self, z: Array) -> Array:
        raise NotImplementedError

    def cdf_and_pdf(self, z: Array) -> tuple[Array, Array]:
        """Return both, to an absolute precision only."""
        return self.cdf(z), np.exp(self.log_pdf(z))

    def slope(self, z: Array) -> Array:
        """Return the derivative of the log-density, finite even at infinity."""
        raise NotImplementedError

    def second_slope(self, z: Array) -> Array:
        """Return the derivative of `slope`, finite even at infinity."""
        raise NotImplementedError

    def log_interval(self, upper: Array, lower: Array, width: Array) -> Array:
        """Return log(F(upper) - F(lower))."""
        raise NotImplementedError

    def gradient(self, upper: Array, lower: Array, width: Array) -> tuple[Array, ...]:
        """Return the first three of `Terms`."""
        log_p = self.log_interval(upper, lower, width)
        return log_p, *(np.exp(self.log_pdf(z) - log_p) for z in (upper, lower))

    def terms(self, upper: Array, lower: Array, width: Array) -> Terms:
        log_p, at_upper, at_lower = self.gradient(upper, lower, width)
        by_latent = at_upper - at_lower
        return Terms(
            log_p,
            at_upper,
            at_lower,
            at_upper * (by_latent - self.slope(upper)),
            at_lower * (self.slope(lower) - by_latent),
            at_upper * at_lower,
        )


class Logit(Link):
    """Logistic noise."""

    def cdf(self, z: Array) -> Array:
        return special.expit(z)

    def quantile(self, p: Array | float) -> Array:
        return special.logit(p)

    def log_pdf(self, z: Array) -> Array:
        return special.log_expit(z) + special.log_expit(-z)

    def cdf_and_pdf(self, z: Array) -> tuple[Array, Array]:
        cdf = 1 / (1 + np.exp(-z))
        return cdf, cdf - cdf * cdf

    def slope(self, z: Array) -> Array:
        return -np.tanh(z / 2)

    def second_slope(self, z: Array) -> Array:
        return -2 * special.expit(z) * special.expit(-z)

    def log_interval(self, upper: Array, lower: Array, width: Array) -> Array:
        return special.log_expit(upper) + special.log_expit(-lower) + log1mexp(width)

    def _factors(self, upper: Array, lower: Array, width: Array) -> tuple[Array, ...]:
        """Return log p, 1 - F(upper), F(lower) and 1 / (exp(width) - 1).

        p is a product of three factors, so one logarithm serves unless it underflows.
        """
        odds_above, odds_below = np.exp(-upper), np.exp(lower)
        within_upper, within_lower = 1 / (1 + odds_above), 1 / (1 + odds_below)
        # The odds multiply to exp(-width), which is precise enough unless it is near 1.
        inside = 1 - odds_above * odds_below if width.min() > 0.01 else -np.expm1(-width)
        log_p = np.log(within_upper * within_lower * inside)
        if log_p.min() > -600:
            above, below = odds_above * within_upper, odds_below * within_lower
        else:
            log_p = self.log_interval(upper, lower, width)
            above, below = special.expit(-upper), special.expit(lower)
            inside = -np.expm1(-width)
        return log_p, above, below, 1 / inside - 1

    def gradient(self, upper: Array, lower: Array, width: Array) -> tuple[Array, ...]:
        log_p, above, below, narrow = self._factors(upper, lower, width)
        return log_p, above + narrow, below + narrow

    def terms(self, upper: Array, lower: Array, width: Array) -> Terms:
        log_p, above, below, narrow = self._factors(upper, lower, width)
        return Terms(
            log_p,
            above + narrow,
            below + narrow,
            above * (1 - above),
            below * (1 - below),
            narrow * (1 + narrow),
        )


class Probit(Link):
    """Normal noise."""

    def cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def quantile(self, p: Array | float) -> Array:
        return special.ndtri(p)

    def log_pdf(self, z: Array) -> Array:
        return -0.5 * z * z - 0.5 * np.log(2 * np.pi)

    def slope(self, z: Array) -> Array:
        return -np.clip(z, -1e150, 1e150)

    def second_slope(self, z: Array) -> Array:
        return np.full(np.shape(z), -1.0)

    def log_interval(self, upper: Array, lower: Array, width: Array) -> Array:
        # Mirror into the lower tail, where log_ndtr keeps its precision.
        near, far = np.minimum(upper, -lower), np.minimum(lower, -upper)
        log_near = special.log_ndtr(near)
        # log F rises at least as fast as -z, which still holds once the ends merge.
        drop = np.fmax(log_near - special.log_ndtr(far), -near * width)
        return log_near + log1mexp(drop)


def _gumbel_log_cdf(z: Array) -> Array:
    # Below -40 the result is z to the last digit, and exp(z) may underflow.
    return np.where(z < -40, z, log1mexp(np.exp(z)))


class Cloglog(Link):
    """Gumbel noise with a long lower tail: F(z) = 1 - exp(-exp(z))."""

    def cdf(self, z: Array) -> Array:
        return -np.expm1(-np.exp(z))

    def quantile(self, p: Array | float) -> Array:
        return np.log(-np.log1p(-p))

    def log_pdf(self, z: Array) -> Array:
        return np.minimum(z, 1e300) - np.exp(z)

    def slope(self, z: Array) -> Array:
        return 1 - np.exp(np.minimum(z, 300))

    def second_slope(self, z: Array) -> Array:
        return -np.exp(np.minimum(z, 300))

    def log_interval(self, upper: Array, lower: Array, width: Array) -> Array:
        # Survival up to the lower end, then the hazard accumulated in the interval.
        return _gumbel_log_cdf(upper + log1mexp(width)) - np.exp(lower)

    def gradient(self, upper: Array, lower: Array, width: Array) -> tuple[Array, ...]:
        # Survival cancels between density and probability, however small it is.
        log_hazard = upper + log1mexp(width)
        inside, hazard = _gumbel_log_cdf(log_hazard), np.exp(log_hazard)
        at_upper = np.exp(np.minimum(upper, 1e300) - hazard - inside)
        return inside - np.exp(lower), at_upper, np.exp(lower - inside)


class Loglog(Cloglog):
    """Gumbel noise with a long upper tail, the mirror image of `Cloglog`."""

    def cdf(self, z: Array) -> Array:
        return np.exp(-np.exp(-z))

    def quantile(self, p: Array | float) -> Array:
        return -np.log(-np.log(p))

    def log_pdf(self, z: Array) -> Array:
        return super().log_pdf(-z)

    def slope(self, z: Array) -> Array:
        return -super().slope(-z)

    def second_slope(self, z: Array) -> Array:
        return super().second_slope(-z)

    def log_interval(self, upper: Array, lower: Array, width: Array) -> Array:
        return super().log_interval(-lower, -upper, width)

    def gradient(self, upper: Array, lower: Array, width: Array) -> tuple[Array, ...]:
        log_p, at_lower, at_upper = super().gradient(-lower, -upper, width)
        return log_p, at_upper, at_lower


class Cauchit(Link):
    """Cauchy noise."""

    log_concave = False

    def cdf(self, z: Array) -> Array:
        return np.arctan2(1, -z) / np.pi

    def quantile(self, p: Array | float) -> Array:
        return np.tan(np.pi * (p - 0.5))

    def log_pdf(self, z: Array) -> Array:
        return -2 * np.log(np.hypot(1, z)) - np.log(np.pi)

    def slope(self, z: Array) -> Array:
        return -2 / (z + 1 / z)

    def second_slope(self, z: Array) -> Array:
        return self.slope(z) ** 2 - 2 / (1 + z * z)

    def log_interval(self, upper: Array, lower: Array, width: Array) -> Array:
        # p is the angle between (1, upper) and (1, lower), over pi.
        ends = np.arctan(upper) - np.arctan(lower)
        log_upper, log_lower = np.log(np.hypot(1, upper)), np.log(np.hypot(1, lower))
        log_sine = np.where(
            np.isinf(width),
            -np.minimum(log_upper, log_lower),
            np.log(width) - log_upper - log_lower,
        )
        log_angle = np.log(np.arctan2(np.exp(log_sine), np.cos(ends)))
        # A tiny angle equals its sine, whose logarithm cannot underflow.
        tiny = (log_sine < -40) & (ends < 1)
        return np.where(tiny, log_sine, log_angle) - np.log(np.pi)


LINKS = {link.name: link for link in (Logit(), Probit(), Cloglog(), Loglog(), Cauchit())}
