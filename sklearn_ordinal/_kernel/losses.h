/* The losses on the raw scores of one chunk. The package _loss is their reference. */
#ifndef LOSSES_H
#define LOSSES_H

#include "elementary.h"

/* Terms in the polynomial for the normal distribution's tail. */
#define TAIL_TERMS 24
/* The point that the polynomial's variable maps to 0. */
#define TAIL_CENTRE 5.0

/* Each row's interval. The logit link has two terms that depend on the width alone:
 * log_inside = log(1 - exp(-width)) and narrow = 1 / (exp(width) - 1). */
typedef struct {
    double upper[CHUNK], lower[CHUNK], width[CHUNK], log_inside[CHUNK], narrow[CHUNK];
} Intervals;

/* As links.Terms, times each row's weight. */
typedef struct {
    double log_p[CHUNK], upper[CHUNK], lower[CHUNK];
    double curvature_upper[CHUNK], curvature_lower[CHUNK], cross[CHUNK];
} Terms;

/* p = F(upper) F(-lower) (1 - exp(-width)). No exponential here exceeds 1. */
DISPATCHED(logit_terms,
    (Index n, const Intervals *restrict ends, const double *restrict w, Terms *restrict out),
    (n, ends, w, out))
{
    VECTORISE
    for (Index i = 0; i < n; i++) {
        double upper = ends->upper[i], lower = ends->lower[i], narrow = ends->narrow[i];
        double odds_upper = exp_negative(-fabs(upper)), odds_lower = exp_negative(-fabs(lower));
        double product = (1 + odds_upper) * (1 + odds_lower), inverse = 1 / product;
        /* The larger of F and 1 - F, at each end. */
        double most_upper = (1 + odds_lower) * inverse, most_lower = (1 + odds_upper) * inverse;
        double above = (upper > 0 ? odds_upper : 1) * most_upper;
        double below = (lower < 0 ? odds_lower : 1) * most_lower;
        double linear = at_most(upper, 0) + at_most(-lower, 0);
        out->log_p[i] = w[i] * (linear - log_positive(product) + ends->log_inside[i]);
        out->upper[i] = w[i] * (above + narrow);
        out->lower[i] = w[i] * (below + narrow);
        out->curvature_upper[i] = w[i] * odds_upper * most_upper * most_upper;
        out->curvature_lower[i] = w[i] * odds_lower * most_lower * most_lower;
        out->cross[i] = w[i] * narrow * (1 + narrow);
    }
}

/* Phi(-z) exp(z^2 / 2), for a finite z >= 0. */
INLINE double scaled_tail(double z, const double *restrict polynomial) {
    double inverse = 1 / (z + TAIL_CENTRE), t = (z - TAIL_CENTRE) * inverse, even = 0, odd = 0;
    UNROLL
    for (Index k = TAIL_TERMS - 2; k >= 0; k -= 2) {
        even = even * (t * t) + polynomial[k];
        odd = odd * (t * t) + polynomial[k + 1];
    }
    return (even + t * odd) * inverse;
}

/* The interval is mirrored so that its far end lies in the lower tail. If the near end
 * does too, the density there is factored out of p, which then cannot underflow. */
DISPATCHED(probit_terms,
    (Index n, const Intervals *restrict ends, const double *restrict w,
     const double *restrict polynomial, Terms *restrict out),
    (n, ends, w, polynomial, out))
{
    VECTORISE
    for (Index i = 0; i < n; i++) {
        double upper = ends->upper[i], lower = ends->lower[i];
        double near = at_most(upper, -lower), far = at_most(lower, -upper);
        double log_density = -0.5 * near * near, density = exp_negative(log_density);
        /* The far end's density over the near end's. */
        double ratio = exp_negative(0.5 * ends->width[i] * (near + far));
        double tail_near = scaled_tail(at_most(fabs(near), 1e300), polynomial);
        double tail_far = ratio * scaled_tail(at_most(-far, 1e300), polynomial);
        double rest = near < 0 ? tail_near - tail_far : 1 - density * (tail_near + tail_far);
        double at_near = 0.3989422804014327 * (near < 0 ? 1 : density) / rest;
        double at_upper = at_near * (upper < -lower ? 1 : ratio);
        double at_lower = at_near * (upper < -lower ? ratio : 1);
        double by_latent = at_upper - at_lower;
        out->log_p[i] = w[i] * ((near < 0 ? log_density : 0) + log_positive(rest));
        out->upper[i] = w[i] * at_upper;
        out->lower[i] = w[i] * at_lower;
        out->curvature_upper[i] = w[i] * at_upper * (by_latent + at_most(upper, 1e150));
        out->curvature_lower[i] = w[i] * at_lower * (at_most(-lower, 1e150) - by_latent);
        out->cross[i] = w[i] * at_upper * at_lower;
    }
}

/* Turn the scores of the classes, (n_classes, CHUNK), into their softmax. Also give the
 * logarithm of its denominator. */
DISPATCHED(softmax,
    (Index n, Index n_classes, double *restrict scores, double *restrict log_total),
    (n, n_classes, scores, log_total))
{
    double top[CHUNK], total[CHUNK];
    for (Index i = 0; i < n; i++) top[i] = scores[i], total[i] = 0;
    for (Index k = 1; k < n_classes; k++)
        for (Index i = 0; i < n; i++) top[i] = at_least(top[i], scores[k * CHUNK + i]);
    for (Index k = 0; k < n_classes; k++) {
        VECTORISE
        for (Index i = 0; i < n; i++) {
            scores[k * CHUNK + i] = exp_negative(scores[k * CHUNK + i] - top[i]);
            total[i] += scores[k * CHUNK + i];
        }
    }
    VECTORISE
    for (Index i = 0; i < n; i++) {
        log_total[i] = top[i] + log_positive(total[i]);
        total[i] = 1 / total[i];
    }
    for (Index k = 0; k < n_classes; k++)
        for (Index i = 0; i < n; i++) scores[k * CHUNK + i] *= total[i];
}

/* log(1 + exp(z)) and its derivative. */
DISPATCHED(softplus,
    (Index n, const double *restrict z, double *restrict value, double *restrict slope),
    (n, z, value, slope))
{
    VECTORISE
    for (Index i = 0; i < n; i++) {
        double odds = exp_negative(-fabs(z[i]));
        value[i] = at_least(z[i], 0) + log_positive(1 + odds);
        slope[i] = (z[i] < 0 ? odds : 1) / (1 + odds);
    }
}

#endif
