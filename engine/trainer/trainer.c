/* Setting a trainer up: everything that a step needs is checked and allocated here. */
#include "engine/trainer/trainer.h"

#include "comm/nccl_settings.h"
#include "data/dataset/dataset.h"
#include "data/loader/mixup.h"
#include "engine/model/memory_budget.h"
#include "engine/trainer/profile.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static rondo_status check_ranks_agree(const rondo_trainer *trainer)
{
    rondo_group *group = trainer->model->context->group;
    char text[128];
    snprintf(text, sizeof text, "version %s\n%" PRId64 " samples", rondo_version(),
             trainer->batch_schedule.samples);
    TRY(rondo_group_check_same(group, text));
    return run_config_check_ranks(&trainer->options, group);
}

static void list_state(rondo_trainer *trainer, const char *name, float *values, int64_t floats)
{
    if (values)
        trainer->states[trainer->state_count++] = (struct trainer_state){name, values, floats};
}

static rondo_status open_updater(rondo_trainer *trainer)
{
    struct parameters *parameters = &trainer->model->parameters;
    const struct optimizer_arrays *arrays = &trainer->updater.optimizer.arrays;
    const int64_t trained = parameters->region[PARAMETER_TRAINED + 1];
    TRY(updater_open(parameters, &trainer->options, &trainer->updater));
    list_state(trainer, arrays->second ? "first_moment" : "velocity", arrays->first, trained);
    list_state(trainer, "second_moment", arrays->second, trained);
    list_state(trainer, "ema", trainer->updater.average, updater_averaged_floats(parameters));
    const int64_t ends[FIXED_RANGES] = {trained, parameters->status_flags,
                                        parameters->region[PARAMETER_CONSTANT]};
    return trainer->options.reproducible
               ? fixed_point_open(trainer->device, parameters->gradients, ends,
                                  trainer->options.batch_size, &trainer->fixed)
               : RONDO_OK;
}

static rondo_status open_pending(const rondo_trainer *trainer, struct in_flight_step *pending)
{
    struct device *device = trainer->device;
    const int64_t bytes = trainer_status_flag_bytes(trainer);
    pending->watch.device = device;
    TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, (void **)&pending->own));
    TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, (void **)&pending->total));
    TRY(device->ops->allocate(device, MEMORY_STAGING, sizeof *pending->report,
                              (void **)&pending->report));
    return device->ops->event_create(device, &pending->reported);
}

static void close_pending(struct device *device, struct in_flight_step *pending)
{
    device->ops->release(device, MEMORY_STAGING, pending->own);
    device->ops->release(device, MEMORY_STAGING, pending->total);
    device->ops->release(device, MEMORY_STAGING, pending->report);
    device->ops->event_destroy(device, pending->reported);
    stopwatch_close(&pending->watch);
}

static rondo_status open_reports(rondo_trainer *trainer)
{
    for (int i = 0; i < STEPS_IN_FLIGHT; i++)
        TRY(open_pending(trainer, &trainer->pending[i]));
    TRY(ALLOCATE(&trainer->compute_seconds, trainer->batch_schedule.ranks));
    trainer->progress.compute_seconds = trainer->compute_seconds;
    return trainer->batch_schedule.firsts
               ? balance_open(&trainer->batch_schedule, &trainer->balance)
               : RONDO_OK;
}

/* Only training sees smoothed or mixed labels, so they are set here and not in the model's graph.
 */
static rondo_status compile(rondo_trainer *trainer, const struct memory_budget *budget,
                            struct program *program)
{
    const rondo_train_options *options = &trainer->options;
    TRY(budget_compile(budget, program));
    struct cross_entropy_config *loss =
        program->operations[program->operation_count - 1].layer.config;
    *loss = (struct cross_entropy_config){(float)options->label_smoothing,
                                          options->augment & AUGMENT_MIXING};
    program->replays &= !options->sync_bn;
    program->buckets = &trainer->buckets;
    return RONDO_OK;
}

static int64_t share_table_floats(const rondo_trainer *trainer)
{
    const struct program *program = &trainer->programs[0];
    int64_t channels = 0;
    for (int i = 0; trainer->options.sync_bn && i < program->operation_count; i++) {
        if (program->operations[i].layer.uses_batch_stats)
            channels = max64(channels, program->operations[i].layer.output.c);
    }
    return batch_schedule_micro_batches(&trainer->batch_schedule, 1) * 2 * channels;
}

