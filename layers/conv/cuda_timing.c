#include "layers/conv/cuda_timing.h"

#include "core/clock.h"
#include "core/cuda_device.h"

/* Launches cost microseconds, so a run of this length needs no graph to be timed fairly. Shorter
 * ones are repeated in a graph until they last about as long. */
static const double LONG_RUN_SECONDS = 2e-3;
static const double CANDIDATE_SECONDS = 0.05; /* the most that repeats may take */
enum { MOST_RUNS = 16, REPLAYS = 3 };

struct stopwatch {
    const struct conv_trial *trial;
    const struct conv_candidate *candidate;
    struct device *device;
    cudaEvent_t start, stop;
    struct recording *recording;
};

/* Times the recording if there is one, and else one run. */
static rondo_status measure(const struct stopwatch *watch, double *seconds)
{
    cudaStream_t stream = cuda_compute_stream(watch->device);
    float milliseconds = 0;
    TRY(CUDA_CALL(cudaEventRecord(watch->start, stream)));
    TRY(watch->recording ? watch->device->ops->replay(watch->device, watch->recording)
                         : conv_trial_run(watch->trial, watch->candidate));
    TRY(CUDA_CALL(cudaEventRecord(watch->stop, stream)));
    TRY(CUDA_CALL(cudaEventSynchronize(watch->stop)));
    TRY(CUDA_CALL(cudaEventElapsedTime(&milliseconds, watch->start, watch->stop)));
    *seconds = 1e-3 * milliseconds;
    return RONDO_OK;
}

static rondo_status record_runs(struct stopwatch *watch, int runs)
{
    TRY(watch->device->ops->capture_begin(watch->device));
    rondo_status status = RONDO_OK;
    for (int i = 0; i < runs && status == RONDO_OK; i++)
        status = conv_trial_run(watch->trial, watch->candidate);
    const rondo_status ended = watch->device->ops->capture_end(watch->device, &watch->recording);
    return status == RONDO_OK ? ended : status;
}

static rondo_status time_runs(struct stopwatch *watch, double *seconds)
{
    TRY(CUDA_CALL(cudaEventCreate(&watch->start)));
    TRY(CUDA_CALL(cudaEventCreate(&watch->stop)));
    const double began = clock_seconds();
    TRY(measure(watch, seconds));
    const double waited = clock_seconds() - began;
    int runs = 1;
    if (waited < LONG_RUN_SECONDS) {
        runs = waited * MOST_RUNS < LONG_RUN_SECONDS ? MOST_RUNS : (int)(LONG_RUN_SECONDS / waited);
        TRY(record_runs(watch, runs));
    }
    /* The best of several, since a run may be long only because something else had the GPU. */
    const double spent_by = clock_seconds() + CANDIDATE_SECONDS;
    for (int i = 0; i < REPLAYS && clock_seconds() + waited < spent_by; i++) {
        double replay = 0;
        TRY(measure(watch, &replay));
        if (replay / runs < *seconds)
            *seconds = replay / runs;
    }
    return RONDO_OK;
}

rondo_status conv_time_candidate(const struct conv_trial *trial,
                                 const struct conv_candidate *candidate, double *seconds)
{
    struct stopwatch watch = {
        .trial = trial, .candidate = candidate, .device = trial->problem->device};
    const rondo_status status = time_runs(&watch, seconds);
    if (watch.recording)
        watch.device->ops->recording_destroy(watch.device, watch.recording);
    if (watch.start)
        cudaEventDestroy(watch.start);
    if (watch.stop)
        cudaEventDestroy(watch.stop);
    return status;
}
