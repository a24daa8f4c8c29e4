/* What photo.c needs of each format. A build without a format's library gets its *_absent.c. */
#ifndef DATA_IMAGE_CODEC_H
#define DATA_IMAGE_CODEC_H

#include "data/image/photo.h"

struct codec {
    /* Sets decoder->shape. */
    rondo_status (*begin)(struct photo_decoder *decoder);

    /* Decodes into decoder->pixels at least what resizing *box to `wanted` reads, with the channels
     * of `wanted`, and moves *box to the same place in *decoded. With `to_end`, it goes on to check
     * the rest of the file. */
    rondo_status (*decode)(struct photo_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded);

    rondo_status (*encode)(struct image image, FILE *out);
    void (*release)(struct photo_decoder *decoder); /* may be NULL */
    const char *absence;                            /* if not NULL, why there is nothing else */
};

extern const struct codec jpeg_codec, png_codec;

#endif
