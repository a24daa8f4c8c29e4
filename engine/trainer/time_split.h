/* Splitting a step's time into its causes, from what each rank measured of it. */
#ifndef ENGINE_TRAINER_TIME_SPLIT_H
#define ENGINE_TRAINER_TIME_SPLIT_H

#include "core/group.h"
#include "engine/step/stopwatch.h"

#include <rondo/train.h>

/* One rank's, in one step. */
struct step_times {
    float spent[ACTIVITY_COUNT];
    float progress_overhead; /* of the compute time, what its cores gave to moving gradients */
};

/* The time before a rank is ready for the last all-reduce. */
static inline double times_until_all_reduce(const struct step_times *times)
{
    return (double)times->spent[SPENT_ON_INPUT] + times->spent[SPENT_ON_COMPUTE];
}

enum { TIME_BINS = 64, TIME_ROWS = 64 };

/* What the ranks learn of a step by summing floats, in a size that does not grow with them. */
struct shared_times {
    struct step_times sum;
    struct {
        float ranks, seconds;
    } bins[TIME_BINS];                 /* by time in the all-reduce, for the least of those */
    struct step_times rows[TIME_ROWS]; /* of single ranks, which take turns if they are more */
};

static inline int times_row_count(int ranks)
{
    return ranks < TIME_ROWS ? ranks : TIME_ROWS;
}

/* `step`, here and below, is the one that carries the times. */
int times_rank_in_row(int ranks, int64_t step, int row);

void times_add(struct shared_times *shared, struct step_times own, int rank, int ranks,
               int64_t step);

/* Collective. The sum of that over the ranks, for times that no step will carry. */
rondo_status times_exchange(rondo_group *group, struct step_times own, int64_t step,
                            struct shared_times *shared);

/* Adds one step, from the sum of every rank's times. */
void split_add_step(rondo_time_split *split, const struct shared_times *shared, int ranks);

#endif
