"""The marginal likelihood, by Laplace's approximation or adaptive quadrature.

A row's latent score is ``x'b + z'S u``, with standard normal effects u. Let f(u) be the
negative log-likelihood given u, plus ``|u|^2 / 2``, and H its Hessian at its minimum, the
mode. Laplace's approximation to the loss is ``f(mode) + log det(H) / 2``. With one grouping
the integral is a product over groups, and adaptive Gauss-Hermite quadrature puts each
group's nodes at ``mode + node / sqrt(H)``; one node gives Laplace's approximation.

The gradient is exact. Parameters act directly, through H, and through the mode, whose
movement one solve with H accounts for (the adjoint method).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from .._data.rows import Block, column_sums
from .._loss.cumulative import Interval, by_cutpoint, interval
from .._loss.cutpoints import Structure
from .._loss.links import Link, Terms
from .._utils.types import Array
from .precision import Groups, Precision

# Newton's decrement at which the mode is found. The adjoint absorbs most of what is left.
MODE_TOL = 1e-8
MAX_MODE_ITER = 100


class Mode(NamedTuple):
    """The minimum of f: the effects, f, its gradient, the rows' part in it, and H."""

    effects: Array
    loss: float
    gradient: Array
    ends: Interval
    terms: Terms
    precision: Precision


class Integral(NamedTuple):
    """The loss less ``log det(H) / 2``, and its derivatives.

    Attributes
    ----------
    by_upper, by_lower : (n_rows,), by the ends of the intervals, with the nodes held still.
    by_sd : (n_groupings,), likewise.
    by_mode : (n_effects,).
    det_factor : (n_rows,) or 1; what the nodes' spread makes of a change in ``log det(H)``.
    """

    loss: float
    by_upper: Array
    by_lower: Array
    by_sd: Array
    by_mode: Array
    det_factor: Array | float


