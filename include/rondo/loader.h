/* rondo's data loader, for the caller's own loop over a rondo_network. docs/how-to/library.md is
 * the guide. */
#ifndef RONDO_LOADER_H
#define RONDO_LOADER_H

#include <rondo/tensor.h>
#include <rondo/train.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_loader rondo_loader;

/* One of this rank's micro-batches. Owned by its loader, and valid until the loader's next call.
 * The targets are int32 classes, with -100 for one that is ignored, or floats as they are stored,
 * with NaN; segment and field have them for each pixel. Those of unlabelled data are NULL. Later
 * versions may add fields at the end. */
typedef struct rondo_batch {
    rondo_tensor images, targets; /* in host memory; the images are normalised floats */
    int64_t samples;              /* 0 if this rank has no share of the step */
    int64_t step, epoch;          /* from 1 */
    int64_t first_sample;         /* its place in the epoch, for rondo_network_seek */
    double lr;                    /* the schedule's, in this step */
    bool last;                    /* of this rank in the step, so the update comes next */
} rondo_batch;

/* Collective. Reads ahead, on threads, the batches that a trainer with these options would take.
 * With `sync_bn`, a batch is the rank's whole share of a step. `balance`, mixup and cutmix are
 * refused. `mean` and `std` have one value a channel; with NULL, they are measured on the data. */
RONDO_API rondo_status rondo_loader_open(rondo_context *context, rondo_dataset *data,
                                         const rondo_train_options *options, const float *mean,
                                         const float *std, rondo_loader **loader);

/* The options in force: steps, micro_batch and warmup_steps are set. */
RONDO_API const rondo_train_options *rondo_loader_options(const rondo_loader *loader);

/* Local. Waits for the next batch. After the last step, *batch becomes NULL. */
RONDO_API rondo_status rondo_loader_next(rondo_loader *loader, const rondo_batch **batch);

/* Local. Goes on after so many steps, such as rondo_network_updates gives. */
RONDO_API rondo_status rondo_loader_seek(rondo_loader *loader, int64_t steps);

RONDO_API void rondo_loader_close(rondo_loader *loader);

#ifdef __cplusplus
}
#endif
#endif
