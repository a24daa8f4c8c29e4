#include "tests/sim/queue.h"

#include "tests/sim/memory.h"
#include "tests/sim/sim.h"

#include <sched.h>
#include <stdlib.h>

const struct work *running_work;
uint64_t queue_time;

static struct CUstream_st streams[MAX_STREAMS];
static struct clock finished; /* what has run */
static struct clock seen;     /* what the host knows to have run */

void clock_merge(struct clock *into, const struct clock *from)
{
    for (int i = 0; i < MAX_STREAMS; i++)
        into->counts[i] = (uint32_t)max64(into->counts[i], from->counts[i]);
}

struct work *work_new(const char *name, work_function *run, size_t argument_bytes)
{
    struct work *work = sim_new(sizeof *work + argument_bytes);
    work->name = name;
    work->run = run;
    work->argument_bytes = argument_bytes;
    return work;
}

void work_append(struct work_list *list, struct work *work)
{
    *(list->first ? &list->last->next : &list->first) = work;
    list->last = work;
}

void queue_submit_node(cudaStream_t stream, struct work *work)
{
    if (!stream || !stream->open)
        sim_fault("%s is queued on the default stream or a destroyed one", work->name);
    if (stream->capture) {
        capture_add(stream->capture, work);
        return;
    }
    work->stream = (int)(stream - streams);
    clock_merge(&stream->clock, &seen);
    work->id = ++stream->clock.counts[work->stream] * MAX_STREAMS + (uint32_t)work->stream;
    work->clock = stream->clock;
    work_append(&stream->queued, work);
}

void queue_submit(cudaStream_t stream, struct work *work)
{
    queue_submit_node(stream, work);
    if (stream->capture)
        return;
    work->is_launch = true;
    stream->pending_launches++;
    for (const int64_t most = sim_setting("PENDING_LAUNCHES", 1024);
         stream->pending_launches > most;) {
        const struct clock oldest = stream->queued.first->clock;
        if (!queue_advance(&oldest))
            sched_yield();
    }
}

static bool has_finished(const struct clock *point, int ignored_stream)
{
    for (int i = 0; i < MAX_STREAMS; i++) {
        if (i != ignored_stream && finished.counts[i] < point->counts[i])
            return false;
    }
    return true;
}

static bool run_first(int stream)
{
    struct work *work = streams[stream].queued.first;
    if (!has_finished(&work->clock, stream))
        return false;
    running_work = work;
    const bool done = work->run(work->arguments);
    running_work = NULL;
    if (done) {
        finished.counts[stream]++;
        streams[stream].pending_launches -= work->is_launch;
        streams[stream].queued.first = work->next;
        free(work);
    }
    return done;
}

static bool run_any(const struct clock *point)
{
    const uint32_t first = sim_random(MAX_STREAMS);
    for (uint32_t i = 0; i < MAX_STREAMS; i++) {
        const int stream = (int)((first + i) % MAX_STREAMS);
        if (finished.counts[stream] < point->counts[stream] && run_first(stream))
            return true;
    }
    return false;
}

bool queue_advance(const struct clock *point)
{
    while (run_any(point))
        continue;
    memory_hide();
    return has_finished(point, -1);
}

bool queue_query(const struct clock *point)
{
    const bool done = queue_advance(point);
    if (done)
        clock_merge(&seen, point);
    return done;
}

void queue_wait(const struct clock *point)
{
    while (!queue_query(point))
        sched_yield();
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority)
{
    for (int i = 0; i < MAX_STREAMS; i++) {
        if (!streams[i].open) {
            streams[i].open = true;
            *pStream = &streams[i];
            return cudaSuccess;
        }
    }
    sim_fault("more than %d streams are open", MAX_STREAMS);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    CUDA_TRY(capture_forbid());
    if (!stream || !stream->open)
        return cudaErrorInvalidResourceHandle;
    queue_wait(&stream->clock);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    CUDA_TRY(cudaStreamSynchronize(stream));
    stream->open = false;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
    CUDA_TRY(capture_forbid());
    struct clock everything = {0};
    for (int i = 0; i < MAX_STREAMS; i++)
        clock_merge(&everything, &streams[i].clock);
    queue_wait(&everything);
    return cudaSuccess;
}
