/* rondo_loader: a trainer's batches, as normalised floats in host memory, for the caller's loop. */
#include "data/loader/loader.h"
#include "core/parallel.h"
#include "core/scoped.h"
#include "data/dataset/dataset.h"
#include "data/image/image.h"
#include "data/loader/mixup.h"
#include "engine/model/model.h"
#include "engine/trainer/batch_schedule.h"
#include "engine/trainer/run_config.h"
#include "layers/normalize/cpu_row.h"
#include "optim/schedule.h"
#include "util/numeric.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include <rondo/loader.h>

enum { SLOTS = 3 };

struct rondo_loader {
    rondo_context *context;
    rondo_dataset *data;
    rondo_train_options options;
    struct batch_schedule schedule;
    float *mean, *std; /* [channels], in one allocation */
    float *row;        /* the same, as normalize_row takes them */
    int64_t most;      /* samples in a batch */

    struct loader *reader;
    struct loader_request slots[SLOTS]; /* request r has r % SLOTS */
    int64_t requested, delivered;
    struct batch_cursor requesting, delivering;
    struct kept_error failure;

    rondo_batch batch;
    float *images;
    int64_t target_bytes; /* of one sample */
    void *targets;
};

static void request_ahead(rondo_loader *loader)
{
    const int rank = rondo_group_rank(loader->context->group);
    for (; loader->requested < loader->delivered + SLOTS; loader->requested++) {
        const struct span next =
            batch_schedule_next(&loader->schedule, rank, loader->most, &loader->requesting);
        if (next.count == 0)
            return;
        struct loader_request *slot = &loader->slots[loader->requested % SLOTS];
        slot->epoch = next.epoch;
        slot->first = next.first;
        slot->count = next.count;
        loader_submit(loader->reader, *slot);
    }
}

rondo_status rondo_loader_seek(rondo_loader *loader, int64_t steps)
{
    REQUIRE(loader);
    TRY(check_count("the steps before rondo_loader_seek", steps, 0, loader->options.steps));
    const struct loader_options options = {.training = true,
                                           .shuffle = loader->options.shuffle,
                                           .augment = loader->options.augment,
                                           .seed = loader->options.seed,
                                           .threads = loader->context->device->threads,
                                           .depth = SLOTS,
                                           .mean = loader->mean,
                                           .std = loader->std,
                                           .strengths = AUGMENT_STRENGTHS_OF(&loader->options)};
    loader_close(loader->reader);
    loader->reader = NULL;
    loader->requested = loader->delivered = 0;
    loader->requesting = loader->delivering = (struct batch_cursor){.step = steps + 1};
    error_keep(&loader->failure, loader_open(loader->data, &options, &loader->reader));
    if (loader->failure.status == RONDO_OK)
        request_ahead(loader);
    return error_restore(&loader->failure);
}

static void normalize(rondo_loader *loader, const struct loader_request *slot)
{
    const struct image_shape shape = image_shape_of(rondo_dataset_describe(loader->data));
    const enum dtype type = shape.type == RONDO_PIXEL_UINT8 ? DTYPE_U8 : DTYPE_F32;
    const int64_t row = shape.width * shape.channels;
    normalize_make_row(type, loader->mean, loader->std, shape.channels, row, loader->row);
    PARALLEL_FOR(loader->context->device->threads)
    for (int64_t i = 0; i < slot->count * shape.height; i++)
        normalize_row(type, loader->row, slot->images, i * row, row, loader->images);
}

static void take_targets(rondo_loader *loader, const struct loader_request *slot)
{
    const size_t bytes = (size_t)loader->target_bytes;
    if (!task_has_rows(rondo_dataset_describe(loader->data)->task)) {
        memcpy(loader->targets, slot->targets ? slot->targets : slot->labels,
               (size_t)slot->count * bytes);
        return;
    }
    for (int64_t i = 0; i < slot->count; i++) {
        const int64_t sample = loader_sample_at(loader->reader, slot->epoch, slot->first + i);
        memcpy((char *)loader->targets + (size_t)i * bytes, dataset_row(loader->data, sample),
               bytes);
    }
}

static rondo_tensor targets_of(const rondo_dataset_info *data, void *targets, int64_t count)
{
    const bool dense = task_is_dense(data->task);
    const bool floats = task_has_rows(data->task) || data->task == RONDO_TASK_FIELD;
    return (rondo_tensor){data->unlabelled ? NULL : targets,
                          floats ? RONDO_TYPE_FP32 : RONDO_TYPE_INT32,
                          count,
                          dense ? data->depth * data->height : 1,
                          dense ? data->width : 1,
                          floats ? data->classes : 1};
}

static rondo_status receive(rondo_loader *loader)
{
    const struct loader_request *slot = &loader->slots[loader->delivered++ % SLOTS];
    TRY(loader_wait(loader->reader));
    normalize(loader, slot);
    take_targets(loader, slot);
    request_ahead(loader);
    return RONDO_OK;
}

