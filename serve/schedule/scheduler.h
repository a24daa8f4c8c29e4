/* Decides which worker computes each image, when, and in what company. It does no I/O and reads no
 * clock: every call is told the time, which never goes back. */
#ifndef SERVE_SCHEDULE_SCHEDULER_H
#define SERVE_SCHEDULE_SCHEDULER_H

#include "serve/base.h"
#include "serve/serve.h"

#include <sys/queue.h>

enum priority { PRIORITY_HIGH, PRIORITY_NORMAL, PRIORITY_LOW, PRIORITIES };

/* One image of a request. Tasks travel singly, so a request can span batches and workers. */
struct task {
    TAILQ_ENTRY(task) link;
    struct queued_request *request;
    int64_t order; /* of submission */
    int worker;    /* whose queue holds it, or did last */
};
TAILQ_HEAD(task_list, task);

enum request_outcome {
    REQUEST_DONE,
    REQUEST_EXPIRED, /* its deadline came before any of it had started */
    REQUEST_CANCELLED,
    REQUEST_NO_WORKER,
    REQUEST_OUTCOMES
};

/* One request. The caller owns it and sets the first fields, and zeroes the rest. */
struct queued_request {
    enum priority priority;
    double deadline;
    int64_t images;
    struct task *tasks; /* [images] */

    TAILQ_ENTRY(queued_request) link; /* among the unstarted, and later among the ended */
    double submitted_at, started_at;
    bool started;
    int64_t unfinished;
    enum request_outcome outcome;
};
TAILQ_HEAD(request_list, queued_request);

/* A worker's tasks of one priority, oldest first. */
struct task_queue {
    struct task_list tasks;
    int64_t length;
    double credit; /* seconds, earned while more urgent work went first */
};

struct worker {
    const struct worker_profile *profile;
    double slowdown;     /* observed times over the profile's */
    int64_t brief_batch; /* the largest that may keep more urgent work waiting */
    struct task_queue queues[PRIORITIES];

    int64_t running;     /* images in its batch; 0: it is free */
    struct task **batch; /* [running], unless it has stalled */
    enum priority running_priority;
    double started_at, due_at;
    bool stalled; /* its batch was given up on, and it gets no work until it answers */
    bool retired; /* it is stalled for good */
    double stalled_at;

    int64_t images, batches, stalls;
    double busy_seconds, load_integral;
};

struct scheduler {
    enum dispatch dispatch;
    double patience; /* how long requests wait while every worker is stalled */
    bool flushing;   /* set by the caller: no batch waits to fill */
    int worker_count;
    struct worker *workers;

    double now;
    struct request_list unstarted; /* by deadline */
    struct request_list ended;
    double last_arrival[PRIORITIES], arrival_gap;
    int64_t requests, tasks, moves; /* so far */
};

/* The profiles must outlive it. Close it also after a failure. */
rondo_status scheduler_open(struct scheduler *scheduler, const struct worker_profile *profiles,
                            int workers, enum dispatch dispatch, double patience, double now);
void scheduler_close(struct scheduler *scheduler);

void scheduler_submit(struct scheduler *scheduler, struct queued_request *request, double now);

/* Ends a request, unless it has started. */
void scheduler_cancel(struct scheduler *scheduler, struct queued_request *request, double now);

/* Ends the requests that are out of time, notices stalls, and moves queued work between workers. */
void scheduler_review(struct scheduler *scheduler, double now);

/* After a review. Fills the worker's batch and returns its size, or 0 if it should not start. */
int64_t scheduler_start(struct scheduler *scheduler, int index);

/* The worker has answered. If it had stalled, its tasks have gone elsewhere meanwhile. */
void scheduler_finish(struct scheduler *scheduler, int index, double now);

/* The worker has failed. Its work goes to the others. */
void scheduler_retire(struct scheduler *scheduler, int index, double now);

/* The next request that has ended, which the scheduler then forgets, or NULL. */
struct queued_request *scheduler_take_ended(struct scheduler *scheduler);

/* When to review and start again if nothing else happens; may be infinite. */
double scheduler_next_review(const struct scheduler *scheduler);

/* Whether any worker is not stalled. */
bool scheduler_can_work(const struct scheduler *scheduler);

#endif
