#include "engine/trainer/time_split.h"

#include <math.h>

/* The rank that comes last waits for no other, so its time in the all-reduce is all communication.
 * What the others spend there beyond that is their wait for it. */
void split_add_step(rondo_time_split *split, const struct step_times *times, int ranks)
{
    float least = INFINITY; /* as a double, the loop crashes GCC 12's vectoriser on AArch64 */
    for (int rank = 0; rank < ranks; rank++)
        least = fminf(least, times[rank].spent[SPENT_ON_ALL_REDUCE]);
    const double least_all_reduce = least;
    for (int rank = 0; rank < ranks; rank++) {
        const float *spent = times[rank].spent;
        const double progress_overhead =
            fminf(times[rank].progress_overhead, spent[SPENT_ON_COMPUTE]);
        split->compute += (spent[SPENT_ON_COMPUTE] - progress_overhead) / ranks;
        split->communication += (least_all_reduce + progress_overhead) / ranks;
        split->borrowed += progress_overhead / ranks;
        split->waiting += (spent[SPENT_ON_ALL_REDUCE] - least_all_reduce) / ranks;
        split->input += (double)spent[SPENT_ON_INPUT] / ranks;
        split->optimizer += (double)spent[SPENT_ON_OPTIMIZER] / ranks;
    }
    split->steps++;
}
