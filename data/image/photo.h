/* Decoding and encoding JPEG and PNG files in memory. Messages name no file.
 *
 * As in torchvision's ImageFolder, alpha is dropped, and colour profiles and EXIF rotation are not
 * applied. 16-bit values are scaled to 8. */
#ifndef DATA_IMAGE_PHOTO_H
#define DATA_IMAGE_PHOTO_H

#include "data/image/image.h"
#include "data/io.h"
#include "data/sniff.h"

#include <stdio.h>

#define PHOTO_MAX_BYTES ((int64_t)1 << 30)

/* One thread's state. Starts zeroed. */
struct photo_decoder {
    const uint8_t *file; /* the photo that was begun */
    int64_t bytes;
    enum file_kind kind;
    struct image_shape shape;
    struct jpeg_decoder *jpeg;
    struct buffer pixels, scratch;
};

/* Reads the header. The shape has 1 channel for grey photos, and otherwise 3. The file must stay in
 * place for the one call below that may follow. */
rondo_status photo_begin(struct photo_decoder *decoder, const uint8_t *file, int64_t bytes,
                         struct image_shape *shape);

/* Fills `out`, of 1 or 3 channels, with `box` of the photo. Of a JPEG, only the rows and columns
 * that this needs are decoded, at a half, quarter or eighth of the size where that is enough. */
rondo_status photo_resize(struct photo_decoder *decoder, struct box box, struct image out);

/* photo_resize for prediction: all of a photo that has the size of `out`, or else its centre. */
rondo_status photo_fit(struct photo_decoder *decoder, struct image out);

/* Fails if any part of the photo cannot be decoded. */
rondo_status photo_verify(struct photo_decoder *decoder);

void photo_decoder_free(struct photo_decoder *decoder);

/* Writes a uint8 image of 1 or 3 channels as a file of `kind`. */
rondo_status photo_encode(struct image image, enum file_kind kind, FILE *out);

/* What describes photos of both shapes: the more channels, and height and width 0 if they differ.
 */
static inline struct image_shape photo_common_shape(struct image_shape a, struct image_shape b)
{
    if (!image_same_size(a, b))
        a.height = a.width = 0;
    a.channels = a.channels > b.channels ? a.channels : b.channels;
    return a;
}

#endif
