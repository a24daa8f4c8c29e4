#include "diagnostics/peak.h"

#include "engine/context/context.h"

#include <math.h>

#include <rondo/measure.h>

enum { SMALLEST_SIZE = 32, LARGEST_SIZE = 8192, TRIES = 8 };

/* A run this long is no longer timing the launch of kernels or threads. */
static const double long_enough = 5e-3;

/* The best of several tries, since any disturbance can only slow one down. */
static rondo_status find_peak(struct device *device, double *gflops)
{
    const struct peak_kernel *kernel = device_find_kernels(device, "peak");
    double flop = 0, seconds = 0;
    int size = SMALLEST_SIZE;
    TRY(kernel->run(device, size, &flop, &seconds)); /* starts threads and loads libraries */
    *gflops = 0;
    for (int tries = 0; tries < TRIES;) {
        const rondo_status status = kernel->run(device, size, &flop, &seconds);
        if (status == RONDO_ERROR_MEMORY && *gflops > 0) /* a trainer has left no room to grow */
            break;
        TRY(status);
        *gflops = fmax(*gflops, seconds > 0 ? 1e-9 * flop / seconds : 0);
        const bool grows = 1e-9 * flop < long_enough * *gflops && size < LARGEST_SIZE;
        size *= grows ? 2 : 1;
        tries += !grows;
    }
    return RONDO_OK;
}

rondo_status rondo_measure_peak(rondo_context *context, double *gflops)
{
    REQUIRE(context);
    REQUIRE(gflops);
    return context_agree(context, find_peak(context->device, gflops));
}
