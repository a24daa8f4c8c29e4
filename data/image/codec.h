/* What encoded.c needs of each format. Without a format's library, data/absent.c stands in. */
#ifndef DATA_IMAGE_CODEC_H
#define DATA_IMAGE_CODEC_H

#include "data/image/encoded.h"

struct codec {
    /* Sets the decoder's `shape` and `white`, and its `orientation` if the file has one. */
    rondo_status (*begin)(struct image_decoder *decoder);

    /* Decodes at least what resizing *box to `wanted` reads, shrunk by decoder->reduction, and
     * moves *box to the same place in *decoded. That has the encoded image's own channels and type,
     * or those of `wanted` where the library offers them. With `to_end`, it goes on to check the
     * rest of the file. */
    rondo_status (*decode)(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded);

    /* Floats are written as 16-bit integers if `white` is 65535. May be NULL. */
    rondo_status (*encode)(struct image image, float white, FILE *out);
    void (*release)(struct image_decoder *decoder); /* may be NULL */
    const char *absence;                            /* if not NULL, why there is nothing else */
};

extern const struct codec jpeg_codec, png_codec, tiff_codec, webp_codec, bmp_codec, raw_codec;

#define RAW_MAGIC "RNDO"

/* What is decoded of a JPEG, which has `shape` once reduced. Moves *box into that part. */
struct box codec_jpeg_part(const struct image_decoder *decoder, struct image_shape shape,
                           struct image_shape wanted, struct box *box);

/* For `begin`: these take the orientation from EXIF or XMP, if the decoder's style asks for it.
 * EXIF's wins, whichever comes first. */
rondo_status codec_take_exif(struct image_decoder *decoder, const void *block, int64_t bytes);
void codec_take_xmp(struct image_decoder *decoder, const void *packet, int64_t bytes);

/* The same from a PNG's chunk of type tEXt, zTXt or iTXt. Any other is passed over. */
rondo_status codec_take_png_text(struct image_decoder *decoder, const uint8_t *type,
                                 const uint8_t *data, int64_t bytes);

#endif
