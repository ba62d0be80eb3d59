"""Heads: from a net's raw outputs to the log-probability of the true label."""

import numpy as np
import torch
from torch import Tensor, nn

from .._loss.cutpoints import prior_shares
from .._loss.links import LINKS
from .._utils.types import Array
from ..nn._bets import reservation_log_odds
from ..nn._cumulative import CumulativeLink
from .host_head import HostLogShare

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
        """Return log q for every class, and `log_odds`. Above 1, a temperature flattens q."""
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
        return reservation_log_odds(outputs)

    def tempered(self, outputs: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        outputs = outputs / temperature
        return outputs[..., :-1].log_softmax(-1), self.log_odds(outputs)

    def outputs_for(self, totals: Array, temperature: float) -> Array:
        return temperature * np.log(totals / totals.mean())


class CumulativeHead(CumulativeLink, Head):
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
        """Take these cutpoints' gaps, and return how far above the head's they lie."""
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

    def regulariser(self, outputs: Tensor) -> Tensor | None:
        return SCALE_PENALTY * outputs[..., 1].square() if self.learn_scale else None
