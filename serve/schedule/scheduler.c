#include "serve/schedule/scheduler.h"

#include "serve/schedule/forecast.h"
#include "serve/schedule/queues.h"
#include "util/memory.h"

#include <stdlib.h>

/* The weight of the newest batch in a worker's slowdown, and of the newest gap between arrivals. */
static const double smoothing = 0.1;

/* An idle worker's slowdown fades over about this long, so that one that has recovered is tried. */
static const double forgetting_seconds = 5;

/* A batch has stalled when it has taken both this long, and this many times its forecast. */
static const double stall_seconds = 1, stall_factor = 10;

/* The credit that a waiting queue earns for each second that more urgent work runs. */
static const double queue_shares[PRIORITIES] = {0, 1.0 / 8, 1.0 / 16};

rondo_status scheduler_open(struct scheduler *scheduler, const struct worker_profile *profiles,
                            int workers, enum dispatch dispatch, double patience, double now)
{
    *scheduler = (struct scheduler){
        .dispatch = dispatch,
        .patience = patience,

        .now = now,
        .last_arrival = {-INFINITY, -INFINITY, -INFINITY},
        .arrival_gap = 1,
    };
    TAILQ_INIT(&scheduler->unstarted);
    TAILQ_INIT(&scheduler->ended);
    TRY(ALLOCATE(&scheduler->workers, workers));
    scheduler->worker_count = workers;
    for (int i = 0; i < workers; i++) {
        struct worker *worker = &scheduler->workers[i];
        worker->profile = &profiles[i];
        worker->slowdown = 1;
        worker->brief_batch = forecast_brief_batch(&profiles[i]);
        for (int priority = 0; priority < PRIORITIES; priority++)
            TAILQ_INIT(&worker->queues[priority].tasks);
        TRY(allocate_zeroed((void **)&worker->batch, profiles[i].max_batch, sizeof(struct task *)));
    }
    return RONDO_OK;
}

void scheduler_close(struct scheduler *scheduler)
{
    for (int i = 0; i < scheduler->worker_count; i++)
        free(scheduler->workers[i].batch);
    free(scheduler->workers);
}

static void pass_time(struct scheduler *scheduler, double now)
{
    const double elapsed = now - scheduler->now;
    if (elapsed <= 0)
        return;
    scheduler->now += elapsed / 2; /* where the load has its mean */
    for (int i = 0; i < scheduler->worker_count; i++) {
        struct worker *worker = &scheduler->workers[i];
        worker->load_integral += elapsed * forecast_load(scheduler, worker);
        if (worker->running > 0)
            worker->busy_seconds += elapsed;
        else
            worker->slowdown = 1 + (worker->slowdown - 1) * exp(-elapsed / forgetting_seconds);
    }
    scheduler->now = now;
}

static void note_arrival(struct scheduler *scheduler, enum priority priority)
{
    double gap = 1; /* a longer one would only take longer to forget */
    for (int other = 0; other < PRIORITIES; other++)
        gap = fmin(gap, scheduler->now - scheduler->last_arrival[other]);
    scheduler->arrival_gap += smoothing * (gap - scheduler->arrival_gap);
    scheduler->last_arrival[priority] = scheduler->now;
}

void scheduler_submit(struct scheduler *scheduler, struct queued_request *request, double now)
{
    pass_time(scheduler, now);
    note_arrival(scheduler, request->priority);
    request->submitted_at = now;
    request->unfinished = request->images;
    struct queued_request *earlier = TAILQ_LAST(&scheduler->unstarted, request_list);
    while (earlier && earlier->deadline > request->deadline)
        earlier = TAILQ_PREV(earlier, request_list, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&scheduler->unstarted, earlier, request, link);
    else
        TAILQ_INSERT_HEAD(&scheduler->unstarted, request, link);
    for (int64_t i = 0; i < request->images; i++) {
        request->tasks[i] = (struct task){.request = request, .order = scheduler->tasks++};
        queues_place(scheduler, &request->tasks[i]);
    }
    scheduler->requests++;
}

