#include "engine/inference/predictor.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

static rondo_status prepare(rondo_predictor *predictor, rondo_model *model, int64_t batch)
{
    const rondo_model_info *info = &model->info;
    TRY(inference_open(model, NULL, batch, INT64_MAX, &predictor->inference));
    predictor->image_bytes = shape_bytes((struct shape){model_pixel_type(model), 1, info->depth,
                                                        info->height, info->width, info->channels});
    batch = rondo_predictor_batch(predictor);
    TRY(ALLOCATE(&predictor->logits, batch * info->outputs));
    return device_allocate_zeroed(model->context->device, &predictor->images,
                                  batch * predictor->image_bytes);
}

rondo_status rondo_predictor_create(rondo_model *model, int64_t batch, rondo_predictor **predictor)
{
    REQUIRE(model);
    REQUIRE(predictor);
    TRY(ALLOCATE(predictor, 1));
    model->users++;
    TRY_OR_DESTROY(prepare(*predictor, model, batch), rondo_predictor_destroy, predictor);
    return RONDO_OK;
}

int64_t rondo_predictor_batch(const rondo_predictor *predictor)
{
    return predictor ? predictor->inference.program.options.batch : 0;
}

int64_t predictor_round_up(const rondo_predictor *predictor, int64_t count)
{
    int64_t power = 1;
    while (power < count)
        power *= 2;
    const int64_t between = power / 4 * 3;
    return min64(count <= between ? between : power, rondo_predictor_batch(predictor));
}

int64_t predictor_padded(const rondo_predictor *predictor, int64_t count)
{
    return predictor->inference.program.replays ? predictor_round_up(predictor, count) : count;
}

static rondo_status record_if_given(struct device *device, struct event *event)
{
    return event ? device->ops->event_record(device, event, STREAM_COMPUTE) : RONDO_OK;
}

rondo_status predictor_compute(rondo_predictor *predictor, const void *images, int64_t count,
                               struct event *begun, struct event *ended)
{
    struct inference *inference = &predictor->inference;
    struct device *device = inference->program.device;
    const struct batch batch = {.inputs = {predictor->images},
                                .count = predictor_padded(predictor, count)};
    TRY(device_copy_now(device, predictor->images, images, count * predictor->image_bytes));
    TRY(record_if_given(device, begun));
    TRY(inference_start(inference, &batch));
    TRY(record_if_given(device, ended));
    return inference_finish(inference, predictor->logits);
}

rondo_status rondo_predictor_run(rondo_predictor *predictor, const void *images, int64_t count,
                                 float *logits)
{
    REQUIRE(predictor);
    REQUIRE(images);
    REQUIRE(logits);
    if (count < 0)
        return REFUSE("cannot predict %" PRId64 " images", count);
    const int64_t most = rondo_predictor_batch(predictor);
    const rondo_model_info *info = &predictor->inference.model->info;
    for (int64_t first = 0; first < count; first += most) {
        const int64_t batch = min64(most, count - first);
        TRY(predictor_compute(predictor, (const char *)images + first * predictor->image_bytes,
                              batch, NULL, NULL));
        outputs_to_units(info, predictor->logits, batch * info->outputs / info->classes,
                         logits + first * info->outputs);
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
    free(predictor->logits);
    free(predictor);
    rondo_model_destroy(model);
}
