/* What every part of the server uses. */
#ifndef SERVE_BASE_H
#define SERVE_BASE_H

#include "util/clock.h"
#include "util/numeric.h"
#include "util/status.h"

#include <math.h>
#include <time.h>

enum { MESSAGE_LIMIT = 512 }; /* bytes of a message that passes between threads or ranks */

/* For ppoll. What is negative becomes 0, and what is over an hour an hour. */
static inline struct timespec as_timespec(double seconds)
{
    const int64_t nanoseconds = (int64_t)ceil(fmin(fmax(seconds, 0), 3600) * 1e9);
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

#endif
