/* Setting a trainer up: everything that a step needs is checked and allocated here. */
#include "engine/trainer.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "engine/fit.h"
#include "optim/schedule.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static rondo_status check_ranks_agree(const rondo_trainer *trainer)
{
    rondo_group *group = trainer->model->context->group;
    char text[128];
    snprintf(text, sizeof text, "version %s\n%" PRId64 " samples", rondo_version(),
             trainer->timetable.samples);
    TRY(rondo_group_check_same(group, text));
    return definition_check_ranks(&trainer->options, group);
}

/* Batch norm over one value gives its bias whatever the image, and passes no gradient back. */
static rondo_status check_lone_values(const rondo_trainer *trainer)
{
    const struct program *program = &trainer->program;
    for (int i = 0; timetable_shortest(&trainer->timetable) == 1 && i < program->operation_count;
         i++) {
        const struct layer *layer = &program->operations[i].layer;
        if (!layer->uses_moments || layer->inputs[0].h * layer->inputs[0].w > 1)
            continue;
        if (trainer->options.micro_batch == 1)
            return FAIL(RONDO_ERROR_INPUT,
                        "with a micro-batch of 1, batch norm %s would see one value a channel, and "
                        "nothing before it could learn; "
                        "choose a --micro-batch of 2 or more",
                        layer->name);
        if (context_is_root(trainer->model->context))
            rondo_log(RONDO_LOG_WARNING,
                      "a step's last micro-batch can hold 1 sample, which gives batch norm %s one "
                      "value a channel and a variance "
                      "of 0; another --batch-size or --micro-batch avoids that",
                      layer->name);
        break;
    }
    return RONDO_OK;
}

static rondo_status allocate_state(rondo_trainer *trainer, int64_t velocity_bytes)
{
    struct device *device = trainer->device;
    const struct device_ops *ops = device->ops;
    trainer->optimizer = device_find_kernels(device, "optimizer");
    TRY(ops->allocate(device, MEMORY_DEVICE, velocity_bytes, (void **)&trainer->velocity));
    trainer->states[trainer->state_count++] = (struct trainer_state){
        "velocity", trainer->velocity, velocity_bytes / (int64_t)sizeof(float)};
    TRY(ops->zero(device, STREAM_COMPUTE, trainer->velocity, velocity_bytes));
    TRY(ops->allocate(device, MEMORY_DEVICE, sizeof *trainer->blocked, (void **)&trainer->blocked));
    TRY(ops->zero(device, STREAM_COMPUTE, trainer->blocked, sizeof *trainer->blocked));
    TRY(ops->allocate(device, MEMORY_STAGING, STEPS_IN_FLIGHT * sizeof *trainer->reports,
                      (void **)&trainer->reports));
    for (int i = 0; i < STEPS_IN_FLIGHT; i++)
        TRY(ops->event_create(device, &trainer->reported[i]));
    return RONDO_OK;
}

static rondo_status prepare(rondo_trainer *trainer, rondo_dataset *data)
{
    const rondo_train_options *options = &trainer->options;
    const struct parameters *parameters = &trainer->model->parameters;
    const int64_t velocity_bytes =
        parameters->region[PARAMETER_TRAINED + 1] * (int64_t)sizeof(float);
    if (velocity_bytes == 0)
        return FAIL(RONDO_ERROR_INPUT, "the model has no parameter to train");
    const struct fit fit = {trainer->model,       data,           true,
                            options->micro_batch, velocity_bytes, "--micro-batch"};
    TRY(fit_program(&fit, &trainer->program));
    TRY(check_lone_values(trainer));
    TRY(allocate_state(trainer, velocity_bytes));
    trainer->info.memory_bytes = trainer->program.arena_bytes + velocity_bytes +
                                 2 * parameters_floats(parameters) * (int64_t)sizeof(float) +
                                 feeder_device_bytes(trainer->device, data, options->micro_batch);
    const struct feeder_options input = {
        .device = trainer->device,
        .data = data,
        .loader = {.training = true,
                   .shuffle = options->shuffle,
                   .augment = options->augment,
                   .seed = options->seed,
                   .erase_fill = trainer->model->info.mean},
        .batch = options->micro_batch,
        .next = trainer_next_request,
        .user = trainer,
        .buckets = &trainer->buckets,
    };
    return feeder_open(&input, &trainer->feeder);
}

static rondo_status connect_ranks(rondo_trainer *trainer)
{
    const rondo_context *context = trainer->model->context;
    const struct parameters *parameters = &trainer->model->parameters;
    const struct collective_ops *transport = context_transport(context);
    if (!context->gpus_are_exclusive && trainer->device->kind == RONDO_DEVICE_CUDA &&
        rondo_group_size(context->group) > 1 && context_is_root(context))
        rondo_log(RONDO_LOG_WARNING,
                  "ranks share a GPU or use MIG slices, which NCCL does not support, so gradients "
                  "go through host "
                  "memory and MPI; start one rank for each whole GPU to use NCCL");
    const int64_t bucket_bytes = trainer->options.bucket_bytes ? trainer->options.bucket_bytes
                                                               : transport->default_bucket_bytes;
    const struct collective_options options = {
        .device = trainer->device,
        .group = context->group,
        .bucket_floats = bucket_bytes / (int64_t)sizeof(float),
        .wire = trainer->options.wire == RONDO_PRECISION_BF16 ? DTYPE_BF16 : DTYPE_F32,
        .timeout = trainer->options.timeout,
    };
    TRY(buckets_open(transport, options, parameters->sums, parameters->region[PARAMETER_CONSTANT],
                     &trainer->buckets));
    trainer->info.transport = trainer->buckets.collective ? transport->name : "none";
    return RONDO_OK;
}

