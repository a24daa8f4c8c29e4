#include "data/image/encoded.h"

#include "data/image/augment.h"
#include "data/image/codec.h"
#include "data/image/convert.h"
#include "data/image/orientation.h"
#include "data/image/resize.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct codec *const codecs[] = {
    [FILE_JPEG] = &jpeg_codec, [FILE_PNG] = &png_codec, [FILE_TIFF] = &tiff_codec,
    [FILE_WEBP] = &webp_codec, [FILE_BMP] = &bmp_codec, [FILE_RAW] = &raw_codec,
};

static rondo_status check_present(enum file_kind kind)
{
    const char *absence = codecs[kind]->absence;
    return absence ? FAIL(RONDO_ERROR_UNAVAILABLE, "%s", absence) : RONDO_OK;
}

rondo_status codec_take_exif(struct image_decoder *decoder, const void *block, int64_t bytes)
{
    int found = ORIENTATION_UNSAID;
    if (decoder->style.upright)
        TRY(exif_orientation(block, bytes, &found));
    if (found != ORIENTATION_UNSAID)
        decoder->orientation = found;
    return RONDO_OK;
}

void codec_take_xmp(struct image_decoder *decoder, const void *packet, int64_t bytes)
{
    if (decoder->style.upright && decoder->orientation == ORIENTATION_UNSAID)
        decoder->orientation = xmp_orientation(packet, bytes);
}

rondo_status decode_header(struct image_decoder *decoder, const uint8_t *file, int64_t bytes,
                           struct image_shape *shape)
{
    const bool raw = bytes >= 4 && memcmp(file, RAW_MAGIC, 4) == 0;
    const struct sniffed found = raw ? (struct sniffed){FILE_RAW, NULL} : sniff_bytes(file, bytes);
    if (!file_is_photo(found.kind))
        return sniff_refuse("the file", "a " IMAGE_FORMATS " image", found);
    TRY(check_present(found.kind));
    decoder->file = file;
    decoder->bytes = bytes;
    decoder->kind = found.kind;
    decoder->white = UINT8_MAX;
    decoder->cache = NULL;
    decoder->plain_scan = NULL;
    decoder->reduction = 1;
    decoder->orientation = ORIENTATION_UNSAID;
    decoder->dropped_alpha = decoder->masked = decoder->floats = decoder->indexed = false;
    TRY(codecs[found.kind]->begin(decoder));
    decoder->masked |= decoder->style.masks_nan && decoder->white == 0;
    if (decoder->orientation == ORIENTATION_UNSAID)
        decoder->orientation = ORIENTATION_UPRIGHT;
    *shape = orient_shape(decoder->shape, decoder->orientation);
    return image_check_shape(*shape, "too large");
}

bool decode_suits_gpu(const struct image_decoder *decoder)
{
    const uint8_t *at = decoder->plain_scan, *end = decoder->file + decoder->bytes - 1;
    if (!at || decoder->orientation != ORIENTATION_UPRIGHT)
        return false;
    for (int restarts = 0; at < end && (at = memchr(at, 0xff, (size_t)(end - at))); at += 2) {
        if (at[1] == 0xd0 + restarts % 8)
            restarts++;
        else if (at[1] != 0)
            return at[1] == 0xd9; /* the image's end */
    }
    return false;
}

struct box codec_jpeg_part(const struct image_decoder *decoder, struct image_shape shape,
                           struct image_shape wanted, struct box *box)
{
    const double scale = 1.0 / decoder->reduction, block = decoder->block_width * scale;
    *box = (struct box){box->top * scale, box->left * scale, box->height * scale,
                        box->width * scale, box->mirrored};
    struct box part = resize_footprint(shape, *box, wanted);
    /* Two columns to spare, since colour is interpolated from both sides. */
    const double right = fmin((double)shape.width, part.left + part.width + 2);
    part.left = floor(fmax(0, part.left - 2) / block) * block;
    part.width = right - part.left;
    box->top -= part.top;
    box->left -= part.left;
    return part;
}

