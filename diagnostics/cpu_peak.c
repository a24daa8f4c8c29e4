#include "core/parallel.h"
#include "core/simd.h"
#include "diagnostics/peak.h"
#include "util/clock.h"

/* Independent chains: more than two units with a latency of five can have under way, and few enough
 * for 16 registers. */
enum { CHAINS = 12 };

static void multiply_and_add(int64_t rounds)
{
    volatile float unknown = 0.5F; /* so that the compiler can neither foresee nor drop the work */
    const vec half = vec_splat(unknown);
    vec chains[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chains[i] = vec_splat(unknown);
    for (int64_t round = 0; round < rounds; round++) {
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) chains[i] =
            chains[i] * half + half;
    }
    vec total = {0};
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    for (int lane = 0; lane < LANES; lane++)
        unknown += total[lane];
}

static rondo_status run(struct device *device, int size, double *flop, double *seconds)
{
    const int64_t rounds = (int64_t)size * size;
    const double began = clock_seconds();
    PARALLEL_FOR(device->threads)
    for (int thread = 0; thread < device->threads; thread++)
        multiply_and_add(rounds);
    *seconds = clock_seconds() - began;
    *flop = 2.0 * LANES * CHAINS * (double)rounds * device->threads;
    return RONDO_OK;
}

const struct peak_kernel PER_ISA(peak_cpu) = {run};