static rondo_status compile_programs(rondo_trainer *trainer, rondo_dataset *data)
{
    const rondo_train_options *options = &trainer->options;
    const struct parameters *parameters = &trainer->model->parameters;
    const int64_t gradient_bytes = parameters_floats(parameters) * (int64_t)sizeof(float);
    const int64_t state_bytes = updater_device_bytes(parameters, options) +
                                (options->reproducible ? 2 * gradient_bytes : 0);
    const int rank = rondo_group_rank(trainer->model->context->group);
    const int64_t held =
        options->sync_bn ? max64(1, batch_schedule_full_share(&trainer->batch_schedule, rank)) : 1;
    const struct memory_budget budget = {trainer->model,       data,        true,
                                         options->micro_batch, state_bytes, "--micro-batch"};
    int64_t available = 0;
    TRY(budget_autotune(&budget));
    TRY(context_available_bytes(trainer->model->context, &available));
    TRY(ALLOCATE(&trainer->programs, held));
    trainer->program_count = held;
    TRY(compile(trainer, &budget, &trainer->programs[0]));

    const int64_t table_floats = share_table_floats(trainer);
    const int64_t needed =
        held * trainer->programs[0].arena_bytes + state_bytes +
        table_floats * (int64_t)sizeof(float) +
        prefetcher_device_bytes(trainer->device, data, held * options->micro_batch);
    if (held > 1 && needed > available)
        return FAIL(RONDO_ERROR_MEMORY,
                    "out of memory: with --sync-bn, a rank holds all its %" PRId64
                    " micro-batches at once, which needs %s, but %s has %s free for it; use more "
                    "ranks or a smaller --batch-size",
                    held, format_bytes(needed).text, trainer->device->name,
                    format_bytes(available).text);
    trainer->info.memory_bytes = needed + 2 * gradient_bytes;
    for (int64_t i = 1; i < held; i++)
        TRY(compile(trainer, &budget, &trainer->programs[i]));
    return table_floats ? DEVICE_ALLOCATE(trainer->device, &trainer->share_table, table_floats)
                        : RONDO_OK;
}

/* How many SMs a kernel has decides the order of its sums, so for --reproducible that may depend on
 * neither the ranks nor NCCL's settings. With --sync-bn, no bucket starts before backward ends. */
static int collective_blocks(const rondo_trainer *trainer)
{
    const rondo_context *context = trainer->model->context;
    if (trainer->options.reproducible)
        return NCCL_USUAL_BLOCKS;
    const bool overlaps = context->gpus_are_exclusive && rondo_group_size(context->group) > 1 &&
                          !trainer->options.sync_bn && trainer_cut_buckets(trainer).count > 1;
    return overlaps ? nccl_most_blocks() : 0;
}

static rondo_status prepare(rondo_trainer *trainer, rondo_dataset *data)
{
    const rondo_train_options *options = &trainer->options;
    if (trainer->model->parameters.region[PARAMETER_TRAINED + 1] == 0)
        return FAIL(RONDO_ERROR_INPUT, "the model has no parameter to train");
    /* It stays set, so that the model's scores have the same bits too. */
    trainer->device->by_shape_alone |= options->reproducible;
    trainer->device->collective_blocks = collective_blocks(trainer);
    TRY(compile_programs(trainer, data));
    TRY(trainer_check_lone_values(trainer));
    TRY(open_updater(trainer));
    TRY(open_reports(trainer));
    const struct prefetcher_options input = {
        .device = trainer->device,
        .data = data,
        .loader = {.training = true,
                   .shuffle = options->shuffle,
                   .augment = options->augment & ~(unsigned)AUGMENT_MIXING,
                   .seed = options->seed,
                   .mean = trainer->model->info.mean,
                   .std = trainer->model->info.std},
        .batch = trainer->program_count * options->micro_batch,
        .next = trainer_next_request,
        .user = trainer,
        .mixing = options->augment & AUGMENT_MIXING ? options : NULL,
        .buckets = &trainer->buckets,
    };
    return prefetcher_open(&input, &trainer->prefetcher);
}

static enum dtype wire_type(const rondo_train_options *options)
{
    return options->reproducible                   ? DTYPE_I64
           : options->wire == RONDO_PRECISION_BF16 ? DTYPE_BF16
                                                   : DTYPE_F32;
}

