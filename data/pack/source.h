/* The kinds of input that can be packed, behind one interface. */
#ifndef DATA_PACK_SOURCE_H
#define DATA_PACK_SOURCE_H

#include "data/pack/writer.h"
#include "data/shards/store.h"

#include <limits.h>

/* One thread's memory for reading photos, and the photo that it read last. Starts zeroed. */
struct photo_file {
    struct store_reader reader;
    struct buffer content;
    struct stored_sample bytes;
    int32_t label;
    char name[PATH_MAX + 32]; /* for messages */
};

/* Each kind embeds this as its first member. A source has pixels or photos, not both. */
struct source {
    int64_t samples;
    int64_t sample_bytes;     /* of photos, an estimate */
    struct image_shape shape; /* of pixels; a volume's planes lie one below another */
    struct packed_axes axes;
    struct names class_names; /* may be empty */
    bool masked;              /* NaN among its pixels marks a missing value */
    bool upright;             /* its photos' EXIF rotation is to be applied */
    rondo_task task;          /* AUTO for a classification */
    struct targets targets;   /* all rows; of a dense task, only the count of columns */

    /* Called with rising `first`. */
    rondo_status (*read_pixels)(struct source *, int64_t first, int64_t count, void *pixels,
                                int32_t *labels);
    /* Of pixels with a dense task: int32 values of masks or LABEL_IGNORED, or a field's floats. */
    rondo_status (*read_dense)(struct source *, int64_t first, int64_t count, void *targets);
    /* Called from many threads. */
    rondo_status (*read_photo)(const struct source *, int64_t sample, struct photo_file *photo);
    /* Points *name at a sample's file name, or at NULL, until the next call. May itself be NULL. */
    rondo_status (*find_name)(struct source *, int64_t sample, const char **name);
    /* Releases what the kind added. */
    void (*close)(struct source *);
};

/* Collective. Each sets *source as soon as there is something to close. options->reading is set. */
typedef rondo_status source_opener(const rondo_pack_options *options, rondo_group *group,
                                   struct source **source);
source_opener source_open_folder, source_open_idx, source_open_cifar, source_open_hdf5,
    source_open_table, source_open_masks;

#endif
