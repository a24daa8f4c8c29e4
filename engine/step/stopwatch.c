#include "engine/step/stopwatch.h"

#include "util/memory.h"

#include <stdlib.h>

rondo_status stopwatch_start(struct stopwatch *watch)
{
    watch->count = 0;
    return stopwatch_lap(watch, SPENT_ON_COMPUTE, NO_PASS);
}

rondo_status stopwatch_lap(struct stopwatch *watch, enum activity activity, int pass)
{
    struct device *device = watch->device;
    if (watch->count == watch->made) {
        TRY(GROW(&watch->laps, watch->made));
        TRY(device->ops->timing_event_create(device, &watch->laps[watch->made].timing_event));
        watch->made++;
    }
    struct lap *lap = &watch->laps[watch->count++];
    lap->activity = activity;
    lap->pass = pass;
    lap->bytes_moved = device->bytes_moved;
    return device->ops->event_record(device, lap->timing_event, STREAM_COMPUTE);
}

rondo_status stopwatch_between(const struct stopwatch *watch, int first, int second,
                               double *seconds)
{
    return watch->device->ops->seconds_between(watch->device, watch->laps[first].timing_event,
                                               watch->laps[second].timing_event, seconds);
}

rondo_status stopwatch_read(const struct stopwatch *watch, float seconds[ACTIVITY_COUNT])
{
    for (int i = 0; i < ACTIVITY_COUNT; i++)
        seconds[i] = 0;
    for (int i = 1; i < watch->count; i++) {
        double lap = 0;
        TRY(stopwatch_between(watch, i - 1, i, &lap));
        seconds[watch->laps[i].activity] += (float)lap;
    }
    return RONDO_OK;
}

void stopwatch_close(struct stopwatch *watch)
{
    for (int i = 0; i < watch->made; i++)
        watch->device->ops->event_destroy(watch->device, watch->laps[i].timing_event);
    free(watch->laps);
    *watch = (struct stopwatch){0};
}
