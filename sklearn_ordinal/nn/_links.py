"""The log-probability of an interval under each noise, for autograd.

`_loss.links` has the same in numpy, and the tests hold the two equal.
An open end is passed as a far but finite one, since infinities give NaN gradients.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

# exp() of more than this overflows float32 once gradients are squared.
_STEEP = 30.0


def _log1mexp(x: Tensor) -> Tensor:
    return torch.log(-torch.expm1(-x))


def _logit(upper: Tensor, lower: Tensor, width: Tensor) -> Tensor:
    return logsigmoid(upper) + logsigmoid(-lower) + _log1mexp(width)


def _log_ndtr(z: Tensor) -> Tensor:
    """Return log Phi(z); the gradient of torch's own cancels to noise far below 0."""
    if z.is_mps:
        # MPS lacks these special functions. Gradients pass through the copies.
        return _log_ndtr(z.cpu()).to(z.device)
    low = z.clamp(max=0) * -math.sqrt(0.5)
    tail = torch.log(torch.special.erfcx(low) / 2) - low * low
    return torch.where(z < 0, tail, torch.special.log_ndtr(z.clamp(min=0)))


def _probit(upper: Tensor, lower: Tensor, width: Tensor) -> Tensor:
    near = torch.minimum(upper, -lower)
    # Beyond this width, the far end changes no digit.
    width = torch.minimum(width, 2 * near.detach().abs() + 40)
    log_near, middle = _log_ndtr(near), near - width / 2
    drop = torch.maximum(log_near - _log_ndtr(near - width), -near * width)
    # Over a narrow interval the drop is rounding error, and the density all but constant.
    narrow = width * (1 + middle.abs()) < torch.finfo(width.dtype).eps ** (1 / 3)
    by_density = width.log() - middle * middle / 2 - math.log(2 * math.pi) / 2
    return torch.where(narrow, by_density, log_near + _log1mexp(drop.masked_fill(narrow, 1)))


def _cloglog(upper: Tensor, lower: Tensor, width: Tensor) -> Tensor:
    log_hazard = upper + _log1mexp(width)
    tame = log_hazard.clamp(-_STEEP, _STEEP)
    inside = torch.where(log_hazard < -_STEEP, log_hazard, _log1mexp(tame.exp()))
    # Continued along its tangent, so that the worst rows keep the largest gradient.
    knee = lower.clamp(max=10 * _STEEP if lower.dtype == torch.float64 else _STEEP)
    return inside - knee.exp() * (1 + (lower - knee))


def _loglog(upper: Tensor, lower: Tensor, width: Tensor) -> Tensor:
    return _cloglog(-lower, -upper, width)


def _cauchit(upper: Tensor, lower: Tensor, width: Tensor) -> Tensor:
    one = torch.ones_like(upper)
    norm_upper, norm_lower = torch.hypot(one, upper), torch.hypot(one, lower)
    sine = width / norm_upper / norm_lower
    cosine = 1 / norm_upper / norm_lower + (upper / norm_upper) * (lower / norm_lower)
    return torch.log(torch.atan2(sine, cosine) / math.pi)


def far_end(dtype: torch.dtype) -> float:
    """Return the stand-in for infinity: its tail is nil even for Cauchy noise."""
    return 1e60 if dtype == torch.float64 else 1e14


LOG_INTERVAL: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "logit": _logit,
    "probit": _probit,
    "cloglog": _cloglog,
    "loglog": _loglog,
    "cauchit": _cauchit,
}