rondo_status rondo_loader_next(rondo_loader *loader, const rondo_batch **batch)
{
    REQUIRE(loader);
    REQUIRE(batch);
    *batch = NULL;
    struct batch_cursor *at = &loader->delivering;
    if (loader->failure.status != RONDO_OK || at->step > loader->options.steps)
        return error_restore(&loader->failure);
    const struct span local = batch_schedule_local_batch(&loader->schedule, at->step,
                                                         rondo_group_rank(loader->context->group));
    const int64_t count = min64(loader->most, local.count - at->taken);
    if (count > 0)
        error_keep(&loader->failure, receive(loader));
    TRY(error_restore(&loader->failure));
    const rondo_dataset_info *data = rondo_dataset_describe(loader->data);
    loader->batch = (rondo_batch){
        .images = rondo_floats(loader->images, count, data->depth * data->height, data->width,
                               data->channels),
        .targets = targets_of(data, loader->targets, count),
        .samples = count,
        .step = at->step,
        .epoch = local.epoch + 1,
        .first_sample = local.first + at->taken,
        .lr = schedule_lr(&loader->options, loader->schedule.steps_per_epoch, at->step),
        .last = at->taken + count == local.count};
    *at = loader->batch.last ? (struct batch_cursor){.step = at->step + 1}
                             : (struct batch_cursor){at->step, at->taken + count};
    *batch = &loader->batch;
    return RONDO_OK;
}

static rondo_status prepare(rondo_loader *loader, const rondo_train_options *given)
{
    const rondo_dataset_info *data = rondo_dataset_describe(loader->data);
    rondo_train_options *options = &loader->options;
    TRY(options_adopt(options, given, "rondo_train_options"));
    if (options->balance || options->augment & AUGMENT_MIXING ||
        options->input_device == RONDO_INPUT_GPU)
        return REFUSE("only rondo_trainer has `balance`, mixup and cutmix, and input on the GPU");
    TRY(batch_schedule_make(options, data, rondo_group_size(loader->context->group),
                            &loader->schedule));
    loader->most = options->micro_batch *
                   (options->sync_bn ? batch_schedule_local_count(&loader->schedule, 0) : 1);
    const struct image_shape shape = image_shape_of(data);
    const rondo_tensor one = targets_of(data, NULL, 1);
    loader->target_bytes = rondo_sample_size(&one) * (int64_t)sizeof(float);
    for (int i = 0; i < SLOTS; i++) {
        struct loader_request *slot = &loader->slots[i];
        TRY(allocate_zeroed(&slot->images, loader->most, (size_t)image_bytes(shape)));
        TRY(task_is_dense(data->task)
                ? allocate_zeroed(&slot->targets, loader->most, (size_t)loader->target_bytes)
                : ALLOCATE(&slot->labels, loader->most));
    }
    TRY(ALLOCATE(&loader->images, loader->most * image_values(shape)));
    TRY(allocate_zeroed(&loader->targets, loader->most, (size_t)loader->target_bytes));
    TRY(ALLOCATE(&loader->row, 2 * data->width * data->channels));
    TRY(ALLOCATE(&loader->mean, 2 * data->channels));
    loader->std = loader->mean + data->channels;
    return RONDO_OK;
}

static rondo_status copy_normalization(rondo_loader *loader, const float *mean, const float *std)
{
    if (!mean != !std)
        return REFUSE("give both the mean and the std, or neither");
    const int64_t channels = rondo_dataset_describe(loader->data)->channels;
    if (!mean)
        return RONDO_OK;
    memcpy(loader->mean, mean, (size_t)channels * sizeof *mean);
    memcpy(loader->std, std, (size_t)channels * sizeof *std);
    return normalization_check(mean, std, channels);
}

static rondo_status check_same_normalization(const rondo_loader *loader)
{
    const size_t bytes = 2 * (size_t)rondo_dataset_describe(loader->data)->channels * sizeof(float);
    char text[64];
    snprintf(text, sizeof text, "a mean and std with the checksum %lx",
             crc32_z(0, (const Bytef *)loader->mean, bytes));
    return rondo_group_check_same(loader->context->group, text);
}

static rondo_status set_up(rondo_loader *loader, const rondo_train_options *options,
                           const float *mean, const float *std)
{
    const rondo_context *context = loader->context;
    TRY(context_agree(context, prepare(loader, options)));
    TRY(run_config_check_ranks(&loader->options, loader->schedule.samples, context->group));
    TRY(context_agree(context, copy_normalization(loader, mean, std)));
    TRY(rondo_group_check_same(context->group, mean ? "a mean and std" : "no mean and std"));
    TRY(mean ? check_same_normalization(loader)
             : rondo_dataset_measure(loader->data, loader->mean, loader->std));
    TRY(context_agree(context, rondo_dataset_check(loader->data, loader->mean, loader->std)));
    return context_agree(context, rondo_loader_seek(loader, 0));
}

rondo_status rondo_loader_open(rondo_context *context, rondo_dataset *data,
                               const rondo_train_options *options, const float *mean,
                               const float *std, rondo_loader **loader)
{
    REQUIRE(context);
    REQUIRE(data);
    REQUIRE(loader);
    TRY(ALLOCATE(loader, 1));
    **loader = (rondo_loader){
        .context = context, .data = dataset_retain(data), .options = RONDO_TRAIN_OPTIONS_INIT};
    context->users++;
    TRY_OR_DESTROY(set_up(*loader, options, mean, std), rondo_loader_close, loader);
    return RONDO_OK;
}

const rondo_train_options *rondo_loader_options(const rondo_loader *loader)
{
    return loader ? &loader->options : NULL;
}

void rondo_loader_close(rondo_loader *loader)
{
    if (!loader)
        return;
    loader_close(loader->reader);
    for (int i = 0; i < SLOTS; i++) {
        free(loader->slots[i].images);
        free(loader->slots[i].labels);
        free(loader->slots[i].targets);
    }
    free(loader->images);
    free(loader->targets);
    free(loader->mean);
    free(loader->row);
    batch_schedule_destroy(&loader->schedule);
    rondo_dataset_close(loader->data);
    rondo_context_close(loader->context);
    free(loader);
}
