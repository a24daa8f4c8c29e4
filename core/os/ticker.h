/* A thread that calls a function at intervals. */
#ifndef CORE_OS_TICKER_H
#define CORE_OS_TICKER_H

#include "util/status.h"

#include <pthread.h>

/* Starts zeroed, and must not move while it runs. */
struct ticker {
    double seconds;
    bool (*tick)(void *user); /* returns whether to go on */
    void *user;
    bool running;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopped;
};

rondo_status ticker_start(struct ticker *ticker, double seconds, bool (*tick)(void *user),
                          void *user);

/* Waits for a tick that is under way. Does nothing if the ticker is not running. */
void ticker_stop(struct ticker *ticker);

#endif
