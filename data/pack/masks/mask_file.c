#include "data/pack/masks/mask_file.h"

#include "data/pack/listing.h"

#include <math.h>

rondo_status mask_file_read(struct mask_file *mask, const char *root, const char *path)
{
    TRY(photo_file_read(root, path, &mask->file));
    const struct stored_sample file = mask->file.bytes;
    rondo_status status = decode_header(&mask->decoder, file.bytes, file.count, &mask->image.shape);
    if (status == RONDO_OK)
        status = decode_as_stored(&mask->decoder, &mask->image);
    return status == RONDO_OK ? RONDO_OK
                              : FAIL(status, "%s: %s", mask->file.name, rondo_error_message());
}

void mask_file_free(struct mask_file *mask)
{
    photo_file_free(&mask->file);
    image_decoder_free(&mask->decoder);
    free(mask->values.data);
    free(mask->turned.data);
    free(mask->shrunk.data);
    free(mask->deflated.data);
}

mask_code mask_code_at(const struct mask_file *mask, int64_t pixel)
{
    const int64_t channels = mask->image.shape.channels;
    if (mask->image.shape.type == RONDO_PIXEL_FLOAT) {
        const float *own = (const float *)mask->image.pixels + pixel * channels;
        const bool grey = channels == 1 || (own[1] == *own && own[2] == *own);
        return grey && *own >= 0 && *own <= UINT16_MAX && *own == floorf(*own) ? (mask_code)*own
                                                                               : NO_CODE;
    }
    const uint8_t *own = (const uint8_t *)mask->image.pixels + pixel * channels;
    if (channels == 3)
        return (mask_code)CODE_COLOUR << 32 | own[0] << 16 | own[1] << 8 | own[2];
    if (mask->decoder.indexed)
        return (mask_code)CODE_INDEX << 32 | (mask_code)*own << 24 | mask->decoder.palette[*own];
    return *own;
}
