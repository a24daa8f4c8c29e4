/* Timing one step on the device's own clock, without waiting for it. Each lap is a timing event on
 * the compute stream that says what the time since the lap before was spent on. */
#ifndef ENGINE_STEP_STOPWATCH_H
#define ENGINE_STEP_STOPWATCH_H

#include "core/device.h"

enum activity {
    SPENT_ON_INPUT,
    SPENT_ON_COMPUTE,
    SPENT_ON_ALL_REDUCE, /* in an all-reduce, or waiting for another rank to get there */
    SPENT_ON_OPTIMIZER,
    ACTIVITY_COUNT
};

enum { NO_PASS = -1 };

struct lap {
    struct event *timing_event;
    enum activity activity;
    int pass;            /* the program's pass, if that was all that the lap ran; else NO_PASS */
    int64_t bytes_moved; /* the device's count at its end */
};

/* Starts zeroed but for the device. It makes timing events as it needs them, so in its first steps
 * only. */
struct stopwatch {
    struct device *device;
    struct lap *laps; /* the first is the start, and ends nothing */
    int count, made;
};

rondo_status stopwatch_start(struct stopwatch *watch);
rondo_status stopwatch_lap(struct stopwatch *watch, enum activity activity, int pass);

/* For a step that has finished: the time between the ends of two laps. */
rondo_status stopwatch_between(const struct stopwatch *watch, int first, int second,
                               double *seconds);

/* For a step that has finished: the time of each activity. */
rondo_status stopwatch_read(const struct stopwatch *watch, float seconds[ACTIVITY_COUNT]);

void stopwatch_close(struct stopwatch *watch);

#endif
