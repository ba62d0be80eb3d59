"""Heads: from a net's raw outputs, shaped (..., n_outputs), to the classes' probabilities q.

Both heads have these methods:

log_share : log q of the true label.
log_odds : the log-odds of the reservation.
tempered : log q of every class, and the log-odds. Above 1, a temperature flattens q.
outputs_for : the leading outputs at which q is about proportional to the classes' totals.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._loss import cumulative
from .._loss.cumulative import MAX_LOG_SCALE
from .._loss.cutpoints import prior_shares
from .._loss.links import LINKS
from .._utils.types import Array
from ..nn._bets import reservation_log_odds
from ..nn._cumulative import LOG_GAP_RANGE, CumulativeLink

# Caps a row's gradient. Gumbel tails are exponentially steep, and Adam squares gradients in
# float32, which overflows from 1.8e19.
MAX_SLOPE = 1e12


class SoftmaxHead(nn.Module):
    """One score for each class, and one for the reservation."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes, self.n_outputs = n_classes, n_classes + 1

    def log_share(self, outputs: Tensor, y: Tensor) -> Tensor:
        scores = outputs[..., :-1]
        return scores.gather(-1, y[..., None])[..., 0] - scores.logsumexp(-1)

    def log_odds(self, outputs: Tensor) -> Tensor:
        return reservation_log_odds(outputs)

    def tempered(self, outputs: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        outputs = outputs / temperature
        return outputs[..., :-1].log_softmax(-1), self.log_odds(outputs)

    def outputs_for(self, totals: Array, temperature: float) -> Array:
        return temperature * np.log(totals / totals.mean())


class CumulativeHead(CumulativeLink):
    """The latent score, then optionally the log-scale, then optionally the reservation.

    All members share the cutpoints, so that their latent scores can be averaged. The net
    measures them and the latent score from ``origin``, in steps of ``unit``.
    """

    def __init__(
        self,
        link: str,
        ties: Array,
        offset: Array,
        *,
        learn_scale: bool,
        gambles: bool,
        origin: float = 0.0,
        unit: float = 1.0,
    ) -> None:
        super().__init__(link, ties, (offset - origin) / unit, learn_scale=learn_scale)
        self.origin, self.unit, self.n_outputs = origin, unit, 1 + learn_scale + gambles
        self.can_temper = learn_scale or not (offset.any() or origin)

    def start_near(self, cutpoints: Array) -> float:
        """Copy these cutpoints' gaps. Return how far their mean lies above the head's own."""
        self._take_gaps(cutpoints, self.ties.numpy())
        return (cutpoints.mean() - self.origin) / self.unit - self.cutpoints().mean().item()

    def _sharpness(self, outputs: Tensor, temperature: Tensor | float) -> Tensor | float:
        # Fixed cutpoints and a scale of 1 leave nothing to temper.
        sharpness = super()._sharpness(outputs, temperature if self.can_temper else 1.0)
        return sharpness if self.learn_scale else sharpness * self.unit

    def log_share(self, outputs: Tensor, y: Tensor) -> Tensor:
        if outputs.requires_grad and outputs.is_cpu and outputs.dtype.itemsize >= 4:
            return HostLogShare.apply(outputs, self.log_gaps, y, self)
        return self._log_proba(outputs, y)

    def log_odds(self, outputs: Tensor) -> Tensor:
        return outputs[..., -1]

    def tempered(self, outputs: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        every = torch.arange(self.n_classes, device=outputs.device)
        return self._log_proba(outputs[..., None, :], every, temperature), self.log_odds(outputs)

    def outputs_for(self, totals: Array, temperature: float) -> Array:
        quantiles = LINKS[self.link].quantile(prior_shares(totals))
        latent = float(self.cutpoints().mean()) - quantiles.mean()
        return np.array([latent, -np.log(temperature)][: 1 + self.learn_scale])

    def ranked_probability_score(self, outputs: Tensor, y: Tensor, temperature: Tensor) -> Tensor:
        """Return each row's score, without a gradient."""
        ends = (self.cutpoints() - outputs[:, :1]) * self._sharpness(outputs[:, None], temperature)
        with np.errstate(over="ignore"):
            cdf = torch.from_numpy(LINKS[self.link].cdf(ends.cpu().float().numpy())).to(outputs)
        truth = y[:, None] <= torch.arange(self.n_classes - 1, device=y.device)
        return (cdf - truth.to(cdf.dtype)).square().mean(-1)


Head = SoftmaxHead | CumulativeHead


class HostLogShare(torch.autograd.Function):
    """``CumulativeHead.log_share`` and its gradient in numpy, for the CPU.

    As torch operations the head is some thirty tiny steps each way, which take longer than
    a small net does. Other devices use those, and the tests hold the two to each other.
    """

    @staticmethod
    def forward(ctx: Any, outputs: Tensor, log_gaps: Tensor, y: Tensor, head: Any) -> Tensor:
        raw, ranks, ties = outputs.detach().numpy(), y.numpy(), head.ties.numpy()
        with np.errstate(all="ignore"):
            gaps = np.exp(log_gaps.detach().numpy().astype(float).clip(*LOG_GAP_RANGE))[ties]
            steps = np.concatenate([[0], gaps.cumsum()])
            cutpoints = head.offset.numpy() + (steps - steps.sum() / len(steps))
            scale = None if head.unit == 1 else np.full(ranks.shape, 1 / head.unit)
            if head.learn_scale:
                scale = np.exp(raw[..., 1].clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
            ends = cumulative.interval(cutpoints, ranks, raw[..., 0], scale)
            log_p, *slopes = LINKS[head.link].gradient(*ends)
        ctx.found = raw, ranks, ties, gaps, len(log_gaps), head, ends, scale, slopes
        # Kept within float32; the gradient does not depend on it.
        return torch.from_numpy(np.maximum(log_p, -1e30)).to(outputs.dtype)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor, Tensor, None, None]:
        raw, ranks, ties, gaps, n_gaps, head, ends, scale, slopes = ctx.found
        upper, lower = (np.minimum(s, MAX_SLOPE) * incoming[0].numpy() for s in slopes)
        by_output = np.zeros_like(raw)
        if head.learn_scale:
            free = np.abs(raw[..., 1]) <= MAX_LOG_SCALE
            by_output[..., 1] = -cumulative.log_scale_gradient(ends, upper, lower) * free
        # The loss is minus the log-probability.
        by_output[..., 0], by_cutpoint = cumulative.gradient(
            ranks, head.n_classes, -upper, -lower, scale
        )
        by_step = by_cutpoint - by_cutpoint.sum() / len(by_cutpoint)
        by_gap = by_step[:0:-1].cumsum()[::-1][: len(ties)] * gaps
        by_log_gap = np.bincount(ties, by_gap, n_gaps).astype(raw.dtype)
        return torch.from_numpy(by_output), torch.from_numpy(by_log_gap), None, None
