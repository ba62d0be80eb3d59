"""The ordinal head, and labels and confidence from its outputs."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import pad

from .._loss.cutpoints import Structure, prior_shares
from .._loss.links import LINKS
from .._utils.checks import check_number, check_option
from .._utils.types import Array
from ._cumulative import CumulativeLink, far_end
from ._tensors import at_least_float32, read_labels


class OrdinalHead(CumulativeLink):
    """Map features to the log-probabilities of ordered classes, for ``nll_loss``.

    The layer ``linear`` gives a latent score f, and ``P(y <= k) = F(t_k - f)``. The
    cutpoints t cannot cross, and rows far from their class keep a finite loss and gradient.

    Parameters
    ----------
    in_features : int
        The size of the features' last axis.
    n_classes : int
        The number of classes. Targets are ranks, from 0 to ``n_classes - 1``.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
        The noise's distribution F.
    cutpoints : {"flexible", "equidistant", "symmetric"} or array-like, default="flexible"
        Which gaps between cutpoints are equal, or ``n_classes - 1`` fixed cutpoints.
    learn_scale : bool, default=False
        Let the features set the noise's scale s too: ``P(y <= k) = F((t_k - f) / s)``.
    class_frequencies : array-like of shape (n_classes,), default=None
        Counts or shares of the classes, which the untrained head predicts where the features
        are 0. Equal by default.
    gambles : bool, default=False
        Add a last output, the log-odds of the reservation, for `GamblersLoss`.
    device, dtype : optional
        Those of the parameters, as in ``torch.nn.Linear``.

    Examples
    --------
    >>> import torch
    >>> from sklearn_ordinal.nn import OrdinalHead
    >>> head = OrdinalHead(8, 3, class_frequencies=[20, 70, 10])
    >>> log_proba = head(torch.zeros(1, 8))
    >>> log_proba.detach().exp()
    tensor([[0.2000, 0.7000, 0.1000]])
    >>> torch.nn.functional.nll_loss(log_proba, torch.tensor([2])).backward()
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        *,
        link: str = "logit",
        cutpoints: str | ArrayLike | Tensor = "flexible",
        learn_scale: bool = False,
        class_frequencies: ArrayLike | Tensor | None = None,
        gambles: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_number("n_classes", n_classes, 2, integer=True)
        check_option("link", link, LINKS)
        check_option("learn_scale", learn_scale, (False, True))
        check_option("gambles", gambles, (False, True))
        structure = Structure(_on_host(cutpoints), n_classes)
        super().__init__(link, structure.ties, structure.offset, learn_scale=bool(learn_scale))
        self.gambles = bool(gambles)
        n_outputs = 1 + self.learn_scale + self.gambles
        self.linear = nn.Linear(in_features, n_outputs, device=device, dtype=dtype)
        quantiles = LINKS[link].quantile(_cumulative_shares(class_frequencies, n_classes))
        start = structure.cutpoints(structure.nearest(quantiles))
        self._start = structure.ties, structure.offset, start
        self._start_bias = float(structure.offset.mean() - quantiles.mean())
        # A checkpoint must restore these to a model that was built without memory.
        self.register_buffer("ties", self.ties)
        self.register_buffer("offset", self.offset)
        self.to(self.linear.weight)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new weights, and return to the cutpoints of ``class_frequencies``."""
        ties, offset, start = self._start
        self.ties.copy_(torch.from_numpy(ties))
        self.offset.copy_(torch.from_numpy(offset))
        self._take_gaps(start, ties)
        self.linear.reset_parameters()
        self.linear.weight[1:], self.linear.bias[1:] = 0, 0
        self.linear.bias[0] = self._start_bias
        if self.gambles:
            # The reservation starts as large as an average bet.
            self.linear.bias[-1] = -math.log(self.n_classes)

    def forward(self, features: Tensor) -> Tensor:
        """Return the log-probability of each class.

        Parameters
        ----------
        features : Tensor of shape (..., in_features)
            The body's output.

        Returns
        -------
        Tensor of shape (..., n_classes)
            With ``gambles``, one more column follows.
        """
        outputs = at_least_float32(self.linear(features))
        # Stay well inside the stand-ins for infinity, and keep the gradient.
        limit, values = far_end(outputs.dtype) / 1e6, outputs.detach()
        outputs = values.clamp(-limit, limit) + (outputs - values)
        every = torch.arange(self.n_classes, device=outputs.device)
        log_proba = self._log_proba(outputs[..., None, :], every)
        return torch.cat([log_proba, outputs[..., -1:]], -1) if self.gambles else log_proba

    def extra_repr(self) -> str:
        names = "n_classes", "link", "learn_scale", "gambles"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def _on_host(values: ArrayLike | Tensor) -> ArrayLike:
    return values.tolist() if isinstance(values, Tensor) else values


def _cumulative_shares(frequencies: ArrayLike | Tensor | None, n_classes: int) -> Array:
    totals = np.ones(n_classes) if frequencies is None else np.array(_on_host(frequencies), float)
    if not (totals.shape == (n_classes,) and totals.min() >= 0 and 0 < totals.sum() < np.inf):
        raise ValueError(
            f"class_frequencies must be {n_classes} counts or shares, none negative and not all "
            f"0, such as torch.bincount(y, minlength={n_classes}); got {frequencies!r}."
        )
    return prior_shares(totals)


def _cdf(log_proba: Tensor) -> Tensor:
    # The limit of 1 also makes a gambling head's last column count for nothing.
    return at_least_float32(log_proba).exp().cumsum(-1).clamp(max=1)


def ordinal_median(log_proba: Tensor) -> Tensor:
    """Return each row's median class, which has the least expected absolute error.

    Parameters
    ----------
    log_proba : Tensor of shape (..., n_classes)
        The output of an `OrdinalHead`, gambling or not.

    Returns
    -------
    Tensor of int of shape (...)

    Examples
    --------
    >>> import torch
    >>> from sklearn_ordinal.nn import ordinal_median
    >>> ordinal_median(torch.tensor([[0.4, 0.25, 0.35]]).log())
    tensor([1])
    """
    return (_cdf(log_proba)[..., :-1] < 0.5).sum(-1)


def ordinal_confidence(log_proba: Tensor, labels: Tensor, *, tolerance: int = 0) -> Tensor:
    """Return the probability that the true class is within ``tolerance`` ranks of the label.

    Parameters
    ----------
    log_proba : Tensor of shape (..., n_classes)
        The output of an `OrdinalHead`, gambling or not.
    labels : Tensor of int of shape (...)
        The predicted ranks.
    tolerance : int, default=0
        How many ranks off a label may be and still count as right.

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from sklearn_ordinal.nn import ordinal_confidence
    >>> log_proba = torch.tensor([[0.4, 0.25, 0.35]]).log()
    >>> ordinal_confidence(log_proba, torch.tensor([0]), tolerance=1)
    tensor([0.6500])
    """
    check_number("tolerance", tolerance, 0, integer=True)
    labels = read_labels("labels", labels, log_proba)[..., None]
    below = pad(_cdf(log_proba), (1, 0))
    low, high = (labels - tolerance).clamp(min=0), labels + tolerance + 1
    return (below.gather(-1, high.clamp(max=log_proba.shape[-1])) - below.gather(-1, low))[..., 0]
