/* PNG, through libpng, which reports errors by a long jump to the function that called it. */
#include "data/image/codec.h"

#include "core/scoped.h"
#include "data/image/convert.h"

#include <png.h>
#include <string.h>

struct reading {
    struct image_decoder *decoder;
    int64_t at;
    png_structp png;
    png_infop info;
};

static void leave(png_structp png, const char *text)
{
    rondo_fail(RONDO_ERROR_INPUT, "the PNG is damaged or cut off (%s)", text);
    png_longjmp(png, 1);
}

/* Warnings are about colour profiles and the like, which are not used. */
static void ignore(png_structp png, const char *text)
{
}

static void supply(png_structp png, png_bytep to, size_t count)
{
    struct reading *reading = png_get_io_ptr(png);
    if ((int64_t)count > reading->decoder->bytes - reading->at)
        png_error(png, "it ends too soon");
    memcpy(to, reading->decoder->file + reading->at, count);
    reading->at += (int64_t)count;
}

/* In place, from the end. The file's numbers are big-endian. */
static void widen_to_floats(struct image image)
{
    const uint8_t *bytes = image.pixels;
    for (int64_t i = image_values(image.shape) - 1; i >= 0; i--)
        ((float *)image.pixels)[i] = (float)(bytes[2 * i] << 8 | bytes[2 * i + 1]);
}

static void read_pixels(struct reading *reading, struct image image)
{
    png_structp png = reading->png;
    if (reading->decoder->indexed)
        png_set_packing(png);
    else
        png_set_expand(png);
    const bool deep = image.shape.type == RONDO_PIXEL_FLOAT;
    if (!deep)
        png_set_scale_16(png);
    png_set_strip_alpha(png);
    if (image.shape.channels > reading->decoder->shape.channels)
        png_set_gray_to_rgb(png);
    if (image.shape.channels < reading->decoder->shape.channels)
        png_set_rgb_to_gray_fixed(png, PNG_ERROR_ACTION_NONE, 29900, 58700);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reading->info);
    const int64_t row_bytes = image.shape.width * image.shape.channels * (deep ? 2 : 1);
    if (png_get_rowbytes(png, reading->info) != (size_t)row_bytes)
        png_error(png, "its rows have an unexpected size");
    for (int64_t row = 0; row < passes * image.shape.height; row++)
        png_read_row(png, (uint8_t *)image.pixels + row % image.shape.height * row_bytes, NULL);
    png_read_end(png, NULL);
    if (deep)
        widen_to_floats(image);
}

/* ImageMagick puts its chunks after the pixels, where libpng gets only by decoding them. */
static rondo_status take_orientation(struct image_decoder *decoder)
{
    enum { SIGNATURE = 8, HEAD = 8, CRC = 4 };
    for (int64_t at = SIGNATURE; at + HEAD <= decoder->bytes;) {
        const uint8_t *chunk = decoder->file + at;
        const int64_t bytes = png_get_uint_32(chunk);
        at += HEAD + bytes + CRC;
        if (at > decoder->bytes)
            break;
        TRY(memcmp(chunk + 4, "eXIf", 4) == 0
                ? codec_take_exif(decoder, chunk + HEAD, bytes)
                : codec_take_png_text(decoder, chunk + 4, chunk + HEAD, bytes));
    }
    return RONDO_OK;
}

static bool take_palette(const struct reading *reading)
{
    png_colorp colours = NULL;
    int count = 0;
    if (png_get_color_type(reading->png, reading->info) != PNG_COLOR_TYPE_PALETTE)
        return false;
    png_get_PLTE(reading->png, reading->info, &colours, &count);
    for (int i = 0; i < PNG_MAX_PALETTE_LENGTH; i++)
        reading->decoder->palette[i] =
            i < count ? (uint32_t)(colours[i].red << 16 | colours[i].green << 8 | colours[i].blue)
                      : 0;
    return true;
}

static rondo_status take_header(const struct reading *reading)
{
    struct image_decoder *decoder = reading->decoder;
    decoder->indexed = decoder->style.classes && take_palette(reading);
    const bool colour =
        !decoder->indexed && png_get_color_type(reading->png, reading->info) & PNG_COLOR_MASK_COLOR;
    const bool deep = png_get_bit_depth(reading->png, reading->info) == 16;
    decoder->shape =
        (struct image_shape){png_get_image_height(reading->png, reading->info),
                             png_get_image_width(reading->png, reading->info), colour ? 3 : 1,
                             deep ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8};
    decoder->white = deep ? UINT16_MAX : UINT8_MAX;
    return take_orientation(decoder);
}

static rondo_status read_trapped(struct reading *reading, const struct image *image)
{
    if (setjmp(png_jmpbuf(reading->png)))
        return RONDO_ERROR_INPUT;
    png_set_read_fn(reading->png, reading, supply);
    png_set_user_limits(reading->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* encoded.c has its own */
    png_set_keep_unknown_chunks(reading->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(reading->png, reading->info);
    if (!image)
        return take_header(reading);
    read_pixels(reading, *image);
    return RONDO_OK;
}

/* Reads the header, and unless `image` is NULL, the pixels. */
static rondo_status read_png(struct image_decoder *decoder, const struct image *image)
{
    struct reading reading = {.decoder = decoder};
    reading.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, leave, ignore);
    reading.info = png_create_info_struct(reading.png);
    const rondo_status status = reading.info ? read_trapped(&reading, image)
                                             : FAIL(RONDO_ERROR_MEMORY, "out of memory for a PNG");
    png_destroy_read_struct(&reading.png, &reading.info, NULL);
    return status;
}

static rondo_status begin(struct image_decoder *decoder)
{
    return read_png(decoder, NULL);
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    struct image_shape shape = decoder->shape;
    if (wanted.type == RONDO_PIXEL_UINT8) {
        shape.channels = wanted.channels;
        shape.type = RONDO_PIXEL_UINT8;
    }
    TRY(image_in_buffer(&decoder->pixels, shape, decoded));
    return read_png(decoder, decoded);
}

static rondo_status write_png(struct image_shape shape, png_uint_32 flags, const void *pixels,
                              FILE *out)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)shape.width,
                     .height = (png_uint_32)shape.height,
                     .format = flags | (shape.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB)};
    if (!png_image_write_to_stdio(&png, out, 0, pixels, 0, NULL))
        return FAIL(RONDO_ERROR_IO, "cannot write a PNG: %s", png.message);
    return RONDO_OK;
}

static rondo_status encode(struct image image, float white, FILE *out)
{
    if (image.shape.type == RONDO_PIXEL_UINT8)
        return write_png(image.shape, 0, image.pixels, out);
    SCOPED uint16_t *rounded = NULL;
    TRY(image_round_to_16_bits(image, &rounded));
    return write_png(image.shape, PNG_FORMAT_FLAG_LINEAR, rounded, out);
}

const struct codec png_codec = {begin, decode, encode, NULL, NULL};
