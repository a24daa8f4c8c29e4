#include "layers/conv/cuda/autotune/timing.h"

#include "core/cuda/device.h"
#include "util/clock.h"

#include <math.h>

/* The best of several runs counts, since one may be long only because something else had the GPU.
 * A slow plan gets fewer. */
enum { MOST_RUNS = 5 };
static const double PLAN_SECONDS = 0.01;

struct stopwatch {
    const struct conv_benchmark *benchmark;
    struct device *device;
    cudaEvent_t start, stop;
    struct cuda_graph *cuda_graph;
};

static rondo_status record(struct stopwatch *watch, const struct conv_plan *plan)
{
    TRY(watch->device->ops->capture_begin(watch->device));
    struct kept_error run;
    error_keep(&run, conv_benchmark_run(watch->benchmark, plan));
    const rondo_status ended = watch->device->ops->capture_end(watch->device, &watch->cuda_graph);
    return run.status == RONDO_OK ? ended : error_restore(&run);
}

/* Resetting L2 keeps the GPU busy while the host queues the rest, so no launch is timed. */
static rondo_status time_once(const struct stopwatch *watch, float *seconds)
{
    cudaStream_t stream = cuda_compute_stream(watch->device);
    float milliseconds = 0;
    TRY(conv_benchmark_reset_l2(watch->benchmark));
    TRY(CUDA_CALL(cudaEventRecord(watch->start, stream)));
    TRY(watch->device->ops->replay(watch->device, watch->cuda_graph));
    TRY(CUDA_CALL(cudaEventRecord(watch->stop, stream)));
    TRY(CUDA_CALL(cudaEventSynchronize(watch->stop)));
    TRY(CUDA_CALL(cudaEventElapsedTime(&milliseconds, watch->start, watch->stop)));
    *seconds = 1e-3F * milliseconds;
    return RONDO_OK;
}

static rondo_status time_runs(struct stopwatch *watch, const struct conv_plan *plan, float *best)
{
    TRY(CUDA_CALL(cudaEventCreate(&watch->start)));
    TRY(CUDA_CALL(cudaEventCreate(&watch->stop)));
    TRY(record(watch, plan));
    const double deadline = clock_seconds() + PLAN_SECONDS;
    *best = INFINITY;
    for (int run = 0; run == 0 || (run < MOST_RUNS && clock_seconds() < deadline); run++) {
        float seconds = 0;
        TRY(time_once(watch, &seconds));
        *best = fminf(*best, seconds);
    }
    return RONDO_OK;
}

rondo_status conv_time_plan(const struct conv_benchmark *benchmark, const struct conv_plan *plan,
                            float *seconds)
{
    struct stopwatch watch = {.benchmark = benchmark, .device = benchmark->problem->device};
    const rondo_status status = time_runs(&watch, plan, seconds);
    if (watch.cuda_graph)
        watch.device->ops->cuda_graph_destroy(watch.device, watch.cuda_graph);
    if (watch.start)
        cudaEventDestroy(watch.start);
    if (watch.stop)
        cudaEventDestroy(watch.stop);
    return status;
}
