/* Setting a trainer up: everything that a step needs is checked and allocated here. */
#include "engine/trainer/trainer.h"

#include "core/scoped.h"
#include "data/dataset/dataset.h"
#include "data/loader/mixup.h"
#include "engine/model/memory_budget.h"
#include "engine/program/freeze.h"
#include "engine/trainer/profile.h"
#include "util/numeric.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>

static rondo_status open_pending(const rondo_trainer *trainer, struct in_flight_step *pending)
{
    struct device *device = trainer->device;
    const int64_t bytes = sizeof(struct status_flags);
    pending->watch.device = device;
    TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, (void **)&pending->own));
    TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, (void **)&pending->total));
    TRY(device->ops->allocate(device, MEMORY_STAGING, sizeof *pending->report,
                              (void **)&pending->report));
    TRY(device->ops->allocate(device, MEMORY_STAGING, sizeof *pending->loss_scale,
                              (void **)&pending->loss_scale));
    return device->ops->event_create(device, &pending->reported);
}

static void close_pending(struct device *device, struct in_flight_step *pending)
{
    device->ops->release(device, MEMORY_STAGING, pending->own);
    device->ops->release(device, MEMORY_STAGING, pending->total);
    device->ops->release(device, MEMORY_STAGING, pending->report);
    device->ops->release(device, MEMORY_STAGING, pending->loss_scale);
    device->ops->event_destroy(device, pending->reported);
    stopwatch_close(&pending->watch);
}

static rondo_status open_reports(rondo_trainer *trainer)
{
    for (int i = 0; i < STEPS_IN_FLIGHT; i++)
        TRY(open_pending(trainer, &trainer->pending[i]));
    TRY(ALLOCATE(&trainer->compute_seconds, trainer->batch_schedule.ranks));
    trainer->progress.compute_seconds = trainer->compute_seconds;
    return RONDO_OK;
}

static rondo_status compile_programs(rondo_trainer *trainer, rondo_dataset *data)
{
    const rondo_train_options *options = &trainer->options;
    struct step *step = &trainer->step;
    const int64_t gradient_bytes = parameters_floats(step->parameters) * (int64_t)sizeof(float);
    const int64_t state_bytes = step_device_bytes(step, options->optimizer);
    const int rank = rondo_group_rank(trainer->model->context->group);
    const int64_t held =
        options->sync_bn ? max64(1, batch_schedule_local_count(&trainer->batch_schedule, rank)) : 1;
    const struct memory_budget budget = {.model = trainer->model,
                                         .data = data,
                                         .loss = &trainer->loss,
                                         .batch = options->micro_batch,
                                         .other_bytes = state_bytes,
                                         .flag = "--micro-batch",
                                         .collective_blocks = step_collective_blocks(step)};
    int64_t available = 0;
    TRY(budget_autotune(&budget));
    TRY(context_available_bytes(trainer->model->context, &available));
    TRY(ALLOCATE(&trainer->held, held));
    TRY(ALLOCATE(&trainer->step.programs, held));
    trainer->step.program_count = held;
    TRY(budget_compile(&budget, &trainer->step.programs[0]));

    const int64_t needed =
        held * trainer->step.programs[0].arena_bytes + state_bytes +
        prefetcher_device_bytes(trainer->device, data, trainer->loss.target_bytes,
                                held * options->micro_batch);
    if (held > 1 && needed > available)
        return FAIL(RONDO_ERROR_MEMORY,
                    "out of memory: with --sync-bn, a rank holds all its %" PRId64
                    " micro-batches at once, which needs %s, but %s has %s free for it; use more "
                    "ranks or a smaller --batch-size",
                    held, format_bytes(needed).text, trainer->device->name,
                    format_bytes(available).text);
    trainer->info.memory_bytes = needed + 2 * gradient_bytes;
    for (int64_t i = 1; i < held; i++)
        TRY(budget_compile(&budget, &trainer->step.programs[i]));
    return RONDO_OK;
}

rondo_update_options trainer_update_options(const rondo_trainer *trainer, int64_t step)
{
    const rondo_train_options *options = &trainer->options;
    return (rondo_update_options){.size = sizeof(rondo_update_options),
                                  .optimizer = options->optimizer,
                                  .nesterov = options->nesterov,
                                  .decay_norm_bias = options->decay_norm_bias,
                                  .lr = trainer_lr(trainer, step),
                                  .momentum = options->momentum,
                                  .weight_decay = options->weight_decay,
                                  .clip_norm = options->clip_norm,
                                  .trust_coefficient = options->trust_coefficient};
}

