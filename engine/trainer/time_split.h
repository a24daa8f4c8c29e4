/* Splitting a step's time into its causes, from what each rank measured of it. */
#ifndef ENGINE_TRAINER_TIME_SPLIT_H
#define ENGINE_TRAINER_TIME_SPLIT_H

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

/* Adds one step, from every rank's times. */
void split_add_step(rondo_time_split *split, const struct step_times *times, int ranks);

#endif
