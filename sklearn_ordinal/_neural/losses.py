"""The training loss, and the error that early stopping watches."""

from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from ..nn._bets import gambler_loss, kelly_proba, mining_weights
from .ensemble import Ensemble
from .heads import CumulativeHead, Head

# Pulls the log-scale toward 0. Without it, nets overfit by shrinking the noise; a larger one
# would hide real differences in noise between rows.
SCALE_PENALTY = 0.05


class Criterion(nn.Module):
    """The training loss: the likelihood alone without a payoff or while warming up."""

    def __init__(
        self,
        payoff: float | None,
        likelihood_weight: float,
        hard_mining: float,
        warmup_epochs: int,
        decoy_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.payoff, self.likelihood_weight = payoff, likelihood_weight
        self.hard_mining, self.decoy_weight = hard_mining, decoy_weight
        self.warmup_epochs = 0 if payoff is None else warmup_epochs

    def by_row(self, head: Head, outputs: Tensor, y: Tensor, *, warming: bool = False) -> Tensor:
        """Return each row's loss."""
        log_share = head.log_share(outputs, y)
        if self.payoff is None or warming:
            return -log_share
        return gambler_loss(log_share, head.log_odds(outputs), self.payoff, self.likelihood_weight)

    def forward(
        self,
        net: Ensemble,
        outputs: Tensor,
        y: Tensor,
        weights: Tensor | None,
        *,
        epoch: int,
        training: bool,
    ) -> Tensor:
        """Return the mean loss. Weights average 1 over the table, not over the batch."""
        head, warming = net.head, training and epoch <= self.warmup_epochs
        loss = self.by_row(head, outputs, y, warming=warming)
        if training and self.hard_mining and self.payoff is not None and not warming:
            log_odds = head.log_odds(outputs).view(net.n_members, -1)
            loss = loss * mining_weights(log_odds, self.hard_mining).flatten()
        if training and isinstance(head, CumulativeHead) and head.learn_scale:
            loss = loss + SCALE_PENALTY * outputs[..., 1].square()
        return (loss if weights is None else loss * weights).mean()

    def on_decoys(self, real: Tensor, decoys: Tensor, weights: Tensor | None) -> Tensor:
        """Return the logistic loss of these decoy scores, with both kinds weighted alike."""
        on_real = softplus(real) if weights is None else softplus(real) * weights
        return self.decoy_weight * (on_real.mean() + softplus(-decoys).mean())

    def held_out_error(self, head: Head, outputs: Tensor, y: Tensor, temperature: Tensor) -> Tensor:
        """Return what early stopping watches, for each row.

        Where it can, that is a squared error of the probabilities: a few confident misses
        spoil one member's log loss long before the ensemble stops improving.
        """
        if self.payoff is None:
            assert isinstance(head, CumulativeHead)
            return head.ranked_probability_score(outputs, y, temperature)
        log_shares, log_odds = head.tempered(outputs, temperature)
        if isinstance(head, CumulativeHead) or not self.likelihood_weight:
            log_share = log_shares.gather(-1, y[:, None])[:, 0]
            return gambler_loss(log_share, log_odds, self.payoff, self.likelihood_weight)
        proba = kelly_proba(log_shares, log_odds, self.payoff, self.likelihood_weight)
        return (proba - one_hot(y, head.n_classes)).square().sum(-1)
