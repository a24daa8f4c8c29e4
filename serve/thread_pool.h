/* Threads for what would hold up the main one: reading numbers, decoding photos, and writing long
 * replies. Only the main thread calls these functions. */
#ifndef SERVE_THREAD_POOL_H
#define SERVE_THREAD_POOL_H

#include "serve/schedule/scheduler.h"

struct pool_task {
    TAILQ_ENTRY(pool_task) link;
    enum priority priority;
    void (*work)(void *subject); /* on any thread */
    void (*then)(void *subject); /* afterwards, on the main one */
    void *subject;
};

struct thread_pool;

/* Adds to the eventfd `wake` whenever a task is done. Close it also after a failure. */
rondo_status thread_pool_open(int wake, struct thread_pool **result);

/* Only when no task is left. Takes NULL. */
void thread_pool_close(struct thread_pool *thread_pool);

void thread_pool_add(struct thread_pool *thread_pool, struct pool_task *pool_task);

/* Calls `then` of the tasks that are done. */
void thread_pool_collect(struct thread_pool *thread_pool);

#endif
