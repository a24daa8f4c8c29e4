/* A thread that moves transfers along while the main thread computes, since MPI makes progress only
 * inside its calls. It naps between turns, so it needs no core of its own. */
#ifndef COMM_PUMP_H
#define COMM_PUMP_H

#include "util/status.h"

#include <pthread.h>

/* What a turn found. */
enum turn { TURN_DONE, TURN_MOVED, TURN_STOOD_STILL };

/* Starts zeroed, and must not move while it runs. One that is not running ignores every call. */
struct pump {
    enum turn (*turn)(void *user);
    void *user;
    bool running, has_work;
    pthread_t thread;
    pthread_mutex_t lock; /* held during a turn */
    pthread_cond_t changed;
};

rondo_status pump_start(struct pump *pump, enum turn (*turn)(void *user), void *user);

/* Between these two, no turn is taken. */
void pump_hold(struct pump *pump);
void pump_release(struct pump *pump, bool has_work);

/* The processor time that its thread has used. */
double pump_seconds(const struct pump *pump);

void pump_stop(struct pump *pump);

#endif
