#include "comm/progress_thread.h"

#include "core/os/thread.h"
#include "util/clock.h"

#include <math.h>

/* Each turn costs the computing core tens of microseconds, so the nap follows the link's pace. */
static double next_nap(double nap, enum turn turn)
{
    static const double shortest = 250e-6, longest = 2e-3;
    return turn == TURN_MOVED ? fmax(shortest, nap / 2) : fmin(longest, fmax(shortest, 2 * nap));
}

static void *take_turns(void *user)
{
    struct progress_thread *progress_thread = user;
    pthread_mutex_lock(&progress_thread->lock);
    for (double nap = 0; progress_thread->running;) {
        const enum turn turn =
            progress_thread->has_work ? progress_thread->turn(progress_thread->user) : TURN_DONE;
        if (turn == TURN_DONE) {
            progress_thread->has_work = false;
            pthread_cond_wait(&progress_thread->changed, &progress_thread->lock);
            continue;
        }
        nap = next_nap(nap, turn);
        pthread_mutex_unlock(&progress_thread->lock);
        clock_sleep(nap);
        pthread_mutex_lock(&progress_thread->lock);
    }
    pthread_mutex_unlock(&progress_thread->lock);
    return NULL;
}

rondo_status progress_thread_start(struct progress_thread *progress_thread,
                                   enum turn (*turn)(void *user), void *user)
{
    *progress_thread =
        (struct progress_thread){turn, user, .running = true, .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER};
    const rondo_status status = thread_start(&progress_thread->thread, take_turns, progress_thread);
    if (status != RONDO_OK)
        progress_thread->running = false;
    return status;
}

void progress_thread_hold(struct progress_thread *progress_thread)
{
    if (progress_thread->running)
        pthread_mutex_lock(&progress_thread->lock);
}

void progress_thread_release(struct progress_thread *progress_thread, bool has_work)
{
    if (!progress_thread->running)
        return;
    progress_thread->has_work = has_work;
    pthread_mutex_unlock(&progress_thread->lock);
    if (has_work)
        pthread_cond_signal(&progress_thread->changed);
}

double progress_thread_seconds(const struct progress_thread *progress_thread)
{
    clockid_t clock = 0;
    const bool known =
        progress_thread->running && pthread_getcpuclockid(progress_thread->thread, &clock) == 0;
    return known ? clock_read(clock) : 0;
}

void progress_thread_stop(struct progress_thread *progress_thread)
{
    if (!progress_thread->running)
        return;
    pthread_mutex_lock(&progress_thread->lock);
    progress_thread->running = false;
    pthread_cond_signal(&progress_thread->changed);
    pthread_mutex_unlock(&progress_thread->lock);
    pthread_join(progress_thread->thread, NULL);
}
