/* The one denominator of a step's mean loss, over its whole global batch; see weighted_loss.h.
 *
 * Where class weights or missing targets make it vary, the step's targets are counted, as integers,
 * before its first forward. Labels and rows are in every rank's memory, so each counts them all.
 * Dense targets are not: a second loader reads those of this rank's even share of each step, ahead
 * of it and without the images, and the ranks add up their counts. */
#ifndef ENGINE_TRAINER_DENOMINATOR_H
#define ENGINE_TRAINER_DENOMINATOR_H

#include "data/loader/loader.h"
#include "engine/trainer/batch_schedule.h"

enum { COUNTING_SLOTS = 3 };

struct denominator {
    double scale;    /* of the step that is being queued: its samples / its denominator */
    int64_t *counts; /* [classes] */
    double *totals;  /* the same, of all ranks */
    char *targets;   /* one sample's, or if they are dense a micro-batch's for each slot */

    struct loader *loader;          /* only for dense targets */
    struct batch_schedule schedule; /* the trainer's without --balance; it owns nothing */
    struct batch_cursor cursor;
    int64_t requested, delivered; /* request r has slot r % COUNTING_SLOTS */
};

/* After the trainer's prefetcher. Close it also after a failure. */
rondo_status denominator_open(rondo_trainer *trainer);
void denominator_close(struct denominator *denominator);

/* Collective. Finds the scale of step `trainer->started`, and queues its copy from `staging`. */
rondo_status trainer_scale_loss(rondo_trainer *trainer, float *staging);

/* The prefetcher's write_targets: turns a batch's labels into what the loss reads. */
void trainer_write_targets(void *user, const struct loader_request *request);

#endif