/* The very part that the codec would give, so that the rest is the same to the bit. */
static rondo_status take_part(struct image_decoder *decoder, struct image whole,
                              struct image_shape wanted, struct box *box, struct image *decoded)
{
    *decoded = whole;
    if (decoder->kind != FILE_JPEG)
        return RONDO_OK;
    const struct box part = codec_jpeg_part(decoder, whole.shape, wanted, box);
    decoded->shape.height = (int64_t)part.height;
    decoded->shape.width = (int64_t)part.width;
    TRY(image_in_buffer(&decoder->pixels, decoded->shape, decoded));
    const int64_t channels = whole.shape.channels, row_bytes = decoded->shape.width * channels;
    for (int64_t y = 0; y < decoded->shape.height; y++) {
        const int64_t first = ((int64_t)part.top + y) * whole.shape.width + (int64_t)part.left;
        memcpy((uint8_t *)decoded->pixels + y * row_bytes,
               (const uint8_t *)whole.pixels + first * channels, (size_t)row_bytes);
    }
    return RONDO_OK;
}

/* Gives no pixels for a photo that the cache neither has nor takes. */
static rondo_status find_whole(struct image_decoder *decoder, struct image_shape wanted,
                               struct image *whole)
{
    const int64_t key = decoder->photo * KEYS_A_PHOTO + __builtin_ctz((unsigned)decoder->reduction);
    const int64_t most_bytes = ceil_div(decoder->shape.height, decoder->reduction) *
                               ceil_div(decoder->shape.width, decoder->reduction) *
                               max64(decoder->shape.channels, wanted.channels);
    int64_t room = 0;
    *whole = decoded_cache_find(decoder->cache, key);
    if (whole->pixels || !decoded_cache_claim(decoder->cache, key, most_bytes, &room))
        return RONDO_OK;
    struct box all = whole_box(decoder->shape);
    TRY(codecs[decoder->kind]->decode(decoder, wanted, false, &all, whole));
    decoded_cache_keep(decoder->cache, key, room, *whole);
    *whole = decoded_cache_find(decoder->cache, key);
    return RONDO_OK;
}

static int reduction_for(struct box box, struct image_shape wanted)
{
    const double spare = fmin(box.height / (double)wanted.height, box.width / (double)wanted.width);
    return spare >= 8 ? 8 : spare >= 4 ? 4 : spare >= 2 ? 2 : 1;
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    if (decoder->kind == FILE_JPEG && (to_end || decoder->style.reduced))
        decoder->reduction = reduction_for(*box, wanted);
    struct image whole = {0};
    if (decoder->cache && decoder->kind != FILE_RAW && decoder->shape.type == RONDO_PIXEL_UINT8)
        TRY(find_whole(decoder, wanted, &whole));
    if (whole.pixels)
        return take_part(decoder, whole, wanted, box, decoded);
    TRY(codecs[decoder->kind]->decode(decoder, wanted, to_end, box, decoded));
    if (decoder->white == 0 &&
        (decoder->masked ? image_exceeds(*decoded, -FLT_MAX, FLT_MAX) : !image_is_finite(*decoded)))
        return REFUSE(
            "a pixel is NaN, infinite or too large for float32; replace "
            "such values, or mark them as missing with GDAL_NODATA, or in HDF5 with a _FillValue");
    return RONDO_OK;
}

static rondo_status check_convertible(const struct image_decoder *decoder,
                                      struct image_shape wanted)
{
    if (!image_channels_convert(decoder->shape.channels, wanted.channels))
        return REFUSE("the image has %" PRId64 " channels, where %" PRId64
                      " are needed; each page of a TIFF adds its own",
                      decoder->shape.channels, wanted.channels);
    if (decoder->white == 0 && wanted.type == RONDO_PIXEL_UINT8)
        return REFUSE(
            "the image holds floats or signed or 32-bit integers, which have no full scale, "
            "where 8 bits are needed; save it with 8 or 16 bits, or pack it and give --data");
    return RONDO_OK;
}

