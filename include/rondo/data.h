/* Labelled images in HDF5 files. */
#ifndef RONDO_DATA_H
#define RONDO_DATA_H

#include <rondo/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_dataset rondo_dataset;

typedef enum rondo_pixel_type {
    RONDO_PIXEL_UINT8 = 0, /* divided by 255 */
    RONDO_PIXEL_FLOAT = 1, /* taken as it is */
} rondo_pixel_type;

/* Bits of rondo_train_options.augment. */
enum {
    RONDO_AUGMENT_CROP = 1 << 0, /* a random crop, after padding with 4 black pixels */
    RONDO_AUGMENT_FLIP = 1 << 1, /* left to right, half of the time */
};

typedef struct rondo_dataset_options {
    size_t size;
    const char *path; /* a folder of shards, one HDF5 file, or FILE:/path */
} rondo_dataset_options;

#define RONDO_DATASET_OPTIONS_INIT          \
    {                                       \
        sizeof(rondo_dataset_options), NULL \
    }

/* Owned by its data set. Later versions may add fields at the end. */
typedef struct rondo_dataset_info {
    const char *path;
    int64_t samples;
    int64_t height, width, channels; /* of the images that the network sees */
    rondo_pixel_type pixel_type;
    int64_t classes;
    const char *const *class_names; /* [classes] in UTF-8, or NULL if the data names none */
} rondo_dataset_info;

/* Collective. Checks every shard's shape and every label. The group must outlive the data set. */
RONDO_API rondo_status rondo_dataset_open(const rondo_dataset_options *options, rondo_group *group,
                                          rondo_dataset **dataset);

/* Random uint8 images and labels from memory, in any number, for benchmarks. */
RONDO_API rondo_status rondo_dataset_synthetic(int64_t samples, int64_t height, int64_t width,
                                               int64_t channels, int64_t classes,
                                               rondo_dataset **dataset);

RONDO_API const rondo_dataset_info *rondo_dataset_describe(const rondo_dataset *dataset);

/* Collective. Each channel's mean and standard deviation after scaling, over a fixed, bounded
 * sample spread across the data: the same bits on any number of ranks. A constant channel gets
 * std 1. */
RONDO_API rondo_status rondo_dataset_measure(rondo_dataset *dataset, float *mean, float *std);

RONDO_API void rondo_dataset_close(rondo_dataset *dataset);

#ifdef __cplusplus
}
#endif
#endif
