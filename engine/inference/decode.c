/* A photo in memory as a model's input. */
#include "data/image/photo.h"
#include "engine/model/model.h"

#include <inttypes.h>

#include <rondo/predict.h>

static rondo_status decode(struct photo_decoder *decoder, const void *file, int64_t bytes,
                           int64_t max_pixels, struct image out)
{
    struct image_shape shape;
    TRY(photo_begin(decoder, file, bytes, &shape));
    if (max_pixels > 0 && shape.height * shape.width > max_pixels)
        return FAIL(RONDO_ERROR_INPUT,
                    "the image is %" PRId64 "x%" PRId64 ", and the limit is %" PRId64
                    " pixels; shrink it first",
                    shape.height, shape.width, max_pixels);
    return photo_fit(decoder, out);
}

rondo_status rondo_model_decode(const rondo_model *model, const void *file, int64_t bytes,
                                int64_t max_pixels, uint8_t *image)
{
    REQUIRE(model);
    REQUIRE(image);
    if (bytes <= 0)
        return FAIL(RONDO_ERROR_INPUT, "the image is empty; give the bytes of a JPEG or PNG file");
    REQUIRE(file);
    const rondo_model_info *info = &model->info;
    if (info->pixel_type != RONDO_PIXEL_UINT8 || (info->channels != 1 && info->channels != 3))
        return FAIL(RONDO_ERROR_INPUT,
                    "JPEG and PNG files hold 1 or 3 channels of uint8, but the model takes %" PRId64
                    " of %s; give it tensors",
                    info->channels, info->pixel_type == RONDO_PIXEL_UINT8 ? "uint8" : "float32");
    const struct image out = {{info->height, info->width, info->channels, info->pixel_type}, image};
    struct photo_decoder decoder = {0};
    const rondo_status status = decode(&decoder, file, bytes, max_pixels, out);
    photo_decoder_free(&decoder);
    return status;
}
