/* Weighted targets. A step's mean loss has one denominator, over its whole global batch. Every rank
 * holds all targets and knows the order, so each works that out with no exchange. It goes into the
 * weights, as samples / denominator, and the update and the log divide by the samples as ever. */
#include "engine/trainer/trainer.h"

static double write_one(const rondo_trainer *trainer, int64_t epoch, int64_t place, double scale,
                        void *target)
{
    const int64_t sample = loader_sample_at(trainer->prefetcher.loader, epoch, place);
    return trainer->model->task->write_target(trainer->model, trainer->data, sample, scale, target);
}

/* A batch in which nothing is known has a loss and a gradient of 0. */
static double scale_of_step(const rondo_trainer *trainer, void *scratch)
{
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, trainer->started);
    double denominator = 0;
    for (int64_t i = 0; i < batch.count; i++)
        denominator += write_one(trainer, batch.epoch, batch.first + i, 1, scratch);
    return denominator > 0 ? (double)batch.count / denominator : 0;
}

void trainer_write_targets(void *user, const struct loader_request *request)
{
    rondo_trainer *trainer = user;
    if (trainer->loss_scale.step != trainer->started) {
        trainer->loss_scale.step = trainer->started;
        trainer->loss_scale.value = scale_of_step(trainer, request->labels);
    }
    for (int64_t i = 0; i < request->count; i++)
        write_one(trainer, request->epoch, request->first + i, trainer->loss_scale.value,
                  (char *)request->labels + i * trainer->loss.target_bytes);
}
