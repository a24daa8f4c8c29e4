/* What every part of the server uses. */
#ifndef SERVE_BASE_H
#define SERVE_BASE_H

#include "serve/status.h"

#include <math.h>
#include <time.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MESSAGE_LIMIT = 512 }; /* bytes of a message that passes between threads or ranks */

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline double serve_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* For ppoll. What is negative becomes 0, and what is over an hour an hour. */
static inline struct timespec as_timespec(double seconds)
{
    const int64_t nanoseconds = (int64_t)ceil(fmin(fmax(seconds, 0), 3600) * 1e9);
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

#endif
