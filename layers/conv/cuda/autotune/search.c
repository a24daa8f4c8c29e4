#include "layers/conv/cuda/autotune/search.h"

#include "core/cuda/device.h"
#include "layers/conv/cuda/autotune/timing.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

static const struct autotune_result BASELINE = {0}, NO_CHOICE = {.algorithm = NO_ALGORITHM};

struct entry {
    struct autotune_result choice;
    bool fused;
    struct conv_plan plan; /* all zeros once it is dropped */
};

struct search {
    const struct conv_task *task;
    bool strict;           /* an algorithm's fault is the search's failure */
    struct entry *entries; /* the baseline first */
    int count;
    struct conv_benchmark benchmark;
};

static bool first_variant(const struct conv_task *task, struct autotune_result *choice, bool fused)
{
    for (; choice->variant < task->algorithms[choice->algorithm]->variants; choice->variant++) {
        struct conv_plan plan;
        if (conv_task_prepare(task, *choice, fused, &plan) == RONDO_OK) {
            conv_plan_release(&plan);
            return true;
        }
    }
    return false;
}

static struct autotune_result preferred(const struct conv_task *task, bool fused)
{
    const char *forced = task->problem.device->forced_kernel;
    struct autotune_result best = fused ? NO_CHOICE : BASELINE;
    int best_preference = forced[0] ? PREFER_NEVER - 1 : PREFER_NEVER;
    for (int i = 0; task->algorithms[i]; i++) {
        const struct conv_algorithm *algorithm = task->algorithms[i];
        struct autotune_result choice = {.algorithm = i};
        if (algorithm->preference > best_preference &&
            (!forced[0] || kernel_has_name(algorithm->name, forced)) &&
            conv_task_admits(task, i, fused) && first_variant(task, &choice, fused)) {
            best = choice;
            best_preference = algorithm->preference;
        }
    }
    return best;
}

struct autotune_results conv_choose_by_shape(const struct conv_task *task)
{
    return (struct autotune_results){preferred(task, false), preferred(task, true)};
}

/* Drops an entry that has just failed, unless the search cannot go on: the baseline is needed, a
 * lack of memory says nothing of an algorithm, and a kernel's fault spoils the CUDA context. */
static rondo_status drop(struct search *search, struct entry *entry, rondo_status status)
{
    struct device *device = search->task->problem.device;
    const char *name = search->task->algorithms[entry->choice.algorithm]->name;
    struct kept_error error;
    error_keep(&error, rondo_fail(status, "the kernel %s failed for %s on %s: %s", name,
                                  conv_task_name(search->task).text, cuda_device_of(device)->model,
                                  rondo_error_message()));
    if (search->strict || entry == search->entries || status == RONDO_ERROR_MEMORY ||
        device->ops->synchronize(device, STREAM_COMPUTE) != RONDO_OK)
        return error_restore(&error);
    snprintf(device->warning, sizeof device->warning,
             "%.1900s. It will not be used there; please report this", error.message);
    rondo_log(RONDO_LOG_WARNING, "%s", device->warning);
    conv_plan_release(&entry->plan);
    return RONDO_OK;
}

static rondo_status enter(struct search *search, struct autotune_result choice, bool fused)
{
    TRY(GROW(&search->entries, search->count));
    struct entry *entry = &search->entries[search->count++];
    *entry = (struct entry){.choice = choice, .fused = fused};
    const rondo_status status = conv_task_prepare(search->task, choice, fused, &entry->plan);
    const bool settled = status == RONDO_OK || status == RONDO_ERROR_UNAVAILABLE;
    return settled ? RONDO_OK : drop(search, entry, status);
}

static rondo_status enter_variants(struct search *search, int algorithm)
{
    for (int fused = 0; fused < 2; fused++) {
        const bool admitted = conv_task_admits(search->task, algorithm, fused);
        for (int i = 0; admitted && i < search->task->algorithms[algorithm]->variants; i++)
            TRY(enter(search, (struct autotune_result){algorithm, i, 0}, fused));
    }
    return RONDO_OK;
}

static rondo_status enter_rivals(struct search *search)
{
    if (!search->task->problem.device->by_shape_alone) {
        for (int i = 1; search->task->algorithms[i]; i++)
            TRY(enter_variants(search, i));
        return RONDO_OK;
    }
    const struct autotune_results choices = conv_choose_by_shape(search->task);
    if (choices.unfused.algorithm != BASELINE.algorithm)
        TRY(enter(search, choices.unfused, false));
    return choices.fused.algorithm == NO_ALGORITHM ? RONDO_OK : enter(search, choices.fused, true);
}

static rondo_status check(const struct search *search, const struct entry *entry)
{
    bool agrees = false;
    TRY(conv_benchmark_check(&search->benchmark, &entry->plan, &agrees));
    return agrees ? RONDO_OK
                  : FAIL(RONDO_ERROR_DEVICE, "it disagrees with %s",
                         search->entries[0].plan.algorithm->name);
}

