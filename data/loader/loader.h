/* Reading batches ahead of the compute thread. The caller decides which samples go where, and owns
 * the memory, so the loader knows nothing of ranks, steps or devices. */
#ifndef DATA_LOADER_LOADER_H
#define DATA_LOADER_LOADER_H

#include "data/image/jitter.h"
#include "util/status.h"

#include <rondo/data.h>

struct loader;
struct staging;

struct loader_options {
    bool training; /* false: the files' order and evaluation's transform of each image */
    bool shuffle;
    unsigned augment; /* RONDO_AUGMENT_ bits */
    uint64_t seed;
    int threads; /* the cores that this rank may use */
    int depth;   /* the most requests that are ever submitted and not yet waited for */
    /* [C] each, the model's; both may be NULL. Erased and missing pixels get the mean, so that they
     * are 0 once normalised. Without it they are black and NaN. */
    const float *mean, *std;
    struct augment_strengths strengths;
};

/* Samples `first` to `first + count - 1` of an epoch's order. What arrives depends on the seed, the
 * epoch and those places alone. */
struct loader_request {
    int64_t epoch; /* from 0 */
    int64_t first, count;
    /* Each of these may be NULL, and is then not read. */
    void *images;    /* [count,D,H,W,C] of uint8 or float, as the data set's pixel_type says */
    int32_t *labels; /* [count] */
    /* Of a dense task: int32 [count,D,H,W] with LABEL_IGNORED, or float [count,D,H,W,K] with NaN.
     */
    void *targets;
    struct staging *staging; /* in place of `images`: fetch them for a GPU to transform */
};

/* Local, as is everything here. Several loaders may share a data set. */
rondo_status loader_open(rondo_dataset *dataset, const struct loader_options *options,
                         struct loader **result);

/* The sample at a place of an epoch's order. */
int64_t loader_sample_at(const struct loader *loader, int64_t epoch, int64_t place);

/* Queues a request and returns at once. */
void loader_submit(struct loader *loader, struct loader_request request);

/* Waits for the oldest request, and returns its status. */
rondo_status loader_wait(struct loader *loader);

/* Reads a request on the calling thread, beside any that are queued. */
rondo_status loader_read_now(const struct loader *loader, const struct loader_request *request);

/* When, by clock_seconds, the workers began and finished the request that was last waited for. */
struct loader_span {
    double begin, end;
};
struct loader_span loader_last_read(const struct loader *loader);

/* Drops unfinished requests, and returns once no thread writes to their memory. Accepts NULL. */
void loader_close(struct loader *loader);

#endif
