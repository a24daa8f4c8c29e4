/* Everything that a run needs to go on after a step, in host memory. */
#ifndef ENGINE_CHECKPOINT_SNAPSHOT_H
#define ENGINE_CHECKPOINT_SNAPSHOT_H

#include "data/dataset/dataset.h"
#include "engine/step/updater.h"

/* The part that is not arrays. It holds no pointer, so ranks can pass it on as it is. */
struct run_record {
    int64_t step;
    double loss;
    int64_t best_step;            /* of the best validation scores so far, or 0 */
    double best_score, best_loss; /* the score is the metric of --best */
    bool out_of_patience; /* so the run has finished; it follows from the rest, and is not stored */

    /* What defines the run. */
    int64_t format; /* the checkpoint's, which is that of the data's reading */
    rondo_preprocessing preprocessing;
    int64_t micro_batch, zero_init_residual;
    char model[128];
    char init[32]; /* the checksum of the weights that --init gave, or "" */
    struct fingerprint data, validation;
    char options[8192]; /* from run_config_write */

    int64_t forwards; /* of a rondo_network whose dropout counts them; otherwise 0 */
};

struct snapshot {
    struct run_record record;
    struct state_array arrays[MAX_STATE_ARRAYS]; /* as updater_state lists them */
    int array_count;
    int64_t *counters; /* by parameter; only a counter's entry is used */
    int64_t updates;   /* the parameters' count of steps */
};

/* Copies the arrays and counters while no step is under way. A snapshot starts zeroed, and may be
 * taken again and again. */
rondo_status snapshot_take(struct snapshot *snapshot, const struct updater *updater);

/* The same for the first array alone, which is all that a file of weights needs. */
rondo_status snapshot_take_weights(struct snapshot *snapshot, const struct updater *updater);

/* Collective. Gives every rank's snapshot the record, counters and arrays of the root's. */
rondo_status snapshot_broadcast(struct snapshot *snapshot, const rondo_context *context,
                                const struct updater *updater, int root);

/* Gives the updater and its parameters those. */
rondo_status snapshot_apply(const struct snapshot *snapshot, const struct updater *updater);

/* Collective. Both in turn, from rank 0. */
rondo_status snapshot_restore(struct snapshot *snapshot, const rondo_context *context,
                              const struct updater *updater);

void snapshot_free(struct snapshot *snapshot);

#endif
