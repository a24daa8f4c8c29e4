/* Decoding and encoding image files in memory. Messages name no file.
 *
 * As in torchvision's ImageFolder, alpha is dropped, and colour profiles are not applied. */
#ifndef DATA_IMAGE_ENCODED_H
#define DATA_IMAGE_ENCODED_H

#include "data/image/cache.h"
#include "data/io.h"
#include "data/sniff.h"

#include <stdio.h>

#define ENCODED_MAX_BYTES ((int64_t)1 << 30)

#define IMAGE_FORMATS "JPEG, PNG, TIFF, WebP or BMP"

struct photo_style {
    bool upright;   /* apply the orientation of EXIF, XMP and TIFF */
    bool unscaled;  /* integers keep their values as floats, and are not divided by their white */
    bool reduced;   /* a JPEG may be decoded at a half, quarter or eighth of its size */
    bool masks_nan; /* NaN is a missing value, though the file does not say so */
    bool classes;   /* values are classes: no palette, inversion or missing value is applied */
    const float *fill; /* by channel, for missing floats; NULL: the mean of the others */
};

/* One thread's state. Starts zeroed, and the caller sets `style` at will. */
struct image_decoder {
    struct photo_style style;
    struct decoded_cache *cache; /* the caller's too, after each header; it changes no result */
    int64_t photo;               /* its number there */
    const uint8_t *file;         /* the encoded image that was begun */
    int64_t bytes;
    enum file_kind kind;
    struct image_shape shape;  /* as stored; of floats unless it has 8 bits */
    float white;               /* 255 or 65535, or 0 for numbers that have no full scale */
    int orientation;           /* in force */
    bool dropped_alpha;        /* a TIFF was decoded whose alpha is not all opaque */
    bool masked;               /* a TIFF marks missing values, which its codec gives as NaN */
    bool pages_are_rows;       /* of a TIFF, and not channels */
    bool floats;               /* they are stored as such */
    bool indexed;              /* in the style `classes`, pixels are places in `palette` */
    uint32_t palette[256];     /* 0xRRGGBB */
    int reduction;             /* 1, or for a JPEG 2, 4 or 8: it is decoded so many times smaller */
    int block_width;           /* of a JPEG, which is decoded in whole blocks */
    const uint8_t *plain_scan; /* the one scan of a baseline colour JPEG, or NULL */
    struct jpeg_decoder *jpeg;
    struct buffer pixels, converted, turned, scratch;
};

/* Reads the header, and gives the encoded image's shape in the decoder's style. The file must stay
 * in place for the one call below that may follow. */
rondo_status decode_header(struct image_decoder *decoder, const uint8_t *file, int64_t bytes,
                           struct image_shape *shape);

/* The pixels that resizing *box to `wanted` reads, upright and with its channels and type. Moves
 * *box to the same place in them. They last until the decoder's next use, and may not be changed.
 */
rondo_status decode_part(struct image_decoder *decoder, struct image_shape wanted, struct box *box,
                         struct image *part);

/* Whether that part is the result already. */
static inline bool part_needs_resizing(struct image_shape part, struct box box,
                                       struct image_shape wanted)
{
    return !image_same_size(part, wanted) || box.height != (double)wanted.height ||
           box.width != (double)wanted.width || box.mirrored;
}

/* Whether a GPU may decode it: an upright baseline colour JPEG, whose markers are all in order. */
bool decode_suits_gpu(const struct image_decoder *decoder);

/* Fills `out` with `box` of the encoded image. Of a JPEG, only the rows and columns that this needs
 * are decoded. */
rondo_status decode_resized(struct image_decoder *decoder, struct box box, struct image out);

/* For prediction: all of an image of the size that is wanted, or else its centre. */
struct box photo_fit_box(struct image_shape photo, struct image_shape wanted);
rondo_status photo_fit(struct image_decoder *decoder, struct image out);

/* All of the encoded image in the decoder's own memory, neither turned nor scaled, with any NaN. */
rondo_status decode_as_stored(struct image_decoder *decoder, struct image *decoded);

/* Fails if any part of the encoded image cannot be decoded. */
rondo_status verify_encoded(struct image_decoder *decoder);

void image_decoder_free(struct image_decoder *decoder);

/* Writes an image as a JPEG, a TIFF or raw if that is the `kind`, and otherwise as PNG. Floats
 * become 16-bit integers if `white` is 65535. Only TIFF takes other floats, or channels but 1 or 3.
 */
rondo_status encode_image(struct image image, float white, enum file_kind kind, FILE *out);

/* What describes encoded images of both shapes: the more channels, floats if either has them, and
 * height and width 0 if they differ. */
static inline struct image_shape photo_common_shape(struct image_shape a, struct image_shape b)
{
    if (!image_same_size(a, b))
        a.height = a.width = 0;
    a.channels = a.channels > b.channels ? a.channels : b.channels;
    a.type = a.type == b.type ? a.type : RONDO_PIXEL_FLOAT;
    return a;
}

#endif
