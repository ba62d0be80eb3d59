# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False, freethreading_compatible=True
"""Passes over a dense block: each chunk of rows is loaded once, for all that is summed.

X is float64 or float32, in any order. ``centre`` is subtracted from its rows, and
``weights`` may be None. The inner loops are in the two headers.
"""

cimport cython
from libc.math cimport INFINITY, expm1, fabs, log

import numpy as np

cdef extern from "products.h" nogil:
    ctypedef Py_ssize_t Index
    enum: CHUNK
    enum: LANES
    bint HAS_AVX2, avx2_allowed
    void load_doubles(Index, Index, const double*, Index, Index, const double*, Index, double*)
    void load_floats(Index, Index, const float*, Index, Index, const double*, Index, double*)
    void dot_rows(Index, Index, const double*, const double*, double*)
    void add_rows(Index, Index, const double*, const double*, double*)
    void add_rows_by_edge(
        Index, Index, const double*, const Index*, const double*, const double*, double*
    )
    void add_gram(Index, Index, const double*, const double*, double*)

cdef extern from "losses.h" nogil:
    enum: TAIL_TERMS
    double TAIL_CENTRE
    ctypedef struct Intervals:
        double[CHUNK] upper, lower, width, log_inside, narrow
    ctypedef struct Terms:
        double[CHUNK] log_p, upper, lower, curvature_upper, curvature_lower, cross
    void logit_terms(Index, const Intervals*, const double*, Terms*)
    void probit_terms(Index, const Intervals*, const double*, const double*, Terms*)
    void softmax(Index, Index, double*, double*)
    void softplus(Index, const double*, double*, double*)

TAIL = TAIL_TERMS, TAIL_CENTRE


def use_avx2(bint allowed):
    """Allow or forbid those instructions, and tell whether they are then used."""
    global avx2_allowed
    avx2_allowed = allowed
    return allowed and HAS_AVX2


cdef aligned_zeros(Index n_rows, Index width):
    """Return zeros of which no vector straddles two cache lines."""
    cdef double[::1] flat = np.zeros(n_rows * width + LANES)
    cdef Index offset = -<size_t>&flat[0] % (LANES * sizeof(double))
    return np.ndarray((n_rows, width), float, flat.base, offset)


cdef mirror(double[:, ::1] stack):
    """Complete square matrices, which lie one below another, from their lower triangles."""
    cdef Index row, i, j
    for row in range(stack.shape[0]):
        i = row % stack.shape[1]
        for j in range(i):
            stack[row - i + j, i] = stack[row, j]
    return stack.base


@cython.final
cdef class Chunks:
    """Loads a block's rows, one chunk after another, optionally beside a column of ones."""

    cdef const double[:, :] doubles
    cdef const float[:, :] floats
    cdef const double[::1] centre, all_weights
    cdef double[:, ::1] buffer
    cdef double[CHUNK] ones
    cdef bint single, weighted
    cdef Index n_rows, n_features, width
    # The chunk in hand: its first row, its length, its rows and its weights.
    cdef Index start, n
    cdef double* rows
    cdef const double* weights

    def __init__(self, X, centre, weights, bint intercept=False):
        self.single, self.weighted = X.dtype == np.float32, weights is not None
        if self.single:
            self.floats = X
        else:
            self.doubles = X
        if self.weighted:
            self.all_weights = np.ascontiguousarray(weights, dtype=float)
        self.centre, (self.n_rows, self.n_features) = centre, X.shape
        if len(centre) != self.n_features or (self.weighted and len(weights) != self.n_rows):
            raise ValueError("The centre or the weights do not match X.")
        self.width = (self.n_features + intercept + LANES - 1) // LANES * LANES
        self.buffer = aligned_zeros(CHUNK, self.width)
        if intercept:
            self.buffer[:, self.n_features] = 1
        self.rows, self.start, self.n = &self.buffer[0, 0], 0, 0
        for i in range(<Index>CHUNK):
            self.ones[i] = 1

    cdef check_labels(self, const Index[::1] y, Index n_levels):
        """Raise for labels that would lead the loops, which check no index, astray."""
        cdef Index i, outside = 0
        for i in range(y.shape[0]):
            outside += <size_t>y[i] >= <size_t>n_levels
        if outside or y.shape[0] != self.n_rows:
            raise ValueError(f"Each row needs a label from 0 to {n_levels - 1}.")

    cdef padded(self, table):
        """Return a table's rows, filled with zeros to the chunks' width."""
        result = aligned_zeros(len(table), self.width)
        result[:, : table.shape[1]] = table
        return result

    cdef bint advance(self) noexcept nogil:
        """Load the next chunk, if there is one."""
        self.start += self.n
        self.n = min(<Index>CHUNK, self.n_rows - self.start)
        if not self.n:
            return False
        self.weights = &self.all_weights[self.start] if self.weighted else self.ones
        if self.single:
            load_floats(
                self.n, self.n_features, &self.floats[self.start, 0],
                self.floats.strides[0] // 4, self.floats.strides[1] // 4,
                &self.centre[0], self.width, self.rows,
            )
        else:
            load_doubles(
                self.n, self.n_features, &self.doubles[self.start, 0],
                self.doubles.strides[0] // 8, self.doubles.strides[1] // 8,
                &self.centre[0], self.width, self.rows,
            )
        return True


