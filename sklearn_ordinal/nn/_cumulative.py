"""Cutpoints that cannot cross, and the cumulative-link likelihood on raw outputs.

`_loss.links` has the links in numpy, and the tests hold the two equal. An interval's open end
is passed as a far but finite one, since infinities give NaN gradients.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from .._loss.cumulative import MAX_LOG_SCALE
from .._utils.types import Array
from ._tensors import at_least_float32

# The bounds on the logarithm of a gap between cutpoints.
# A level without rows narrows for as long as training lasts, and must not reach a width of 0.
LOG_GAP_RANGE = (-25.0, 20.0)
# exp() of more than this overflows float32 once gradients are squared.
_STEEP = 30.0


def _log1mexp(x: Tensor) -> Tensor:
    return torch.log(-torch.expm1(-x))


# Each link returns log(F(upper) - F(lower)), without cancellation. ``width`` is upper - lower.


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


class CumulativeLink(nn.Module):
    """Reads raw outputs: the latent score, then with ``learn_scale`` the noise's log-scale.

    Gaps between cutpoints are exponentials of the parameters, and so cannot change sign.
    ``ties`` and ``offset`` are those of a `Structure`.
    """

    ties: Tensor
    offset: Tensor

    def __init__(self, link: str, ties: Array, offset: Array, *, learn_scale: bool) -> None:
        super().__init__()
        self.link, self.learn_scale, self.n_classes = link, learn_scale, len(offset) + 1
        n_gaps = int(ties.max(initial=-1)) + 1
        self.log_gaps = nn.Parameter(torch.zeros(n_gaps, dtype=torch.float64))
        self.register_buffer("ties", torch.tensor(ties), persistent=False)
        self.register_buffer("offset", torch.tensor(offset), persistent=False)

    def _take_gaps(self, cutpoints: Array, ties: Array) -> None:
        """Take the gaps of these cutpoints, which must be equal where they are tied."""
        with torch.no_grad():
            log_gaps = np.log(np.diff(cutpoints)[np.unique(ties, return_index=True)[1]])
            self.log_gaps.copy_(torch.from_numpy(log_gaps))

    def _cutpoints_and_gaps(self) -> tuple[Tensor, Tensor]:
        offset = at_least_float32(self.offset)
        if not len(self.ties):
            return offset, offset.diff()
        gaps = at_least_float32(self.log_gaps).clamp(*LOG_GAP_RANGE).exp()[self.ties]
        steps = pad(gaps.cumsum(0), (1, 0))
        return offset + (steps - steps.mean()), gaps

    def cutpoints(self) -> Tensor:
        """Return the cutpoints. The mean of learnt ones is fixed: the latent score shifts.

        Returns
        -------
        Tensor of shape (n_classes - 1,)
        """
        return self._cutpoints_and_gaps()[0]

    def _sharpness(self, outputs: Tensor, temperature: Tensor | float) -> Tensor | float:
        """Return the inverse of the noise's scale."""
        if not self.learn_scale:
            return 1 / temperature
        return outputs[..., 1].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).neg().exp() / temperature

    def _log_proba(self, outputs: Tensor, y: Tensor, temperature: Tensor | float = 1.0) -> Tensor:
        """Return log P(y). The labels broadcast against ``outputs[..., 0]``."""
        (cutpoints, gaps), latent = self._cutpoints_and_gaps(), outputs[..., 0]
        far = outputs.new_full((1,), far_end(outputs.dtype))
        edges, widths = torch.cat([-far, cutpoints, far]), torch.cat([far, gaps, far])
        ends = edges[y + 1] - latent, edges[y] - latent, widths[y]
        sharpness = self._sharpness(outputs, temperature)
        return LOG_INTERVAL[self.link](*(end * sharpness for end in ends))
