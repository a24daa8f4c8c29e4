/* Streams as queues of work. Work runs as late as it may: only when the host waits for it, and then
 * in any order that streams and events allow. Vector clocks record what is sure to precede what. */
#ifndef TESTS_SIM_QUEUE_H
#define TESTS_SIM_QUEUE_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#define CUDA_TRY(call)                        \
    do {                                      \
        const cudaError_t try_error = (call); \
        if (try_error != cudaSuccess)         \
            return try_error;                 \
    } while (0)

enum { MAX_STREAMS = 16 };

/* How many pieces of each stream's work lie behind a point. */
struct clock {
    uint32_t counts[MAX_STREAMS];
};

/* A position in a stream, from 1, times MAX_STREAMS, plus the stream. 0 precedes everything. */
typedef uint32_t work_id;

/* Returns false to be called again later, because it waits for another rank. */
typedef bool work_function(void *arguments);

struct work {
    const char *name;
    work_function *run;
    int stream;
    bool is_launch; /* and not a graph's node */
    work_id id;
    struct clock clock; /* this work and all that precedes it */
    struct work *next;
    size_t argument_bytes;
    _Alignas(16) unsigned char arguments[];
};

struct work_list {
    struct work *first, *last;
};

struct CUstream_st {
    bool open;
    struct work_list queued;
    int pending_launches;
    struct clock clock;         /* what its next work will follow */
    struct CUgraph_st *capture; /* which takes its work instead, while not NULL */
};

extern const struct work *running_work;

/* The GPU's made-up time, which passes as memory is touched and arithmetic done. */
extern uint64_t queue_time;

static inline int work_stream(work_id id)
{
    return (int)(id % MAX_STREAMS);
}

static inline bool work_happened_before(work_id id)
{
    return id / MAX_STREAMS <= running_work->clock.counts[work_stream(id)];
}

/* Work with room for its arguments, zeroed. */
struct work *work_new(const char *name, work_function *run, size_t argument_bytes);
void work_append(struct work_list *list, struct work *work);

/* Hands the work over to the stream, or to the graph that it is capturing. As on a GPU, this
 * blocks while the stream has too many launches pending. */
void queue_submit(cudaStream_t stream, struct work *work);

/* The same for a node of a graph that is being launched, which does not count as a launch. */
void queue_submit_node(cudaStream_t stream, struct work *work);

void clock_merge(struct clock *into, const struct clock *from);

/* Runs what it can of the work behind a point, and says whether all is done. */
bool queue_advance(const struct clock *point);

/* As queue_advance, or until all is done. The host then knows it, so its later work follows. */
bool queue_query(const struct clock *point);
void queue_wait(const struct clock *point);

/* For calls that may not be made during a capture: they fail, and spoil it. */
cudaError_t capture_forbid(void);
void capture_add(struct CUgraph_st *graph, struct work *work);

#endif
