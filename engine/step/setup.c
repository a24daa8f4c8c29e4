/* What a step needs is allocated here, so that a step allocates nothing. */
#include "comm/nccl_settings.h"
#include "engine/step/step.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

static enum dtype wire_type(const struct step_options *options)
{
    return options->reproducible                   ? DTYPE_I64
           : options->wire == RONDO_PRECISION_BF16 ? DTYPE_BF16
                                                   : DTYPE_F32;
}

struct bucket_cuts step_cut_buckets(const struct step *step)
{
    const struct step_options *options = &step->options;
    const int64_t bucket_bytes = options->bucket_bytes
                                     ? options->bucket_bytes
                                     : context_transport(step->context)->default_bucket_bytes;
    return cut_buckets(options->reproducible ? step->fixed.count
                                             : step->parameters->region[PARAMETER_CONSTANT],
                       bucket_bytes / reduced_bytes(wire_type(options)));
}

/* How many SMs a kernel has decides the order of its sums, so in a reproducible step that may
 * depend on neither the ranks nor NCCL's settings. With sync_bn, no bucket starts before backward
 * ends. */
int step_collective_blocks(const struct step *step)
{
    const rondo_context *context = step->context;
    if (step->options.reproducible)
        return NCCL_USUAL_BLOCKS;
    const bool overlaps = context->gpus_are_exclusive && rondo_group_size(context->group) > 1 &&
                          !step->options.sync_bn && step_cut_buckets(step).count > 1;
    return overlaps ? nccl_most_blocks() : 0;
}

int64_t step_device_bytes(const struct step *step, rondo_optimizer rule)
{
    const int64_t totals = step->options.reproducible ? parameters_floats(step->parameters) : 0;
    return updater_device_bytes(step->parameters, rule, step->options.ema) +
           totals * (int64_t)sizeof(int64_t);
}

static rondo_status allocate_stats_table(struct step *step, int64_t rows)
{
    const struct program *program = &step->programs[0];
    int64_t channels = 0;
    for (int i = 0; i < program->operation_count; i++) {
        if (program->operations[i].layer.uses_batch_stats)
            channels = max64(channels, program->operations[i].layer.output.c);
    }
    return channels ? DEVICE_ALLOCATE(program->device, &step->stats_table, rows * 2 * channels)
                    : RONDO_OK;
}

void step_adopt_programs(struct step *step)
{
    for (int64_t i = 0; i < step->program_count; i++) {
        step->programs[i].replays &= !step->options.sync_bn;
        step->programs[i].buckets = &step->buckets;
    }
}

void step_destroy_programs(struct step *step)
{
    for (int64_t i = 0; i < step->program_count; i++)
        program_destroy(&step->programs[i]);
    free(step->programs);
    step->programs = NULL;
    step->program_count = 0;
}

rondo_status step_allocate(struct step *step, int64_t micro_batches)
{
    struct parameters *parameters = step->parameters;
    step_adopt_programs(step);
    TRY(ALLOCATE(&step->segment_ends, step->programs[0].pass_count));
    if (step->options.sync_bn)
        TRY(allocate_stats_table(step, micro_batches));
    const int64_t ends[FIXED_RANGES] = {parameters_trained_floats(parameters),
                                        parameters->status_flags,
                                        parameters->region[PARAMETER_CONSTANT]};
    if (step->options.reproducible)
        TRY(fixed_point_open(parameters->device, parameters->gradients, ends,
                             step->options.batch_size, &step->fixed));
    return updater_open(parameters, step->options.ema, &step->updater);
}

/* A CUDA graph must end wherever a bucket is finished. Without graphs every layer is a segment of
 * its own, so that transfers are polled between layers. */
static void segment_backward(struct step *step)
{
    const struct program *program = &step->programs[0];
    int64_t finished = 0;
    step->segment_count = 0;
    for (int i = program->backward_begin; i < program->pass_count; i++) {
        const int64_t now = buckets_within(&step->buckets, program->passes[i].gradients_ready);
        if (!program->replays || now > finished || i + 1 == program->pass_count)
            step->segment_ends[step->segment_count++] = i + 1;
        finished = now;
    }
}

static void warn_if_nccl_is_lost(const rondo_context *context)
{
    if (!context->gpus_are_exclusive && context->device->kind == RONDO_DEVICE_CUDA &&
        rondo_group_size(context->group) > 1 && context_is_root(context))
        rondo_log(RONDO_LOG_WARNING,
                  "ranks share a GPU or use MIG slices, which NCCL does not support, so gradients "
                  "go through host memory and MPI; start one rank for each whole GPU to use NCCL");
}

rondo_status step_connect(struct step *step)
{
    const rondo_context *context = step->context;
    const struct bucket_cuts cuts = step_cut_buckets(step);
    const struct collective_options options = {
        .device = context->device,
        .group = context->group,
        .bucket_floats = cuts.bucket_floats,
        .wire = wire_type(&step->options),
        .timeout = step->options.timeout,
    };
    void *data = step->fixed.totals ? (void *)step->fixed.totals : step->parameters->gradients;
    warn_if_nccl_is_lost(context);
    TRY(buckets_open(context_transport(context), options, data, cuts.floats, &step->buckets));
    /* bf16 would blur the statistics and the loss. */
    step->buckets.unrounded_from = step->parameters->region[PARAMETER_STATISTIC];
    segment_backward(step);
    return RONDO_OK;
}

void step_abandon(struct step *step)
{
    step->buckets.broken |= step->buckets.started > 0;
    if (step->buckets.broken)
        buckets_close(&step->buckets);
}

void step_close(struct step *step)
{
    if (!step->context)
        return;
    struct device *device = step->context->device;
    step_abandon(step);
    device_drain(device);
    step_destroy_programs(step);
    buckets_close(&step->buckets);
    if (step->buckets.leaked) {
        step->parameters->gradients_leaked |= !step->options.reproducible;
        step->fixed.totals = NULL;
        step->stats_table = NULL;
    }
    updater_close(&step->updater);
    fixed_point_close(&step->fixed);
    device->ops->release(device, MEMORY_DEVICE, step->stats_table);
    free(step->segment_ends);
}
