"""The marginal likelihood, by Laplace's approximation or adaptive quadrature.

A row's latent score is ``x'b + a'u``, with standard normal effects u and the row's *loadings*
``a = L'z`` (see `design`). Let f(u) be the negative log-likelihood given u, plus ``|u|^2 / 2``,
and H its Hessian at its minimum, the mode. Laplace's approximation to the loss is
``f(mode) + log det(H) / 2``. With one grouping the integral is a product over groups, and
adaptive Gauss-Hermite quadrature puts each group's nodes at ``mode + R node``, where R is the
Cholesky factor of its block of the inverse of H. One node gives Laplace's approximation.

The gradient is exact. Parameters act directly, through H, and through the mode, whose
movement one solve with H accounts for (the adjoint method).
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from .._data.rows import Block, column_sums
from .._loss.cumulative import Interval, by_cutpoint, interval
from .._loss.links import Terms
from .._models.effects import Specification
from .._utils.blocks import dense
from .._utils.types import Array
from .design import RandomDesign
from .precision import Precision, product, sum_by
from .sampling import Clusters, split_weights

# The mode is found once Newton's decrement, the step's length in conditional standard deviations,
# is below this. The adjoint corrects the loss to first order for what remains.
MODE_TOL = 1e-8
# Newton's method converges quadratically, so this only ends a search that fails. Halvings count.
MAX_MODE_ITER = 100


class Mode(NamedTuple):
    """The conditional mode of the effects, and what was computed there.

    Attributes
    ----------
    effects, gradient : (n_effects,), u and the gradient of f, which is nearly 0.
    ends, terms : each row's interval of the noise, and its log-probability with the derivatives.
    precision : the factorised H.
    loadings : (n_terms, n_rows).
    """

    effects: Array
    gradient: Array
    ends: Interval
    terms: Terms
    precision: Precision
    loadings: Array


class Integral(NamedTuple):
    """The loss less ``log det(H) / 2``, and its derivatives.

    Attributes
    ----------
    by_upper, by_lower : (n_rows,), by the ends of the intervals, with the nodes held still.
    by_loading : (n_terms, n_rows), likewise.
    by_mode : (n_effects,).
    by_local : (n_terms, n_terms, n_rows); twice that of the whole loss by each row's part of H.
    """

    loss: float
    by_upper: Array
    by_lower: Array
    by_loading: Array
    by_mode: Array
    by_local: Array


class MarginalLikelihood:
    """The negative log-likelihood, summed over rows, with the effects integrated out.

    The parameters are the structure's, then b, then the random design's. ``weights`` is the
    weights' type. Sampling weights make ``clusters``, each of which counts by its own weight.
    """

    def __init__(
        self, block: Block, random: RandomDesign, spec: Specification, n_nodes: int, weights: str
    ) -> None:
        self.block, self.random, self.groups = block, random, random.groups
        self.link, self.structure, self.n_fixed = spec.link, spec.structure, spec.size
        self.n_nodes, self.clusters = n_nodes, None
        self._by_row, self._by_effect = np.ones(len(block.y)), np.ones(self.groups.n_effects)
        if weights == "sampling" and block.weights is not None:
            clusters, within = split_weights(self.groups, block.weights)
            self.clusters, self.block = clusters, block._replace(weights=within)
            self._by_row, self._by_effect = (clusters.weights[at] for at in clusters[:2])
        # The search for the mode starts from that of the best parameters so far.
        self._start, self._least_loss = np.zeros(self.groups.n_effects), np.inf

    def gradient(self, x: Array) -> tuple[float, Array]:
        """Return the loss and its gradient. Where x is not allowed, the loss is infinite."""
        if (mode := self.mode(x)) is None:
            return np.inf, x
        loss, by_upper, by_lower, by_loading = self._row_slopes(mode)
        if loss < self._least_loss and self.link.log_concave:  # else it would choose among modes
            self._start, self._least_loss = mode.effects, loss
        by_factor = self.random.columns @ by_loading.T
        return loss, np.append(self._chain(by_upper, by_lower), by_factor[self.random.entries])

    def scores(self, mode: Mode, clusters: Clusters) -> Array:
        """Return each cluster's part of the gradient."""
        _, by_upper, by_lower, by_loading = self._row_slopes(mode)
        (X, y, _), (i, j) = self.block, self.random.entries
        members = sparse.csr_array((np.ones(len(y)), (clusters.of_row, np.arange(len(y)))))
        edges = np.pad(self.structure.spread(np.eye(self.structure.size)), [(1, 1), (0, 0)])
        by_cutpoints = members @ (by_upper[:, None] * edges[y + 1] + by_lower[:, None] * edges[y])
        by_coef = -dense(members * (by_upper + by_lower) @ X)
        return np.c_[by_cutpoints, by_coef, members @ (self.random.columns[i] * by_loading[j]).T]

    def _row_slopes(self, mode: Mode) -> tuple[float, Array, Array, Array]:
        """Return the loss, and its derivatives by each row's two ends and its loadings."""
        groups, weigh, terms, loadings = self.groups, self.block.weigh, mode.terms, mode.loadings
        integral = self._laplace(mode) if self.n_nodes == 1 else self._quadrature(mode)

        # Through H: log det(H) rises with a row's Hessian weight by its score's variance.
        covariances = weigh(product(integral.by_local, loadings))
        half_variances = _dot(loadings, covariances) / 2
        by_upper, by_lower = (half_variances * by_end for by_end in self._weight_slopes(mode))
        by_loading = covariances * (terms.curvature_upper + terms.curvature_lower)

        # Through the mode, which moves so that the gradient of f stays zero.
        by_mode = integral.by_mode - groups.gather(loadings * (by_upper + by_lower))
        adjoint = mode.precision.solve(by_mode)
        shift = weigh(self._spread(loadings, adjoint))
        by_upper += shift * terms.curvature_upper
        by_lower += shift * terms.curvature_lower
        by_loading -= adjoint[groups.index] * weigh(terms.upper - terms.lower)
        by_loading -= mode.effects[groups.index] * (by_upper + by_lower)

        by_effect = mode.precision.log_pivots / 2 - adjoint * mode.gradient
        return (
            integral.loss + self._by_effect @ by_effect,
            self._by_row * (integral.by_upper + by_upper),
            self._by_row * (integral.by_lower + by_lower),
            self._by_row * (integral.by_loading + by_loading),
        )

    def mode(self, x: Array) -> Mode | None:
        """Minimise f by Newton's method. Returns None if that fails."""
        size, y, weigh = self.structure.size, self.block.y, self.block.weigh
        cutpoints = self.structure.cutpoints(x[:size])
        if not (np.diff(cutpoints) > 0).all():
            return None
        fixed = interval(cutpoints, y, self.block.X @ x[size : self.n_fixed])
        loadings = np.dot(self.random.factor(x[self.n_fixed :]).T, self.random.columns)
        squares = loadings[:, None] * loadings

        effects, step = np.zeros_like(self._start), self._start
        ceiling, decrement = np.inf, np.inf
        for _ in range(MAX_MODE_ITER):
            ends = _shifted(fixed, self._spread(loadings, effects + step))
            terms = self.link.terms(*ends)
            loss = (effects + step) @ (effects + step) / 2 - weigh(terms.log_p).sum()
            if not loss < ceiling:
                step = step / 2
                continue
            effects, ceiling = effects + step, loss + 1e-13 * (1 + loss)
            gradient = effects + self.groups.gather(loadings * weigh(terms.upper - terms.lower))
            weights, exact = weigh(terms.curvature_upper + terms.curvature_lower), True
            try:
                precision = self.groups.factorise(squares * weights)
            except linalg.LinAlgError:  # heavy tails give outlying rows negative weights
                if self.link.log_concave:
                    return None
                precision, exact = self.groups.factorise(squares * np.maximum(weights, 0)), False
            step = -precision.solve(gradient)
            previous, decrement = decrement, float(np.sqrt(abs(gradient @ step)))
            # After so short a step, only rounding can have kept the decrement up.
            if exact and (decrement < MODE_TOL or previous < 100 * MODE_TOL):
                return Mode(effects, gradient, ends, terms, precision, loadings)
        return None

    def information(self, x: Array, mode: Mode) -> Array:
        """Return a positive semi-definite approximation to the Hessian, where L is diagonal.

        For the fixed parameters it is that of f at its mode; for those of L, the diagonal of
        a linear mixed model's expected information, which is NaN at a variance of 0.
        """
        size, y, terms, loadings = self.structure.size, self.block.y, mode.terms, mode.loadings
        parts = terms.curvature_upper, terms.curvature_lower, terms.cross
        upper, lower, cross = (self.block.weigh(np.maximum(part, 0)) for part in parts)
        precision = self.groups.factorise(loadings[:, None] * loadings * (upper + lower))
        matrix = np.zeros((len(x), len(x)))
        for j, direction in enumerate(np.eye(self.n_fixed)):
            edges = np.concatenate([[0], self.structure.spread(direction[:size]), [0]])
            latent = self.block.X @ direction[size:]
            high, low = edges[1:][y] - latent, edges[y] - latent
            follow = precision.solve(self.groups.gather(loadings * (upper * high + lower * low)))
            shift, widening = self._spread(loadings, follow), cross * (high - low)
            matrix[j, : self.n_fixed] = self._chain(
                upper * (high - shift) + widening, lower * (low - shift) - widening
            )
        # The share of each effect's variance that the rows explain, spread over those rows.
        learnt = 1 - precision.inverse().diagonal().T
        per_row = learnt / np.bincount(self.groups.index.ravel())[self.groups.index]
        (i, j), sd = self.random.entries, self.random.factor(x[self.n_fixed :]).diagonal()
        by_factor = 1 + (1 + (i == j)) * (learnt @ per_row.T)[i, j] / sd[i] ** 2
        matrix[self.n_fixed :, self.n_fixed :] = np.diag(by_factor)
        return matrix

    def _spread(self, loadings: Array, effects: Array) -> Array:
        """Return each row's random part."""
        return _dot(loadings, effects[self.groups.index])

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

    def _laplace(self, mode: Mode) -> Integral:
        """Return Laplace's approximation, for any groupings."""
        upper, lower = self.block.weigh(mode.terms.upper), self.block.weigh(mode.terms.lower)
        by_loading = mode.effects[self.groups.index] * (upper - lower)
        inverse = mode.precision.inverse()
        loss = self._by_effect @ mode.effects**2 / 2
        loss -= self._by_row @ self.block.weigh(mode.terms.log_p)
        return Integral(loss, -upper, lower, by_loading, mode.gradient, inverse)

    def _quadrature(self, mode: Mode) -> Integral:
        """Return adaptive Gauss-Hermite quadrature on a product grid, for a single grouping."""
        (codes,), weigh, q = self.groups.codes, self.block.weigh, len(mode.loadings)
        centres = mode.effects.reshape(q, -1)
        inverse = self.random.by_group(mode.precision.inverse(), 0)
        root = np.ascontiguousarray(np.linalg.cholesky(inverse.T).transpose(1, 2, 0))
        # How far a row's score moves with each coordinate of a node.
        moves = product(root.swapaxes(0, 1).take(codes, axis=2), mode.loadings)
        least = (centres**2).sum(axis=0) / 2 - np.bincount(codes, weigh(mode.terms.log_p))

        # Sums over the nodes, weighted by the integrand: of 1, and of the node's coordinates.
        nodes, node_weights = special.roots_hermitenorm(self.n_nodes)
        log_weights = np.log(node_weights / node_weights.sum()) + nodes**2 / 2
        mass, moments = np.zeros(len(least)), np.zeros((q, q, len(least)))
        sum_upper, sum_lower, pulls = *np.zeros((2, len(codes))), np.zeros(moves.shape)
        by_mode = np.zeros(centres.shape)
        for at in map(list, itertools.product(range(self.n_nodes), repeat=q)):
            node = nodes[at]
            points = centres + node @ root
            log_p, upper, lower = self.link.gradient(*_shifted(mode.ends, np.dot(node, moves)))
            loss = (points**2).sum(axis=0) / 2 - np.bincount(codes, weigh(log_p))
            shares = np.exp(log_weights[at].sum() + least - loss)
            by_row = weigh(shares[codes])
            # A node without any share may have infinite derivatives.
            upper, lower = (np.where(by_row > 0, by_row * part, 0) for part in (upper, lower))
            by_point = shares * points + sum_by(codes, mode.loadings * (upper - lower))
            mass += shares
            sum_upper += upper
            sum_lower += lower
            pulls += node[:, None] * (upper - lower)
            by_mode += by_point
            moments += by_point[:, None] * node[:, None]
        by_loading = mode.effects[self.groups.index] * (sum_upper - sum_lower)
        by_loading += product(root.take(codes, axis=2), pulls)
        # A change dH moves R by -R times the lower triangle of R'dH R, its diagonal halved.
        pull = product(root.swapaxes(0, 1), moments / mass) * (np.tri(q) - np.eye(q) / 2)[..., None]
        moved = product(product(root, pull + pull.swapaxes(0, 1)), root.swapaxes(0, 1))
        return Integral(
            self._by_effect[: len(mass)] @ (least - np.log(mass)),
            -sum_upper / mass[codes],
            sum_lower / mass[codes],
            by_loading / mass[codes],
            (by_mode / mass).ravel(),
            (inverse - moved).take(codes, axis=2),
        )


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("tn,tn->n", left, right)


def _shifted(ends: Interval, latent: Array) -> Interval:
    return Interval(ends.upper - latent, ends.lower - latent, ends.width)
