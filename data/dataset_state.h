/* The inside of a data set, for data/ alone. */
#ifndef DATA_DATASET_STATE_H
#define DATA_DATASET_STATE_H

#include "data/dataset.h"
#include "data/image/photo.h"
#include "data/store.h"

enum { DEFAULT_PHOTO_SIDE = 224 };

enum dataset_text { DATASET_PATH, DATASET_LAYOUT, DATASET_STORAGE, DATASET_ADVICE, DATASET_TEXTS };

struct rondo_dataset {
    rondo_dataset_info info;
    rondo_group *group;
    struct store *store;      /* NULL unless its samples are in HDF5 files */
    struct names photo_files; /* if its samples are files of their own */
    int64_t *members;         /* [samples] rising places in the store, or NULL for all of them */
    uint8_t *images;          /* if it holds copies of the caller's arrays */
    int32_t *labels;
    int sharers; /* beside the first owner */
    bool in_order;
    bool resizes; /* its images do not all have the size that the network sees */
    int64_t *class_counts;
    int32_t *model_classes; /* [classes]: the label that each class is given out as */
    char *text[DATASET_TEXTS];
};

static inline struct image_shape dataset_shape(const rondo_dataset *dataset)
{
    const rondo_dataset_info *info = &dataset->info;
    return (struct image_shape){info->height, info->width, info->channels, info->pixel_type};
}

/* rondo_dataset_open for reading once and in order, which needs no cache and no advice. */
rondo_status dataset_open_in_order(const rondo_dataset_options *options, rondo_group *group,
                                   rondo_dataset **dataset);

/* Finishes a data set that has no store, and whose `info` has its numbers. */
rondo_status dataset_describe_as(rondo_dataset *dataset, const char *words);

/* Returns `status`, having closed the data set if that is a failure. */
rondo_status dataset_keep_unless_failed(rondo_status status, rondo_dataset **dataset);

/* photo_begin for a file, which is read into `file`. */
rondo_status photo_file_begin(const char *path, struct buffer *file, struct photo_decoder *decoder,
                              struct image_shape *shape);

/* Where a sample is stored. */
struct place {
    const struct shard *shard;
    int64_t row;
    int32_t class; /* from 0, among the data set's own */
};
struct place dataset_place(const rondo_dataset *dataset, int64_t sample);

/* Settles the label base and the number of classes, and checks every label against them. */
rondo_status dataset_settle_classes(rondo_dataset *dataset, const rondo_dataset_options *options);

/* Counts the samples of each class, and gives classes out as themselves. */
rondo_status dataset_count_classes(rondo_dataset *dataset);

/* Puts layout, storage and advice into words, and has rank 0 log what the user should know. */
rondo_status dataset_explain(rondo_dataset *dataset, const rondo_dataset_options *options);

#endif