/* For a task that is in no queue. Its request ends with the last of them. */
static void end_task(struct scheduler *scheduler, struct task *task, enum request_outcome outcome)
{
    struct queued_request *request = task->request;
    if (outcome != REQUEST_DONE)
        request->outcome = outcome;
    if (--request->unfinished > 0)
        return;
    if (!request->started)
        TAILQ_REMOVE(&scheduler->unstarted, request, link);
    TAILQ_INSERT_TAIL(&scheduler->ended, request, link);
}

static void drop_task(struct scheduler *scheduler, struct task *task, enum request_outcome outcome)
{
    queues_remove(scheduler, task);
    end_task(scheduler, task, outcome);
}

static void drop_unstarted(struct scheduler *scheduler, struct queued_request *request,
                           enum request_outcome outcome)
{
    for (int64_t i = 0; i < request->images; i++)
        drop_task(scheduler, &request->tasks[i], outcome);
}

void scheduler_cancel(struct scheduler *scheduler, struct queued_request *request, double now)
{
    pass_time(scheduler, now);
    if (!request->started && request->unfinished > 0)
        drop_unstarted(scheduler, request, REQUEST_CANCELLED);
}

static double stall_time(const struct worker *worker)
{
    return worker->started_at +
           fmax(stall_seconds, stall_factor * (worker->due_at - worker->started_at));
}

static void give_up_on(struct scheduler *scheduler, struct worker *worker)
{
    if (worker->stalled)
        return;
    worker->stalled = true;
    worker->stalled_at = scheduler->now;
    worker->stalls++;
    for (int64_t i = 0; i < worker->running; i++)
        queues_place(scheduler, worker->batch[i]);
}

/* When to stop waiting for a worker; infinite while one is not stalled. */
static double outage_time(const struct scheduler *scheduler)
{
    double time = -INFINITY;
    for (int i = 0; i < scheduler->worker_count; i++) {
        const struct worker *worker = &scheduler->workers[i];
        if (!worker->retired)
            time =
                fmax(time, worker->stalled ? worker->stalled_at + scheduler->patience : INFINITY);
    }
    return time;
}

static void fail_queued(struct scheduler *scheduler)
{
    for (int i = 0; i < scheduler->worker_count; i++) {
        for (int priority = 0; priority < PRIORITIES; priority++) {
            struct task_queue *queue = &scheduler->workers[i].queues[priority];
            while (queue->length > 0)
                drop_task(scheduler, TAILQ_FIRST(&queue->tasks), REQUEST_NO_WORKER);
        }
    }
}

void scheduler_review(struct scheduler *scheduler, double now)
{
    pass_time(scheduler, now);
    for (struct queued_request *request;
         (request = TAILQ_FIRST(&scheduler->unstarted)) && request->deadline <= now;)
        drop_unstarted(scheduler, request, REQUEST_EXPIRED);
    for (int i = 0; i < scheduler->worker_count; i++) {
        struct worker *worker = &scheduler->workers[i];
        if (worker->running > 0 && stall_time(worker) <= now)
            give_up_on(scheduler, worker);
    }
    if (outage_time(scheduler) <= now)
        fail_queued(scheduler);
    queues_balance(scheduler);
}

static int64_t next_batch_size(const struct scheduler *scheduler, const struct worker *worker,
                               enum priority priority)
{
    return min64(worker->queues[priority].length,
                 forecast_batch_limit(scheduler, worker, priority));
}

/* The most urgent queue with tasks, unless another has saved up the time that its batch takes. */
static enum priority choose_queue(const struct scheduler *scheduler, const struct worker *worker)
{
    enum priority urgent = PRIORITY_HIGH;
    while (urgent < PRIORITY_LOW && worker->queues[urgent].length == 0)
        urgent++;
    for (enum priority priority = urgent + 1; priority < PRIORITIES; priority++) {
        const int64_t size = next_batch_size(scheduler, worker, priority);
        if (size > 0 && worker->queues[priority].credit >= forecast_batch_seconds(worker, size))
            return priority;
    }
    return urgent;
}