class MarginalLikelihood:
    """The negative log-likelihood, summed over rows, with the effects integrated out.

    The parameters are the structure's, then b, then the standard deviations. The loss is
    even in each of those, so they need no bound, and 0 is an optimum like any other.
    """

    def __init__(
        self, block: Block, groups: Groups, link: Link, structure: Structure, n_nodes: int = 1
    ) -> None:
        self.block, self.groups, self.link, self.structure = block, groups, link, structure
        self.n_nodes, self.n_fixed = n_nodes, structure.size + block.X.shape[1]
        # The search for the mode starts from that of the best parameters so far.
        self._start, self._least_loss = np.zeros(groups.n_effects), np.inf

    def gradient(self, x: Array) -> tuple[float, Array]:
        """Return the loss and its gradient. Where x is not allowed, the loss is infinite."""
        if (mode := self.mode(x)) is None:
            return np.inf, x
        sd, groups, weigh = x[self.n_fixed :], self.groups, self.block.weigh
        integral = self._laplace(sd, mode) if self.n_nodes == 1 else self._quadrature(sd, mode)

        # Through H: log det(H) rises with a row's Hessian weight by its score's variance.
        terms = mode.terms
        covariances = weigh(mode.precision.inverse().covariances * integral.det_factor)
        half_variances = sd @ covariances / 2
        by_upper, by_lower = (half_variances * by_end for by_end in self._weight_slopes(mode))
        by_sd = covariances @ (terms.curvature_upper + terms.curvature_lower)

        # Through the mode, which moves so that the gradient of f stays zero.
        adjoint = mode.precision.solve(integral.by_mode - groups.gather(sd, by_upper + by_lower))
        shift = weigh(groups.spread(sd, adjoint))
        by_upper += shift * terms.curvature_upper
        by_lower += shift * terms.curvature_lower
        by_sd -= adjoint[groups.index] @ weigh(terms.upper - terms.lower)
        by_sd -= mode.effects[groups.index] @ (by_upper + by_lower)

        by_fixed = self._chain(integral.by_upper + by_upper, integral.by_lower + by_lower)
        loss = integral.loss + mode.precision.log_det / 2
        if loss < self._least_loss and self.link.log_concave:  # else it would choose among modes
            self._start, self._least_loss = mode.effects, loss
        return loss - adjoint @ mode.gradient, np.append(by_fixed, integral.by_sd + by_sd)

    def mode(self, x: Array) -> Mode | None:
        """Minimise f by Newton's method. Returns None if that fails."""
        size, y, weigh = self.structure.size, self.block.y, self.block.weigh
        cutpoints, sd = self.structure.cutpoints(x[:size]), x[self.n_fixed :]
        if not (np.diff(cutpoints) > 0).all():
            return None
        fixed = interval(cutpoints, y, self.block.X @ x[size : self.n_fixed])

        effects, step = np.zeros_like(self._start), self._start
        ceiling, decrement = np.inf, np.inf
        for _ in range(MAX_MODE_ITER):
            ends = _shifted(fixed, self.groups.spread(sd, effects + step))
            terms = self.link.terms(*ends)
            loss = (effects + step) @ (effects + step) / 2 - weigh(terms.log_p).sum()
            if not loss < ceiling:
                step = step / 2
                continue
            effects, ceiling = effects + step, loss + 1e-13 * (1 + loss)
            gradient = effects + self.groups.gather(sd, weigh(terms.upper - terms.lower))
            weights, exact = weigh(terms.curvature_upper + terms.curvature_lower), True
            try:
                precision = self.groups.factorise(sd, weights)
            except linalg.LinAlgError:  # heavy tails give outlying rows negative weights
                if self.link.log_concave:
                    return None
                precision, exact = self.groups.factorise(sd, np.maximum(weights, 0)), False
            step = -precision.solve(gradient)
            previous, decrement = decrement, float(np.sqrt(abs(gradient @ step)))
            # After so short a step, only rounding can have kept the decrement up.
            if exact and (decrement < MODE_TOL or previous < 100 * MODE_TOL):
                return Mode(effects, loss, gradient, ends, terms, precision)
        return None

    def information(self, x: Array, mode: Mode) -> Array:
        """Return a positive semi-definite approximation to the Hessian.

        For the fixed parameters it is that of f at its mode; for the standard deviations,
        the diagonal of a linear mixed model's expected information.
        """
        sd, size, y = x[self.n_fixed :], self.structure.size, self.block.y
        terms = mode.terms
        parts = terms.curvature_upper, terms.curvature_lower, terms.cross
        upper, lower, cross = (self.block.weigh(np.maximum(part, 0)) for part in parts)
        precision = self.groups.factorise(sd, upper + lower)
        matrix = np.zeros((len(x), len(x)))
        for j, direction in enumerate(np.eye(self.n_fixed)):
            edges = np.concatenate([[0], self.structure.spread(direction[:size]), [0]])
            latent = self.block.X @ direction[size:]
            high, low = edges[1:][y] - latent, edges[y] - latent
            follow = precision.solve(self.groups.gather(sd, upper * high + lower * low))
            shift, widening = self.groups.spread(sd, follow), cross * (high - low)
            matrix[j, : self.n_fixed] = self._chain(
                upper * (high - shift) + widening, lower * (low - shift) - widening
            )
        learnt = self.groups.split(1 - precision.inverse().variances)
        by_sd = [1 + 2 * (shares @ shares) / s**2 for shares, s in zip(learnt, sd, strict=True)]
        matrix[self.n_fixed :, self.n_fixed :] = np.diag(by_sd)
        return matrix

    def _chain(self, by_upper: Array, by_lower: Array) -> Array:
        """Carry derivatives by the rows' ends over to the fixed parameters."""
        summed = by_cutpoint(self.block.y, by_upper, by_lower, self.structure.n_cutpoints + 1)
        by_coef = -column_sums(self.block.X, by_upper + by_lower)
        return np.concatenate([self.structure.gather(summed), by_coef])

    def _weight_slopes(self, mode: Mode) -> tuple[Array, Array]:
        """Return the derivatives of each row's Hessian weight by its upper and lower end."""
        terms, link = mode.terms, self.link
        upper, lower, _ = mode.ends
        slope, weight = terms.upper - terms.lower, terms.curvature_upper + terms.curvature_lower
        return (
            terms.curvature_upper * (link.slope(upper) - slope)
            - terms.upper * (weight + link.second_slope(upper)),
            terms.curvature_lower * (link.slope(lower) - slope)
            + terms.lower * (weight + link.second_slope(lower)),
        )

    def _laplace(self, sd: Array, mode: Mode) -> Integral:
        upper, lower = self.block.weigh(mode.terms.upper), self.block.weigh(mode.terms.lower)
        by_sd = mode.effects[self.groups.index] @ (upper - lower)
        return Integral(mode.loss, -upper, lower, by_sd, mode.gradient, 1.0)

    def _quadrature(self, sd: Array, mode: Mode) -> Integral:
        (codes,), weigh = self.groups.codes, self.block.weigh
        nodes, node_weights = special.roots_hermitenorm(self.n_nodes)
        spacing = np.sqrt(mode.precision.inverse().variances)
        offsets = np.outer(nodes, spacing)  # (n_nodes, n_groups), as are the next three
        points = mode.effects + offsets
        log_terms = (np.log(node_weights / node_weights.sum()) + nodes**2 / 2)[
            :, None
        ] - points**2 / 2
        upper, lower = np.empty((2, len(nodes), len(codes)))
        for k, offset in enumerate(offsets):
            log_p, upper[k], lower[k] = self.link.gradient(*_shifted(mode.ends, sd * offset[codes]))
            log_terms[k] += np.bincount(codes, weigh(log_p))
        log_sums = np.logaddexp.reduce(log_terms, axis=0)
        shares = np.exp(log_terms - log_sums)
        by_row = weigh(shares[:, codes])
        # A node without any share may have infinite derivatives.
        upper, lower = (np.where(by_row > 0, by_row * part, 0) for part in (upper, lower))
        by_latent = np.array([np.bincount(codes, row) for row in upper - lower])
        by_point = shares * points + sd * by_latent
        return Integral(
            -log_sums.sum(),
            -upper.sum(axis=0),
            lower.sum(axis=0),
            np.array([(by_latent * points).sum()]),
            by_point.sum(axis=0),
            (1 - (by_point * offsets).sum(axis=0))[codes],
        )


def _shifted(ends: Interval, latent: Array) -> Interval:
    return Interval(ends.upper - latent, ends.lower - latent, ends.width)