struct bucket_cuts trainer_cut_buckets(const rondo_trainer *trainer)
{
    const rondo_train_options *options = &trainer->options;
    const int64_t bucket_bytes =
        options->bucket_bytes ? options->bucket_bytes
                              : context_transport(trainer->model->context)->default_bucket_bytes;
    return cut_buckets(options->reproducible
                           ? trainer->fixed.count
                           : trainer->model->parameters.region[PARAMETER_CONSTANT],
                       bucket_bytes / reduced_bytes(wire_type(options)));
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
    const struct bucket_cuts cuts = trainer_cut_buckets(trainer);
    const struct collective_options options = {
        .device = trainer->device,
        .group = context->group,
        .bucket_floats = cuts.bucket_floats,
        .wire = wire_type(&trainer->options),
        .timeout = trainer->options.timeout,
    };
    void *gradients =
        trainer->options.reproducible ? (void *)trainer->fixed.totals : parameters->gradients;
    TRY(buckets_open(transport, options, gradients, cuts.floats, &trainer->buckets));
    /* bf16 would blur the statistics and the loss. */
    trainer->buckets.unrounded_from = parameters->region[PARAMETER_STATISTIC];
    trainer->info.transport = trainer->buckets.collective ? transport->name : "none";
    return RONDO_OK;
}

/* A CUDA graph must end wherever a bucket is finished. Without CUDA graphs every layer is a piece
 * of its own, so that transfers are polled between layers. */
static rondo_status cut_program(rondo_trainer *trainer)
{
    const struct program *program = &trainer->programs[0];
    TRY(ALLOCATE(&trainer->cuts, program->pass_count));
    trainer->cuts[trainer->cut_count++] = program->backward_begin;
    int64_t finished = 0;
    for (int i = program->backward_begin; i < program->pass_count; i++) {
        const int64_t now = buckets_within(&trainer->buckets, program->passes[i].floats_finished);
        if (!program->replays || now > finished || i + 1 == program->pass_count)
            trainer->cuts[trainer->cut_count++] = i + 1;
        finished = now;
    }
    return RONDO_OK;
}

static rondo_status settle_options(rondo_trainer *trainer, rondo_dataset *data,
                                   const rondo_train_options *options)
{
    TRY(options_adopt(&trainer->options, options, "rondo_train_options"));
    TRY(batch_schedule_make(&trainer->options, rondo_dataset_describe(data),
                            rondo_group_size(trainer->model->context->group),
                            &trainer->batch_schedule));
    for (int64_t i = 0; i < trainer->options.milestone_count; i++)
        trainer->milestones[i] = trainer->options.milestones[i];
    trainer->options.milestones = trainer->milestones;
    trainer->info.options = &trainer->options;
    trainer->info.steps_per_epoch = trainer->batch_schedule.steps_per_epoch;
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
        trainer_advise(trainer);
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
    model->users++;
    (*trainer)->data = dataset_share(data);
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
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, step);
    trainer->started = trainer->progress.step = trainer->split_until = step;
    trainer->reading.step = step + 1;
    trainer->progress.epoch = batch.epoch + 1;
    trainer->progress.lr = trainer_lr(trainer, step);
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
    /* Abandoning stuck all-reduces is what lets the streams drain. */
    if (trainer->buckets.broken)
        buckets_close(&trainer->buckets);
    device_drain(device);
    profile_destroy(trainer);
    for (int64_t i = 0; i < trainer->program_count; i++)
        program_destroy(&trainer->programs[i]);
    buckets_close(&trainer->buckets);
    if (trainer->buckets.leaked && trainer->options.reproducible)
        trainer->fixed.totals = NULL;
    else
        trainer->model->parameters.gradients_leaked |= trainer->buckets.leaked;
    prefetcher_close(&trainer->prefetcher);
    updater_close(&trainer->updater);
    fixed_point_close(&trainer->fixed);
    balance_close(&trainer->balance);
    batch_schedule_destroy(&trainer->batch_schedule);
    device->ops->release(device, MEMORY_DEVICE, trainer->share_table);
    for (int i = 0; i < STEPS_IN_FLIGHT; i++)
        close_pending(device, &trainer->pending[i]);
    free(trainer->compute_seconds);
    free(trainer->programs);
    free(trainer->cuts);
    rondo_dataset_close(trainer->data);
    rondo_model_destroy(trainer->model);
    free(trainer);
}
