#include "data/image/encoded.h"

#include "data/image/augment.h"
#include "data/image/codec.h"
#include "data/image/convert.h"
#include "data/image/orientation.h"
#include "data/image/resize.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct codec *const codecs[] = {
    [FILE_JPEG] = &jpeg_codec, [FILE_PNG] = &png_codec, [FILE_TIFF] = &tiff_codec,
    [FILE_WEBP] = &webp_codec, [FILE_BMP] = &bmp_codec,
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
    const struct sniffed found = sniff_bytes(file, bytes);
    if (!file_is_photo(found.kind))
        return sniff_refuse("the file", "a " IMAGE_FORMATS " image", found);
    TRY(check_present(found.kind));
    decoder->file = file;
    decoder->bytes = bytes;
    decoder->kind = found.kind;
    decoder->white = UINT8_MAX;
    decoder->orientation = ORIENTATION_UNSAID;
    decoder->dropped_alpha = decoder->masked = decoder->floats = decoder->indexed = false;
    TRY(codecs[found.kind]->begin(decoder));
    decoder->masked |= decoder->style.masks_nan && decoder->white == 0;
    if (decoder->orientation == ORIENTATION_UNSAID)
        decoder->orientation = ORIENTATION_UPRIGHT;
    *shape = orient_shape(decoder->shape, decoder->orientation);
    return image_check_shape(*shape, "too large");
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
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

rondo_status decode_resized(struct image_decoder *decoder, struct box box, struct image out)
{
    struct image decoded;
    TRY(check_convertible(decoder, out.shape));
    box = box_to_stored(box, decoder->shape, decoder->orientation);
    TRY(decode(decoder, orient_shape(out.shape, decoder->orientation), false, &box, &decoded));
    const bool floats = out.shape.type == RONDO_PIXEL_FLOAT;
    if (decoder->masked && !floats) /* uint8 has no NaN */
        image_fill_missing(decoded, NULL);
    TRY(convert(decoder, out.shape, &decoded));
    if (decoder->masked && floats)
        image_fill_missing(decoded, decoder->style.fill);
    TRY(turn_upright(decoder, &box, &decoded));
    if (!image_same_size(decoded.shape, out.shape) || box.height != (double)out.shape.height ||
        box.width != (double)out.shape.width || box.mirrored)
        return resize_image(decoded, box, out, &decoder->scratch);
    memcpy(out.pixels, decoded.pixels, (size_t)image_bytes(out.shape));
    return RONDO_OK;
}

rondo_status photo_fit(struct image_decoder *decoder, struct image out)
{
    const struct image_shape shape = orient_shape(decoder->shape, decoder->orientation);
    const struct box box =
        image_same_size(shape, out.shape) ? whole_box(shape) : centre_box(shape, out.shape);
    return decode_resized(decoder, box, out);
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
    kind = kind == FILE_JPEG || kind == FILE_TIFF ? kind : FILE_PNG;
    TRY(check_present(kind));
    return codecs[kind]->encode(image, white, out);
}
