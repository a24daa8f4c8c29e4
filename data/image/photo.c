#include "data/image/photo.h"

#include "data/image/augment.h"
#include "data/image/codec.h"
#include "data/image/resize.h"

#include <stdlib.h>
#include <string.h>

static const struct codec *codec_of(enum file_kind kind)
{
    return kind == FILE_JPEG ? &jpeg_codec : &png_codec;
}

static rondo_status check_present(enum file_kind kind)
{
    const char *absence = codec_of(kind)->absence;
    return absence ? FAIL(RONDO_ERROR_UNAVAILABLE, "%s", absence) : RONDO_OK;
}

rondo_status photo_begin(struct photo_decoder *decoder, const uint8_t *file, int64_t bytes,
                         struct image_shape *shape)
{
    const struct sniffed found = sniff_bytes(file, bytes);
    if (found.kind != FILE_JPEG && found.kind != FILE_PNG)
        return sniff_refuse("the file", "a JPEG or PNG image", found);
    TRY(check_present(found.kind));
    decoder->file = file;
    decoder->bytes = bytes;
    decoder->kind = found.kind;
    TRY(codec_of(found.kind)->begin(decoder));
    *shape = decoder->shape;
    return image_check_shape(*shape, "too large");
}

rondo_status photo_resize(struct photo_decoder *decoder, struct box box, struct image out)
{
    struct image decoded;
    TRY(codec_of(decoder->kind)->decode(decoder, out.shape, false, &box, &decoded));
    if (!image_same_size(decoded.shape, out.shape) || box.height != (double)out.shape.height ||
        box.width != (double)out.shape.width || box.mirrored)
        return resize_image(decoded, box, out, &decoder->scratch);
    memcpy(out.pixels, decoded.pixels, (size_t)image_bytes(out.shape));
    return RONDO_OK;
}

rondo_status photo_fit(struct photo_decoder *decoder, struct image out)
{
    const struct image_shape shape = decoder->shape;
    const struct box box =
        image_same_size(shape, out.shape) ? whole_box(shape) : centre_box(shape, out.shape);
    return photo_resize(decoder, box, out);
}

rondo_status photo_verify(struct photo_decoder *decoder)
{
    const struct image_shape smallest = {1, 1, 1, RONDO_PIXEL_UINT8};
    struct box box = whole_box(decoder->shape);
    struct image decoded;
    return codec_of(decoder->kind)->decode(decoder, smallest, true, &box, &decoded);
}

void photo_decoder_free(struct photo_decoder *decoder)
{
    if (jpeg_codec.release)
        jpeg_codec.release(decoder);
    free(decoder->pixels.data);
    free(decoder->scratch.data);
}

rondo_status photo_encode(struct image image, enum file_kind kind, FILE *out)
{
    TRY(check_present(kind));
    return codec_of(kind)->encode(image, out);
}
