/* The arithmetic of a run: which samples make each step, and which rank takes which of them. */
#ifndef ENGINE_TIMETABLE_H
#define ENGINE_TIMETABLE_H

#include "core/status.h"

#include <rondo/train.h>

struct timetable {
    int64_t samples, batch_size, micro_batch;
    int64_t steps_per_epoch, steps;
    int ranks;
};

/* Consecutive places in an epoch's order. Epochs count from 0 here. */
struct span {
    int64_t epoch, first, count;
};

/* Checks the options against the data, and sets those that were left to their defaults. */
rondo_status timetable_make(rondo_train_options *options, const rondo_dataset_info *data, int ranks,
                            struct timetable *timetable);

/* The global batch of a step, counted from 1. */
struct span timetable_step(const struct timetable *timetable, int64_t step);

int64_t timetable_micro_batches(const struct timetable *timetable, int64_t step);
struct span timetable_micro_batch(const struct timetable *timetable, int64_t step, int64_t index);

/* A rank takes the step's micro-batches from its own first up to the next rank's. */
int64_t timetable_first_of_rank(const struct timetable *timetable, int64_t step, int rank);

/* The shortest micro-batch of the run. */
int64_t timetable_shortest(const struct timetable *timetable);

/* Logs what it costs if the ranks' shares of a step are uneven. */
void timetable_warn_if_uneven(const struct timetable *timetable);

#endif
