/* The inside of a data set, for data/ alone. */
#ifndef DATA_DATASET_STATE_H
#define DATA_DATASET_STATE_H

#include "data/dataset/dataset.h"
#include "data/image/encoded.h"
#include "data/shards/store.h"

enum {
    DEFAULT_PHOTO_SIDE = 224,
    SYNTHETIC_ROWS = 256, /* of made-up targets, which then repeat */
};

enum dataset_text { DATASET_PATH, DATASET_LAYOUT, DATASET_STORAGE, DATASET_ADVICE, DATASET_TEXTS };

struct rondo_dataset {
    rondo_dataset_info info;
    rondo_group *group;
    struct store *store;      /* NULL unless its samples are in HDF5 files */
    struct names image_files; /* if its samples are files of their own */
    int64_t *members; /* [whole_samples] rising places in the store, or NULL for all of them */
    uint8_t *images;  /* if it holds copies of the caller's arrays */
    int32_t *labels;
    float *targets; /* in place of those labels; masks too */
    int users;      /* beside the first owner */
    bool in_order;
    bool resizes; /* its images do not all have the size that the network sees */
    struct preprocessing preprocessing;
    bool follows;  /* its options said how to treat metadata, by themselves or through preprocessing
                    */
    bool unscaled; /* 8-bit and 16-bit values become floats as they are */
    bool held_out;
    uint64_t checked; /* a hash of the last check's mean and std, or 0 */
    bool divides;     /* from rondo_dataset_check */
    bool warned;      /* on how its classes meet a model's */
    struct names file_names;
    const struct shard *named_shard; /* whose file names those are */
    int64_t *class_counts;
    int32_t *model_classes; /* [classes]: the label that each class is given out as */
    char *text[DATASET_TEXTS];
    float *fill; /* [C], if a number was given for missing inputs */

    bool by_region;        /* its samples take the way of crop.h */
    bool dense;            /* it has a target for each pixel, or is to be given one */
    struct region resized; /* of every whole sample, if it `resizes` */
    struct region frame;   /* its side of one sample that was split; otherwise empty */
    int32_t *file_sizes;   /* [whole_samples][2], of `image_files` */
    int64_t *first_tiles;  /* [whole_samples + 1], for photos */
    float *target_moments; /* a field's means, and then its stds */
    bool surveyed_all;     /* `class_counts` and `missing` are of every pixel */
};

static inline struct image_shape dataset_shape(const rondo_dataset *dataset)
{
    return image_shape_of(&dataset->info);
}

static inline bool dataset_applies_cf(const rondo_dataset *dataset)
{
    return dataset->preprocessing.cf_attributes != RONDO_METADATA_IGNORE;
}

static inline bool dataset_turns_upright(const rondo_dataset *dataset)
{
    return dataset->preprocessing.exif_rotation != RONDO_METADATA_IGNORE;
}

/* A view of all the samples in a data set's store, whatever was split off. It owns nothing. */
static inline rondo_dataset dataset_unsplit(const rondo_dataset *dataset)
{
    rondo_dataset whole = *dataset;
    whole.members = NULL;
    whole.info.samples = whole.info.whole_samples = store_index(dataset->store)->samples;
    return whole;
}

/* Checks a caller's options, reads their `preprocessing`, and lets that settle their use of
 * metadata. */
rondo_status dataset_adopt_options(const rondo_dataset_options *given,
                                   rondo_dataset_options *options, struct preprocessing *followed);

/* Settles the shape and type that the network sees, and the rest of the data set's `preprocessing`.
 * Of photos, `stored` has height and width 0 if they differ. */
rondo_status dataset_settle_preprocessing(rondo_dataset *dataset,
                                          const rondo_dataset_options *options,
                                          const struct preprocessing *followed,
                                          struct image_shape stored);

/* The part of that which sets `fill`. */
rondo_status dataset_settle_fill(rondo_dataset *dataset);

/* Whether CF attributes are in force, so that values may be missing. */
bool dataset_is_masked(const rondo_dataset *dataset);

/* What the samples of a data set with a store have in common, once they are decoded. */
struct image_shape dataset_stored_shape(const rondo_dataset *dataset, bool cf_attributes);

/* Local. A hash of some of its images as they are stored, spread evenly. */
rondo_status dataset_hash_some(const rondo_dataset *dataset, uint64_t *hash);

/* rondo_dataset_open for reading once and in order, which needs no cache and no advice. */
rondo_status dataset_open_in_order(const rondo_dataset_options *options, rondo_group *group,
                                   rondo_dataset **dataset);

