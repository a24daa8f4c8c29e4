/* Cutting one flat array into buckets, and all-reducing each once it is ready. */
#ifndef COMM_BUCKETS_H
#define COMM_BUCKETS_H

#include "comm/collective.h"

/* Nothing is left to hide the last bucket behind, so it is this much smaller than the others. */
enum { LAST_BUCKET_DIVISOR = 8 };

/* Where an array is cut. All three count int64_t values too. */
struct bucket_cuts {
    int64_t floats, bucket_floats, last_floats;
    int64_t count;
};

struct bucket_cuts cut_buckets(int64_t floats, int64_t wished_bucket_floats);

/* The end of a bucket; 0 for bucket -1. */
int64_t bucket_end(const struct bucket_cuts *cuts, int64_t index);

struct bucket_timing_events {
    struct event *offered, *reduced;
};

/* Two events that take turns to mark a stream's position; see buckets_throttle. */
struct throttle {
    struct event *marks[2];
    int64_t calls;
};

/* With one rank there are no buckets and no collective, and every call here does nothing. */
struct buckets {
    struct device *device;
    rondo_group *group;
    struct collective *collective;
    double timeout;
    void *data;
    enum dtype wire;
    struct bucket_cuts cuts;
    /* Buckets that reach past this float stay in fp32 under a bf16 wire: by default, the last. */
    int64_t unrounded_from;
    const struct bucket_timing_events
        *timing_events; /* [count] for the next all-reduces to record, or NULL */
    int64_t started;
    struct event *drained; /* for buckets_wait */
    struct throttle throttles[STREAM_COUNT];
    bool broken; /* other ranks can no longer be waited for */
    bool leaked; /* closed with `data` still in use, so that it must never be released */
};

/* Collective. Of `options`, bucket_floats is the wish, and bucket_count is ignored. `buckets` is
 * zeroed, or has been closed over the same data. */
rondo_status buckets_open(const struct collective_ops *transport, struct collective_options options,
                          void *data, int64_t floats, struct buckets *buckets);

/* What one bucket sends, if the array were cut so. */
int64_t bucket_wire_bytes(const struct buckets *buckets, const struct bucket_cuts *cuts,
                          int64_t index);

/* How many buckets lie wholly within the first `floats` floats. */
int64_t buckets_within(const struct buckets *buckets, int64_t floats);

/* Says that the work now on the compute stream finishes the first `floats` floats. */
rondo_status buckets_mark_ready(struct buckets *buckets, int64_t floats);

/* Starts the rest, and orders later work on the compute stream after all the all-reduces. */
rondo_status buckets_finish(struct buckets *buckets);

/* All-reduces another array of floats, and orders later work on the compute stream after that. No
 * bucket may have been started since the last finish. */
rondo_status buckets_all_reduce(struct buckets *buckets, float *data, int64_t floats);

/* The time that transfers have taken from the computing cores so far, outside waits for them. */
double buckets_progress_overhead(const struct buckets *buckets, bool has_spare_core);

/* Waits for an event that may lie behind an all-reduce, so it watches for errors and keeps the
 * deadline. */
rondo_status buckets_await(struct buckets *buckets, struct event *event);

/* Waits in that way for all that is on the compute stream, if there are other ranks. */
rondo_status buckets_wait(struct buckets *buckets);

/* Fails once the buckets are broken. */
rondo_status buckets_check(const struct buckets *buckets);

/* Call it with each few launches on a stream that may lie behind an all-reduce. CUDA blocks a
 * launch once about 1,000 are pending, where no deadline can be kept. This waits long before that,
 * with one. */
rondo_status buckets_throttle(struct buckets *buckets, enum stream stream);

/* Local. Broken buckets abandon their all-reduces, which is what lets the streams drain. */
void buckets_close(struct buckets *buckets);

#endif
