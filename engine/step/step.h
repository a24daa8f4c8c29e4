/* The data-parallel training step, under both rondo_trainer and rondo_network:
 *
 *     for each of this rank's micro-batches: step_forward, step_backward
 *     step_all_reduce
 *     updater_step
 *
 * These only queue work on the device. step.c has them, setup.c what they need, and sync_bn.c the
 * forward and backward of synchronised batch norm. */
#ifndef ENGINE_STEP_STEP_H
#define ENGINE_STEP_STEP_H

#include "engine/program/program.h"
#include "engine/step/stopwatch.h"
#include "engine/step/updater.h"
#include "optim/fixed_point.h"

enum {
    MAX_BATCH_SIZE = 1 << 24, /* fp32 counts samples exactly this far */
    MIN_BUCKET_BYTES = 1024,
    MAX_BUCKET_BYTES = 1 << 30,
};

struct step_options {
    bool reproducible, sync_bn;
    int64_t batch_size;   /* the most samples on all ranks; it scales the fixed point */
    int64_t bucket_bytes; /* 0: a size that suits the transport */
    rondo_precision wire;
    double timeout; /* 0: the group's */
    double ema;
};

/* Its owner sets the first three fields, compiles the programs with step_collective_blocks, and
 * then calls step_allocate and step_connect. It must not move after that. */
struct step {
    rondo_context *context;
    struct parameters *parameters;
    struct step_options options;

    struct program *programs; /* one; with sync_bn, one for each micro-batch of this rank */
    int64_t program_count;
    int *segment_ends; /* the passes at which each segment of backward ends */
    int segment_count;
    struct buckets buckets;
    struct fixed_point fixed; /* open if reproducible */
    float *stats_table;       /* on the device, for struct synced_stats */
    struct updater updater;

    struct stopwatch *watch; /* that times this step, or NULL */
    bool profiled;           /* it gets a lap for each pass */
};

/* ---- step.c */

rondo_status step_forward(struct step *step, const struct batch *batch);

/* Accumulates the gradients. The `last` backward of a step also starts each bucket's all-reduce as
 * soon as it has finished that bucket, and step_all_reduce must then follow. */
rondo_status step_backward(struct step *step, const struct batch *batch, bool last);

/* Collective. Starts what is left, and orders later work after the whole all-reduce. */
rondo_status step_all_reduce(struct step *step);

/* Forgets the gradients, statistics and accumulators so far. */
rondo_status step_zero_gradients(struct step *step);

/* Runs passes [first, end) of one of the programs, timing them if that was asked for. */
rondo_status step_run_passes(struct step *step, struct program *program, int first, int end,
                             const struct batch *batch);

/* Charges the time since the last lap to an activity. */
rondo_status step_lap(struct step *step, enum activity activity);

/* ---- sync_bn.c */

/* This rank's micro-batches, one for each of the first programs, and their place among all. */
struct synced_batches {
    const struct batch *batches;
    int64_t count;
    struct synced_stats shares; /* whose index is that of batches[0]; the table is the step's */
};

/* Collective. Runs passes [first, end) on every rank's micro-batches side by side. */
rondo_status step_run_synced(struct step *step, int first, int end,
                             const struct synced_batches *synced);

/* ---- setup.c */

int step_collective_blocks(const struct step *step);

/* The buckets of the gradients, as they are or would be on several ranks. */
struct bucket_cuts step_cut_buckets(const struct step *step);

/* What step_allocate and an optimiser take of the device's memory, apart from sync_bn's table. */
int64_t step_device_bytes(const struct step *step, rondo_optimizer rule);

/* For a step of at most so many micro-batches on all ranks. */
rondo_status step_allocate(struct step *step, int64_t micro_batches);

/* Collective. Also for a step whose buckets have been closed, once its group has shrunk. */
rondo_status step_connect(struct step *step);

/* The next two let the owner compile other programs, as sync_bn needs on fewer ranks. */
void step_destroy_programs(struct step *step);
void step_adopt_programs(struct step *step);

/* After a failure: ends any all-reduce that is under way or stuck. */
void step_abandon(struct step *step);

/* Also takes one that is partly set up, and destroys the programs. */
void step_close(struct step *step);

#endif
