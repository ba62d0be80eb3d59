"""Heads: from a net's raw outputs to the log-probability of the true label."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .._loss.cumulative import MAX_LOG_SCALE
from .._loss.cutpoints import prior_shares
from .._loss.links import LINKS
from .._utils.types import Array
from .host_head import HostLogShare
from .links import LOG_INTERVAL, far_end

# Pulls the log-scale toward 0. Without it, nets overfit by shrinking the noise.
SCALE_PENALTY = 0.05


class Head(nn.Module):
    """Reads outputs shaped (..., n_outputs)."""

    n_outputs: int
    n_classes: int

    def log_share(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return log q_y."""
        raise NotImplementedError

    def log_odds(self, outputs: Tensor) -> Tensor:
        """Return the log-odds of the reservation."""
        raise NotImplementedError

    def tempered(self, outputs: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        """Return log q for every class, and `log_odds`. Above 1, a temperature flattens q.

        The temperature broadcasts against the outputs.
        """
        raise NotImplementedError

    def outputs_for(self, totals: Array, temperature: float) -> Array:
        """Return the leading outputs that give about these shares of the classes."""
        raise NotImplementedError

    def regulariser(self, outputs: Tensor) -> Tensor | None:
        """Return each row's penalty on the outputs, if there is one."""
        return None


class SoftmaxHead(Head):
    """One score for each class, and one for the reservation."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes, self.n_outputs = n_classes, n_classes + 1

    def log_share(self, outputs: Tensor, y: Tensor) -> Tensor:
        scores = outputs[..., :-1]
        return scores.gather(-1, y[..., None])[..., 0] - scores.logsumexp(-1)

    def log_odds(self, outputs: Tensor) -> Tensor:
        return outputs[..., -1] - outputs[..., :-1].logsumexp(-1)

    def tempered(self, outputs: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        outputs = outputs / temperature
        return outputs[..., :-1].log_softmax(-1), self.log_odds(outputs)

    def outputs_for(self, totals: Array, temperature: float) -> Array:
        return temperature * np.log(totals / totals.mean())


class CumulativeHead(Head):
    """The latent score, then optionally the log-scale, then optionally the reservation.

    All members share the cutpoints, so that their latent scores can be averaged. Gaps
    are exponentials of the parameters, and so cannot change sign.
    """

    ties: Tensor
    offset: Tensor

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
        super().__init__()
        self.link, self.learn_scale, self.origin, self.unit = link, learn_scale, origin, unit
        self.n_classes, self.n_outputs = len(offset) + 1, 1 + learn_scale + gambles
        self.can_temper = learn_scale or not (offset.any() or origin)
        self.log_gaps = nn.Parameter(
            torch.zeros(int(ties.max(initial=-1)) + 1, dtype=torch.float64)
        )
        self.register_buffer("ties", torch.tensor(ties), persistent=False)
        self.register_buffer("offset", torch.tensor((offset - origin) / unit), persistent=False)

    def start_near(self, cutpoints: Array) -> float:
        """Take these cutpoints' gaps, and return how far above the head's they lie."""
        gaps, ties = np.diff(cutpoints), self.ties.numpy()
        with torch.no_grad():
            self.log_gaps[ties] = torch.tensor(np.log(gaps[: len(ties)]))
            return float((cutpoints.mean() - self.origin) / self.unit - self.cutpoints().mean())

    def cutpoints(self) -> Tensor:
        """Return the cutpoints in the net's units. Their mean is fixed: its bias shifts."""
        if not len(self.ties):
            return self.offset
        steps = pad(self.log_gaps.exp()[self.ties].cumsum(0), (1, 0))
        return self.offset + (steps - steps.mean())

    def log_share(self, outputs: Tensor, y: Tensor) -> Tensor:
        if outputs.requires_grad and outputs.is_cpu and outputs.dtype.itemsize >= 4:
            return HostLogShare.apply(outputs, self.log_gaps, y, self)
        return self.torch_log_share(outputs, y)

    def torch_log_share(self, outputs: Tensor, y: Tensor, temperature: Any = 1.0) -> Tensor:
        """Return `log_share` by torch's operations, on any device."""
        far = far_end(outputs.dtype)
        edges = torch.cat(
            [
                outputs.new_full((1,), -far),
                self.cutpoints(),
                outputs.new_full((1,), far),
            ]
        )
        upper, lower = edges[y + 1], edges[y]
        latent, *others = outputs.unbind(-1)
        ends = [upper - latent, lower - latent, upper - lower]
        sharpness: Any = self.unit
        if self.learn_scale:
            sharpness = others[0].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).neg().exp()
        sharpness = sharpness / temperature
        return LOG_INTERVAL[self.link](*(end * sharpness for end in ends))

    def log_odds(self, outputs: Tensor) -> Tensor:
        return outputs[..., -1]

    def tempered(self, outputs: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        every = torch.arange(self.n_classes, device=outputs.device)
        if not self.can_temper:
            # Fixed cutpoints and a scale of 1 leave nothing to temper.
            temperature = torch.ones_like(temperature)
        log_shares = self.torch_log_share(outputs[..., None, :], every, temperature)
        return log_shares, self.log_odds(outputs)

    def outputs_for(self, totals: Array, temperature: float) -> Array:
        quantiles = LINKS[self.link].quantile(prior_shares(totals))
        latent = float(self.cutpoints().mean()) - quantiles.mean()
        return np.array([latent, -np.log(temperature)][: 1 + self.learn_scale])

    def ranked_probability_score(self, outputs: Tensor, y: Tensor, temperatures: Tensor) -> Tensor:
        """Return each row's score at each temperature, without a gradient."""
        sharpness = outputs.new_tensor(self.unit)
        if self.learn_scale:
            sharpness = outputs[:, 1:2].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).neg().exp()
        divisors = temperatures if self.can_temper else torch.ones_like(temperatures)
        ends = (self.cutpoints() - outputs[:, :1]) * sharpness / divisors[:, None, None]
        with np.errstate(over="ignore"):
            cdf = torch.from_numpy(LINKS[self.link].cdf(ends.cpu().float().numpy())).to(outputs)
        truth = y[:, None] <= torch.arange(self.n_classes - 1, device=y.device)
        return (cdf - truth.to(cdf.dtype)).square().mean(-1)

    def regulariser(self, outputs: Tensor) -> Tensor | None:
        return SCALE_PENALTY * outputs[..., 1].square() if self.learn_scale else None
