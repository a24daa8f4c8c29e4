#include "engine/trainer/time_split.h"

#include <math.h>
#include <string.h>

/* Three to a doubling, from 30 microseconds to a minute. */
static int bin_of(float seconds)
{
    return (int)fminf(fmaxf(3 * log2f(seconds / 30e-6F), 0), TIME_BINS - 1);
}

int times_rank_in_row(int ranks, int64_t step, int row)
{
    return (int)((step * times_row_count(ranks) + row) % ranks);
}

void times_add(struct shared_times *shared, struct step_times own, int rank, int ranks,
               int64_t step)
{
    own.progress_overhead = fminf(own.progress_overhead, own.spent[SPENT_ON_COMPUTE]);
    for (int i = 0; i < ACTIVITY_COUNT; i++)
        shared->sum.spent[i] += own.spent[i];
    shared->sum.progress_overhead += own.progress_overhead;
    const float all_reduce = own.spent[SPENT_ON_ALL_REDUCE];
    shared->bins[bin_of(all_reduce)].ranks++;
    shared->bins[bin_of(all_reduce)].seconds += all_reduce;
    const int row = (rank - times_rank_in_row(ranks, step, 0) + ranks) % ranks;
    if (row < times_row_count(ranks))
        shared->rows[row] = own;
}

/* Exact if that rank has a row or is alone in its bin, and otherwise within the bin's width. */
static double least_all_reduce(const struct shared_times *shared, int ranks)
{
    float least = INFINITY; /* as a double, the loop crashes GCC 12's vectoriser on AArch64 */
    for (int row = 0; row < times_row_count(ranks); row++)
        least = fminf(least, shared->rows[row].spent[SPENT_ON_ALL_REDUCE]);
    for (int bin = 0; bin < TIME_BINS; bin++) {
        if (shared->bins[bin].ranks > 0)
            return fminf(least, shared->bins[bin].seconds / shared->bins[bin].ranks);
    }
    return least;
}

/* The rank that comes last waits for no other, so its time in the all-reduce is all communication.
 * What the others spend there beyond that is their wait for it. */
void split_add_step(rondo_time_split *split, const struct shared_times *shared, int ranks)
{
    const float *spent = shared->sum.spent;
    const double least = least_all_reduce(shared, ranks);
    const double borrowed = (double)shared->sum.progress_overhead / ranks;
    split->compute += fmax(0, (double)spent[SPENT_ON_COMPUTE] / ranks - borrowed);
    split->communication += least + borrowed;
    split->borrowed += borrowed;
    split->waiting += fmax(0, (double)spent[SPENT_ON_ALL_REDUCE] / ranks - least);
    split->input += (double)spent[SPENT_ON_INPUT] / ranks;
    split->optimizer += (double)spent[SPENT_ON_OPTIMIZER] / ranks;
    split->steps++;
}

rondo_status times_exchange(rondo_group *group, struct step_times own, int64_t step,
                            struct shared_times *shared)
{
    enum { FLOATS = sizeof *shared / sizeof(float) };
    float floats[FLOATS];
    double sums[FLOATS];
    *shared = (struct shared_times){0};
    times_add(shared, own, rondo_group_rank(group), rondo_group_size(group), step);
    memcpy(floats, shared, sizeof floats);
    for (int i = 0; i < FLOATS; i++)
        sums[i] = floats[i];
    TRY(group_all_reduce(group, sums, FLOATS));
    for (int i = 0; i < FLOATS; i++)
        floats[i] = (float)sums[i];
    memcpy(shared, floats, sizeof floats);
    return RONDO_OK;
}
