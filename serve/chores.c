#include "serve/chores.h"

#include "serve/threads.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* With two even on one core, a short chore need not wait for a long one to end. */
enum { FEWEST_THREADS = 2, MOST_THREADS = 8 };

/* One turn in so many goes to the oldest chore, whatever its priority, so that none starves. */
enum { FAIR_TURN = 8 };

TAILQ_HEAD(chore_list, chore);

struct chores {
    pthread_mutex_t lock;
    pthread_cond_t added;
    struct chore_list waiting, done;
    int64_t turns;
    bool closing;
    int wake, thread_count;
    pthread_t threads[MOST_THREADS];
};

static struct chore *take_next(struct chores *chores)
{
    struct chore *best = TAILQ_FIRST(&chores->waiting);
    if (++chores->turns % FAIR_TURN != 0) {
        for (struct chore *chore = best; chore; chore = TAILQ_NEXT(chore, link)) {
            if (chore->priority < best->priority)
                best = chore;
        }
    }
    TAILQ_REMOVE(&chores->waiting, best, link);
    return best;
}

static void *work(void *argument)
{
    struct chores *chores = argument;
    pthread_mutex_lock(&chores->lock);
    while (!chores->closing) {
        if (TAILQ_EMPTY(&chores->waiting)) {
            pthread_cond_wait(&chores->added, &chores->lock);
            continue;
        }
        struct chore *chore = take_next(chores);
        pthread_mutex_unlock(&chores->lock);
        chore->work(chore->subject);
        pthread_mutex_lock(&chores->lock);
        TAILQ_INSERT_TAIL(&chores->done, chore, link);
        pthread_mutex_unlock(&chores->lock);
        eventfd_write(chores->wake, 1);
        pthread_mutex_lock(&chores->lock);
    }
    pthread_mutex_unlock(&chores->lock);
    return NULL;
}

static int threads_wanted(void)
{
    cpu_set_t cores;
    const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
    return count < FEWEST_THREADS ? FEWEST_THREADS : (int)min64(count, MOST_THREADS);
}

rondo_status chores_open(int wake, struct chores **result)
{
    struct chores *chores = *result = malloc(sizeof *chores);
    if (!chores)
        return OUT_OF_MEMORY();
    *chores = (struct chores){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .wake = wake};
    TAILQ_INIT(&chores->waiting);
    TAILQ_INIT(&chores->done);
    for (const int wanted = threads_wanted(); chores->thread_count < wanted; chores->thread_count++)
        TRY(threads_start_background(&chores->threads[chores->thread_count], work, chores));
    return RONDO_OK;
}

void chores_close(struct chores *chores)
{
    if (!chores)
        return;
    pthread_mutex_lock(&chores->lock);
    chores->closing = true;
    pthread_cond_broadcast(&chores->added);
    pthread_mutex_unlock(&chores->lock);
    for (int i = 0; i < chores->thread_count; i++)
        pthread_join(chores->threads[i], NULL);
    free(chores);
}

void chores_add(struct chores *chores, struct chore *chore)
{
    pthread_mutex_lock(&chores->lock);
    TAILQ_INSERT_TAIL(&chores->waiting, chore, link);
    pthread_mutex_unlock(&chores->lock);
    pthread_cond_signal(&chores->added);
}

static struct chore *take_done(struct chores *chores)
{
    pthread_mutex_lock(&chores->lock);
    struct chore *chore = TAILQ_FIRST(&chores->done);
    if (chore)
        TAILQ_REMOVE(&chores->done, chore, link);
    pthread_mutex_unlock(&chores->lock);
    return chore;
}

void chores_collect(struct chores *chores)
{
    for (struct chore *chore; (chore = take_done(chores));)
        chore->then(chore->subject);
}
