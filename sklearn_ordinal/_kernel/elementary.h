/* exp and log without branches or calls, so that loops over them vectorise.
 * Both are good to a few units in the last place, and keep a NaN.
 */
#ifndef ELEMENTARY_H
#define ELEMENTARY_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "dispatch.h"

/* Either would change the rounding that exp relies on. The package then runs on numpy. */
#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 2
#error "The kernel needs IEEE arithmetic in double precision."
#endif

/* log 2, split so that the first part times an exponent is exact. */
#define LOG2_HIGH 0x1.62e42fee00000p-1
#define LOG2_LOW 0x1.a39ef35793c76p-33

INLINE uint64_t to_bits(double x) { uint64_t bits; memcpy(&bits, &x, 8); return bits; }
INLINE double from_bits(uint64_t bits) { double x; memcpy(&x, &bits, 8); return x; }

/* Each returns x if that is NaN. */
INLINE double at_most(double x, double limit) { return x > limit ? limit : x; }
INLINE double at_least(double x, double limit) { return x < limit ? limit : x; }

/* exp(x) for x <= 0, and 0 where that would be subnormal. */
INLINE double exp_negative(double x) {
    /* x = k log 2 + r. Adding 1.5 * 2^52 rounds k into the low bits. */
    double shifted = x * 1.4426950408889634 + 0x1.8p52, k = shifted - 0x1.8p52;
    double r = (x - k * LOG2_HIGH) - k * LOG2_LOW, r2 = r * r;
    /* Taylor's series, its even and odd terms apart for shorter chains. */
    double even = 1 + r2 * (1. / 2 + r2 * (1. / 24 + r2 * (1. / 720 + r2 * (1. / 40320
        + r2 * (1. / 3628800 + r2 * (1. / 479001600))))));
    double odd = 1 + r2 * (1. / 6 + r2 * (1. / 120 + r2 * (1. / 5040 + r2 * (1. / 362880
        + r2 * (1. / 39916800 + r2 * (1. / 6227020800))))));
    double result = (even + r * odd) * from_bits((to_bits(shifted) + 1023) << 52);
    return x < -708 ? 0 : result;
}

/* log(x) for a finite x. What is not positive and normal gives minus infinity. */
INLINE double log_positive(double x) {
    /* x = 2^k m, with m between the roots of 1/2 and of 2. */
    uint64_t biased = (to_bits(x) + (to_bits(1.0) - to_bits(0.7071067811865476))) >> 52;
    double m = from_bits(to_bits(x) - (biased << 52) + to_bits(1.0));
    double k = from_bits(to_bits(0x1p52) | biased) - (0x1p52 + 1023);
    /* log m = 2 atanh(s), by its series. */
    double s = (m - 1) / (m + 1), s2 = s * s;
    double series = 1 + s2 * (1. / 3 + s2 * (1. / 5 + s2 * (1. / 7 + s2 * (1. / 9 + s2 * (1. / 11
        + s2 * (1. / 13 + s2 * (1. / 15 + s2 * (1. / 17 + s2 * (1. / 19)))))))));
    double result = k * LOG2_HIGH + (2 * s * series + k * LOG2_LOW);
    return x >= 0x1p-1022 ? result : x - INFINITY;
}

#endif
