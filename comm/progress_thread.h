/* A thread that moves transfers along while the main thread computes, since MPI makes progress only
 * inside its calls. It naps between turns, so it needs no core of its own. */
#ifndef COMM_PROGRESS_THREAD_H
#define COMM_PROGRESS_THREAD_H

#include "util/status.h"

#include <pthread.h>

/* What a turn found. */
enum turn { TURN_DONE, TURN_MOVED, TURN_STOOD_STILL };

/* Starts zeroed, and must not move while it runs. One that is not running ignores every call. */
struct progress_thread {
    enum turn (*turn)(void *user);
    void *user;
    bool running, has_work;
    pthread_t thread;
    pthread_mutex_t lock; /* held during a turn */
    pthread_cond_t changed;
};

rondo_status progress_thread_start(struct progress_thread *progress_thread,
                                   enum turn (*turn)(void *user), void *user);

/* Between these two, no turn is taken. */
void progress_thread_hold(struct progress_thread *progress_thread);
void progress_thread_release(struct progress_thread *progress_thread, bool has_work);

/* The processor time that its thread has used. */
double progress_thread_seconds(const struct progress_thread *progress_thread);

void progress_thread_stop(struct progress_thread *progress_thread);

#endif