static rondo_status drop_wrong(struct search *search, enum benchmark_start start)
{
    struct entry *baseline = search->entries;
    rondo_status status = conv_benchmark_expect(&search->benchmark, &baseline->plan, start);
    if (status != RONDO_OK)
        return drop(search, baseline, status);
    for (struct entry *entry = baseline + 1; entry < baseline + search->count; entry++) {
        /* An unfused plan cannot tell whether a dReLU has been there. */
        if (!entry->plan.algorithm || (start == BENCHMARK_ACCUMULATES_DRELU_DONE && !entry->fused))
            continue;
        status = check(search, entry);
        if (status != RONDO_OK)
            TRY(drop(search, entry, status));
    }
    return RONDO_OK;
}

/* Only a strided shortcut is offered a dReLU that an earlier one has been over. */
static bool may_follow_drelu(const struct conv_task *task)
{
    return task->pass == CONV_DGRAD && conv_has_fusion(&task->problem, task->pass) &&
           conv_skips_pixels(&task->problem);
}

static rondo_status check_entries(struct search *search)
{
    const struct conv_task *task = search->task;
    int64_t workspace_bytes = 0;
    for (int i = 0; i < search->count; i++)
        workspace_bytes = max64(workspace_bytes, search->entries[i].plan.workspace_bytes);
    TRY(conv_benchmark_open(&search->benchmark, &task->problem, task->pass, workspace_bytes));
    TRY(drop_wrong(search, BENCHMARK_OVERWRITES));
    if (task->pass == CONV_DGRAD)
        TRY(drop_wrong(search, BENCHMARK_ACCUMULATES));
    return may_follow_drelu(task) ? drop_wrong(search, BENCHMARK_ACCUMULATES_DRELU_DONE) : RONDO_OK;
}

static rondo_status time_entries(struct search *search)
{
    const struct conv_task *task = search->task;
    if (task->pass != CONV_DGRAD || !task->problem.accumulates)
        search->benchmark.start = BENCHMARK_OVERWRITES;
    else
        search->benchmark.start =
            may_follow_drelu(task) ? BENCHMARK_ACCUMULATES_DRELU_DONE : BENCHMARK_ACCUMULATES;
    for (struct entry *entry = search->entries; entry < search->entries + search->count; entry++) {
        if (!entry->plan.algorithm)
            continue;
        const rondo_status status =
            conv_time_plan(&search->benchmark, &entry->plan, &entry->choice.seconds);
        if (status != RONDO_OK)
            TRY(drop(search, entry, status));
        else
            rondo_log(RONDO_LOG_DEBUG, "%s: %s%s takes %.1f us", conv_task_name(task).text,
                      entry->plan.algorithm->name, entry->fused ? ", fused," : "",
                      1e6 * entry->choice.seconds);
    }
    return RONDO_OK;
}

/* A tie, as when nothing was timed, goes to the later entry. */
static struct autotune_results best_entries(const struct search *search)
{
    struct autotune_results best = {NO_CHOICE, NO_CHOICE};
    for (int i = 0; i < search->count; i++) {
        const struct entry *entry = &search->entries[i];
        struct autotune_result *slot = entry->fused ? &best.fused : &best.unfused;
        if (entry->plan.algorithm &&
            (slot->algorithm == NO_ALGORITHM || entry->choice.seconds <= slot->seconds))
            *slot = entry->choice;
    }
    return best;
}

static int rivals(const struct search *search)
{
    int count = 0;
    for (int i = 1; i < search->count; i++)
        count += search->entries[i].plan.algorithm != NULL;
    return count;
}

static void close_search(struct search *search)
{
    if (search->benchmark.problem)
        conv_benchmark_close(&search->benchmark);
    for (int i = 0; i < search->count; i++)
        conv_plan_release(&search->entries[i].plan);
    free(search->entries);
}

static rondo_status run_search(struct search *search)
{
    TRY(enter(search, BASELINE, false));
    TRY(enter_rivals(search));
    if (rivals(search) == 0)
        return RONDO_OK;
    TRY(check_entries(search));
    return search->task->problem.device->by_shape_alone ? RONDO_OK : time_entries(search);
}

rondo_status conv_search(const struct conv_task *task, struct autotune_results *choices)
{
    struct search search = {.task = task};
    const rondo_status status = run_search(&search);
    *choices = best_entries(&search);
    close_search(&search);
    heartbeat_tick(&task->problem.device->heartbeat);
    return status;
}

rondo_status conv_verify(const struct conv_task *task, int algorithm, int *runs)
{
    struct search search = {.task = task, .strict = true};
    rondo_status status = enter(&search, BASELINE, false);
    if (status == RONDO_OK)
        status = enter_variants(&search, algorithm);
    if (status == RONDO_OK && rivals(&search) > 0)
        status = check_entries(&search);
    *runs += rivals(&search);
    close_search(&search);
    return status;
}
