/* Putting tasks into the workers' queues, and moving them between workers. */
#ifndef SERVE_SCHEDULE_QUEUES_H
#define SERVE_SCHEDULE_QUEUES_H

#include "serve/schedule/scheduler.h"

/* Queues the task at the worker that the dispatch policy picks. */
void queues_place(struct scheduler *scheduler, struct task *task);

void queues_remove(struct scheduler *scheduler, struct task *task);

/* Moves tasks away from the most loaded workers, for as long as they would finish sooner elsewhere.
 * Under round-robin, only stalled workers give up tasks. */
void queues_balance(struct scheduler *scheduler);

#endif
