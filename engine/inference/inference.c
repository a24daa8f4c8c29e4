#include "engine/inference/inference.h"

#include "comm/buckets.h"
#include "engine/model/memory_budget.h"
#include "util/numeric.h"

#include <inttypes.h>

enum { LARGEST_DEFAULT_BATCH = 256, CPU_BATCH_PIXELS = 1 << 19, GPU_BATCH_PIXELS = 1 << 24 };

static int64_t default_batch(const rondo_model *model)
{
    const int64_t pixels =
        model->context->device->kind == RONDO_DEVICE_CPU ? CPU_BATCH_PIXELS : GPU_BATCH_PIXELS;
    return max64(1, min64(LARGEST_DEFAULT_BATCH, pixels / model_pixels(&model->info)));
}

static struct shape logits_shape(const struct inference *inference, int64_t count)
{
    struct shape shape = inference->program.operations[model_logits(inference->model)].layer.output;
    shape.n = count;
    return shape;
}

rondo_status inference_open(rondo_model *model, const rondo_dataset *data, int64_t batch,
                            int64_t most, struct inference *inference)
{
    *inference = (struct inference){.model = model};
    if (batch < 0)
        return REFUSE("--batch-size must be at least 1, not %" PRId64, batch);
    const struct memory_budget budget = {
        .model = model,
        .data = data,
        .batch = min64(most, batch ? batch : default_batch(model)),
        .flag = batch ? "--batch-size" : NULL,
    };
    if (data) /* a data set is scanned by all ranks at once, but a predictor is one rank's */
        TRY(budget_autotune(&budget));
    TRY(budget_compile(&budget, &inference->program));
    struct device *device = model->context->device;
    const int64_t bytes = shape_bytes(logits_shape(inference, inference->program.options.batch));
    for (int i = 0; i < INFERENCE_DEPTH; i++) {
        TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, &inference->slots[i].logits));
        TRY(device->ops->event_create(device, &inference->slots[i].arrived));
    }
    return RONDO_OK;
}

rondo_status inference_start(struct inference *inference, const struct batch *batch)
{
    struct program *program = &inference->program;
    struct device *device = program->device;
    const int64_t slot = inference->started % INFERENCE_DEPTH;
    const int logits = program->slots[model_logits(inference->model)].value;
    TRY(program_run(program, program->forward_begin, program->backward_begin, batch));
    TRY(device->ops->copy(device, STREAM_COMPUTE, inference->slots[slot].logits,
                          program_address(program, logits),
                          shape_bytes(logits_shape(inference, batch->count))));
    TRY(device->ops->event_record(device, inference->slots[slot].arrived, STREAM_COMPUTE));
    inference->slots[slot].count = batch->count;
    inference->started++;
    return RONDO_OK;
}

rondo_status inference_finish(struct inference *inference, float *logits)
{
    const int64_t slot = inference->finished++ % INFERENCE_DEPTH;
    TRY(buckets_await(&(struct buckets){.device = inference->program.device},
                      inference->slots[slot].arrived));
    const struct shape shape = logits_shape(inference, inference->slots[slot].count);
    const void *arrived = inference->slots[slot].logits;
    if (shape.type == DTYPE_F32)
        memcpy(logits, arrived, (size_t)shape_bytes(shape));
    for (int64_t i = 0; shape.type == DTYPE_BF16 && i < shape.n * shape_sample_elements(shape); i++)
        logits[i] = bf16_to_float(((const uint16_t *)arrived)[i]);
    return RONDO_OK;
}

void inference_close(struct inference *inference)
{
    if (!inference->model)
        return;
    struct device *device = inference->model->context->device;
    device_drain(device);
    program_destroy(&inference->program);
    for (int i = 0; i < INFERENCE_DEPTH; i++) {
        device->ops->release(device, MEMORY_STAGING, inference->slots[i].logits);
        device->ops->event_destroy(device, inference->slots[i].arrived);
    }
    *inference = (struct inference){0};
}
