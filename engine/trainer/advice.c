/* Runs that would start, but not do what the user expects. */
#include "engine/trainer/trainer.h"

#include <inttypes.h>
#include <string.h>

/* Batch norm over one value gives its bias whatever the image, and passes no gradient back. */
rondo_status trainer_check_lone_values(const rondo_trainer *trainer)
{
    const struct layer *layer = program_find_1x1_norm(trainer->step.programs);
    const bool whole = trainer->options.sync_bn;
    struct batch_schedule normalised = trainer->batch_schedule;
    normalised.micro_batch = whole ? normalised.batch_size : normalised.micro_batch;
    if (!layer || batch_schedule_shortest(&normalised) > 1)
        return RONDO_OK;
    if (normalised.micro_batch == 1)
        return REFUSE("with a micro-batch of 1, batch norm %s would see one value a channel, and "
                      "nothing before it could learn; choose a %s of 2 or more",
                      layer->name, whole ? "--batch-size" : "--micro-batch");
    if (context_is_root(trainer->model->context))
        rondo_log(
            RONDO_LOG_WARNING,
            "a step's last micro-batch can hold 1 sample, which gives batch norm %s one value a "
            "channel and a variance of 0; another --batch-size or --micro-batch avoids that",
            layer->name);
    return RONDO_OK;
}

static void warn_if_processors_differ(const rondo_context *context)
{
    const rondo_placement *placements = context->placements;
    for (int rank = 1; rank < rondo_group_size(context->group); rank++) {
        if (same_kind_of_processor(&placements[rank], placements))
            continue;
        rondo_log(RONDO_LOG_WARNING,
                  "rank 0 has %s and rank %d has %s, which may round differently, so "
                  "--reproducible cannot hold; use one kind of GPU, or give all CPUs one --isa",
                  placements[0].device, rank, placements[rank].device);
        return;
    }
}

void trainer_advise(const rondo_trainer *trainer)
{
    const struct batch_schedule *schedule = &trainer->batch_schedule;
    train_options_warn_if_unused(&trainer->options);
    batch_schedule_warn_if_uneven(schedule);
    if (trainer->options.reproducible)
        warn_if_processors_differ(trainer->model->context);
    if (trainer->options.balance && !schedule->firsts && schedule->ranks > 1)
        rondo_log(RONDO_LOG_WARNING,
                  "--balance has nothing to move, with %" PRId64
                  " micro-batches a step on %d ranks; choose a smaller --micro-batch",
                  batch_schedule_micro_batches(schedule, 1), schedule->ranks);
}