def gram(X, centre, weights):
    """Return X' diag(weights) X."""
    cdef Chunks c = Chunks(X, centre, weights)
    cdef double[:, ::1] matrix = aligned_zeros(c.width, c.width)
    with nogil:
        while c.advance():
            add_gram(c.n, c.width, c.rows, c.weights, &matrix[0, 0])
    return mirror(matrix)[: c.n_features, : c.n_features]


def count_moved(X, centre, step, double by):
    """Count the rows whose product with the step exceeds ``by`` in size."""
    cdef Chunks c = Chunks(X, centre, None)
    cdef double[:, ::1] padded = c.padded(step[None])
    cdef double[CHUNK] moves
    cdef Index i, count = 0
    with nogil:
        while c.advance():
            dot_rows(c.n, c.width, c.rows, &padded[0, 0], moves)
            for i in range(c.n):
                count += fabs(moves[i]) > by
    return count


cdef level_intervals(const double[:] cutpoints):
    """Return the fields of `Intervals` for each level, at a latent score of 0."""
    cdef Index k, m = len(cutpoints)
    cdef double[:, ::1] levels = np.empty((m + 1, 5))
    for k in range(m + 1):
        levels[k, 0] = cutpoints[k] if k < m else INFINITY
        levels[k, 1] = cutpoints[k - 1] if k else -INFINITY
        levels[k, 2] = levels[k, 0] - levels[k, 1]
        levels[k, 3], levels[k, 4] = log(-expm1(-levels[k, 2])), 1 / expm1(levels[k, 2])
    return levels.base


def cumulative_sums(
    X, centre, const Index[::1] y, weights, cutpoints, coef,
    const double[::1] normal_tail, bint hessian,
):
    """Return the fields of `ProportionalSums`, for the logit link or the probit.

    ``normal_tail`` is the polynomial of the probit link, and None for the logit.
    """
    cdef Chunks c = Chunks(X, centre, weights)
    cdef double[:, ::1] levels = level_intervals(cutpoints)
    cdef Index i, k, p = c.n_features, n_levels = len(levels)
    c.check_labels(y, n_levels)
    cdef double[:, ::1] padded = c.padded(coef[None]), by_coef = aligned_zeros(1, c.width)
    # Level k lies between the edges k and k + 1, of which the outer two are infinite.
    cdef double[:, ::1] by_edge = np.zeros((3, n_levels + 1))
    cdef double[:, ::1] border, corner
    if hessian:
        border, corner = aligned_zeros(n_levels + 1, c.width), aligned_zeros(c.width, c.width)
    cdef double[CHUNK] latent, by_row
    cdef Intervals ends
    cdef Terms terms
    cdef double loss = 0, part
    cdef bint logit = normal_tail is None
    with nogil:
        while c.advance():
            dot_rows(c.n, c.width, c.rows, &padded[0, 0], latent)
            for i in range(c.n):
                k = y[c.start + i]
                ends.upper[i], ends.lower[i] = levels[k, 0] - latent[i], levels[k, 1] - latent[i]
                ends.width[i], ends.log_inside[i] = levels[k, 2], levels[k, 3]
                ends.narrow[i] = levels[k, 4]
            if logit:
                logit_terms(c.n, &ends, c.weights, &terms)
            else:
                probit_terms(c.n, &ends, c.weights, &normal_tail[0], &terms)
            part = 0  # summed in two stages, which keeps the rounding error down
            for i in range(c.n):
                k = y[c.start + i]
                part += terms.log_p[i]
                by_edge[0, k] += terms.lower[i]
                by_edge[0, k + 1] -= terms.upper[i]
                by_row[i] = terms.upper[i] - terms.lower[i]
            loss -= part
            add_rows(c.n, c.width, c.rows, by_row, &by_coef[0, 0])
            if not hessian:
                continue
            for i in range(c.n):
                k = y[c.start + i]
                by_edge[1, k] += terms.curvature_lower[i] + terms.cross[i]
                by_edge[1, k + 1] += terms.curvature_upper[i] + terms.cross[i]
                by_edge[2, k] -= terms.cross[i]
                # Only rounding takes it below 0.
                by_row[i] = max(terms.curvature_upper[i] + terms.curvature_lower[i], 0)
            add_rows_by_edge(
                c.n, c.width, c.rows, &y[c.start],
                terms.curvature_lower, terms.curvature_upper, &border[0, 0],
            )
            add_gram(c.n, c.width, c.rows, by_row, &corner[0, 0])
    inner = by_edge.base[:, 1:n_levels]
    first = loss, inner[0], by_coef.base[0, :p]
    if not hessian:
        return first
    return *first, inner[1:], -border.base[1:n_levels, :p], mirror(corner)[:p, :p]


