/* Synchronised batch norm: all micro-batches on all ranks go through the layers side by side. */
#include "engine/step/step.h"

/* What one pass of an operation has added to the gradients. */
static rondo_status convert_to_fixed_point(const struct step *step,
                                           const struct operation *operation, bool backward,
                                           int64_t samples)
{
    for (int i = 0; i < operation->layer.parameter_count; i++) {
        const struct parameter *item = &step->parameters->items[operation->parameters[i]];
        const enum parameter_role role = item->spec.role;
        const bool loss = role == PARAMETER_ACCUMULATOR && !step->programs[0].options.open;
        if (backward ? role == PARAMETER_TRAINED : role == PARAMETER_STATISTIC || loss)
            TRY(fixed_point_add(&step->fixed, item->offset,
                                item->offset + parameter_elements(&item->spec), samples));
    }
    return RONDO_OK;
}

/* `shares` may be NULL. */
static rondo_status run_on_each(struct step *step, int pass, const struct synced_batches *synced,
                                const struct synced_stats *shares)
{
    for (int64_t i = 0; i < synced->count; i++) {
        struct program *program = &step->programs[i];
        struct batch batch = synced->batches[i];
        struct synced_stats own = shares ? *shares : (struct synced_stats){0};
        own.index += i;
        batch.shares = shares ? &own : NULL;
        TRY(step_run_passes(step, program, pass, pass + 1, &batch));
        if (step->options.reproducible)
            TRY(convert_to_fixed_point(step, program->passes[pass].operation,
                                       pass >= program->backward_begin, batch.count));
    }
    return RONDO_OK;
}

/* Each row of the table comes from one rank, and is zero on the others. So an all-reduce gathers
 * the rows exactly, and the layer joins them in an order that knows nothing of ranks. */
static rondo_status run_batch_norm(struct step *step, int pass, const struct synced_batches *synced)
{
    struct device *device = step->context->device;
    struct synced_stats shares = synced->shares;
    shares.table = step->stats_table;
    shares.measuring = true;
    const int64_t floats =
        shares.count * 2 * step->programs[0].passes[pass].operation->layer.output.c;
    TRY(device->ops->zero(device, STREAM_COMPUTE, shares.table, floats * (int64_t)sizeof(float)));
    TRY(run_on_each(step, pass, synced, &shares));
    if (step->buckets.collective) {
        TRY(step_lap(step, SPENT_ON_COMPUTE));
        TRY(buckets_all_reduce(&step->buckets, shares.table, floats));
        TRY(step_lap(step, SPENT_ON_ALL_REDUCE));
    }
    shares.measuring = false;
    return run_on_each(step, pass, synced, &shares);
}

rondo_status step_run_synced(struct step *step, int first, int end,
                             const struct synced_batches *synced)
{
    for (int pass = first; pass < end; pass++)
        TRY(operation_takes_stats(step->programs[0].passes[pass].operation)
                ? run_batch_norm(step, pass, synced)
                : run_on_each(step, pass, synced, NULL));
    return RONDO_OK;
}
