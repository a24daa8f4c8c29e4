/* What a rondo_preprocessing says. docs/reference/formats.md defines its text. */
#ifndef DATA_PREPROCESSING_H
#define DATA_PREPROCESSING_H

#include "data/axes.h"

#include <rondo/data.h>

enum {
    /* That of runs which rondo 0.1.0 began: JPEG at a reduced size in every transform, black around
     * every crop, 8 bits in all photos, an array's own channels, and a split that ignores the
     * classes. */
    PREPROCESSING_FORMAT_1 = 1,
    PREPROCESSING_FORMAT = 2,
    /* Reads as 2 does, and is written only with members that an older rondo would pass over. */
    PREPROCESSING_TEXT_FORMAT = 3,
    PREPROCESSING_MOST_AXES = 3, /* of one stored image */
    MOST_MASK_VALUES = 48,       /* that fit in the text */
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

    int64_t spatial_dims, depth; /* of the input, if the data is read by region */
    int64_t shape_depth;
    bool crops;            /* the input is part of a sample */
    struct region resized; /* what whole samples are brought to before that; may be empty */
    struct axes_name input_axes, target_axes;
    int64_t lead;
    rondo_fill fill;
    double fill_value;
    int64_t classes;          /* of masks */
    int64_t mask_value_count; /* 0 if masks hold class numbers */
    int32_t mask_values[MOST_MASK_VALUES];
};

#define PREPROCESSING_OPEN \
    ((struct preprocessing){.format = PREPROCESSING_FORMAT, .pixel_type = -1, .label_base = -1})

static inline int64_t preprocessing_spatial_dims(const struct preprocessing *preprocessing)
{
    return preprocessing->spatial_dims ? preprocessing->spatial_dims : 2;
}

/* Whether each file was one sample. */
static inline bool preprocessing_lacks_rows(const struct preprocessing *preprocessing)
{
    return preprocessing->input_axes.letters[0] && preprocessing->input_axes.letters[0] != 'n';
}

/* What the user's masks hold for a class. */
static inline int32_t preprocessing_mask_value(const struct preprocessing *preprocessing,
                                               int32_t class)
{
    return class >= 0 && class < preprocessing->mask_value_count ? preprocessing->mask_values[class]
                                                                 : class;
}

/* Whether these call for more than whole rows of one array of images, each with one target. */
bool options_read_by_region(const rondo_dataset_options *options,
                            const struct preprocessing *followed);

/* For training on other data: leaves open what was about the old data's variables and targets. */
void preprocessing_forget_data(struct preprocessing *preprocessing);

/* `text` may be NULL or empty, which gives PREPROCESSING_OPEN. */
rondo_status preprocessing_parse(const char *text, struct preprocessing *preprocessing);
rondo_status preprocessing_write(const struct preprocessing *preprocessing,
                                 rondo_preprocessing *written);

#endif
