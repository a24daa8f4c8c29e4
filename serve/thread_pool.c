#include "serve/thread_pool.h"

#include "serve/threads.h"
#include "util/memory.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* With two even on one core, a short task need not wait for a long one to end. */
enum { FEWEST_THREADS = 2, MOST_THREADS = 8 };

/* One turn in so many goes to the oldest task, whatever its priority, so that none starves. */
enum { FAIR_TURN = 8 };

TAILQ_HEAD(pool_task_list, pool_task);

struct thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t added;
    struct pool_task_list waiting, done;
    int64_t turns;
    bool closing;
    int wake, thread_count;
    pthread_t threads[MOST_THREADS];
};

static struct pool_task *take_next(struct thread_pool *thread_pool)
{
    struct pool_task *best = TAILQ_FIRST(&thread_pool->waiting);
    if (++thread_pool->turns % FAIR_TURN != 0) {
        for (struct pool_task *pool_task = best; pool_task;
             pool_task = TAILQ_NEXT(pool_task, link)) {
            if (pool_task->priority < best->priority)
                best = pool_task;
        }
    }
    TAILQ_REMOVE(&thread_pool->waiting, best, link);
    return best;
}

static void *work(void *argument)
{
    struct thread_pool *thread_pool = argument;
    pthread_mutex_lock(&thread_pool->lock);
    while (!thread_pool->closing) {
        if (TAILQ_EMPTY(&thread_pool->waiting)) {
            pthread_cond_wait(&thread_pool->added, &thread_pool->lock);
            continue;
        }
        struct pool_task *pool_task = take_next(thread_pool);
        pthread_mutex_unlock(&thread_pool->lock);
        pool_task->work(pool_task->subject);
        pthread_mutex_lock(&thread_pool->lock);
        TAILQ_INSERT_TAIL(&thread_pool->done, pool_task, link);
        pthread_mutex_unlock(&thread_pool->lock);
        eventfd_write(thread_pool->wake, 1);
        pthread_mutex_lock(&thread_pool->lock);
    }
    pthread_mutex_unlock(&thread_pool->lock);
    return NULL;
}

static int threads_wanted(void)
{
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
    return count < FEWEST_THREADS ? FEWEST_THREADS : (int)min64(count, MOST_THREADS);
}

rondo_status thread_pool_open(int wake, struct thread_pool **result)
{
    TRY(ALLOCATE(result, 1));
    struct thread_pool *thread_pool = *result;
    *thread_pool =
        (struct thread_pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .wake = wake};
    TAILQ_INIT(&thread_pool->waiting);
    TAILQ_INIT(&thread_pool->done);
    for (const int wanted = threads_wanted(); thread_pool->thread_count < wanted;
         thread_pool->thread_count++)
        TRY(threads_start_background(&thread_pool->threads[thread_pool->thread_count], work,
                                     thread_pool));
    return RONDO_OK;
}

void thread_pool_close(struct thread_pool *thread_pool)
{
    if (!thread_pool)
        return;
    pthread_mutex_lock(&thread_pool->lock);
    thread_pool->closing = true;
    pthread_cond_broadcast(&thread_pool->added);
    pthread_mutex_unlock(&thread_pool->lock);
    for (int i = 0; i < thread_pool->thread_count; i++)
        pthread_join(thread_pool->threads[i], NULL);
    free(thread_pool);
}

void thread_pool_add(struct thread_pool *thread_pool, struct pool_task *pool_task)
{
    pthread_mutex_lock(&thread_pool->lock);
    TAILQ_INSERT_TAIL(&thread_pool->waiting, pool_task, link);
    pthread_mutex_unlock(&thread_pool->lock);
    pthread_cond_signal(&thread_pool->added);
}

static struct pool_task *take_done(struct thread_pool *thread_pool)
{
    pthread_mutex_lock(&thread_pool->lock);
    struct pool_task *pool_task = TAILQ_FIRST(&thread_pool->done);
    if (pool_task)
        TAILQ_REMOVE(&thread_pool->done, pool_task, link);
    pthread_mutex_unlock(&thread_pool->lock);
    return pool_task;
}

void thread_pool_collect(struct thread_pool *thread_pool)
{
    for (struct pool_task *pool_task; (pool_task = take_done(thread_pool));)
        pool_task->then(pool_task->subject);
}
