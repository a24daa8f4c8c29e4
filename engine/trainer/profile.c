#include "engine/trainer/profile.h"

#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_STEPS = 1000 };

static int64_t timing_event_count(const struct profile *profile)
{
    return STEPS_IN_FLIGHT * profile->trainer->step.buckets.cuts.count;
}

static rondo_status allocate(struct profile *profile)
{
    const rondo_trainer *trainer = profile->trainer;
    struct device *device = trainer->device;
    profile->cuts = step_cut_buckets(&trainer->step);
    TRY(ALLOCATE(&profile->pass_seconds, trainer->step.programs[0].pass_count));
    TRY(ALLOCATE(&profile->pass_bytes, trainer->step.programs[0].pass_count));
    TRY(ALLOCATE(&profile->layers, trainer->step.programs[0].operation_count));
    TRY(ALLOCATE(&profile->buckets, profile->cuts.count));
    TRY(ALLOCATE(&profile->timing_events, timing_event_count(profile) + 1));
    for (int64_t i = 0; i < timing_event_count(profile); i++) {
        TRY(device->ops->timing_event_create(device, &profile->timing_events[i].offered));
        TRY(device->ops->timing_event_create(device, &profile->timing_events[i].reduced));
    }
    return device->ops->timing_event_create(device, &profile->origin);
}

static rondo_status create(rondo_trainer *trainer, const rondo_profile_options *given)
{
    rondo_profile_options options = RONDO_PROFILE_OPTIONS_INIT;
    TRY(options_adopt(&options, given, "rondo_profile_options"));
    if (options.skip < 0 || options.steps < 1 || options.steps > MOST_STEPS)
        return REFUSE("a profile takes 1 to %d steps after 0 or more, not %" PRId64
                      " after %" PRId64,
                      MOST_STEPS, options.steps, options.skip);
    TRY(ALLOCATE(&trainer->profile, 1));
    struct profile *profile = trainer->profile;
    *profile = (struct profile){.trainer = trainer,
                                .to_skip = options.skip,
                                .to_start = options.steps,
                                .to_finish = options.steps};
    TRY(allocate(profile));
    return options.trace ? trace_open(trainer->model->context, options.trace, &profile->trace)
                         : RONDO_OK;
}

/* Ranks leave an exchange together, within the network's latency, which aligns their clocks. */
static rondo_status agree_on_origin(struct profile *profile)
{
    struct device *device = profile->trainer->device;
    char text[128];
    snprintf(text, sizeof text, "a profile of %" PRId64 " steps after %" PRId64 ", with %s trace",
             profile->to_start, profile->to_skip, profile->trace.path ? "a" : "no");
    TRY(rondo_group_check_same(profile->trainer->model->context->group, text));
    TRY(device->ops->event_record(device, profile->origin, STREAM_COMPUTE));
    profile->origin_seconds = clock_seconds();
    return RONDO_OK;
}

rondo_status rondo_trainer_profile(rondo_trainer *trainer, const rondo_profile_options *options)
{
    REQUIRE(trainer);
    TRY(rondo_trainer_wait(trainer));
    profile_destroy(trainer);
    rondo_status status = context_agree(trainer->model->context, create(trainer, options));
    if (status == RONDO_OK && trainer->profile)
        status = agree_on_origin(trainer->profile);
    if (status != RONDO_OK)
        profile_destroy(trainer);
    return status;
}

bool profile_begin_step(struct profile *profile, int64_t step)
{
    if (!profile)
        return false;
    rondo_trainer *trainer = profile->trainer;
    /* A run that is too short for both gives up its warm-up first. */
    const int64_t steps_left = trainer->options.steps - step + 1;
    profile->to_skip = min64(profile->to_skip, max64(0, steps_left - profile->to_start));
    const bool profiled = profile->to_skip == 0 && profile->to_start > 0;
    profile->to_skip -= profile->to_skip > 0;
    profile->to_start -= profiled;

    trainer->step.buckets.timing_events = profiled ? profile_timing_events(profile, step) : NULL;
    return profiled;
}

rondo_status profile_note_read(struct profile *profile, int64_t samples)
{
    if (!profile || !profile->trace.path)
        return RONDO_OK;
    const struct loader_span read = loader_last_read(profile->trainer->prefetcher.loader);
    return trace_add(&profile->trace,
                     (struct trace_span){TRACK_LOADER, "read", "input",
                                         read.begin - profile->origin_seconds,
                                         read.end - profile->origin_seconds,
                                         json_pack("{sI}", "samples", (json_int_t)samples)});
}

static rondo_status add_step(struct profile *profile, int64_t step)
{
    const rondo_trainer *trainer = profile->trainer;
    const struct stopwatch *watch = &trainer->pending[step % STEPS_IN_FLIGHT].watch;
    for (int i = 1; i < watch->count; i++) {
        double seconds = 0;
        if (watch->laps[i].pass == NO_PASS)
            continue;
        TRY(stopwatch_between(watch, i - 1, i, &seconds));
        profile->pass_seconds[watch->laps[i].pass] += seconds;
        profile->pass_bytes[watch->laps[i].pass] +=
            watch->laps[i].bytes_moved - watch->laps[i - 1].bytes_moved;
    }
    const int rank = rondo_group_rank(trainer->model->context->group);
    profile->steps++;
    profile->samples += batch_schedule_local_batch(&trainer->batch_schedule, step, rank).count;

    profile_summarize(profile);
    return profile->trace.path ? profile_trace_step(profile, step) : RONDO_OK;
}

rondo_status profile_finish_step(struct profile *profile, int64_t step)
{
    if (!profile)
        return RONDO_OK;
    TRY(add_step(profile, step));
    return --profile->to_finish == 0 ? profile_write(profile) : RONDO_OK;
}

rondo_status profile_write(struct profile *profile)
{
    if (!profile || !profile->trace.path || profile->steps_written == profile->steps)
        return RONDO_OK;
    profile->steps_written = profile->steps;
    return trace_write(&profile->trace);
}

const rondo_layer_time *rondo_trainer_layer_time(const rondo_trainer *trainer, int index)
{
    const struct profile *profile = trainer ? trainer->profile : NULL;
    return profile && index >= 0 && index < profile->layer_count ? &profile->layers[index] : NULL;
}

const rondo_bucket_time *rondo_trainer_bucket_time(const rondo_trainer *trainer, int64_t index)
{
    const struct profile *profile = trainer ? trainer->profile : NULL;
    const bool known = profile && profile->steps > 0 && index >= 0 && index < profile->cuts.count;
    return known ? &profile->buckets[index] : NULL;
}

void profile_destroy(rondo_trainer *trainer)
{
    struct profile *profile = trainer->profile;
    if (!profile)
        return;
    struct device *device = trainer->device;
    for (int64_t i = 0; profile->timing_events && i < timing_event_count(profile); i++) {
        device->ops->event_destroy(device, profile->timing_events[i].offered);
        device->ops->event_destroy(device, profile->timing_events[i].reduced);
    }
    device->ops->event_destroy(device, profile->origin);

    trainer->step.buckets.timing_events = NULL;
    trainer->profile = NULL;
    trace_close(&profile->trace);
    free(profile->timing_events);
    free(profile->pass_seconds);
    free(profile->pass_bytes);
    free(profile->layers);
    free(profile->buckets);
    free(profile);
}
