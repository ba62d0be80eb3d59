"""The cumulative-link loss on raw scores, with its gradient and Hessian.

A row of level y, with a latent score f and a noise scale s, has the loss

    -log(F((t_y - f) / s) - F((t_{y-1} - f) / s))

where the cutpoints t increase, and run to infinity at either end. `interval` builds the
two arguments, a `Link` differentiates by them, and the rest applies the chain rule.
"""

from typing import NamedTuple

import numpy as np

from .._utils.types import Array
from .links import Terms

# A net's noise scale stays within exp(-8) to exp(8), so that its loss is bounded below. The
# number is a convention: a factor of 3,000 either way, which is meant to bind only a runaway fit.
MAX_LOG_SCALE = 8.0

_MAX = np.finfo(float).max


class Interval(NamedTuple):
    """The range of the noise that yields a level; the arguments of a `Link`'s methods."""

    upper: Array
    lower: Array
    width: Array


def edges(cutpoints: Array) -> Array:
    """Put minus and plus infinity around the cutpoints, on the last axis."""
    padded = np.empty((*cutpoints.shape[:-1], cutpoints.shape[-1] + 2), like=cutpoints)
    padded[..., 0], padded[..., 1:-1], padded[..., -1] = -np.inf, cutpoints, np.inf
    return padded


def interval(cutpoints: Array, y: Array, latent: Array, scale: Array | None = None) -> Interval:
    """Return the interval of each row's own level.

    ``y``, ``latent`` and ``scale`` broadcast together. ``cutpoints`` has the shape
    (n_levels - 1,), or (n_rows, n_levels - 1) if each row has its own.
    """
    padded = edges(cutpoints)
    at = (y,) if cutpoints.ndim == 1 else (np.arange(len(y)), y)
    upper, lower = padded[..., 1:][at], padded[at]
    ends = upper - latent, lower - latent, upper - lower
    return Interval(*ends) if scale is None else Interval(*(end / scale for end in ends))


def standardised_cutpoints(cutpoints: Array, latent: Array, scale: Array) -> Array:
    """Return the finite (t - f) / s, of shape (n_rows, n_levels - 1)."""
    return np.clip((cutpoints - latent[:, None]) / scale[:, None], -_MAX, _MAX)


def all_intervals(cutpoints: Array, latent: Array, scale: Array) -> Interval:
    """Return every level's interval, in arrays of shape (n_rows, n_levels)."""
    padded = edges(standardised_cutpoints(cutpoints, latent, scale))
    width = np.full((len(padded), padded.shape[1] - 1), np.inf, like=padded)
    width[:, 1:-1] = np.minimum(np.diff(cutpoints) / scale[:, None], _MAX)
    return Interval(padded[:, 1:], padded[:, :-1], width)


def by_cutpoint(y: Array, at_upper: Array, at_lower: Array, n_levels: int) -> Array:
    """Sum values at the rows' two ends, for each of the n_levels - 1 cutpoints."""
    # A cutpoint is the upper end of one level and the lower end of the next.
    above, below = (np.bincount(y.ravel(), v.ravel(), n_levels) for v in (at_upper, at_lower))
    return above[:-1] + below[1:]


class Gradient(NamedTuple):
    """The loss's derivative by each row's latent score, and its sum by each cutpoint."""

    latent: Array
    cutpoints: Array


def gradient(
    y: Array, n_levels: int, upper: Array, lower: Array, scale: Array | None = None
) -> Gradient:
    """Return the gradient, from the weighted ``upper`` and ``lower`` of `Terms`."""
    if scale is not None:
        upper, lower = upper / scale, lower / scale
    return Gradient(upper - lower, by_cutpoint(y, -upper, lower, n_levels))


def log_scale_gradient(ends: Interval, upper: Array, lower: Array) -> Array:
    """Return each row's derivative by the logarithm of its scale."""
    # An open end has no slope, and must not turn that into NaN.
    return upper * ends.upper.clip(-1e300, 1e300) - lower * ends.lower.clip(-1e300, 1e300)


def cutpoint_hessian(y: Array, n_levels: int, terms: Terms) -> Array:
    """Return the diagonal and subdiagonal of the cutpoints' Hessian, for a scale of 1.

    The shape is (2, n_levels - 1). The second derivative by a row's latent score is the
    sum of its two curvatures; that by the score and a cutpoint is minus that end's.
    """
    cross = np.bincount(y, terms.cross, n_levels)
    own = by_cutpoint(y, terms.curvature_upper, terms.curvature_lower, n_levels)
    return np.array([own + cross[:-1] + cross[1:], -cross[1:]])
