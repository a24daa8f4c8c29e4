/* CUDA events: points on the streams' clocks. */
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

#include <stdlib.h>

struct CUevent_st {
    struct clock point;
    bool timed, recorded, queried;
    int marks_queued;
    bool destroyed; /* and to be freed by its last queued mark */
    uint64_t time;
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    *event = sim_new(sizeof **event);
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    if (!event)
        return cudaErrorInvalidResourceHandle;
    event->destroyed = true;
    if (event->marks_queued == 0)
        free(event);
    return cudaSuccess;
}

static bool mark(void *arguments)
{
    cudaEvent_t event = *(cudaEvent_t *)arguments;
    event->time = queue_time;
    if (--event->marks_queued == 0 && event->destroyed)
        free(event);
    return true;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    if (!event || !stream)
        return cudaErrorInvalidResourceHandle;
    if (stream == cudaStreamLegacy) { /* always idle here, since no work may be queued on it */
        event->point = (struct clock){0};
        event->recorded = true;
        return cudaSuccess;
    }
    if (stream->capture)
        sim_fault("an event recorded during a capture orders nothing outside the graph");
    struct work *work = work_new("cudaEventRecord", mark, sizeof(cudaEvent_t));
    *(cudaEvent_t *)work->arguments = event;
    event->marks_queued++;
    queue_submit(stream, work);
    event->point = stream->clock;
    event->recorded = true;
    event->queried = false;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    if (!event || !stream)
        return cudaErrorInvalidResourceHandle;
    if (stream->capture && event->recorded) {
        capture_forbid();
        return cudaErrorStreamCaptureIsolation;
    }
    clock_merge(&stream->clock, &event->point);
    return cudaSuccess;
}

/* The first query of unfinished work finds the GPU still busy, so that one query is not a wait. */
cudaError_t cudaEventQuery(cudaEvent_t event)
{
    CUDA_TRY(capture_forbid());
    if (!event)
        return cudaErrorInvalidResourceHandle;
    const bool busy = event->marks_queued > 0 && !event->queried;
    event->queried = true;
    return !busy && queue_query(&event->point) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    CUDA_TRY(capture_forbid());
    if (!event)
        return cudaErrorInvalidResourceHandle;
    queue_wait(&event->point);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    if (!start->timed || !end->timed || !start->recorded || !end->recorded)
        return cudaErrorInvalidResourceHandle;
    if (start->marks_queued > 0 || end->marks_queued > 0)
        return cudaErrorNotReady;
    *ms = 1e-6F * (float)(int64_t)(end->time - start->time);
    return cudaSuccess;
}
