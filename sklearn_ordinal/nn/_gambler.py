"""The gambler's loss as a module, and probabilities and confidence from its logits."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from .._models.kelly import GAMBLER_CONFIDENCES, resolve_payoff
from .._utils.checks import check_number, check_option
from ._bets import gambler_loss, kelly_proba, mining_weights, reservation_log_odds
from ._tensors import at_least_float32, read_labels


class GamblersLoss(nn.Module):
    """The Deep Gamblers loss (Liu et al., 2019), on logits with one extra, last column.

    A softmax turns the logits into bets b on the classes and a reservation r. A row's loss is
    ``-log(payoff * b_y + r) - likelihood_weight * log(b_y / (1 - r))``.

    Parameters
    ----------
    payoff : float or "auto"
        What a right bet pays: above 1, and at most the number of classes. A lower
        payoff reserves more. "auto" is ``(1 + n_classes) / 2``.
    likelihood_weight : float, default=1.0
        The weight of the plain likelihood. 0 is the paper's loss, which needs a warm-up.
    hard_mining : float, default=0.0
        Weights a batch's rows by ``1 + hard_mining * (r - mean(r)) / sum(r)``, at least 0.
        In ``eval()`` mode it is off.
    weight : Tensor of shape (n_classes,), default=None
        A weight for each class, as in ``torch.nn.CrossEntropyLoss``.
    ignore_index : int, default=-100
        Rows with this target count for nothing.
    reduction : {"mean", "sum", "none"}, default="mean"
        "mean" divides by the sum of the rows' class weights.

    Examples
    --------
    >>> import torch
    >>> from sklearn_ordinal.nn import GamblersLoss
    >>> logits = torch.tensor([[0.6, 0.2, 0.2]]).log()
    >>> GamblersLoss(1.5, likelihood_weight=0)(logits, torch.tensor([0]))  # -log(0.9 + 0.2)
    tensor(-0.0953)
    """

    weight: Tensor | None

    def __init__(
        self,
        payoff: float | Literal["auto"],
        *,
        likelihood_weight: float = 1.0,
        hard_mining: float = 0.0,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        check_number("payoff", payoff, 1, closed="neither", word="auto")
        check_number("likelihood_weight", likelihood_weight, 0)
        check_number("hard_mining", hard_mining, 0)
        check_option("reduction", reduction, ("mean", "sum", "none"))
        super().__init__()
        self.payoff, self.likelihood_weight = payoff, likelihood_weight
        self.hard_mining, self.ignore_index, self.reduction = hard_mining, ignore_index, reduction
        self.register_buffer("weight", None if weight is None else torch.as_tensor(weight))

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        """Return the loss.

        Parameters
        ----------
        logits : Tensor of shape (..., n_classes + 1)
            The reservation's is last. A gambling `OrdinalHead` gives them too.
        target : Tensor of int of shape (...)
            Classes, from 0 to ``n_classes - 1``.

        Returns
        -------
        Tensor
            A scalar, or with ``reduction="none"`` of the target's shape.
        """
        y = read_labels("target", target, logits).flatten()
        log_shares, log_odds, payoff = _bets(logits.reshape(-1, logits.shape[-1]), self.payoff)
        by_class = gambler_loss(log_shares, log_odds[:, None], payoff, self.likelihood_weight)
        if self.hard_mining and self.training:
            counted = log_odds.masked_fill(y == self.ignore_index, -math.inf)
            by_class = by_class * mining_weights(counted, self.hard_mining).nan_to_num()[:, None]
        weight = None if self.weight is None else self.weight.to(by_class)
        try:
            loss = nll_loss(
                -by_class, y, weight, ignore_index=self.ignore_index, reduction=self.reduction
            )
        except IndexError as error:
            raise ValueError(
                f"{error} Logits of {logits.shape[-1]} columns stand for the classes 0 to "
                f"{logits.shape[-1] - 2} and the reservation. Give the net n_classes + 1 outputs, "
                "or use OrdinalHead(..., gambles=True)."
            ) from error
        return loss.view(target.shape) if self.reduction == "none" else loss


def _bets(logits: Tensor, payoff: float | str) -> tuple[Tensor, Tensor, float]:
    """Return log q, the log-odds of the reservation, and the payoff as a number."""
    if logits.shape[-1] < 3:
        raise ValueError(
            "The logits' last axis needs a column for each of at least two classes, and one for "
            f"the reservation; got shape {tuple(logits.shape)}."
        )
    logits, payoff = at_least_float32(logits), resolve_payoff(payoff, logits.shape[-1] - 1)
    return logits[..., :-1].log_softmax(-1), reservation_log_odds(logits), payoff


def gambler_proba(
    logits: Tensor, payoff: float | Literal["auto"], *, likelihood_weight: float = 1.0
) -> Tensor:
    """Return the class probabilities under which a net's bets are the best ones.

    Bets are not probabilities, even when renormalised. The label is this result's ``argmax``.

    Parameters
    ----------
    logits : Tensor of shape (..., n_classes + 1)
        The reservation's is last.
    payoff, likelihood_weight : float
        Those of the `GamblersLoss` that trained the net.

    Returns
    -------
    Tensor of shape (..., n_classes)

    Examples
    --------
    >>> import torch
    >>> from sklearn_ordinal.nn import gambler_proba
    >>> logits = torch.tensor([0.7, 1e-9, 0.3]).log()
    >>> gambler_proba(logits, 1.5, likelihood_weight=0)
    tensor([0.9000, 0.1000])
    """
    check_number("likelihood_weight", likelihood_weight, 0)
    return kelly_proba(*_bets(logits, payoff), likelihood_weight)


def gambler_confidence(
    logits: Tensor,
    payoff: float | Literal["auto"],
    *,
    kind: Literal["kelly", "reservation"] = "kelly",
) -> Tensor:
    """Return each row's confidence, from its bets b and its reservation r.

    Parameters
    ----------
    logits : Tensor of shape (..., n_classes + 1)
        The reservation's is last.
    payoff : float or "auto"
        That of the `GamblersLoss` that trained the net.
    kind : {"kelly", "reservation"}, default="kelly"
        ``max(b) + r / payoff``, or the paper's ``1 - r``, which ranks errors worse.

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from sklearn_ordinal.nn import gambler_confidence
    >>> gambler_confidence(torch.tensor([[0.7, 1e-9, 0.3]]).log(), 1.5)
    tensor([0.9000])
    """
    if kind not in GAMBLER_CONFIDENCES:  # torch.compile cannot trace check_option
        raise ValueError(f"kind must be 'kelly' or 'reservation'; got {kind!r}.")
    log_shares, log_odds, paid = _bets(logits, payoff)
    staked = torch.sigmoid(-log_odds)
    if kind == "reservation":
        return staked
    return staked * log_shares.amax(-1).exp() + torch.sigmoid(log_odds) / paid
