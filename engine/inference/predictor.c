/* Logits for images in the caller's memory. */
#include "core/memory.h"
#include "core/numeric.h"
#include "engine/inference/inference.h"

#include <inttypes.h>
#include <stdlib.h>

#include <rondo/predict.h>

struct rondo_predictor {
    struct inference inference;
    int64_t image_bytes;
    void *images; /* on the device: aligned, and at one address, so that recordings can be reused */
};

static rondo_status prepare(rondo_predictor *predictor, rondo_model *model, int64_t batch)
{
    const rondo_model_info *info = &model->info;
    struct device *device = model->context->device;
    TRY(inference_open(model, NULL, batch, INT64_MAX, &predictor->inference));
    predictor->image_bytes = shape_bytes(
        (struct shape){model_pixel_type(model), 1, info->height, info->width, info->channels});
    return device->ops->allocate(
        device, MEMORY_DEVICE, predictor->inference.program.options.batch * predictor->image_bytes,
        &predictor->images);
}

rondo_status rondo_predictor_create(rondo_model *model, int64_t batch, rondo_predictor **predictor)
{
    REQUIRE(model);
    REQUIRE(predictor);
    TRY(ALLOCATE(predictor, 1));
    model->users++;
    const rondo_status status = prepare(*predictor, model, batch);
    if (status != RONDO_OK) {
        rondo_predictor_destroy(*predictor);
        *predictor = NULL;
    }
    return status;
}

rondo_status rondo_predictor_run(rondo_predictor *predictor, const void *images, int64_t count,
                                 float *logits)
{
    REQUIRE(predictor);
    REQUIRE(images);
    REQUIRE(logits);
    if (count < 0)
        return FAIL(RONDO_ERROR_INPUT, "cannot predict %" PRId64 " images", count);
    struct inference *inference = &predictor->inference;
    const int64_t most = inference->program.options.batch;
    for (int64_t first = 0; first < count; first += most) {
        const struct batch batch = {.inputs = {predictor->images},
                                    .count = min64(most, count - first)};
        TRY(device_copy_now(inference->program.device, predictor->images,
                            (const char *)images + first * predictor->image_bytes,
                            batch.count * predictor->image_bytes));
        TRY(inference_start(inference, &batch));
        TRY(inference_finish(inference, logits + first * inference->model->info.classes));
    }
    return RONDO_OK;
}

void rondo_predictor_destroy(rondo_predictor *predictor)
{
    if (!predictor)
        return;
    rondo_model *model = predictor->inference.model;
    struct device *device = model->context->device;
    inference_close(&predictor->inference);
    device->ops->release(device, MEMORY_DEVICE, predictor->images);
    free(predictor);
    rondo_model_destroy(model);
}
