/* Threading for CPU kernels. Work is cut into items by shape alone and threads only share the items
 * out, so results never depend on the thread count. */
#ifndef CORE_PARALLEL_H
#define CORE_PARALLEL_H

#include <omp.h>
#include <stdint.h>

#define PARALLEL_PRAGMA(text) _Pragma(#text)

/* Before a loop over equal items. Neighbouring items, and so their memory, stay on one thread. */
#define PARALLEL_FOR(threads) PARALLEL_PRAGMA(omp parallel for num_threads(threads) schedule(static))

/* Before a loop over items that are large or unequal. */
#define PARALLEL_FOR_DYNAMIC(threads) \
    PARALLEL_PRAGMA(omp parallel for num_threads(threads) schedule(dynamic))

/* Floats in one item of an elementwise pass: enough to hide the loop, few enough for the cache. */
enum { ELEMENTWISE_BLOCK = 16384 };

/* Within such a loop, this thread's part of a scratch area that has `floats` for each thread. */
static inline float *thread_scratch(float *area, int64_t floats)
{
    return area + omp_get_thread_num() * floats;
}

#endif
