/* Autotuning on many ranks at once. In each round they all-gather what they know, and each GPU then
 * takes one open task. So no rank waits for longer than one task takes. */
#include "core/cuda/device.h"
#include "core/group.h"
#include "core/random.h"
#include "layers/conv/cuda/autotune/autotune.h"
#include "layers/conv/cuda/autotune/cache.h"
#include "layers/conv/cuda/autotune/search.h"
#include "util/clock.h"
#include "util/memory.h"

#include <stdlib.h>

static const double PROGRESS_SECONDS = 2;

/* Ranks with the same tasks and keys are peers. */
struct member {
    uint64_t tasks_key;
    unsigned char uuid[16];
    int count;
};

struct result {
    enum { TASK_OPEN, TASK_DONE, TASK_FAILED } state;
    struct autotune_results choices;
};

struct work {
    const struct conv_task *tasks;
    int count;
    rondo_group *group;
    struct member *members; /* [ranks] */
    int width;              /* the most tasks that any rank has */
    struct result *results; /* [width] */
    struct kept_error error;
    int announced; /* the tasks that were open at the start */
    double next_progress;
};

/* Returns how many are left. */
static int remove_repeats(struct conv_task *tasks, int count)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        const struct task_name name = conv_task_name(&tasks[i]);
        int first = 0;
        while (first < kept && strcmp(conv_task_name(&tasks[first]).text, name.text) != 0)
            first++;
        if (first == kept)
            tasks[kept++] = tasks[i];
    }
    return kept;
}

static rondo_status meet(struct work *work)
{
    struct member mine;
    memset(&mine, 0, sizeof mine);
    mine.count = work->count;
    for (int i = 0; i < work->count; i++)
        mine.tasks_key = random_mix(mine.tasks_key + conv_cache_key(&work->tasks[i]));
    if (work->count > 0)
        memcpy(mine.uuid, work->tasks->problem.device->uuid, sizeof mine.uuid);
    TRY(group_all_gather(work->group, &mine, sizeof mine, (void **)&work->members));
    for (int rank = 0; rank < rondo_group_size(work->group); rank++)
        work->width = (int)max64(work->width, work->members[rank].count);
    TRY(rondo_group_agree(work->group, ALLOCATE(&work->results, work->width + 1)));
    for (int i = 0; i < work->count; i++) {
        if (conv_cache_find(&work->tasks[i], &work->results[i].choices))
            work->results[i].state = TASK_DONE;
    }
    return RONDO_OK;
}

static bool is_peer(const struct work *work, int rank)
{
    return work->members[rank].tasks_key == work->members[rondo_group_rank(work->group)].tasks_key;
}

/* Peers on one GPU would disturb each other's timings, so only the first of them searches. */
static bool searches(const struct work *work, int rank)
{
    const struct member *members = work->members;
    for (int other = rank - 1; other >= 0; other--) {
        if (is_peer(work, other) &&
            memcmp(members[other].uuid, members[rank].uuid, sizeof members->uuid) == 0)
            return false;
    }
    return is_peer(work, rank);
}

/* This rank's place among the peers that search, or -1. */
static int my_turn(const struct work *work)
{
    const int me = rondo_group_rank(work->group);
    int turn = 0;
    for (int rank = 0; rank < me; rank++)
        turn += searches(work, rank);
    return searches(work, me) ? turn : -1;
}

/* The lowest peer's result stands. Also says whether any rank came with an open task. */
static rondo_status exchange(struct work *work, bool *any_open)
{
    struct result *all = NULL;
    TRY(group_all_gather(work->group, work->results, work->width * (int64_t)sizeof *all,
                         (void **)&all));
    *any_open = false;
    for (int rank = rondo_group_size(work->group) - 1; rank >= 0; rank--) {
        const struct result *theirs = all + (int64_t)rank * work->width;
        for (int i = 0; i < work->members[rank].count; i++) {
            *any_open |= theirs[i].state == TASK_OPEN;
            if (is_peer(work, rank) && theirs[i].state != TASK_OPEN)
                work->results[i] = theirs[i];
        }
    }
    free(all);
    return RONDO_OK;
}

static void show_progress(struct work *work)
{
    int open = 0;
    for (int i = 0; i < work->count; i++)
        open += work->results[i].state == TASK_OPEN;
    if (open == 0 || rondo_group_rank(work->group) != 0 || clock_seconds() < work->next_progress)
        return;
    work->next_progress = clock_seconds() + PROGRESS_SECONDS;
    if (work->announced) {
        rondo_log(RONDO_LOG_INFO, "autotuning: %d of %d done", work->announced - open,
                  work->announced);
        return;
    }
    work->announced = open;
    rondo_log(RONDO_LOG_INFO, "autotuning %d convolution pass%s, once for these shapes on %s", open,
              open == 1 ? "" : "es", cuda_device_of(work->tasks->problem.device)->model);
}

/* A task that fails is left to each rank's prepare, which knows what to do without room. */
static void search_open_task(struct work *work, int turn)
{
    int index = 0;
    while (index < work->count && (work->results[index].state != TASK_OPEN || turn-- != 0))
        index++;
    if (index == work->count)
        return;
    struct result *result = &work->results[index];
    result->state = TASK_FAILED;
    if (work->error.status != RONDO_OK)
        return;
    const rondo_status status = conv_search(&work->tasks[index], &result->choices);
    if (status == RONDO_OK) {
        result->state = TASK_DONE;
        conv_cache_store(&work->tasks[index], result->choices);
    } else if (status != RONDO_ERROR_MEMORY) {
        error_keep(&work->error, status);
    }
}

static rondo_status run_rounds(struct work *work)
{
    TRY(meet(work));
    const int turn = my_turn(work);
    for (bool any_open = work->width > 0; any_open;) {
        TRY(exchange(work, &any_open));
        show_progress(work);
        search_open_task(work, turn);
    }
    for (int i = 0; i < work->count; i++) {
        if (work->results[i].state == TASK_DONE)
            conv_cache_adopt(&work->tasks[i], work->results[i].choices);
    }
    char no_warning[] = "";
    TRY(group_relay_warning(work->group,
                            work->count ? work->tasks->problem.device->warning : no_warning));
    return error_restore(&work->error);
}

rondo_status conv_autotune_together(struct conv_task *tasks, int count, rondo_group *group)
{
    const bool forced = count > 0 && tasks->problem.device->forced_kernel[0];
    struct work work = {
        .tasks = tasks, .count = forced ? 0 : remove_repeats(tasks, count), .group = group};
    const rondo_status status = run_rounds(&work);
    free(work.members);
    free(work.results);
    return status;
}
