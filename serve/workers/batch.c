#include "serve/workers/batch.h"

#include "util/model_shape.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

int64_t model_image_bytes(const rondo_model_info *model)
{
    const int64_t pixel_bytes = model->pixel_type == RONDO_PIXEL_UINT8 ? 1 : sizeof(float);
    return model_pixels(model) * model->channels * pixel_bytes;
}

int64_t batch_answer_limit(const struct batch *batch, int64_t count)
{
    return count * batch->logit_bytes + MESSAGE_LIMIT;
}

rondo_status batch_open(struct batch *batch, const rondo_model_info *model, int64_t capacity)
{
    *batch = (struct batch){.capacity = capacity,
                            .image_bytes = model_image_bytes(model),
                            .logit_bytes = model->outputs * (int64_t)sizeof(float)};
    if (capacity * batch->image_bytes > INT_MAX || batch_answer_limit(batch, capacity) > INT_MAX)
        return REFUSE("a batch of %" PRId64 " takes over 2 GiB; lower --max-batch", capacity);
    batch->images = malloc((size_t)(capacity * batch->image_bytes));
    batch->answer = malloc((size_t)batch_answer_limit(batch, capacity));
    return batch->images && batch->answer ? RONDO_OK : OUT_OF_MEMORY();
}

void batch_close(struct batch *batch)
{
    free(batch->images);
    free(batch->answer);
}

rondo_status batch_compute(struct batch *batch, rondo_predictor *predictor)
{
    const rondo_status status =
        rondo_predictor_run(predictor, batch->images, batch->count, batch->answer);
    batch->failed = status != RONDO_OK;
    if (batch->failed)
        snprintf(batch->answer, MESSAGE_LIMIT, "%s", rondo_error_message());
    return status;
}
