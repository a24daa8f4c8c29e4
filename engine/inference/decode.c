/* A photo in memory as a model's input. */
#include "core/scoped.h"
#include "data/image/encoded.h"
#include "engine/model/model.h"

#include <inttypes.h>

#include <rondo/predict.h>

rondo_status rondo_model_decode(const rondo_model *model, const void *file, int64_t bytes,
                                int64_t max_pixels, uint8_t *image)
{
    REQUIRE(model);
    REQUIRE(image);
    if (bytes <= 0)
        return REFUSE("the image is empty; give the bytes of an image file");
    REQUIRE(file);
    const rondo_model_info *info = &model->info;
    if (info->pixel_type != RONDO_PIXEL_UINT8)
        return REFUSE(
            "a photo is decoded to uint8 here, but the model takes float32; give it tensors");
    if (info->spatial_dims != 2)
        return REFUSE("the model takes %s, not photos; give it tensors",
                      info->spatial_dims == 1 ? "signals" : "volumes");
    const struct image out = {{info->height, info->width, info->channels, info->pixel_type}, image};
    const bool upright = model->preprocessing.exif_rotation != RONDO_METADATA_IGNORE;
    SCOPED_BY(image_decoder_free)
    struct image_decoder decoder = {.style = {.upright = upright, .fill = model->info.mean}};
    struct image_shape shape;
    TRY(decode_header(&decoder, file, bytes, &shape));
    if (max_pixels > 0 && shape.height * shape.width > max_pixels)
        return REFUSE("the image is %" PRId64 "x%" PRId64 ", and the limit is %" PRId64
                      " pixels; shrink it first",
                      shape.height, shape.width, max_pixels);
    if (model_is_dense(info) && !image_same_size(shape, out.shape))
        return REFUSE("the image is %" PRId64 "x%" PRId64
                      ", but the model answers for each pixel of %" PRId64 "x%" PRId64
                      "; send tiles of that size, or use 'rondo predict'",
                      shape.height, shape.width, info->height, info->width);
    return photo_fit(&decoder, out);
}
