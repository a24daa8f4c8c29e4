#include "serve/schedule/queues.h"

#include "serve/schedule/forecast.h"

/* In times of one image. Among forecasts that are closer than this, load decides. That lowers the
 * mean latency too, since it leaves the quicker worker free for what comes next. */
static const double margins[PRIORITIES] = {0.05, 0.5, 0.5};

static void insert(struct scheduler *scheduler, struct worker *worker, struct task *task)
{
    struct task_queue *queue = &worker->queues[task->request->priority];
    struct task *older = TAILQ_LAST(&queue->tasks, task_list);
    while (older && older->order > task->order)
        older = TAILQ_PREV(older, task_list, link);
    if (older)
        TAILQ_INSERT_AFTER(&queue->tasks, older, task, link);
    else
        TAILQ_INSERT_HEAD(&queue->tasks, task, link);
    queue->length++;
    task->worker = (int)(worker - scheduler->workers);
}

void queues_remove(struct scheduler *scheduler, struct task *task)
{
    struct task_queue *queue = &scheduler->workers[task->worker].queues[task->request->priority];
    TAILQ_REMOVE(&queue->tasks, task, link);
    queue->length--;
}

static double margin(const struct worker *worker, enum priority priority)
{
    return margins[priority] * forecast_batch_seconds(worker, 1);
}

/* Who would finish one more task first. Of those that are about as quick, the least loaded. */
static struct worker *quickest(const struct scheduler *scheduler, enum priority priority)
{
    struct worker *const first = scheduler->workers, *const end = first + scheduler->worker_count;
    double soonest = INFINITY, least_load = INFINITY;
    for (const struct worker *worker = first; worker < end; worker++)
        soonest = fmin(soonest, forecast_finish(scheduler, worker, priority, 1));
    struct worker *best = first;
    for (struct worker *worker = first; worker < end; worker++) {
        const double load = forecast_load(scheduler, worker);
        if (load < least_load &&
            forecast_finish(scheduler, worker, priority, 1) <= soonest + margin(worker, priority)) {
            best = worker;
            least_load = load;
        }
    }
    return best;
}

void queues_place(struct scheduler *scheduler, struct task *task)
{
    insert(scheduler,
           scheduler->dispatch == DISPATCH_ROUND_ROBIN
               ? &scheduler->workers[scheduler->requests % scheduler->worker_count]
               : quickest(scheduler, task->request->priority),
           task);
}

/* The most loaded of the workers whose last task `taker` would finish sooner, or NULL. */
static struct worker *find_giver(const struct scheduler *scheduler, const struct worker *taker,
                                 enum priority priority)
{
    const double offer = forecast_finish(scheduler, taker, priority, 1) + margin(taker, priority);
    struct worker *giver = NULL;
    for (int i = 0; i < scheduler->worker_count; i++) {
        struct worker *worker = &scheduler->workers[i];
        const bool may_give = worker->stalled || scheduler->dispatch != DISPATCH_ROUND_ROBIN;
        if (may_give && worker->queues[priority].length > 0 &&
            offer < forecast_finish(scheduler, worker, priority, 0) &&
            (!giver || forecast_load(scheduler, worker) > forecast_load(scheduler, giver)))
            giver = worker;
    }
    return giver;
}

/* Each move replaces the last finish of a queue with an earlier one, so moving comes to an end. */
void queues_balance(struct scheduler *scheduler)
{
    for (enum priority priority = PRIORITY_HIGH; priority < PRIORITIES; priority++) {
        for (;;) {
            struct worker *taker = quickest(scheduler, priority);
            struct worker *giver = find_giver(scheduler, taker, priority);
            if (!giver)
                break;
            /* The oldest task deserves a worker that is free, but would lose by a busy one. */
            struct task_list *tasks = &giver->queues[priority].tasks;
            struct task *task = taker->running ? TAILQ_LAST(tasks, task_list) : TAILQ_FIRST(tasks);
            queues_remove(scheduler, task);
            insert(scheduler, taker, task);
            scheduler->moves++;
        }
    }
}