def gambler_sums(
    X, centre, const Index[::1] y, weights, table, payoff, double likelihood_weight, bint hessian
):
    """Return the gambler's loss, gradient and Hessian (or None), as in `Gambler`.

    ``table`` has the coefficients and then the intercept of each output: (m, p + 1). So
    has the gradient. The Hessian has the shape (m, m, p + 1, p + 1), for the pairs of
    outputs on and below the diagonal.
    """
    cdef Chunks c = Chunks(X, centre, weights, intercept=True)
    cdef bint reserves = payoff is not None
    cdef Index i, j, k, m = len(table), n_classes = m - reserves, size = c.n_features + 1
    c.check_labels(y, n_classes)
    cdef double[:, ::1] padded = c.padded(table), gradient = aligned_zeros(m, c.width)
    cdef double[:, ::1] second = aligned_zeros(m * m * c.width if hessian else 1, c.width)
    # The scores, then the shares q; and the truth as an indicator. Both end in -1 for the
    # reservation, which makes them the vectors of the Hessian's outer products.
    cdef double[:, ::1] q = aligned_zeros(m, CHUNK), truth = aligned_zeros(m, CHUNK)
    cdef double[CHUNK] log_share, log_total, odds, by_wealth, by_return, r, kept, by_row
    cdef double loss = 0, part, total = 1 + likelihood_weight, outer, shares_only
    cdef double log_payoff = log(payoff) if reserves else 0
    with nogil:
        for i in range(<Index>CHUNK):
            by_wealth[i] = by_return[i] = r[i] = kept[i] = 0
            truth[m - 1, i] = -1
        while c.advance():
            for j in range(m):
                dot_rows(c.n, c.width, c.rows, &padded[j, 0], &q[j, 0])
            for i in range(c.n):
                log_share[i] = q[y[c.start + i], i]
            softmax(c.n, n_classes, &q[0, 0], log_total)
            for i in range(c.n):
                log_share[i] -= log_total[i]
            if reserves:
                for i in range(c.n):
                    odds[i], q[n_classes, i] = q[n_classes, i] - log_total[i], -1
                softplus(c.n, odds, by_wealth, r)
                for i in range(c.n):
                    odds[i] -= log_payoff + log_share[i]
                softplus(c.n, odds, by_return, kept)
            part = 0
            for i in range(c.n):
                part += c.weights[i] * (
                    by_wealth[i] - by_return[i] - log_payoff - total * log_share[i]
                )
            loss += part
            for j in range(m):
                if j < n_classes:
                    for i in range(c.n):
                        truth[j, i] = y[c.start + i] == j
                for i in range(c.n):
                    by_row[i] = c.weights[i] * (
                        q[j, i] * (total - r[i]) - truth[j, i] * (total - kept[i])
                    )
                add_rows(c.n, c.width, c.rows, by_row, &gradient[j, 0])
                for k in range(j + 1 if hessian else 0):
                    shares_only = j < n_classes
                    for i in range(c.n):
                        outer = q[j, i] * q[k, i]
                        by_row[i] = c.weights[i] * (
                            shares_only * (total - r[i]) * ((j == k) * q[j, i] - outer)
                            + r[i] * (1 - r[i]) * outer
                            - kept[i] * (1 - kept[i]) * truth[j, i] * truth[k, i]
                        )
                    add_gram(c.n, c.width, c.rows, by_row, &second[(j * m + k) * c.width, 0])
    if not hessian:
        return loss, gradient.base[:, :size], None
    blocks = mirror(second).reshape(m, m, c.width, c.width)[..., :size, :size]
    return loss, gradient.base[:, :size], blocks
