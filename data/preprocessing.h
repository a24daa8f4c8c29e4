/* What a rondo_preprocessing says. docs/reference/formats.md defines its text. */
#ifndef DATA_PREPROCESSING_H
#define DATA_PREPROCESSING_H

#include "util/status.h"

#include <rondo/data.h>

enum {
    /* That of runs which rondo 0.1.0 began: JPEG at a reduced size in every transform, black around
     * every crop, 8 bits in all photos, an array's own channels, and a split that ignores the
     * classes. */
    PREPROCESSING_FORMAT_1 = 1,
    PREPROCESSING_FORMAT = 2,
    PREPROCESSING_MOST_AXES = 3, /* of one stored image */
};

/* Where the values that the network gets lie. */
enum pixel_range {
    PIXELS_UNKNOWN,
    PIXELS_UNIT,     /* from 0 to 1 */
    PIXELS_UNSCALED, /* counts or the like, from 0 to above 1 */
    PIXELS_SIGNED,   /* some below 0, as in no 8-bit or 16-bit image */
};

/* Zeros, where nothing else is said, leave a matter open. */
struct preprocessing {
    int64_t format;
    int64_t height, width, channels; /* of the network's input */
    bool resizes;                    /* arrays are brought to that size too, and not only photos */
    bool converts;                   /* the same for the channels */
    int pixel_type;                  /* a rondo_pixel_type, or -1 */
    enum pixel_range range;
    rondo_metadata_use exif_rotation, cf_attributes;

    /* What flags said of the training data's array, and the axes of one image in it. */
    rondo_layout layout;
    int64_t shape[3];
    int64_t axes[PREPROCESSING_MOST_AXES];
    int64_t label_base; /* 0, 1 or -1 */

    rondo_task task;
    bool ignores; /* `ignore_label` is set */
    int64_t ignore_label;
};

#define PREPROCESSING_OPEN \
    ((struct preprocessing){.format = PREPROCESSING_FORMAT, .pixel_type = -1, .label_base = -1})

/* `text` may be NULL or empty, which gives PREPROCESSING_OPEN. */
rondo_status preprocessing_parse(const char *text, struct preprocessing *preprocessing);
rondo_status preprocessing_write(const struct preprocessing *preprocessing,
                                 rondo_preprocessing *written);

#endif
