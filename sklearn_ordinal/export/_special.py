"""Special functions that onnxruntime lacks in float64, from those that it has.

Each is accurate to about 1e-13, also at infinity: relatively, or absolutely for a logarithm.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from .._utils.types import Array
from ._symbol import implements

# Of the Chebyshev interpolants, which sets the accuracy that is stated above.
DEGREE = 24


def _smooth(function: Callable[[Array], Any], t: Array) -> Array:
    """Evaluate a smooth function on [0, 1] by its interpolant at the Chebyshev points."""
    series = chebyshev.chebinterpolate(lambda u: function((u + 1) / 2), DEGREE)
    return (2 * t - 1)[..., None] ** np.arange(DEGREE + 1) @ chebyshev.cheb2poly(series)


@implements(np.cos)
def _cos(x: Array) -> Array:
    return np.sin(x + np.pi / 2)


@implements(np.expm1)
def _expm1(x: Array) -> Array:
    return np.tanh(x / 2) * (np.exp(x) + 1)


@implements(np.logaddexp)
def _logaddexp(a: Array, b: Array) -> Array:
    distance = np.where(a == b, 0.0, abs(a - b))  # equal infinities have no difference
    return np.maximum(a, b) + np.log(1 + np.exp(-distance))


@implements((np.logaddexp, "reduce"))
def _logsumexp(x: Array, axis: int = 0) -> Array:
    shift = x.max(axis=axis, keepdims=True).clip(np.finfo(float).min, np.finfo(float).max)
    return np.log(np.exp(x - shift).sum(axis=axis)) + x.max(axis=axis)


@implements(special.expit)
def _expit(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@implements(special.log_expit)
def _log_expit(x: Array) -> Array:
    return np.minimum(x, 0) - np.log(1 + np.exp(-abs(x)))


@implements(special.log_ndtr)
def _log_ndtr(x: Array) -> Array:
    # With t = 3 / (3 + |x|), the tail is t exp(-x^2 / 2) times a smooth function of t.
    t = 3 / (3 + abs(x))
    factor = _smooth(lambda t: special.erfcx((3 / t - 3) / np.sqrt(2)) / (2 * t), t)
    log_tail = np.log(t * factor) - x * x / 2
    return np.where(x < 0, log_tail, np.log(1 - np.exp(log_tail)))


@implements(special.ndtr)
def _ndtr(x: Array) -> Array:
    return np.exp(_log_ndtr(x))


@implements(np.hypot)
def _hypot(a: Array, b: Array) -> Array:
    long, short = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    return long * np.sqrt(1 + np.where(long == short, 1.0, short / long) ** 2)


@implements(np.arcsinh)
def _arcsinh(x: Array) -> Array:
    return np.sign(x) * np.log(abs(x) + np.hypot(1, x))


@implements(np.arctan)
def _arctan(x: Array) -> Array:
    slope = np.minimum(abs(x), 1 / abs(x))
    angle = slope * _smooth(lambda t: np.arctan(np.sqrt(t)) / np.sqrt(t), slope**2)
    return np.sign(x) * np.where(abs(x) > 1, np.pi / 2 - angle, angle)


@implements(np.arctan2)
def _arctan2(y: Array, x: Array) -> Array:
    return np.arctan(y / x) + np.where(x < 0, np.where(y < 0, -np.pi, np.pi), 0.0)
