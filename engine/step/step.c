/* Forward, backward, and the all-reduce of the gradients. updater.c has the update.
 *
 * Layers add to one flat array of gradients, in which backward finishes the front first. So
 * gradient accumulation needs no code, and a bucket can leave while later layers still compute. */
#include "engine/step/step.h"

#include "util/numeric.h"

rondo_status step_forward(struct step *step, const struct batch *batch)
{
    struct program *program = &step->programs[0];
    return step_run_passes(step, program, program->forward_begin, program->backward_begin, batch);
}

rondo_status step_backward(struct step *step, const struct batch *batch, bool last)
{
    struct program *program = &step->programs[0];
    int first = program->backward_begin;
    int64_t converted = 0;
    for (int i = 0; i < step->segment_count; first = step->segment_ends[i++]) {
        TRY(step_run_passes(step, program, first, step->segment_ends[i], batch));
        const int64_t finished = min64(program->passes[step->segment_ends[i] - 1].gradients_ready,
                                       step->parameters->status_flags);
        /* Integers add up to the same bits in any order, and so on any number of ranks. */
        if (step->options.reproducible)
            TRY(fixed_point_add(&step->fixed, converted, finished, batch->count));
        converted = finished;
        if (last)
            TRY(buckets_mark_ready(&step->buckets, finished));
    }
    return RONDO_OK;
}

rondo_status step_all_reduce(struct step *step)
{
    const struct fixed_point *fixed = step->options.reproducible ? &step->fixed : NULL;
    TRY(step_lap(step, SPENT_ON_COMPUTE));
    if (fixed)
        TRY(fixed_point_add(fixed, step->parameters->status_flags, fixed->count, 1));
    TRY(buckets_finish(&step->buckets));
    if (step->buckets.collective)
        TRY(step_lap(step, SPENT_ON_ALL_REDUCE));
    return fixed ? fixed_point_finish(fixed) : RONDO_OK;
}

rondo_status step_zero_gradients(struct step *step)
{
    struct device *device = step->context->device;
    if (step->fixed.totals)
        TRY(device->ops->zero(device, STREAM_COMPUTE, step->fixed.totals,
                              step->fixed.count * (int64_t)sizeof(int64_t)));
    return parameters_zero_gradients(step->parameters, PARAMETER_TRAINED);
}

rondo_status step_lap(struct step *step, enum activity activity)
{
    return step->watch ? stopwatch_lap(step->watch, activity, NO_PASS) : RONDO_OK;
}

static rondo_status lap_pass(void *watch, int pass)
{
    return stopwatch_lap(watch, SPENT_ON_COMPUTE, pass);
}

rondo_status step_run_passes(struct step *step, struct program *program, int first, int end,
                             const struct batch *batch)
{
    if (step->profiled)
        TRY(step_lap(step, SPENT_ON_COMPUTE));
    program->observer = (struct observer){step->profiled ? lap_pass : NULL, step->watch};
    return program_run(program, first, end, batch);
}