static struct task *start_task(struct scheduler *scheduler, struct task_queue *queue)
{
    struct task *task = TAILQ_FIRST(&queue->tasks);
    queues_remove(scheduler, task);
    if (!task->request->started) {
        TAILQ_REMOVE(&scheduler->unstarted, task->request, link);
        task->request->started = true;
        task->request->started_at = scheduler->now;
    }
    return task;
}

static bool is_free(const struct worker *worker)
{
    return worker->running == 0 && !worker->stalled;
}

int64_t scheduler_start(struct scheduler *scheduler, int index)
{
    struct worker *worker = &scheduler->workers[index];
    if (!is_free(worker) || forecast_start(scheduler, worker) > scheduler->now)
        return 0;
    const enum priority priority = choose_queue(scheduler, worker);
    worker->running = next_batch_size(scheduler, worker, priority);
    worker->running_priority = priority;
    for (int64_t i = 0; i < worker->running; i++)
        worker->batch[i] = start_task(scheduler, &worker->queues[priority]);
    const double seconds = forecast_batch_seconds(worker, worker->running);
    worker->started_at = scheduler->now;
    worker->due_at = scheduler->now + seconds;

    worker->queues[priority].credit = 0;
    for (enum priority passed = priority + 1; passed < PRIORITIES; passed++) {
        if (worker->queues[passed].length > 0)
            worker->queues[passed].credit += queue_shares[passed] * seconds;
    }
    return worker->running;
}

void scheduler_finish(struct scheduler *scheduler, int index, double now)
{
    pass_time(scheduler, now);
    struct worker *worker = &scheduler->workers[index];
    /* One stall must not condemn a worker for long. */
    const double observed =
        fmin((now - worker->started_at) / worker->profile->seconds[worker->running],
             stall_factor * worker->slowdown);
    worker->slowdown += smoothing * (observed - worker->slowdown);
    for (int64_t i = 0; i < worker->running && !worker->stalled; i++)
        end_task(scheduler, worker->batch[i], REQUEST_DONE);
    worker->images += worker->running;
    worker->batches++;
    worker->running = 0;
    worker->stalled = false;
}

void scheduler_retire(struct scheduler *scheduler, int index, double now)
{
    pass_time(scheduler, now);
    struct worker *worker = &scheduler->workers[index];
    give_up_on(scheduler, worker);
    worker->retired = true;
    worker->running = 0;
}

struct queued_request *scheduler_take_ended(struct scheduler *scheduler)
{
    struct queued_request *request = TAILQ_FIRST(&scheduler->ended);
    if (request)
        TAILQ_REMOVE(&scheduler->ended, request, link);
    return request;
}

double scheduler_next_review(const struct scheduler *scheduler)
{
    const struct queued_request *pressing = TAILQ_FIRST(&scheduler->unstarted);
    double next = pressing ? pressing->deadline : INFINITY;
    if (outage_time(scheduler) > scheduler->now)
        next = fmin(next, outage_time(scheduler));
    for (int i = 0; i < scheduler->worker_count; i++) {
        const struct worker *worker = &scheduler->workers[i];
        if (is_free(worker)) {
            next = fmin(next, forecast_start(scheduler, worker));
        } else if (!worker->stalled) {
            next = fmin(next, stall_time(worker));
            /* The later a batch, the more of what waits behind it is better off elsewhere. */
            const double lateness = fmax(0, scheduler->now - worker->due_at);
            next = fmin(next, worker->due_at + 2 * lateness + forecast_batch_seconds(worker, 1));
        }
    }
    return next;
}

bool scheduler_can_work(const struct scheduler *scheduler)
{
    return outage_time(scheduler) == INFINITY;
}