static rondo_status open_step(rondo_trainer *trainer)
{
    const rondo_train_options *options = &trainer->options;
    const rondo_update_options update = trainer_update_options(trainer, 1);
    trainer->step = (struct step){.context = trainer->model->context,
                                  .parameters = &trainer->model->parameters,
                                  .options = {.reproducible = options->reproducible,
                                              .sync_bn = options->sync_bn,
                                              .batch_size = options->batch_size,
                                              .bucket_bytes = options->bucket_bytes,
                                              .wire = options->wire,
                                              .timeout = options->timeout,
                                              .ema = options->ema}};
    TRY(compile_programs(trainer, trainer->data));
    TRY(trainer_check_lone_values(trainer));
    TRY(step_allocate(&trainer->step, batch_schedule_micro_batches(&trainer->batch_schedule, 1)));
    return updater_set_optimizer(&trainer->step.updater, &update);
}

static bool next_request(void *user, struct loader_request *request)
{
    rondo_trainer *trainer = user;
    const struct span next = batch_schedule_next(
        &trainer->batch_schedule, rondo_group_rank(trainer->model->context->group),
        trainer->prefetcher.options.batch, &trainer->cursor);
    *request =
        (struct loader_request){.epoch = next.epoch, .first = next.first, .count = next.count};
    return next.count > 0;
}

/* All that follows from this rank's share of a step. */
static rondo_status open_share(rondo_trainer *trainer)
{
    const rondo_train_options *options = &trainer->options;
    const struct prefetcher_options input = {
        .device = trainer->device,
        .data = trainer->data,
        .loader = {.training = true,
                   .shuffle = options->shuffle,
                   .augment = options->augment & ~(unsigned)AUGMENT_MIXING,
                   .seed = options->seed,
                   .mean = trainer->model->info.mean,
                   .std = trainer->model->info.std,
                   .strengths = AUGMENT_STRENGTHS_OF(options)},
        .batch = trainer->step.program_count * options->micro_batch,
        .target_bytes = trainer->loss.target_bytes,
        .next = next_request,
        .dense = model_is_dense(&trainer->model->info),
        .write_targets = trainer_write_targets,
        .user = trainer,
        .mixing = options->augment & AUGMENT_MIXING ? options : NULL,
        .buckets = &trainer->step.buckets,
        .input_device = options->input_device,
        .reproducible = options->reproducible,
    };
    TRY(prefetcher_open(&input, &trainer->prefetcher));
    trainer->info.memory_bytes += device_input_bytes(trainer->prefetcher.on_device);
    if (trainer->batch_schedule.firsts)
        TRY(balance_open(&trainer->batch_schedule, &trainer->balance));
    return denominator_open(trainer);
}

static void close_share(rondo_trainer *trainer)
{
    trainer->info.memory_bytes -= device_input_bytes(trainer->prefetcher.on_device);
    prefetcher_close(&trainer->prefetcher);
    denominator_close(&trainer->denominator);
    balance_close(&trainer->balance);
}

static rondo_status prepare(rondo_trainer *trainer, rondo_dataset *data)
{
    const rondo_train_options *options = &trainer->options;
    if (trainer->model->parameters.region[PARAMETER_TRAINED + 1] == 0)
        return REFUSE("the model has no parameter to train");
    trainer->model->deterministic |= options->reproducible;
    TRY(trainer->model->task->for_training(trainer->model, data, options, &trainer->loss));
    TRY(parameters_freeze(&trainer->model->parameters, options->freeze));
    TRY(open_step(trainer));
    TRY(open_reports(trainer));
    return open_share(trainer);
}

static rondo_status connect_ranks(rondo_trainer *trainer)
{
    TRY(step_connect(&trainer->step));
    trainer->info.transport = trainer->step.buckets.collective
                                  ? context_transport(trainer->model->context)->name
                                  : "none";
    return RONDO_OK;
}

static rondo_status reopen_share(rondo_trainer *trainer)
{
    close_share(trainer);
    TRY(batch_schedule_share(&trainer->batch_schedule,
                             rondo_group_size(trainer->model->context->group),
                             trainer->options.balance));
    if (trainer->options.sync_bn) { /* which holds all of a rank's micro-batches at once */
        step_destroy_programs(&trainer->step);
        free(trainer->held);
        trainer->held = NULL;
        TRY(compile_programs(trainer, trainer->data));
        step_adopt_programs(&trainer->step);
    }
    trainer->cursor = (struct batch_cursor){.step = trainer->started + 1};
    return open_share(trainer);
}

