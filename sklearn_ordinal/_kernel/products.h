/* Products with one chunk of X.
 *
 * A chunk holds n <= CHUNK centred float64 rows, each padded with zeros to `width`, a
 * multiple of LANES. It stays in the cache, so X is read from memory once for all of them.
 */
#ifndef PRODUCTS_H
#define PRODUCTS_H

#include "dispatch.h"

/* Copy rows of X into a chunk. Its strides count numbers, not bytes. Where columns are
 * contiguous, a few are read at a time, and the processor is told what comes next. */
#define LOAD_ROWS(name, number)                                                               \
    DISPATCHED(name,                                                                          \
        (Index n, Index p, const number *restrict X, Index by_row, Index by_column,           \
         const double *restrict centre, Index width, double *restrict rows),                  \
        (n, p, X, by_row, by_column, centre, width, rows))                                    \
    {                                                                                         \
        Index j = 0;                                                                          \
        if (by_column == 1) {                                                                 \
            for (Index i = 0; i < n; i++)                                                     \
                for (j = 0; j < p; j++) rows[i * width + j] = X[i * by_row + j] - centre[j];  \
            return;                                                                           \
        }                                                                                     \
        for (; j + LANES <= p; j += LANES)                                                    \
            for (Index i = 0; i < n; i++) {                                                   \
                const number *x = X + i * by_row + j * by_column;                             \
                PREFETCH(x + n * by_row + i % LANES * by_column);                             \
                for (Index k = 0; k < LANES; k++)                                             \
                    rows[i * width + j + k] = x[k * by_column] - centre[j + k];               \
            }                                                                                 \
        for (; j < p; j++)                                                                    \
            for (Index i = 0; i < n; i++) {                                                   \
                PREFETCH(X + (i + n) * by_row + j * by_column);                               \
                rows[i * width + j] = X[i * by_row + j * by_column] - centre[j];              \
            }                                                                                 \
    }

LOAD_ROWS(load_doubles, double)
LOAD_ROWS(load_floats, float)

/* The products of up to four rows, summed side by side so that none waits for another. */
INLINE void dot_tile(
    Index count, Index width, const double *restrict rows, const double *restrict coef,
    double *restrict scores)
{
    double sums[4][LANES] = {{0}};
    for (Index j = 0; j < width; j += LANES) {
        UNROLL
        for (Index i = 0; i < count; i++) {
            VECTORISE
            for (Index k = 0; k < LANES; k++) sums[i][k] += rows[i * width + j + k] * coef[j + k];
        }
    }
    for (Index i = 0; i < count; i++)
        scores[i] = (sums[i][0] + sums[i][2]) + (sums[i][1] + sums[i][3]);
}

/* scores = rows @ coef */
DISPATCHED(dot_rows,
    (Index n, Index width, const double *rows, const double *coef, double *scores),
    (n, width, rows, coef, scores))
{
    Index i = 0;
    for (; i + 4 <= n; i += 4) dot_tile(4, width, rows + i * width, coef, scores + i);
    for (; i < n; i++) dot_tile(1, width, rows + i * width, coef, scores + i);
}

/* sums += w @ rows */
DISPATCHED(add_rows,
    (Index n, Index width, const double *restrict rows, const double *restrict w,
     double *restrict sums),
    (n, width, rows, w, sums))
{
    Index i = 0;
    for (; i + 4 <= n; i += 4) {
        const double *x = rows + i * width;
        for (Index j = 0; j < width; j++)
            sums[j] += w[i] * x[j] + w[i + 1] * x[width + j] + w[i + 2] * x[2 * width + j]
                + w[i + 3] * x[3 * width + j];
    }
    for (; i < n; i++)
        for (Index j = 0; j < width; j++) sums[j] += w[i] * rows[i * width + j];
}

/* Add each row, with two weights, to sums[y] and to sums[y + 1]. */
DISPATCHED(add_rows_by_edge,
    (Index n, Index width, const double *restrict rows, const Index *restrict y,
     const double *restrict lower, const double *restrict upper, double *restrict sums),
    (n, width, rows, y, lower, upper, sums))
{
    for (Index i = 0; i < n; i++) {
        double *own = sums + y[i] * width;
        VECTORISE
        for (Index j = 0; j < width; j++) {
            own[j] += lower[i] * rows[i * width + j];
            own[width + j] += upper[i] * rows[i * width + j];
        }
    }
}

/* Add panel' rows to a tile of a matrix, LANES rows by `count` vectors. The tile is small
 * enough to be summed in registers. */
INLINE void gram_tile(
    Index count, Index n, Index width, const double *restrict panel,
    const double *restrict rows, double *restrict matrix)
{
    double sums[2 * LANES][LANES] = {{0}};
    for (Index i = 0; i < n; i++) {
        UNROLL
        for (Index v = 0; v < count * LANES; v++) {
            const double *x = rows + i * width + v / LANES * LANES;
            VECTORISE
            for (Index k = 0; k < LANES; k++) sums[v][k] += panel[i * LANES + v % LANES] * x[k];
        }
    }
    UNROLL
    for (Index v = 0; v < count * LANES; v++) {
        VECTORISE
        for (Index k = 0; k < LANES; k++)
            matrix[v % LANES * width + v / LANES * LANES + k] += sums[v][k];
    }
}

/* matrix += rows' diag(w) rows, on and below the diagonal. Above it is left undefined. */
DISPATCHED(add_gram,
    (Index n, Index width, const double *restrict rows, const double *restrict w,
     double *restrict matrix),
    (n, width, rows, w, matrix))
{
    double panel[CHUNK * LANES];  /* a few columns of the rows, times their weights */
    for (Index a = 0; a < width; a += LANES) {
        for (Index i = 0; i < n; i++) {
            VECTORISE
            for (Index k = 0; k < LANES; k++) panel[i * LANES + k] = w[i] * rows[i * width + a + k];
        }
        Index b = 0;
        for (; b < a; b += 2 * LANES)
            gram_tile(2, n, width, panel, rows + b, matrix + a * width + b);
        if (b == a) gram_tile(1, n, width, panel, rows + b, matrix + a * width + b);
    }
}

#endif
