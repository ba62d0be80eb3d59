"""Cutpoints that cannot cross, and the cumulative-link likelihood on raw outputs."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .._loss.cumulative import MAX_LOG_SCALE
from .._utils.types import Array
from ._links import LOG_INTERVAL, far_end
from ._tensors import at_least_float32

# A level without rows narrows for as long as training lasts, and must not reach a width of 0.
LOG_GAP_RANGE = (-25.0, 20.0)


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
