/* The server's threads, and how they share a core. The event loop works in bursts of microseconds,
 * and a request would lose a whole time slice whenever it waited for a thread that computes. */
#ifndef SERVE_THREADS_H
#define SERVE_THREADS_H

#include <pthread.h>

#include <rondo/base.h>

/* The new thread does not take a core from another on waking. */
rondo_status threads_start_background(pthread_t *thread, void *(*work)(void *), void *argument);

/* The calling thread does. Call it after starting the others, which would inherit that. */
void threads_put_first(void);

#endif
