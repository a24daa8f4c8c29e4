#include "comm/pump.h"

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
    struct pump *pump = user;
    pthread_mutex_lock(&pump->lock);
    for (double nap = 0; pump->running;) {
        const enum turn turn = pump->has_work ? pump->turn(pump->user) : TURN_DONE;
        if (turn == TURN_DONE) {
            pump->has_work = false;
            pthread_cond_wait(&pump->changed, &pump->lock);
            continue;
        }
        nap = next_nap(nap, turn);
        pthread_mutex_unlock(&pump->lock);
        clock_sleep(nap);
        pthread_mutex_lock(&pump->lock);
    }
    pthread_mutex_unlock(&pump->lock);
    return NULL;
}

rondo_status pump_start(struct pump *pump, enum turn (*turn)(void *user), void *user)
{
    *pump = (struct pump){turn, user, .running = true, .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    const rondo_status status = thread_start(&pump->thread, take_turns, pump);
    if (status != RONDO_OK)
        pump->running = false;
    return status;
}

void pump_hold(struct pump *pump)
{
    if (pump->running)
        pthread_mutex_lock(&pump->lock);
}

void pump_release(struct pump *pump, bool has_work)
{
    if (!pump->running)
        return;
    pump->has_work = has_work;
    pthread_mutex_unlock(&pump->lock);
    if (has_work)
        pthread_cond_signal(&pump->changed);
}

double pump_seconds(const struct pump *pump)
{
    clockid_t clock = 0;
    const bool known = pump->running && pthread_getcpuclockid(pump->thread, &clock) == 0;
    return known ? clock_read(clock) : 0;
}

void pump_stop(struct pump *pump)
{
    if (!pump->running)
        return;
    pthread_mutex_lock(&pump->lock);
    pump->running = false;
    pthread_cond_signal(&pump->changed);
    pthread_mutex_unlock(&pump->lock);
    pthread_join(pump->thread, NULL);
}
