/* Photos that were packed decoded: a header, and then rows of bytes. */
#include "data/image/codec.h"

#include <string.h>

enum { HEADER_BYTES = sizeof RAW_MAGIC - 1 + 3 * sizeof(uint32_t) };

static int64_t read_number(const uint8_t *file, int index)
{
    const uint8_t *at = file + sizeof RAW_MAGIC - 1 + index * sizeof(uint32_t);
    return at[0] | at[1] << 8 | at[2] << 16 | (int64_t)at[3] << 24;
}

static rondo_status begin(struct image_decoder *decoder)
{
    if (decoder->bytes < HEADER_BYTES)
        return REFUSE("the decoded photo is cut off");
    const uint8_t *file = decoder->file;
    decoder->shape = (struct image_shape){read_number(file, 0), read_number(file, 1),
                                          read_number(file, 2), RONDO_PIXEL_UINT8};
    TRY(image_check_shape(decoder->shape, "the decoded photo is damaged"));
    if (decoder->bytes != HEADER_BYTES + image_bytes(decoder->shape))
        return REFUSE("the decoded photo is damaged: its length does not fit its size");
    return RONDO_OK;
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    *decoded = (struct image){decoder->shape, (uint8_t *)decoder->file + HEADER_BYTES};
    return RONDO_OK;
}

static rondo_status encode(struct image image, float white, FILE *out)
{
    const int64_t numbers[] = {image.shape.height, image.shape.width, image.shape.channels};
    fputs(RAW_MAGIC, out);
    for (int byte = 0; byte < 12; byte++)
        fputc((int)(numbers[byte / 4] >> byte % 4 * 8 & UINT8_MAX), out);
    fwrite(image.pixels, 1, (size_t)image_bytes(image.shape), out);
    return RONDO_OK;
}

const struct codec raw_codec = {begin, decode, encode, NULL, NULL};
