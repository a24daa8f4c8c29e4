/* Bringing a trainer back to its last finished step, after its all-reduce has lost a rank. */
#include "engine/trainer/profile.h"
#include "engine/trainer/trainer.h"

static void close_buckets(rondo_trainer *trainer)
{
    trainer->step.buckets.broken = true;
    step_abandon(&trainer->step);
}

void trainer_halt(rondo_trainer *trainer)
{
    updater_cancel(&trainer->step.updater);
    if (!trainer->model->context->gpus_are_exclusive) /* the ring's thread must leave MPI alone */
        close_buckets(trainer);
}

rondo_status trainer_drain(rondo_trainer *trainer)
{
    close_buckets(trainer);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        TRY(trainer->device->ops->synchronize(trainer->device, stream));
    return RONDO_OK;
}

rondo_status trainer_rewind(rondo_trainer *trainer)
{
    struct step *step = &trainer->step;
    trainer->started = trainer->queued = trainer->split_until = trainer->progress.step;
    trainer->failure.status = RONDO_OK;
    profile_destroy(trainer); /* its steps would be of two groups */
    if (step->updater.swapped)
        TRY(updater_swap_average(&step->updater));
    TRY(updater_unblock(&step->updater));
    return step_zero_gradients(step);
}
