/* The arithmetic of a run: which samples make each step, and which rank takes which of them. */
#ifndef ENGINE_TRAINER_BATCH_SCHEDULE_H
#define ENGINE_TRAINER_BATCH_SCHEDULE_H

#include "engine/trainer/options.h"

struct batch_schedule {
    int64_t samples, batch_size, micro_batch;
    int64_t steps_per_epoch, steps;
    int ranks;
    float milestones[MAX_MILESTONES]; /* the options point at this copy */
    /* With --balance: each rank's first micro-batch of a whole step, [ranks + 1], before step
     * `rebalanced_at` and from it on. Otherwise NULL. A short step is always shared evenly. */
    int64_t *earlier_firsts, *firsts, rebalanced_at;
};

/* Consecutive places in an epoch's order. Epochs count from 0 here. */
struct span {
    int64_t epoch, first, count;
};

/* Checks the options against the data, and sets those that were left to their defaults. Destroy
 * the batch schedule also after a failure. */
rondo_status batch_schedule_make(rondo_train_options *options, const rondo_dataset_info *data,
                                 int ranks, struct batch_schedule *schedule);

/* Shares the steps evenly among so many ranks, from where `balance` may move them. */
rondo_status batch_schedule_share(struct batch_schedule *schedule, int ranks, bool balance);

void batch_schedule_destroy(struct batch_schedule *schedule);

/* The global batch of a step, counted from 1. */
struct span batch_schedule_step(const struct batch_schedule *schedule, int64_t step);

int64_t batch_schedule_micro_batches(const struct batch_schedule *schedule, int64_t step);

/* A rank takes the step's micro-batches from its own first up to the next rank's. */
int64_t batch_schedule_first_of_rank(const struct batch_schedule *schedule, int64_t step, int rank);

/* The rank's local batch: the samples of those micro-batches. */
struct span batch_schedule_local_batch(const struct batch_schedule *schedule, int64_t step,
                                       int rank);

/* How many micro-batches of a whole step a rank takes, under the newest shares. */
int64_t batch_schedule_local_count(const struct batch_schedule *schedule, int rank);

/* A rank's place in the run. It starts at step 1. */
struct batch_cursor {
    int64_t step, taken; /* so many samples of the rank's local batch */
};

/* Takes at most `most` of a rank's next samples, all of one step. After the run, the count is 0. */
struct span batch_schedule_next(const struct batch_schedule *schedule, int rank, int64_t most,
                                struct batch_cursor *cursor);

/* Gives the ranks new shares from step `from` on. Only the shares just before are remembered. */
void batch_schedule_rebalance(struct batch_schedule *schedule, int64_t from, const int64_t *shares);

/* The shortest micro-batch of the run. */
int64_t batch_schedule_shortest(const struct batch_schedule *schedule);

/* Logs what it costs if the ranks' shares of a step are uneven. */
void batch_schedule_warn_if_uneven(const struct batch_schedule *schedule);

#endif
