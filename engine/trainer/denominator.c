#include "engine/trainer/denominator.h"

#include "data/targets.h"
#include "engine/trainer/trainer.h"

#include <math.h>
#include <stdlib.h>

rondo_status denominator_open(rondo_trainer *trainer)
{
    struct denominator *own = &trainer->denominator;
    const rondo_model *model = trainer->model;
    const bool dense = model_is_dense(&model->info);
    if (trainer->loss.terms > 0)
        return RONDO_OK;
    TRY(ALLOCATE(&own->counts, model->info.classes));
    TRY(ALLOCATE(&own->totals, model->info.classes));
    TRY(allocate_zeroed((void **)&own->targets,
                        dense ? COUNTING_SLOTS * trainer->options.micro_batch : 1,
                        (size_t)model_target_bytes(model)));
    if (!dense)
        return RONDO_OK;
    own->schedule = trainer->batch_schedule;
    own->schedule.firsts = own->schedule.earlier_firsts = NULL;
    return loader_open(trainer->data, &trainer->prefetcher.options.loader, &own->loader);
}

void denominator_close(struct denominator *denominator)
{
    loader_close(denominator->loader);
    free(denominator->counts);
    free(denominator->totals);
    free(denominator->targets);
    *denominator = (struct denominator){0};
}

static char *slot_of(const rondo_trainer *trainer, int64_t request)
{
    return trainer->denominator.targets +
           request % COUNTING_SLOTS * trainer->options.micro_batch * trainer->loss.target_bytes;
}

static void request_ahead(rondo_trainer *trainer, int rank)
{
    struct denominator *own = &trainer->denominator;
    if (own->requested == 0) /* a resumed run starts anywhere */
        own->cursor = (struct batch_cursor){.step = trainer->started};
    for (; own->requested < own->delivered + COUNTING_SLOTS; own->requested++) {
        const struct span next =
            batch_schedule_next(&own->schedule, rank, own->schedule.micro_batch, &own->cursor);
        if (next.count == 0)
            return;
        loader_submit(own->loader,
                      (struct loader_request){next.epoch, next.first, next.count,
                                              .targets = slot_of(trainer, own->requested)});
    }
}

static rondo_status count_own_share(rondo_trainer *trainer, int rank)
{
    struct denominator *own = &trainer->denominator;
    const rondo_model *model = trainer->model;
    const int64_t samples =
        batch_schedule_local_batch(&own->schedule, trainer->started, rank).count;
    for (int64_t i = 0; i < samples; i++) {
        const int64_t place = i % own->schedule.micro_batch;
        if (place == 0) {
            request_ahead(trainer, rank);
            own->delivered++;
            TRY(loader_wait(own->loader));
        }
        const char *slot = slot_of(trainer, own->delivered - 1);
        model->task->count_known(&model->info, slot + place * trainer->loss.target_bytes,
                                 own->counts);
    }
    request_ahead(trainer, rank);
    return RONDO_OK;
}

static void read_targets(const rondo_trainer *trainer, int64_t epoch, int64_t place, void *targets)
{
    task_read_targets(&trainer->model->info, trainer->data,
                      loader_sample_at(trainer->prefetcher.loader, epoch, place), targets);
}

/* Within the trainer's timeout, as the gradients' all-reduce is. */
static rondo_status add_up_ranks(rondo_trainer *trainer, rondo_group *group)
{
    if (!group)
        return RONDO_OK;
    const double before = group->timeout;
    group->timeout = fmin(before, trainer->options.timeout);
    const rondo_status status =
        group_all_reduce(group, trainer->denominator.totals, (int)trainer->model->info.classes);
    group->timeout = before;
    return status;
}

/* A rank that cannot read its targets goes on, to stop the others as read_batch does. */
static rondo_status count_step(rondo_trainer *trainer, struct span batch)
{
    struct denominator *own = &trainer->denominator;
    const rondo_model *model = trainer->model;
    rondo_group *group = model->context->group;
    memset(own->counts, 0, (size_t)model->info.classes * sizeof *own->counts);
    if (own->loader && trainer->local_error.status == RONDO_OK)
        error_keep(&trainer->local_error, count_own_share(trainer, rondo_group_rank(group)));
    for (int64_t i = 0; !own->loader && i < batch.count; i++) {
        read_targets(trainer, batch.epoch, batch.first + i, own->targets);
        model->task->count_known(&model->info, own->targets, own->counts);
    }
    for (int64_t k = 0; k < model->info.classes; k++)
        own->totals[k] = (double)own->counts[k];
    if (own->loader)
        TRY(add_up_ranks(trainer, group));
    return step_lap(&trainer->step, SPENT_ON_INPUT);
}

/* A batch in which nothing is known has a loss and a gradient of 0. */
rondo_status trainer_scale_loss(rondo_trainer *trainer, float *staging)
{
    struct denominator *own = &trainer->denominator;
    const rondo_model *model = trainer->model;
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, trainer->started);
    double denominator = (double)batch.count * (double)trainer->loss.terms;
    if (trainer->loss.terms == 0) {
        TRY(count_step(trainer, batch));
        denominator = model->task->denominator(model, own->totals);
    }
    own->scale = denominator > 0 ? (double)batch.count / denominator : 0;
    const int64_t offset = model_loss_offset(model, WEIGHTED_SCALE);
    *staging = (float)own->scale;
    return offset < 0 ? RONDO_OK
                      : trainer->device->ops->copy(trainer->device, STREAM_COMPUTE,
                                                   model->parameters.values + offset, staging,
                                                   sizeof *staging);
}

/* Cross-entropy has no constants, so each label carries its weight times the scale. They spread
 * out, from the end. */
static void weigh_labels(const rondo_trainer *trainer, const struct loader_request *request)
{
    const float *weights = trainer->model->class_weights;
    for (int64_t i = request->count - 1; i >= 0; i--) {
        const int32_t label = request->labels[i];
        const double weight = label == LABEL_IGNORED ? 0 : weights ? weights[label] : 1;
        const struct weighted_label weighted = {label == LABEL_IGNORED ? 0 : label,
                                                (float)(weight * trainer->denominator.scale)};
        memcpy((struct weighted_label *)request->labels + i, &weighted, sizeof weighted);
    }
}

void trainer_write_targets(void *user, const struct loader_request *request)
{
    const rondo_trainer *trainer = user;
    const rondo_task task = trainer->model->info.task;
    if (task == RONDO_TASK_CLASSIFY && trainer->loss.config.cross_entropy.weighted)
        weigh_labels(trainer, request);
    for (int64_t i = 0; task_has_rows(task) && i < request->count; i++)
        read_targets(trainer, request->epoch, request->first + i,
                     (char *)request->labels + i * trainer->loss.target_bytes);
}
