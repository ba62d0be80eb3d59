/* Vector instructions, chosen at run time.
 *
 * The loops are plain C, shaped so that compilers vectorise them. DISPATCHED compiles one
 * twice: for any processor, and for those with AVX2 and FMA. On ARM the first is already
 * vectorised.
 */
#ifndef DISPATCH_H
#define DISPATCH_H

#include <stddef.h>

typedef ptrdiff_t Index;

/* The most rows that are worked on at a time. With 50 columns they fit the first cache. */
#define CHUNK 64
/* Doubles in a vector. The width of a chunk is a multiple of it. */
#define LANES 4

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define VECTORISE _Pragma("omp simd")
#define UNROLL _Pragma("GCC unroll 32")
#else
#define INLINE static __forceinline
#define PREFETCH(address)
#define VECTORISE
#define UNROLL
#define restrict __restrict
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define WITH_AVX2 __attribute__((target("avx2,fma")))
#else
#define HAS_AVX2 0
#define WITH_AVX2
#endif

/* Tests clear this, to reach the loops that older processors run. */
static int avx2_allowed = 1;

/* Define the function `name`, whose body follows. */
#define DISPATCHED(name, parameters, arguments)                         \
    INLINE void name##_body parameters;                                 \
    WITH_AVX2 static void name##_avx2 parameters { name##_body arguments; } \
    static void name parameters {                                       \
        if (avx2_allowed && HAS_AVX2) name##_avx2 arguments;            \
        else name##_body arguments;                                     \
    }                                                                   \
    INLINE void name##_body parameters

#endif
