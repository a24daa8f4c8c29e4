/* The arithmetic of a run: which samples make each step, and which rank takes which of them. */
#ifndef ENGINE_TRAINER_TIMETABLE_H
#define ENGINE_TRAINER_TIMETABLE_H

#include "util/status.h"

#include <rondo/train.h>

struct timetable {
    int64_t samples, batch_size, micro_batch;
    int64_t steps_per_epoch, steps;
    int ranks;
    /* With --balance: each rank's first micro-batch of a whole step, [ranks + 1], before step
     * `shared_from` and from it on. Otherwise NULL. A short step is always shared evenly. */
    int64_t *earlier_firsts, *firsts, shared_from;
};

/* Consecutive places in an epoch's order. Epochs count from 0 here. */
struct span {
    int64_t epoch, first, count;
};

/* Checks the options against the data, and sets those that were left to their defaults. Destroy
 * the timetable also after a failure. */
rondo_status timetable_make(rondo_train_options *options, const rondo_dataset_info *data, int ranks,
                            struct timetable *timetable);

void timetable_destroy(struct timetable *timetable);

/* The global batch of a step, counted from 1. */
struct span timetable_step(const struct timetable *timetable, int64_t step);

int64_t timetable_micro_batches(const struct timetable *timetable, int64_t step);
struct span timetable_micro_batch(const struct timetable *timetable, int64_t step, int64_t index);

/* A rank takes the step's micro-batches from its own first up to the next rank's. */
int64_t timetable_first_of_rank(const struct timetable *timetable, int64_t step, int rank);

/* The samples of those micro-batches. */
struct span timetable_share(const struct timetable *timetable, int64_t step, int rank);

/* How many micro-batches of a whole step a rank takes, under the newest shares. */
int64_t timetable_full_share(const struct timetable *timetable, int rank);

/* Gives the ranks new shares from step `from` on. Only the shares just before are remembered. */
void timetable_reshare(struct timetable *timetable, int64_t from, const int64_t *shares);

/* The shortest micro-batch of the run. */
int64_t timetable_shortest(const struct timetable *timetable);

/* Logs what it costs if the ranks' shares of a step are uneven. */
void timetable_warn_if_uneven(const struct timetable *timetable);

#endif
