#include "tests/serve/simulation.h"

#include "core/random.h"
#include "tests/support/test.h"

#include <stdlib.h>

enum { MOST_REQUEST_IMAGES = 40, MOST_LATENCIES = 1 << 17 };

struct request {
    struct queued_request entry;
    struct task tasks[MOST_REQUEST_IMAGES];
    int computed[MOST_REQUEST_IMAGES];
};

struct world {
    const struct scenario *scenario;
    struct scheduler scheduler;
    struct worker_profile profiles[MOST_WORKERS];
    double tables[MOST_WORKERS][MOST_BATCH + 1];
    int worker_count;
    double now, answer_at[MOST_WORKERS], arrival_at[PRIORITIES];
    struct random arrivals[PRIORITIES], chance;
    int64_t queued[PRIORITIES];
    struct request *doomed; /* to be cancelled */
    double latencies[PRIORITIES][MOST_LATENCIES];
    struct results results;
};

/* Check records every assertion that passes, which would take most of the time. */
#define MUST(condition)                                                                  \
    do {                                                                                 \
        if (!(condition))                                                                \
            ck_abort_msg("seed %d, at %g s: %s", (int)world->scenario->seed, world->now, \
                         #condition);                                                    \
    } while (0)

static void hire_workers(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    while (world->worker_count < MOST_WORKERS && scenario->workers[world->worker_count].max_batch)
        world->worker_count++;
    for (int i = 0; i < world->worker_count; i++) {
        const struct imagined_worker *worker = &scenario->workers[i];
        for (int size = 1; size <= worker->max_batch; size++)
            world->tables[i][size] = worker->fixed_seconds + size * worker->image_seconds;
        const double knee_wait = world->tables[i][worker->max_batch] / world->worker_count;
        world->profiles[i] = (struct worker_profile){
            worker->max_batch, scenario->fixed_wait > 0 ? scenario->fixed_wait : knee_wait,
            scenario->fixed_wait > 0, world->tables[i]};
        world->answer_at[i] = INFINITY;
    }
}

static void plan_arrival(struct world *world, int priority)
{
    const double rate = world->scenario->traffic[priority].rate;
    const double at = world->now - log(1 - random_uniform(&world->arrivals[priority])) / rate;
    world->arrival_at[priority] = rate > 0 && at < world->scenario->seconds ? at : INFINITY;
}

static void arrive(struct world *world, enum priority priority)
{
    const struct traffic *traffic = &world->scenario->traffic[priority];
    plan_arrival(world, priority);
    if (world->doomed)
        scheduler_cancel(&world->scheduler, &world->doomed->entry, world->now);
    world->doomed = NULL;
    if (world->queued[priority] == SIMULATED_QUEUE) {
        world->results.of[priority].refused++;
        return;
    }
    struct request *request = calloc(1, sizeof *request);
    MUST(request && traffic->most_images <= MOST_REQUEST_IMAGES);
    request->entry = (struct queued_request){
        .priority = priority,
        .deadline = traffic->timeout > 0
                        ? world->now + traffic->timeout * (0.5 + random_uniform(&world->chance))
                        : INFINITY,
        .images =
            1 + (traffic->most_images ? random_below(&world->chance, traffic->most_images) : 0),
        .tasks = request->tasks};
    world->queued[priority]++;
    scheduler_submit(&world->scheduler, &request->entry, world->now);
    if (random_uniform(&world->chance) < traffic->cancelled)
        world->doomed = request;
}

static void start(struct world *world, int index)
{
    const int64_t size = scheduler_start(&world->scheduler, index);
    if (size == 0)
        return;
    const struct imagined_worker *worker = &world->scenario->workers[index];
    struct task *const *batch = world->scheduler.workers[index].batch;
    MUST(world->answer_at[index] == INFINITY && size <= worker->max_batch);
    for (int64_t i = 0; i < size; i++) {
        MUST(batch[i]->request->priority == batch[0]->request->priority);
        MUST(batch[i]->request->started_at < batch[i]->request->deadline);
        MUST(i == 0 || batch[i - 1]->order < batch[i]->order);
    }
    const bool slow =
        worker->slowdown > 0 && (!worker->slow_until || world->now < worker->slow_until);
    const double end = world->now + world->tables[index][size] * (slow ? worker->slowdown : 1) *
                                        (0.97 + 0.06 * random_uniform(&world->chance));
    world->answer_at[index] =
        end >= worker->stall_from && end < worker->stall_until ? worker->stall_until : end;
}

static void answer(struct world *world, int index)
{
    const struct worker *worker = &world->scheduler.workers[index];
    const double fails_at = world->scenario->workers[index].fails_at;
    world->answer_at[index] = INFINITY;
    if (fails_at > 0 && world->now >= fails_at) {
        scheduler_retire(&world->scheduler, index, world->now);
        return;
    }
    for (int64_t i = 0; i < worker->running && !worker->stalled; i++) {
        const struct task *task = worker->batch[i];
        ((struct request *)task->request)->computed[task - task->request->tasks]++;
    }
    scheduler_finish(&world->scheduler, index, world->now);
}

static void settle(struct world *world, struct request *request)
{
    const struct queued_request *entry = &request->entry;
    struct priority_results *results = &world->results.of[entry->priority];
    for (int64_t i = 0; i < entry->images; i++) {
        const int computed = request->computed[i];
        MUST(entry->outcome == REQUEST_NO_WORKER ? computed <= 1
                                                 : computed == (entry->outcome == REQUEST_DONE));
    }
    MUST(entry->outcome != REQUEST_EXPIRED || world->now == entry->deadline);
    MUST(entry->outcome != REQUEST_NO_WORKER || !scheduler_can_work(&world->scheduler));
    if (entry->outcome == REQUEST_DONE) {
        MUST(results->outcomes[REQUEST_DONE] < MOST_LATENCIES);
        world->latencies[entry->priority][results->outcomes[REQUEST_DONE]] =
            world->now - entry->submitted_at;
        results->done_in_time += (world->now < world->scenario->seconds) / world->scenario->seconds;
    }
    results->outcomes[entry->outcome]++;
    world->queued[entry->priority]--;
    if (world->doomed == request)
        world->doomed = NULL;
    free(request);
}

/* Moves the clock to the next event. Returns false when nothing is left to happen. */
static bool take_step(struct world *world)
{
    double next = scheduler_next_review(&world->scheduler);
    MUST(next > world->now); /* or the server would spin */
    for (int i = 0; i < world->worker_count; i++)
        next = fmin(next, world->answer_at[i]);
    for (int priority = 0; priority < PRIORITIES; priority++)
        next = fmin(next, world->arrival_at[priority]);
    if (next == INFINITY)
        return false;
    world->now = next;
    for (int i = 0; i < world->worker_count; i++) {
        if (world->answer_at[i] == next)
            answer(world, i);
    }
    for (enum priority priority = PRIORITY_HIGH; priority < PRIORITIES; priority++) {
        if (world->arrival_at[priority] == next)
            arrive(world, priority);
    }
    scheduler_review(&world->scheduler, next);
    for (int i = 0; i < world->worker_count; i++)
        start(world, i);
    for (struct queued_request *entry; (entry = scheduler_take_ended(&world->scheduler));)
        settle(world, (struct request *)entry);
    return true;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void summarize(struct world *world)
{
    for (int priority = 0; priority < PRIORITIES; priority++) {
        MUST(world->queued[priority] == 0); /* no request is left hanging */
        struct priority_results *results = &world->results.of[priority];
        double *latencies = world->latencies[priority];
        const int64_t count = results->outcomes[REQUEST_DONE];
        qsort(latencies, (size_t)count, sizeof *latencies, ascending);
        results->p95 = count ? latencies[count * 95 / 100] : NAN;
        results->slowest = count ? latencies[count - 1] : NAN;
        for (int64_t i = 0; i < count; i++)
            results->mean += latencies[i] / (double)count;
    }
    for (int i = 0; i < world->worker_count; i++) {
        const struct worker *worker = &world->scheduler.workers[i];
        world->results.workers[i] =
            (struct worker_results){worker->images, worker->batches, worker->stalls,
                                    worker->load_integral / world->now, worker->slowdown};
    }
    world->results.moves = world->scheduler.moves;
}

struct results simulate(const struct scenario *scenario)
{
    struct world *world = calloc(1, sizeof *world);
    ck_assert_ptr_nonnull(world);
    world->scenario = scenario;
    world->chance = random_stream(scenario->seed, RANDOM_SYNTHETIC, PRIORITIES, 0);
    hire_workers(world);
    ck_ok(scheduler_open(&world->scheduler, world->profiles, world->worker_count,
                         scenario->dispatch, SIMULATED_PATIENCE, 0));
    for (int priority = 0; priority < PRIORITIES; priority++) {
        world->arrivals[priority] = random_stream(scenario->seed, RANDOM_SYNTHETIC, priority, 0);
        plan_arrival(world, priority);
    }
    while (take_step(world))
        continue;
    summarize(world);
    const struct results results = world->results;
    scheduler_close(&world->scheduler);
    free(world);
    return results;
}
