#include "engine/evaluator.h"

#include "core/numeric.h"
#include "engine/fit.h"
#include "layers/cross_entropy/cross_entropy.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    LARGEST_DEFAULT_BATCH = 256,
    LARGEST_BATCH = 1 << 24, /* a float counts exactly this far */
    CPU_BATCH_PIXELS = 1 << 19,
    GPU_BATCH_PIXELS = 1 << 24,
    TALLY_BYTES = TALLY_COUNT * sizeof(float),
};

static int64_t default_batch(const rondo_model *model)
{
    const int64_t pixels =
        model->context->device->kind == RONDO_DEVICE_CPU ? CPU_BATCH_PIXELS : GPU_BATCH_PIXELS;
    return max64(1,
                 min64(LARGEST_DEFAULT_BATCH, pixels / (model->info.height * model->info.width)));
}

static bool next_request(void *user, struct loader_request *request)
{
    struct evaluator *evaluator = user;
    if (evaluator->next == evaluator->end)
        return false;
    request->first = evaluator->next++ * evaluator->batch;
    request->count = min64(evaluator->batch, evaluator->samples - request->first);
    return true;
}

static rondo_status compile(struct evaluator *evaluator, rondo_dataset *data, int64_t batch)
{
    if (batch < 0)
        return FAIL(RONDO_ERROR_INPUT, "--batch-size must be at least 1, not %" PRId64, batch);
    const struct fit fit = {
        .model = evaluator->model,
        .data = data,
        .batch = min64(min64(evaluator->samples, LARGEST_BATCH),
                       batch ? batch : default_batch(evaluator->model)),
        .flag = batch ? "--batch-size" : NULL,
    };
    return fit_program(&fit, &evaluator->program);
}

/* A rank that is short of memory may have had to shrink the batch. */
static rondo_status share_batches(struct evaluator *evaluator)
{
    rondo_group *group = evaluator->model->context->group;
    const int ranks = rondo_group_size(group), rank = rondo_group_rank(group);
    int64_t *batches = NULL;
    evaluator->batch = evaluator->program.options.batch;
    TRY(group_gather(group, &evaluator->batch, sizeof *batches, (void **)&batches));
    for (int i = 0; i < ranks; i++)
        evaluator->batch = min64(evaluator->batch, batches[i]);
    free(batches);
    const int64_t count = ceil_div(evaluator->samples, evaluator->batch);
    evaluator->first = share_begin(count, ranks, rank);
    evaluator->next = evaluator->end = share_begin(count, ranks, rank + 1);
    return RONDO_OK;
}

static rondo_status open_input(struct evaluator *evaluator, rondo_dataset *data)
{
    struct device *device = evaluator->model->context->device;
    const struct feeder_options options = {.device = device,
                                           .data = data,
                                           .batch = evaluator->batch,
                                           .next = next_request,
                                           .user = evaluator};
    TRY(feeder_open(&options, &evaluator->feeder));
    return device->ops->allocate(device, MEMORY_STAGING,
                                 max64(1, evaluator->end - evaluator->first) * TALLY_BYTES,
                                 (void **)&evaluator->tallies);
}

rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator)
{
    *evaluator =
        (struct evaluator){.model = model, .samples = rondo_dataset_describe(data)->samples};
    TRY(model_accept_data(model, data));
    TRY(context_agree(model->context, compile(evaluator, data, batch)));
    TRY(share_batches(evaluator));
    return context_agree(model->context, open_input(evaluator, data));
}

static rondo_status score_own_batches(struct evaluator *evaluator, double sums[TALLY_COUNT])
{
    struct program *program = &evaluator->program;
    struct device *device = program->device;
    float *tally = model_tally(evaluator->model);
    const int64_t count = evaluator->end - evaluator->first;
    evaluator->next = evaluator->first;
    for (int64_t i = 0; i < count; i++) {
        struct batch batch;
        TRY(feeder_next(&evaluator->feeder, &batch));
        TRY(program_run(program, program->forward_begin, program->step_count, &batch));
        TRY(device->ops->copy(device, STREAM_COMPUTE, evaluator->tallies + i * TALLY_COUNT, tally,
                              TALLY_BYTES));
        TRY(device->ops->zero(device, STREAM_COMPUTE, tally, TALLY_BYTES));
    }
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    /* Multiples of 2^-24 add up exactly, in any order, until the total passes 2^29. */
    for (int64_t i = 0; i < count * TALLY_COUNT; i++)
        sums[i % TALLY_COUNT] += rint(evaluator->tallies[i] * 0x1p24) * 0x1p-24;
    return RONDO_OK;
}

rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores)
{
    const rondo_context *context = evaluator->model->context;
    double sums[TALLY_COUNT] = {0};
    context->device->ops->range_begin("evaluation");
    const rondo_status status = score_own_batches(evaluator, sums);
    context->device->ops->range_end();
    TRY(context_agree(context, status));
    TRY(group_sum(context->group, sums, TALLY_COUNT));
    if (!isfinite(sums[TALLY_LOSS]))
        return FAIL(RONDO_ERROR_DIVERGED,
                    "the loss on %s is not finite; the weights have diverged, or an image holds a "
                    "NaN or a huge value",
                    rondo_dataset_describe(evaluator->feeder.options.data)->path);
    const double samples = (double)evaluator->samples;
    *scores = (rondo_scores){evaluator->samples, sums[TALLY_LOSS] / samples,
                             sums[TALLY_TOP1] / samples, sums[TALLY_TOP5] / samples};
    return RONDO_OK;
}

void evaluator_close(struct evaluator *evaluator)
{
    if (!evaluator->model)
        return;
    struct device *device = evaluator->model->context->device;
    device_drain(device);
    feeder_close(&evaluator->feeder);
    program_destroy(&evaluator->program);
    device->ops->release(device, MEMORY_STAGING, evaluator->tallies);
    *evaluator = (struct evaluator){0};
}

rondo_status rondo_evaluate(rondo_model *model, rondo_dataset *data, int64_t batch,
                            rondo_scores *scores)
{
    REQUIRE(model);
    REQUIRE(data);
    REQUIRE(scores);
    struct evaluator evaluator;
    rondo_status status = evaluator_open(model, data, batch, &evaluator);
    if (status == RONDO_OK)
        status = evaluator_run(&evaluator, scores);
    evaluator_close(&evaluator);
    return status;
}
