#include "core/os/ticker.h"

#include "core/os/thread.h"
#include "util/clock.h"

#include <errno.h>

/* Returns false once the ticker is stopped. */
static bool await_tick(struct ticker *ticker)
{
    const double due = clock_seconds() + ticker->seconds;
    const time_t whole = (time_t)due;
    const struct timespec until = {whole, (long)((due - (double)whole) * 1e9)};
    pthread_mutex_lock(&ticker->lock);
    for (int result = 0; ticker->running && result != ETIMEDOUT;)
        result = pthread_cond_timedwait(&ticker->stopped, &ticker->lock, &until);
    const bool running = ticker->running;
    pthread_mutex_unlock(&ticker->lock);
    return running;
}

static void *keep_ticking(void *user)
{
    struct ticker *ticker = user;
    while (await_tick(ticker) && ticker->tick(ticker->user))
        continue;
    return NULL;
}

rondo_status ticker_start(struct ticker *ticker, double seconds, bool (*tick)(void *user),
                          void *user)
{
    *ticker = (struct ticker){seconds, tick, user, true, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&ticker->stopped, &attributes);
    pthread_condattr_destroy(&attributes);
    const rondo_status status = thread_start(&ticker->thread, keep_ticking, ticker);
    if (status != RONDO_OK) {
        ticker->running = false;
        pthread_cond_destroy(&ticker->stopped);
    }
    return status;
}

void ticker_stop(struct ticker *ticker)
{
    if (!ticker->running)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->running = false;
    pthread_cond_signal(&ticker->stopped);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
    pthread_cond_destroy(&ticker->stopped);
}