/* Gives a decoded image the channels and the type of `wanted`. */
static rondo_status convert(struct image_decoder *decoder, struct image_shape wanted,
                            struct image *image)
{
    const struct image from = *image;
    const bool floats = wanted.type == RONDO_PIXEL_FLOAT;
    const bool as_is = floats && (decoder->style.unscaled || decoder->white == 0);
    if (image_same_pixels(from.shape, wanted) && (as_is || !floats))
        return RONDO_OK;
    wanted.height = from.shape.height;
    wanted.width = from.shape.width;
    TRY(image_in_buffer(&decoder->converted, wanted, image));
    convert_pixels(from,
                   as_is                                  ? 1
                   : from.shape.type == RONDO_PIXEL_UINT8 ? UINT8_MAX
                                                          : decoder->white,
                   *image);
    return RONDO_OK;
}

static rondo_status turn_upright(struct image_decoder *decoder, struct box *box,
                                 struct image *image)
{
    const struct image stored = *image;
    if (decoder->orientation == ORIENTATION_UPRIGHT)
        return RONDO_OK;
    TRY(image_in_buffer(&decoder->turned, orient_shape(stored.shape, decoder->orientation), image));
    orient_image(stored, decoder->orientation, *image);
    *box = box_to_upright(*box, stored.shape, decoder->orientation);
    return RONDO_OK;
}

rondo_status decode_part(struct image_decoder *decoder, struct image_shape wanted, struct box *box,
                         struct image *part)
{
    TRY(check_convertible(decoder, wanted));
    *box = box_to_stored(*box, decoder->shape, decoder->orientation);
    TRY(decode(decoder, orient_shape(wanted, decoder->orientation), false, box, part));
    const bool floats = wanted.type == RONDO_PIXEL_FLOAT;
    if (decoder->masked && !floats) /* uint8 has no NaN */
        image_fill_missing(*part, NULL);
    TRY(convert(decoder, wanted, part));
    if (decoder->masked && floats)
        image_fill_missing(*part, decoder->style.fill);
    return turn_upright(decoder, box, part);
}

rondo_status decode_resized(struct image_decoder *decoder, struct box box, struct image out)
{
    struct image part;
    TRY(decode_part(decoder, out.shape, &box, &part));
    if (part_needs_resizing(part.shape, box, out.shape))
        return resize_image(part, box, out, &decoder->scratch);
    memcpy(out.pixels, part.pixels, (size_t)image_bytes(out.shape));
    return RONDO_OK;
}

struct box photo_fit_box(struct image_shape photo, struct image_shape wanted)
{
    return image_same_size(photo, wanted) ? whole_box(photo) : centre_box(photo, wanted);
}

rondo_status photo_fit(struct image_decoder *decoder, struct image out)
{
    const struct image_shape shape = orient_shape(decoder->shape, decoder->orientation);
    return decode_resized(decoder, photo_fit_box(shape, out.shape), out);
}

rondo_status decode_as_stored(struct image_decoder *decoder, struct image *decoded)
{
    struct box box = whole_box(decoder->shape);
    return codecs[decoder->kind]->decode(decoder, decoder->shape, true, &box, decoded);
}

rondo_status verify_encoded(struct image_decoder *decoder)
{
    const struct image_shape smallest = {1, 1, 1, RONDO_PIXEL_UINT8};
    struct box box = whole_box(decoder->shape);
    struct image decoded;
    return decode(decoder, smallest, true, &box, &decoded);
}

void image_decoder_free(struct image_decoder *decoder)
{
    if (jpeg_codec.release)
        jpeg_codec.release(decoder);
    free(decoder->pixels.data);
    free(decoder->converted.data);
    free(decoder->turned.data);
    free(decoder->scratch.data);
}

rondo_status encode_image(struct image image, float white, enum file_kind kind, FILE *out)
{
    kind = kind == FILE_JPEG || kind == FILE_TIFF || kind == FILE_RAW ? kind : FILE_PNG;
    TRY(check_present(kind));
    return codecs[kind]->encode(image, white, out);
}
