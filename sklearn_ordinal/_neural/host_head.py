"""The cumulative head's log-probability and its gradient in numpy, for the CPU.

As torch operations the head is some thirty tiny steps each way, which take longer than
a small net does. Other devices use those, and the tests hold the two to each other.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._loss import cumulative
from .._loss.cumulative import MAX_LOG_SCALE
from .._loss.links import LINKS
from ..nn._cumulative import LOG_GAP_RANGE

# Gumbel tails are exponentially steep, and Adam squares gradients in float32.
MAX_SLOPE = 1e12


class HostLogShare(torch.autograd.Function):
    """``CumulativeHead.log_share``, given the head's ``log_gaps``."""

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