/* Finishes a data set that has no store, and whose `info` has its numbers. */
rondo_status dataset_describe_as(rondo_dataset *dataset, const char *words);

/* A data set that reads the same store in the same way, and has yet to get its members. */
rondo_status dataset_create_part(const rondo_dataset *dataset, rondo_dataset **result);

/* decode_header for a file, which is read into `file`. */
rondo_status decode_file_header(const char *path, struct buffer *file,
                                struct image_decoder *decoder, struct image_shape *shape);

/* The name of a whole sample's file, or NULL. It is valid until the next call. */
rondo_status dataset_name(rondo_dataset *dataset, int64_t whole, const char **name);

/* Checks the options' task and shape, and gives the numbers of such a data set. */
rondo_status describe_arrays(const rondo_array_options *options, const char *name,
                             rondo_dataset_info *info);

/* Made-up values that depend on the sample alone. Targets are floats, whatever the task. */
void synthesise_pixels(int64_t sample, struct image image);
void synthesise_targets(const rondo_dataset_info *info, int64_t sample, struct image image);

/* The part of dataset_settle_preprocessing that settles sizes, for reading by region. `stored` is
 * empty for photos that differ. */
rondo_status dataset_settle_extent(rondo_dataset *dataset, const rondo_dataset_options *options,
                                   const struct preprocessing *followed, struct region stored);

/* Sets `samples` from `whole_samples`. */
rondo_status dataset_lay_tiles(rondo_dataset *dataset);

/* All of a whole sample as it is stored; as it is once resized; and the part of that which the data
 * set covers. */
struct region dataset_stored_region(const rondo_dataset *dataset, int64_t whole);
struct region dataset_resized(const rondo_dataset *dataset, struct region stored);
struct region dataset_frame(const rondo_dataset *dataset, struct region stored);

/* The stored pixels whose centres lie in a box of the resized sample, or in its frame. */
struct region dataset_to_stored(const rondo_dataset *dataset, struct region stored,
                                struct region box);
struct region dataset_stored_frame(const rondo_dataset *dataset, int64_t whole);

static inline struct image_shape dataset_target_shape(const rondo_dataset *dataset,
                                                      struct region box)
{
    return region_shape(box, (struct image_shape){.channels = dense_target_columns(&dataset->info),
                                                  .type = RONDO_PIXEL_FLOAT});
}

/* Collective. dataset_count_classes for dense targets. With `options`, it first settles the
 * classes. */
rondo_status dataset_survey_targets(rondo_dataset *dataset, const rondo_dataset_options *options);

/* Turns a mask's floats into the model's int32 classes, in place. */
rondo_status dataset_number_mask(const rondo_dataset *dataset, int64_t whole, struct image mask);

/* The part of dataset_match_classes for masks. */
rondo_status dataset_check_mask_classes(const rondo_dataset *dataset, int64_t classes, bool by_name,
                                        const int32_t *map);

/* Where a whole sample is stored. */
struct place {
    const struct shard *shard;
    int64_t row;
    int32_t class; /* from 0, among the data set's own; or LABEL_IGNORED */
};
struct place dataset_place(const rondo_dataset *dataset, int64_t sample);

/* Settles the label base and the number of classes, and checks every label against them. */
rondo_status dataset_settle_classes(rondo_dataset *dataset, const rondo_dataset_options *options,
                                    const struct preprocessing *followed);

/* For a task that has rows: the parts of dataset_count_classes and of dataset_match_classes. */
void dataset_count_columns(rondo_dataset *dataset);
rondo_status dataset_check_columns(const rondo_dataset *dataset, int64_t columns, bool by_name,
                                   const int32_t *map);

/* The same for a field, whose columns are given out in their own order. */
rondo_status dataset_check_field_columns(const rondo_dataset *dataset, int64_t columns,
                                         bool by_name, const int32_t *map);

/* Warns of labels that can hardly be what the user meant. */
void dataset_warn_of_labels(const rondo_dataset *dataset);

/* Warns where labels meet a model's classes by their numbers, and that is in doubt. */
void dataset_warn_of_match(const rondo_dataset *dataset, int64_t classes, const char *const *names);

/* Counts the samples of each class, and gives classes out as themselves. */
rondo_status dataset_count_classes(rondo_dataset *dataset);

/* Puts layout, storage and advice into words, and has rank 0 log what the user should know. */
rondo_status dataset_explain(rondo_dataset *dataset, const rondo_dataset_options *options);

#endif
