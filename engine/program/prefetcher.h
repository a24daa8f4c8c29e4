/* Bringing batches from the loader to the device, ahead of their use.
 *
 * The loader's threads fill a ring of staging buffers. The CPU computes on those directly. A GPU
 * gets each batch on its upload stream, into one of two device buffers, while it computes on the
 * other. It may also transform the batch on the way: see device_input.h. */
#ifndef ENGINE_PROGRAM_PREFETCHER_H
#define ENGINE_PROGRAM_PREFETCHER_H

#include "comm/buckets.h"
#include "engine/program/device_input.h"
#include "engine/program/program.h"

#include <rondo/train.h>

enum {
    PREFETCHER_SLOTS = 5,
    PREFETCHER_HELD = 2, /* slots that may still be in use: this batch's and the one's before */
    PREFETCHER_AHEAD = PREFETCHER_SLOTS - PREFETCHER_HELD,
    PREFETCHER_DEVICE_BUFFERS = 2,
};

struct prefetcher_options {
    struct device *device;
    rondo_dataset *data;
    struct loader_options loader; /* its threads and depth are set here */
    int64_t batch;                /* the largest */
    int64_t target_bytes;         /* of one sample, after any mixing */
    bool dense; /* the loader reads a target for each pixel, or with target_bytes 0 none at all */
    /* Sets the epoch, first and count of the next batch, or returns false after the last. */
    bool (*next)(void *user, struct loader_request *request);
    /* Optional. Writes a batch's targets over its labels, as it is delivered and unmixed. */
    void (*write_targets)(void *user, const struct loader_request *request);
    void *user;
    const rondo_train_options *mixing; /* that ask for mixup or cutmix, or NULL */
    struct buckets *buckets; /* whose all-reduces an upload may have to wait behind; may be NULL */
    rondo_input_device input_device; /* in training; otherwise the host does all */
    bool reproducible;
};

struct prefetcher {
    struct prefetcher_options options;
    struct loader *loader;
    struct device_input *on_device;   /* or NULL */
    int64_t sample_bytes, targets_at; /* a buffer holds the images, then the targets */
    struct {
        char *memory;
        struct loader_request request;
        struct event *uploaded;
    } slots[PREFETCHER_SLOTS];
    struct {
        char *memory;
        struct event *consumed;
    } resident[PREFETCHER_DEVICE_BUFFERS];
    int64_t requested, delivered; /* batches; batch b uses slot b % PREFETCHER_SLOTS */
};

/* What a prefetcher takes of the device's memory. */
int64_t prefetcher_device_bytes(const struct device *device, const rondo_dataset *data,
                                int64_t target_bytes, int64_t batch);

/* Close it also after a failure. */
rondo_status prefetcher_open(const struct prefetcher_options *options,
                             struct prefetcher *prefetcher);

/* The next batch, for work that is queued on the compute stream before the next call. */
rondo_status prefetcher_next(struct prefetcher *prefetcher, struct batch *batch);

/* Of the batch that was delivered last, or with `age` 1 of the one before. It is in host memory. */
const struct loader_request *prefetcher_request(const struct prefetcher *prefetcher, int64_t age);

/* At most `count` samples of a batch, from its sample `first` on. */
struct batch prefetcher_part(const struct prefetcher *prefetcher, const struct batch *batch,
                             int64_t first, int64_t count);

/* The device must be done with the batches. */
void prefetcher_close(struct prefetcher *prefetcher);

#endif
