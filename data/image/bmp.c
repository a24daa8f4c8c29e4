/* BMP, through stb_image. */
#include "data/image/codec.h"

#include "util/numeric.h"

#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

/* stb_image takes what lies past a file's end for zeros, so this notes when it asks for that. */
struct input {
    const struct image_decoder *decoder;
    int64_t at;
    bool overrun;
};

static int supply(void *user, char *to, int bytes)
{
    struct input *input = user;
    const int64_t count = min64(bytes, input->decoder->bytes - input->at);
    input->overrun |= count == 0;
    memcpy(to, input->decoder->file + input->at, (size_t)count);
    input->at += count;
    return (int)count;
}

static void skip(void *user, int bytes)
{
    struct input *input = user;
    input->at = max64(0, min64(input->at + bytes, input->decoder->bytes));
}

static int is_at_end(void *user)
{
    const struct input *input = user;
    return input->at == input->decoder->bytes;
}

static rondo_status fail_to_decode(void)
{
    return REFUSE("the BMP is damaged, cut off or compressed; convert a compressed one to PNG");
}

static rondo_status begin(struct image_decoder *decoder)
{
    int width = 0, height = 0, channels = 0;
    if (!stbi_info_from_memory(decoder->file, (int)decoder->bytes, &width, &height, &channels))
        return fail_to_decode();
    /* The height is negative in a file whose rows run from the top. */
    decoder->shape = (struct image_shape){llabs(height), width, 3, RONDO_PIXEL_UINT8};
    return RONDO_OK;
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    const struct image_shape shape = decoder->shape;
    TRY(image_in_buffer(&decoder->pixels, shape, decoded));
    struct input input = {.decoder = decoder};
    int width = 0, height = 0, channels = 0;
    stbi_uc *pixels = stbi_load_from_callbacks(&(stbi_io_callbacks){supply, skip, is_at_end},
                                               &input, &width, &height, &channels, 3);
    const bool whole = pixels && !input.overrun && height == shape.height && width == shape.width;
    if (whole)
        memcpy(decoded->pixels, pixels, (size_t)image_bytes(shape));
    stbi_image_free(pixels);
    return whole ? RONDO_OK : fail_to_decode();
}

const struct codec bmp_codec = {begin, decode, NULL, NULL, NULL};