/* A recording must end wherever a bucket is finished. Without recordings every layer is a piece of
 * its own, so that transfers are polled between layers. */
static rondo_status cut_program(rondo_trainer *trainer)
{
    const struct program *program = &trainer->program;
    TRY(ALLOCATE(&trainer->cuts, program->step_count));
    trainer->cuts[trainer->cut_count++] = program->backward_begin;
    int64_t finished = 0;
    for (int i = program->backward_begin; i < program->step_count; i++) {
        const int64_t now = buckets_within(&trainer->buckets, program->steps[i].floats_finished);
        if (!program->replays || now > finished || i + 1 == program->step_count)
            trainer->cuts[trainer->cut_count++] = i + 1;
        finished = now;
    }
    return RONDO_OK;
}

static rondo_status settle_options(rondo_trainer *trainer, rondo_dataset *data,
                                   const rondo_train_options *options)
{
    TRY(options_adopt(&trainer->options, options, "rondo_train_options"));
    TRY(timetable_make(&trainer->options, rondo_dataset_describe(data),
                       rondo_group_size(trainer->model->context->group), &trainer->timetable));
    trainer->info.options = &trainer->options;
    trainer->info.steps_per_epoch = trainer->timetable.steps_per_epoch;
    return RONDO_OK;
}

static rondo_status set_up(rondo_trainer *trainer, rondo_dataset *data,
                           const rondo_train_options *options)
{
    const rondo_context *context = trainer->model->context;
    TRY(context_agree(context, settle_options(trainer, data, options)));
    TRY(check_ranks_agree(trainer));
    TRY(model_accept_data(trainer->model, data));
    TRY(context_agree(context, prepare(trainer, data)));
    TRY(connect_ranks(trainer));
    if (context_is_root(context))
        timetable_warn_if_uneven(&trainer->timetable);
    return context_agree(context, cut_program(trainer));
}

rondo_status rondo_trainer_create(rondo_model *model, rondo_dataset *data,
                                  const rondo_train_options *options, rondo_trainer **trainer)
{
    REQUIRE(model);
    REQUIRE(data);
    REQUIRE(trainer);
    TRY(ALLOCATE(trainer, 1));
    (*trainer)->model = model;
    (*trainer)->device = model->context->device;
    (*trainer)->options = (rondo_train_options)RONDO_TRAIN_OPTIONS_INIT;
    (*trainer)->reading.step = 1;
    const rondo_status status = set_up(*trainer, data, options);
    if (status != RONDO_OK) {
        rondo_trainer_destroy(*trainer);
        *trainer = NULL;
    }
    return status;
}

rondo_status trainer_seek(rondo_trainer *trainer, int64_t step)
{
    if (trainer->started != 0)
        return FAIL(RONDO_ERROR_INPUT, "only a trainer that has taken no step can resume a run");
    if (step < 0 || step > trainer->options.steps)
        return FAIL(RONDO_ERROR_INPUT, "a run of %" PRId64 " steps has no step %" PRId64,
                    trainer->options.steps, step);
    if (step == 0)
        return RONDO_OK;
    const struct span batch = timetable_step(&trainer->timetable, step);
    trainer->started = trainer->progress.step = step;
    trainer->reading.step = step + 1;
    trainer->progress.epoch = batch.epoch + 1;
    trainer->progress.lr = schedule_rate(&trainer->options, step);
    return RONDO_OK;
}

const rondo_trainer_info *rondo_trainer_describe(const rondo_trainer *trainer)
{
    return trainer ? &trainer->info : NULL;
}

const rondo_progress *rondo_trainer_progress(const rondo_trainer *trainer)
{
    return trainer ? &trainer->progress : NULL;
}

void rondo_trainer_destroy(rondo_trainer *trainer)
{
    if (!trainer)
        return;
    struct device *device = trainer->device;
    /* Abandoning stuck sums is what lets the streams drain. */
    if (trainer->buckets.broken)
        buckets_close(&trainer->buckets);
    device_drain(device);
    program_destroy(&trainer->program);
    buckets_close(&trainer->buckets);
    feeder_close(&trainer->feeder);
    device->ops->release(device, MEMORY_DEVICE, trainer->velocity);
    device->ops->release(device, MEMORY_DEVICE, trainer->blocked);
    device->ops->release(device, MEMORY_STAGING, trainer->reports);
    for (int i = 0; i < STEPS_IN_FLIGHT; i++)
        device->ops->event_destroy(device, trainer->reported[i]);
    free(trainer->cuts);
    free(trainer);
}
