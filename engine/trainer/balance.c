#include "engine/trainer/balance.h"

#include "engine/program/prefetcher.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Undoing a move must also gain this much, so times have to swing by twice as much to flap. */
static const double LEAST_GAIN = 0.03;

enum { LISTED_RANKS = 32 };

static double load(const struct workload *work, int rank)
{
    const double missing = rank == work->ranks - 1 ? work->missing : 0;
    return work->costs[rank] * ((double)work->shares[rank] - missing);
}

static int last_to_finish(const struct workload *work)
{
    int last = 0;
    for (int rank = 1; rank < work->ranks; rank++)
        last = load(work, rank) > load(work, last) ? rank : last;
    return last;
}

bool balance_shares(const struct workload *work)
{
    const double before = load(work, last_to_finish(work));
    for (;;) {
        const int from = last_to_finish(work);
        const double longest = load(work, from);
        int to = from;
        double soonest = longest;
        for (int rank = 0; rank < work->ranks; rank++) {
            work->shares[rank]++;
            if (load(work, rank) < soonest) {
                soonest = load(work, rank);
                to = rank;
            }
            work->shares[rank]--;
        }
        if (to == from || work->shares[from] <= 1)
            return longest < (1 - LEAST_GAIN) * before;
        work->shares[from]--;
        work->shares[to]++;
    }
}

double balance_gap(const struct workload *work)
{
    double shortest = INFINITY;
    for (int rank = 0; rank < work->ranks; rank++)
        shortest = fmin(shortest, load(work, rank));
    return 1 - shortest / load(work, last_to_finish(work));
}

rondo_status balance_open(const struct batch_schedule *schedule, struct balance *balance)
{
    const int ranks = schedule->ranks;
    const double whole = (double)schedule->batch_size / (double)schedule->micro_batch;
    *balance = (struct balance){.work = {.ranks = ranks, .missing = ceil(whole) - whole}};
    TRY(ALLOCATE(&balance->window, (int64_t)ranks * BALANCE_WINDOW));
    TRY(ALLOCATE(&balance->noted, ranks));
    TRY(ALLOCATE(&balance->work.costs, ranks));
    return ALLOCATE(&balance->work.shares, ranks);
}

void balance_note(struct balance *balance, const struct batch_schedule *schedule, int64_t step,
                  int rank, double seconds)
{
    if (step < schedule->rebalanced_at || !(seconds > 0) || balance->noted[rank] == BALANCE_WINDOW)
        return;
    const int64_t samples = batch_schedule_local_batch(schedule, step, rank).count;
    if (samples == 0)
        return;
    balance->window[rank * BALANCE_WINDOW + balance->noted[rank]++] =
        seconds / (double)samples * (double)schedule->micro_batch;
    balance->full += balance->noted[rank] == BALANCE_WINDOW;
}

static int compare_seconds(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

struct rank_list {
    char text[LISTED_RANKS * 24 + 32];
};

/* Each rank's load in seconds, or its share. */
static struct rank_list list_ranks(const struct workload *work, bool loads)
{
    struct rank_list list = {""};
    for (int rank = 0; rank < work->ranks && rank <= LISTED_RANKS; rank++) {
        char *end = list.text + strlen(list.text);
        const size_t room = sizeof list.text - strlen(list.text);
        if (rank == LISTED_RANKS)
            snprintf(end, room, " and %d more", work->ranks - rank);
        else if (loads)
            snprintf(end, room, "%s%.3g", rank ? ", " : "", load(work, rank));
        else
            snprintf(end, room, "%s%" PRId64, rank ? ", " : "", work->shares[rank]);
    }
    return list;
}

/* A rank reads so many micro-batches ahead, and may have none in an epoch's short last step. */
static int64_t steps_read_ahead(const struct batch_schedule *schedule)
{
    int64_t fewest = INT64_MAX;
    for (int rank = 0; rank < schedule->ranks; rank++)
        fewest = min64(fewest, batch_schedule_local_count(schedule, rank));
    const bool has_short_steps =
        batch_schedule_step(schedule, schedule->steps_per_epoch).count < schedule->batch_size;
    return ceil_div(PREFETCHER_AHEAD, fewest) * (has_short_steps ? 2 : 1);
}

void balance_decide(struct balance *balance, struct batch_schedule *schedule, int64_t started,
                    bool logs)
{
    const struct workload *work = &balance->work;
    const int ranks = work->ranks;
    if (balance->full < ranks)
        return;
    balance->full = 0;
    for (int rank = 0; rank < ranks; rank++) {
        double *window = balance->window + (int64_t)rank * BALANCE_WINDOW;
        qsort(window, BALANCE_WINDOW, sizeof *window, compare_seconds);
        work->costs[rank] = window[BALANCE_WINDOW / 2];
        work->shares[rank] = batch_schedule_local_count(schedule, rank);
        balance->noted[rank] = 0;
    }
    const double gap = balance_gap(work);
    const struct rank_list loads = list_ranks(work, true);
    if (balance->gap > 0 && logs)
        rondo_log(RONDO_LOG_INFO,
                  "balance: the ranks now compute for %s s a step; the gap went from %.1f%% to "
                  "%.1f%%",
                  loads.text, 100 * balance->gap, 100 * gap);
    balance->gap = 0;
    const int64_t from = started + steps_read_ahead(schedule) + 1;
    if (from > schedule->steps || !balance_shares(work))
        return;
    batch_schedule_rebalance(schedule, from, work->shares);
    balance->gap = gap;
    if (logs)
        rondo_log(RONDO_LOG_INFO,
                  "balance: the ranks compute for %s s a step, a gap of %.1f%%; from step %" PRId64
                  " they take %s micro-batches",
                  loads.text, 100 * gap, from, list_ranks(work, false).text);
}

void balance_close(struct balance *balance)
{
    free(balance->window);
    free(balance->noted);
    free(balance->work.costs);
    free(balance->work.shares);
    *balance = (struct balance){0};
}
