"""The gambler's loss on a linear model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._data.rows import Block, Rows, column_sums, dense
from .._optimize.hessian import Hessian
from .._utils.blocks import row_blocks
from .._utils.types import Array
from .columns import Moments
from .proportional import count_moved


def gambler_terms(
    scores: Array, y: Array, payoff: float | None, likelihood_weight: float
) -> tuple[Array, Array, Array, Array]:
    """Evaluate ``-log(o b_y + r) - likelihood_weight * log(q_y)`` for each row.

    ``scores`` has one row for each class and, given a payoff, one for the reservation;
    without one the loss is ``-log(q_y)``. Returns the loss, the renormalised bets q,
    the reservation r, and the reservation's share of the return, r / (o b_y + r).
    """
    classes = scores if payoff is None else scores[:-1]
    top = classes.max(axis=0)
    shares = np.exp(classes - top)
    total = shares.sum(axis=0)
    shares /= total
    log_total = top + np.log(total)
    log_share = classes[y, np.arange(len(y))] - log_total
    if payoff is None:
        return -log_share, shares, np.zeros(len(y)), np.zeros(len(y))
    log_odds = scores[-1] - log_total
    log_wealth = np.logaddexp(0, log_odds)
    log_return = np.logaddexp(np.log(payoff) + log_share, log_odds)
    loss = log_wealth - log_return - likelihood_weight * log_share
    return loss, shares, np.exp(log_odds - log_wealth), np.exp(log_odds - log_return)


@dataclass(frozen=True)
class GamblerLoss:
    """The mean of `gambler_terms`, as an `Objective`.

    The parameters are, for each output, an intercept and standardised coefficients.
    """

    rows: Rows
    columns: Moments
    n_outputs: int
    payoff: float | None = None
    likelihood_weight: float = 0.0

    @property
    def _units(self) -> Array:
        sd = self.columns.sd
        return np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)

    def linear(self, x: Array) -> tuple[Array, Array]:
        """Return coefficients and intercepts for the centred columns."""
        table = x.reshape(self.n_outputs, -1)
        coef = table[:, 1:] * self._units
        return coef, table[:, 0] - coef @ self.columns.mean

    def standardised(self, coef: Array, intercept: Array) -> Array:
        """Invert `linear`."""
        at_mean = intercept + coef @ self.columns.mean
        return np.column_stack([at_mean, coef * self.columns.sd]).ravel()

    def _sums(self, x: Array, *standard: Array) -> list[Any]:
        settings = self.payoff, self.likelihood_weight
        sums = self.rows.mean(partial(_block_sums, *self.linear(x), *settings, standard))
        loss, by_intercept, by_coef, *rest = sums
        by_coef = (by_coef - np.outer(by_intercept, self.columns.mean)) * self._units
        return [loss, np.column_stack([by_intercept, by_coef]).ravel(), *rest]

    def gradient(self, x: Array) -> tuple[float, Array]:
        loss, gradient = self._sums(x)
        return loss, gradient

    def curvature(self, x: Array) -> tuple[float, Array, Hessian]:
        loss, gradient, hessian = self._sums(x, self.columns.mean, self._units)
        return loss, gradient, Hessian.full(hessian)

    def moves(self, x: Array, step: Array, by: float) -> bool:
        coef, intercept = self.linear(step)
        if np.abs(intercept).max() > by:
            return True
        return bool(self.rows.mean(partial(count_moved, coef.T, by))[0])


def _block_sums(
    coef: Array,
    intercept: Array,
    payoff: float | None,
    likelihood_weight: float,
    standard: tuple[Array, ...],
    block: Block,
) -> list[Any]:
    # Outputs run along the first axis, where numpy reduces a short axis quickly.
    scores = np.ascontiguousarray(coef @ block.X.T) + intercept[:, None]
    loss, shares, reserved, insured = gambler_terms(scores, block.y, payoff, likelihood_weight)
    extra = 0.0 if payoff is None else likelihood_weight
    slopes = np.empty_like(scores)
    slopes[: len(shares)] = shares * (1 + extra - reserved)
    slopes[block.y, np.arange(len(loss))] -= 1 + extra - insured
    if payoff is not None:
        slopes[-1] = reserved - insured
    slopes = block.weigh(slopes)
    sums = [block.weigh(loss).sum(), slopes.sum(axis=1), column_sums(block.X, slopes)]
    if standard:
        mean, units = standard
        weights = block.weigh(np.ones(len(loss)))
        hessian = 0
        for rows in row_blocks(len(loss), len(coef) * (len(mean) + 1)):
            Z = np.column_stack([np.ones(len(loss))[rows], (dense(block.X[rows]) - mean) * units])
            parts = (
                shares[:, rows],
                reserved[rows],
                insured[rows],
                block.y[rows],
                weights[rows],
            )
            hessian += _hessian(Z, *parts, extra, len(coef))
        sums.append(hessian)
    return sums


def _hessian(
    Z: Array,
    shares: Array,
    reserved: Array,
    insured: Array,
    y: Array,
    weights: Array,
    likelihood_weight: float,
    n_outputs: int,
) -> Any:
    """Sum, over rows, the Kronecker products of the scores' Hessian with z z'."""
    n_classes, width = len(shares), Z.shape[1]
    q = np.zeros((n_outputs, len(y)))
    q[:n_classes] = shares
    # The softmax among the classes, then two logistic terms in the reservation.
    staked = q * (1 + likelihood_weight - reserved)
    outer = [(q, -(1 + likelihood_weight - reserved))]
    if n_outputs > n_classes:
        shared, truth = q.copy(), np.zeros_like(q)
        truth[y, np.arange(len(y))] = 1
        shared[-1] = truth[-1] = -1
        outer += [(shared, reserved * (1 - reserved)), (truth, insured * (insured - 1))]
    columns = np.ascontiguousarray(Z.T)
    hessian = np.empty((n_outputs, width, n_outputs, width))
    for j in range(n_outputs):
        bend = np.sum([v[: j + 1] * (v[j] * factor) for v, factor in outer], axis=0)
        bend[j] += staked[j]
        scaled = ((bend * weights)[:, None] * columns).reshape(-1, len(y))
        hessian[: j + 1, :, j] = (scaled @ Z).reshape(j + 1, width, width)
        hessian[j, :, :j] = hessian[:j, :, j].swapaxes(0, 1)
    return hessian.reshape(n_outputs * width, -1)
