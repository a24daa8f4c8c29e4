#include "comm/pump.h"

#include "core/clock.h"
#include "core/thread.h"

/* Waking costs some microseconds, and the ring's lanes hold what a fast link carries meanwhile. */
static const double NAP_SECONDS = 500e-6;

static void *take_turns(void *user)
{
    struct pump *pump = user;
    pthread_mutex_lock(&pump->lock);
    while (pump->running) {
        pump->has_work = pump->has_work && pump->turn(pump->user);
        if (pump->has_work) {
            pthread_mutex_unlock(&pump->lock);
            clock_sleep(NAP_SECONDS);
            pthread_mutex_lock(&pump->lock);
        } else {
            pthread_cond_wait(&pump->changed, &pump->lock);
        }
    }
    pthread_mutex_unlock(&pump->lock);
    return NULL;
}

rondo_status pump_start(struct pump *pump, bool (*turn)(void *user), void *user)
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
