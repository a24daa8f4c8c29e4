/* A profiled step as spans of the trace. */
#include "engine/trainer/profile.h"

#include <inttypes.h>

/* A GPU gives the time between two timing events as a float, so all are taken from the step's
 * start. */
struct step_clock {
    struct device *device;
    struct event *start;
    double start_seconds; /* since the trace's origin */
};

static rondo_status time_of(const struct step_clock *clock, struct event *timing_event,
                            double *seconds)
{
    TRY(clock->device->ops->seconds_between(clock->device, clock->start, timing_event, seconds));
    *seconds += clock->start_seconds;
    return RONDO_OK;
}

/* With no name for the short gaps of compute between two passes. */
static struct trace_span describe_lap(const struct program *program, const struct lap *lap)
{
    static const struct trace_span activities[ACTIVITY_COUNT] = {
        [SPENT_ON_INPUT] = {TRACK_LAYERS, "wait for input", "input"},
        [SPENT_ON_ALL_REDUCE] = {TRACK_LAYERS, "wait for the all-reduce", "communication"},
        [SPENT_ON_OPTIMIZER] = {TRACK_LAYERS, "optimizer", "optimizer"},
    };
    if (lap->pass == NO_PASS)
        return activities[lap->activity];
    const struct layer *layer = &program->passes[lap->pass].operation->layer;
    const char *pass = lap->pass < program->forward_begin    ? "prepare"
                       : lap->pass < program->backward_begin ? "forward"
                                                             : "backward";
    return (struct trace_span){
        TRACK_LAYERS, layer_label(layer), pass,
        .details = json_pack("{ss* ss*}", "type", layer->type->name, "kernel", layer->algorithm)};
}

static rondo_status trace_laps(struct profile *profile, int64_t step,
                               const struct step_clock *clock)
{
    const rondo_trainer *trainer = profile->trainer;
    const struct stopwatch *watch = &trainer->pending[step % STEPS_IN_FLIGHT].watch;
    double end = clock->start_seconds;
    for (int i = 1; i < watch->count; i++) {
        const double begin = end;
        TRY(time_of(clock, watch->laps[i].timing_event, &end));
        struct trace_span span = describe_lap(&trainer->step.programs[0], &watch->laps[i]);
        span.begin = begin;
        span.end = end;
        if (span.name)
            TRY(trace_add(&profile->trace, span));
    }
    char name[32];
    snprintf(name, sizeof name, "step %" PRId64, step);
    return trace_add(&profile->trace, (struct trace_span){TRACK_STEPS, name, "step",
                                                          clock->start_seconds, end, NULL});
}

static rondo_status trace_bucket(struct profile *profile,
                                 const struct bucket_timing_events *timing_events, int64_t index,
                                 const struct step_clock *clock)
{
    char name[32];
    snprintf(name, sizeof name, "bucket %" PRId64, index);
    struct trace_span span = {TRACK_BUCKETS, name, "communication", .details = NULL};
    TRY(time_of(clock, timing_events->offered, &span.begin));
    TRY(time_of(clock, timing_events->reduced, &span.end));
    span.details = json_pack("{sI}", "bytes", (json_int_t)profile->buckets[index].bytes);
    return trace_add(&profile->trace, span);
}

rondo_status profile_trace_step(struct profile *profile, int64_t step)
{
    const rondo_trainer *trainer = profile->trainer;
    struct device *device = trainer->device;
    struct step_clock clock = {
        device, trainer->pending[step % STEPS_IN_FLIGHT].watch.laps[0].timing_event, 0};
    TRY(device->ops->seconds_between(device, profile->origin, clock.start, &clock.start_seconds));
    TRY(trace_laps(profile, step, &clock));
    for (int64_t i = 0; i < trainer->step.buckets.cuts.count; i++)
        TRY(trace_bucket(profile, &profile_timing_events(profile, step)[i], i, &clock));
    return RONDO_OK;
}