rondo_status trainer_reshare(rondo_trainer *trainer)
{
    TRY(context_agree(trainer->model->context, reopen_share(trainer)));
    return connect_ranks(trainer);
}

static rondo_status keep_text(const char **option, char **copy)
{
    if (*option)
        TRY(format_text(copy, "%s", *option));
    *option = *copy;
    return RONDO_OK;
}

static rondo_status check_best(const char *best, const char *const *names)
{
    if (!best || is_among(best, names))
        return RONDO_OK;
    struct short_text list = {""};
    for (; *names; names++)
        text_append(&list, "%s%s", list.text[0] ? ", " : "", *names);
    return REFUSE("--best %s is no metric of this task; choose one of %s", best, list.text);
}

static rondo_status settle_options(rondo_trainer *trainer, rondo_dataset *data,
                                   const rondo_train_options *options)
{
    TRY(options_adopt(&trainer->options, options, "rondo_train_options"));
    TRY(keep_text(&trainer->options.freeze, &trainer->freeze));
    TRY(keep_text(&trainer->options.best, &trainer->best));
    TRY(check_best(trainer->best, trainer->model->task->metrics));
    const rondo_model_info *model = &trainer->model->info;
    if (trainer->best && strcmp(trainer->best, "auc") == 0 && task_ranked_columns(model) == 0)
        return REFUSE("--best auc needs two classes, and there are %" PRId64, model->classes);
    TRY(batch_schedule_make(&trainer->options, rondo_dataset_describe(data),
                            rondo_group_size(trainer->model->context->group),
                            &trainer->batch_schedule));
    trainer->info.options = &trainer->options;
    trainer->info.steps_per_epoch = trainer->batch_schedule.steps_per_epoch;
    return RONDO_OK;
}

static rondo_status set_up(rondo_trainer *trainer, rondo_dataset *data,
                           const rondo_train_options *options)
{
    const rondo_context *context = trainer->model->context;
    TRY(context_agree(context, settle_options(trainer, data, options)));
    TRY(run_config_check_ranks(&trainer->options, trainer->batch_schedule.samples, context->group));
    TRY(model_accept_data(trainer->model, data));
    TRY(context_agree(context, prepare(trainer, data)));
    TRY(connect_ranks(trainer));
    if (context_is_root(context))
        trainer_advise(trainer);
    return RONDO_OK;
}

rondo_status rondo_trainer_create(rondo_model *model, rondo_dataset *data,
                                  const rondo_train_options *options, rondo_trainer **trainer)
{
    REQUIRE(model);
    REQUIRE(data);
    REQUIRE(trainer);
    TRY(ALLOCATE(trainer, 1));
    **trainer = (rondo_trainer){.model = model,
                                .data = dataset_retain(data),
                                .device = model->context->device,
                                .options = RONDO_TRAIN_OPTIONS_INIT,
                                .cursor.step = 1};
    model->users++;
    TRY_OR_DESTROY(set_up(*trainer, data, options), rondo_trainer_destroy, trainer);
    return RONDO_OK;
}

rondo_status trainer_seek(rondo_trainer *trainer, int64_t step)
{
    if (trainer->started != 0)
        return REFUSE("only a trainer that has taken no step can resume a run");
    if (step < 0 || step > trainer->options.steps)
        return REFUSE("a run of %" PRId64 " steps has no step %" PRId64, trainer->options.steps,
                      step);
    if (step == 0)
        return RONDO_OK;
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, step);
    trainer->started = trainer->progress.step = trainer->split_until = step;
    trainer->cursor.step = step + 1;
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
    step_abandon(&trainer->step);
    device_drain(device);
    profile_destroy(trainer);
    step_close(&trainer->step);
    close_share(trainer);
    batch_schedule_destroy(&trainer->batch_schedule);
    for (int i = 0; i < STEPS_IN_FLIGHT; i++)
        close_pending(device, &trainer->pending[i]);
    free(trainer->compute_seconds);
    free(trainer->held);
    if (trainer->freeze)
        parameters_freeze(&trainer->model->parameters, NULL);
    free(trainer->freeze);
    free(trainer->best);
    rondo_dataset_close(trainer->data);
    rondo_model_destroy(trainer->model);
    free(trainer);
}
