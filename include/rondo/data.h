/* Opening, inspecting and packing signals, images and volumes with their targets. See
 * docs/reference/data.md. */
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

/* What a model learns to give for a sample. See docs/how-to/tasks.md. */
typedef enum rondo_task {
    RONDO_TASK_AUTO = 0,        /* as the targets' shape and type say */
    RONDO_TASK_CLASSIFY = 1,    /* one class */
    RONDO_TASK_MULTI_LABEL = 2, /* 0 or 1 for each class */
    RONDO_TASK_REGRESS = 3,     /* a number for each column */
    RONDO_TASK_SEGMENT = 4,     /* a class for each pixel */
    RONDO_TASK_FIELD = 5,       /* a number for each pixel and column */
} rondo_task;

/* As --task spells it, or NULL if there is no such task. */
RONDO_API const char *rondo_task_name(rondo_task task);

/* Bits of rondo_train_options.augment. */
enum {
    RONDO_AUGMENT_CROP = 1 << 0,         /* a random crop, after padding with 4 pixels */
    RONDO_AUGMENT_FLIP = 1 << 1,         /* left to right, half of the time */
    RONDO_AUGMENT_RESIZED_CROP = 1 << 2, /* 8% to 100% of the image, resized to the input */
    RONDO_AUGMENT_ERASE = 1 << 3,        /* 2% to 33% of the input, by default half of the time */
    /* These two pair the samples of a micro-batch, so only a trainer applies them. */
    RONDO_AUGMENT_MIXUP = 1 << 4,
    RONDO_AUGMENT_CUTMIX = 1 << 5,
    RONDO_AUGMENT_VFLIP = 1 << 6, /* top to bottom, half of the time */
    RONDO_AUGMENT_ROT90 = 1 << 7, /* 0 to 3 quarter turns in the plane of height and width */
    RONDO_AUGMENT_ZFLIP = 1 << 8, /* a volume's first plane to its last, half of the time */
    /* These two take grey or RGB images of 8 bits. */
    RONDO_AUGMENT_COLOR_JITTER = 1 << 9, /* torchvision's ColorJitter */
    RONDO_AUGMENT_TRIVIAL = 1 << 10,     /* its TrivialAugmentWide */
};

/* Where training samples are decoded and transformed. */
typedef enum rondo_input_device {
    RONDO_INPUT_AUTO = 0,
    RONDO_INPUT_HOST = 1,
    RONDO_INPUT_GPU = 2
} rondo_input_device;

/* The order of a stored array's axes. One channel needs no axis. */
typedef enum rondo_layout {
    RONDO_LAYOUT_AUTO = 0,
    RONDO_LAYOUT_NHWC = 1,
    RONDO_LAYOUT_NCHW = 2,
    RONDO_LAYOUT_NCWH = 3, /* MATLAB's H x W x C x N */
    RONDO_LAYOUT_NLC = 4,
    RONDO_LAYOUT_NCL = 5,
    RONDO_LAYOUT_NDHWC = 6,
    RONDO_LAYOUT_NCDHW = 7,
    /* A file is one sample. */
    RONDO_LAYOUT_LC = 8,
    RONDO_LAYOUT_CL = 9,
    RONDO_LAYOUT_HWC = 10,
    RONDO_LAYOUT_CHW = 11,
    RONDO_LAYOUT_DHWC = 12,
    RONDO_LAYOUT_CDHW = 13,
} rondo_layout;

/* What the network gets in place of a missing input. */
typedef enum rondo_fill {
    RONDO_FILL_AUTO = 0, /* as `preprocessing` says, else the mean, and unmarked NaN is refused */
    RONDO_FILL_MEAN = 1, /* its channel's */
    RONDO_FILL_VALUE = 2,
} rondo_fill;

/* What the data is for. In a file with several sets of images, training takes the one named
 * "train", and validation the one named "val" or else "test". */
typedef enum rondo_data_role {
    RONDO_DATA_ANY = 0,
    RONDO_DATA_TRAINING = 1,
    RONDO_DATA_VALIDATION = 2,
} rondo_data_role;

/* Whether to act on something that a file says of its values. */
typedef enum rondo_metadata_use {
    RONDO_METADATA_AUTO = 0, /* as `preprocessing` or else the shards say, else apply it */
    RONDO_METADATA_APPLY = 1,
    RONDO_METADATA_IGNORE = 2,
} rondo_metadata_use;

/* How a data set was read and transformed, as JSON. Weights and checkpoints keep their training
 * data's, so that other data can be read the same way. Empty text says nothing. */
typedef struct rondo_preprocessing {
    char text[1024];
} rondo_preprocessing;

typedef struct rondo_dataset_options {
    size_t size;
    const char *path;   /* a folder, an HDF5 file, FILE:/path, or FILE:/a,/b for channels */
    const char *labels; /* in the same forms; NULL: beside the images */
    rondo_data_role role;
    rondo_layout layout;
    int64_t shape[3];      /* H, W and C of images stored as flat rows, or zeros */
    int64_t label_base;    /* the first class's label, 0 or 1; -1: inferred */
    int64_t height, width; /* to resize every image to; 0: no resizing is asked for */
    /* H, W and C that photos take, such as a trained model's input. Zeros: their common size, or
     * else 224x224, and 1 channel if all are grey, or else 3. `height` and `width` come first. */
    int64_t photo_shape[3];
    int64_t cache_bytes; /* of decompressed chunks on each rank; -1: 1 GiB, if memory allows */
    const char *stage;   /* a folder on each host's own disk to copy the files to; may be NULL */
    bool unlabelled;     /* look for no labels, so that the data serves only for prediction */
    /* Settles what the other options leave open; may be NULL. It comes from
     * rondo_dataset_preprocessing, rondo_weights_preprocessing or rondo_run_preprocessing. */
    const rondo_preprocessing *preprocessing;
    int64_t channels; /* 1 or 3, to which grey and RGB are converted; 0: their own */
    rondo_metadata_use exif_rotation; /* a photo's orientation */
    rondo_metadata_use cf_attributes; /* scale_factor, _FillValue and their like */
    bool ignores_label;
    int64_t ignore_label; /* if so, targets of this value count in no loss or metric */
    rondo_task task;
    int64_t depth;       /* beside `height` and `width`, for volumes */
    int64_t shape_depth; /* beside `shape`, for volumes; a signal's shape is {1, L, C} */
    /* D, H and W of the part of a sample that the network sees: a random one in training, and else
     * the centre or, with a target for each pixel, overlapping tiles. Images have no D, and W alone
     * stands for every axis. Zeros: whole samples. */
    int64_t crop[3];
    int64_t lead;             /* if not 0, a sample's targets are those of so many rows later */
    const float *mask_values; /* [mask_value_count]: what masks hold for each class; or NULL */
    int64_t mask_value_count;
    rondo_fill fill;
    double fill_value;           /* after scaling */
    int64_t decoded_cache_bytes; /* of decoded photos, which the ranks of a host share; 0: none */
    /* The program calls rondo_recover_from_sigbus, so small samples may be read through a mapping.
     */
    bool handles_sigbus;
} rondo_dataset_options;

/* clang-format off */
#define RONDO_DATASET_OPTIONS_INIT {         \
    sizeof(rondo_dataset_options),           \
    NULL,                /* path */          \
    NULL,                /* labels */        \
    RONDO_DATA_ANY,      /* role */          \
    RONDO_LAYOUT_AUTO,   /* layout */        \
    {0, 0, 0},           /* shape */         \
    -1,                  /* label_base */    \
    0,                   /* height */        \
    0,                   /* width */         \
    {0, 0, 0},           /* photo_shape */   \
    -1,                  /* cache_bytes */   \
    NULL,                /* stage */         \
    false,               /* unlabelled */    \
    NULL,                /* preprocessing */ \
    0,                   /* channels */      \
    RONDO_METADATA_AUTO, /* exif_rotation */ \
    RONDO_METADATA_AUTO, /* cf_attributes */ \
    false,               /* ignores_label */ \
    0,                   /* ignore_label */  \
    RONDO_TASK_AUTO,     /* task */          \
    0,                   /* depth */         \
    0,                   /* shape_depth */   \
    {0, 0, 0},           /* crop */          \
    0,                   /* lead */          \
    NULL, 0,             /* mask_values */   \
    RONDO_FILL_AUTO,     /* fill */          \
    0,                   /* fill_value */    \
    0,             /* decoded_cache_bytes */ \
    false                /* handles_sigbus */\
}
/* clang-format on */

/* For a handler of SIGBUS that was installed with SA_NODEFER. If this thread was reading a mapped
 * file, which has been cut short or cannot be read, the call does not return, and the read ends in
 * an ordinary error. */
RONDO_API void rondo_recover_from_sigbus(void);

/* Owned by its data set. Later versions may add fields at the end. */
typedef struct rondo_dataset_info {
    const char *path;
    int64_t samples;
    int64_t height, width, channels; /* of the images that the network sees */
    rondo_pixel_type pixel_type;
    int64_t classes;
    const char *const *class_names; /* [classes] in UTF-8, or NULL if the data names none */
    const int64_t *class_counts;    /* [classes] */
    int64_t label_base;             /* in force: 0 or 1 */
    int64_t files, file_bytes;
    const char *layout;  /* in words: where the images and labels are, and how they are read */
    const char *storage; /* in words: contiguous, or the chunks and their filters */
    const char *advice;  /* how this data could be read faster */
    bool unlabelled;     /* every sample then stands as class 0 of 1 */
    int64_t photos;      /* the samples that are image files, not rows of an array: all or none */
    /* Never AUTO. Unless it is CLASSIFY or SEGMENT, the classes are the targets' columns, and
     * class_counts has each one's ones (multi-label) or known values. SEGMENT and FIELD count
     * pixels, and of large data only those of a fixed sample. */
    rondo_task task;
    int64_t missing;      /* targets that are NaN or ignored */
    int64_t depth;        /* 1 unless the samples are volumes */
    int64_t spatial_dims; /* 1, 2 or 3; a signal's height is 1 */
    /* Where samples with a target for each pixel are cropped, `samples` counts the tiles that cover
     * them, and an epoch draws as many random crops. Otherwise these two are equal. */
    int64_t whole_samples;
} rondo_dataset_info;

/* Collective. Checks every shard's shape and every label. The group must outlive the data set. */
RONDO_API rondo_status rondo_dataset_open(const rondo_dataset_options *options, rondo_group *group,
                                          rondo_dataset **dataset);

/* Collective. Image files, without labels. One that is not height x width is resized and
 * cropped as for evaluation. With both 0, the size is 224x224, or the files' own if they all share
 * a smaller one. The group must outlive the data set. */
RONDO_API rondo_status rondo_dataset_open_photos(const char *const *paths, int64_t count,
                                                 int64_t height, int64_t width, int64_t channels,
                                                 rondo_group *group, rondo_dataset **dataset);

/* The same, with the size, channels, `preprocessing` and `exif_rotation` of these options. */
RONDO_API rondo_status rondo_dataset_open_photos_as(const char *const *paths, int64_t count,
                                                    const rondo_dataset_options *options,
                                                    rondo_group *group, rondo_dataset **dataset);

typedef struct rondo_array_options {
    size_t size;
    const void *images;    /* [samples][depth][height][width][channels], of uint8_t or float */
    const int32_t *labels; /* [samples], from 0; to segment, one for each pixel */
    rondo_pixel_type pixel_type;
    int64_t samples, height, width, channels, classes;
    const float *targets; /* or [classes] for each sample or pixel, with NaN where unknown */
    bool ignores_label;
    int64_t ignore_label; /* as in rondo_dataset_options */
    rondo_task task;      /* with `targets`, MULTI_LABEL, REGRESS or FIELD */
    int64_t depth;        /* of volumes, or 0 */
    int64_t spatial_dims; /* 1 for signals, whose height is 1; 0: 3 with a depth, else 2 */
} rondo_array_options;

/* clang-format off */
#define RONDO_ARRAY_OPTIONS_INIT {         \
    sizeof(rondo_array_options),           \
    NULL,              /* images */        \
    NULL,              /* labels */        \
    RONDO_PIXEL_UINT8, /* pixel_type */    \
    0,                 /* samples */       \
    0,                 /* height */        \
    0,                 /* width */         \
    0,                 /* channels */      \
    0,                 /* classes */       \
    NULL,              /* targets */       \
    false,             /* ignores_label */ \
    0,                 /* ignore_label */  \
    RONDO_TASK_AUTO,   /* task */          \
    0,                 /* depth */         \
    0                  /* spatial_dims */  \
}
/* clang-format on */

/* Collective. A data set with a copy of these arrays, which must be the same on every rank. */
RONDO_API rondo_status rondo_dataset_from_arrays(const rondo_array_options *options,
                                                 rondo_group *group, rondo_dataset **dataset);

/* Random uint8 images and labels from memory, in any number, for benchmarks. */
RONDO_API rondo_status rondo_dataset_synthetic(int64_t samples, int64_t height, int64_t width,
                                               int64_t channels, int64_t classes,
                                               rondo_dataset **dataset);

/* The same for any task, shape and pixel type. The options' arrays are not read. */
RONDO_API rondo_status rondo_dataset_synthetic_as(const rondo_array_options *options,
                                                  rondo_dataset **dataset);

/* Collective. Moves a random `fraction` of the samples, chosen by the seed alone, into a new data
 * set; of a forecast, the last ones; and of one large sample, the end of an axis. Call it before
 * anything reads `dataset`. The two may be closed in any order. */
RONDO_API rondo_status rondo_dataset_split(rondo_dataset *dataset, double fraction, uint64_t seed,
                                           rondo_dataset **held_out);

/* The same, but takes that fraction of each class. Where there are enough to hold out, a class of
 * two samples or more has one on each side. Other tasks, and data with ignored labels, are split
 * at random. */
RONDO_API rondo_status rondo_dataset_split_stratified(rondo_dataset *dataset, double fraction,
                                                      uint64_t seed, rondo_dataset **held_out);

/* Collective. The same, but holds out the samples that a run did, as its split.json lists them.
 * Fails unless this is the data that the run split. */
RONDO_API rondo_status rondo_dataset_split_as(rondo_dataset *dataset, const char *path,
                                              rondo_dataset **held_out);

RONDO_API const rondo_dataset_info *rondo_dataset_describe(const rondo_dataset *dataset);

RONDO_API rondo_status rondo_dataset_preprocessing(const rondo_dataset *dataset,
                                                   rondo_preprocessing *preprocessing);

/* A sample's number from 0 in the data before any split, and its file's name, or NULL if the data
 * keeps none. The name is valid until the next call. Quick for samples in rising order. */
RONDO_API rondo_status rondo_dataset_identify(rondo_dataset *dataset, int64_t sample,
                                              int64_t *number, const char **name);

/* Collective. Each channel's mean and standard deviation after scaling, over a fixed, bounded
 * sample spread across the data: the same bits on any number of ranks. A constant channel gets
 * std 1. Missing values are left out. */
RONDO_API rondo_status rondo_dataset_measure(rondo_dataset *dataset, float *mean, float *std);

/* Collective. Looks at a sample of the images as a network with this mean and std sees them, and
 * warns if they are blank, unfinished or on another scale. Models do so with all data that they
 * get, and a check with the last one's mean and std does nothing. */
RONDO_API rondo_status rondo_dataset_check(rondo_dataset *dataset, const float *mean,
                                           const float *std);

RONDO_API void rondo_dataset_close(rondo_dataset *dataset);

/* rondo's threads call HDF5 at any time, to read chunked or virtual data ahead and to write
 * checkpoints. Unless H5is_library_threadsafe says that this is safe, a program makes its own calls
 * to HDF5 between these two, and none to rondo. */
RONDO_API void rondo_hdf5_lock(void);
RONDO_API void rondo_hdf5_unlock(void);

/* Samples drawn as training draws them, for the two functions below. */
typedef struct rondo_draw_options {
    size_t size;
    int64_t samples;    /* on all ranks together; past the end of an epoch, the next begins */
    int64_t batch_size; /* on all ranks together */
    uint64_t seed;
    unsigned augment; /* RONDO_AUGMENT_ bits */
    bool shuffle;
    int64_t threads;                              /* on each rank */
    double erase_probability, jitter, hue_jitter; /* as in rondo_train_options */
    rondo_input_device input_device; /* GPU: time only what the host does for one; none is needed */
} rondo_draw_options;

/* clang-format off */
#define RONDO_DRAW_OPTIONS_INIT { \
    sizeof(rondo_draw_options),   \
    64,   /* samples */           \
    128,  /* batch_size */        \
    0,    /* seed */              \
    0,    /* augment */           \
    true, /* shuffle */           \
    1,    /* threads */           \
    0.5,  /* erase_probability */ \
    0.4,  /* jitter */            \
    0,    /* hue_jitter */        \
    RONDO_INPUT_AUTO              \
}
/* clang-format on */

/* Collective. Writes a PNG contact sheet of up to 1,024 samples, each with its targets. */
RONDO_API rondo_status rondo_dataset_write_sheet(rondo_dataset *dataset,
                                                 const rondo_draw_options *options,
                                                 const char *path);

/* Collective. The seconds until the slowest rank had all its batches ready in memory. */
RONDO_API rondo_status rondo_dataset_time_loader(rondo_dataset *dataset,
                                                 const rondo_draw_options *options,
                                                 double *seconds);

typedef struct rondo_pack_progress {
    int64_t samples, total; /* dealt with so far, and in the input */
    int64_t skipped;        /* of `samples`, as unreadable */
    int64_t shards, bytes;  /* written so far */
} rondo_pack_progress;

typedef struct rondo_pack_options {
    size_t size;
    /* A folder of class folders, IDX images and IDX labels, CIFAR's binary files, or anything that
     * rondo_dataset_open takes as a path. */
    const char *const *inputs;
    int64_t input_count;
    const char *out;                      /* a folder; made if missing */
    const rondo_dataset_options *reading; /* how to read the input, path aside; may be NULL */
    const char *classes_from; /* packed data whose classes folders add, or masks keep to; or NULL */
    int64_t shard_samples;    /* 0: as many as make about 128 MiB */
    int64_t max_side;         /* shrink photos whose longer side exceeds this; 0: none */
    int64_t threads;          /* on each rank */
    bool skip_unreadable;     /* leave such photos out, with a warning, in place of failing */
    bool overwrite;           /* replace shards that an earlier pack left in `out` */
    /* Called on the calling thread as work advances, last with the final counts; may be NULL. */
    void (*report)(const rondo_pack_progress *progress, void *user);
    void *user;
    /* For a folder whose `reading->labels` is a CSV file: the heading of its file names, and
     * those of its targets with commas between. NULL: inferred. */
    const char *name_column, *label_columns;
    const char *masks; /* a folder with a mask or field for each image of the input; may be NULL */
    bool decoded;      /* store photos of 8 bits as pixels; a `max_side` of 0 then means 500 */
} rondo_pack_options;

/* clang-format off */
#define RONDO_PACK_OPTIONS_INIT { \
    sizeof(rondo_pack_options),   \
    NULL,  /* inputs */           \
    0,     /* input_count */      \
    NULL,  /* out */              \
    NULL,  /* reading */          \
    NULL,  /* classes_from */     \
    0,     /* shard_samples */    \
    0,     /* max_side */         \
    1,     /* threads */          \
    false, /* skip_unreadable */  \
    false, /* overwrite */        \
    NULL,  /* report */           \
    NULL,  /* user */             \
    NULL,  /* name_column */      \
    NULL,  /* label_columns */    \
    NULL,  /* masks */            \
    false  /* decoded */          \
}
/* clang-format on */

/* Collective. Writes shards, which appear in `out` only once all of them are whole. Their content
 * does not depend on the number of ranks or threads. */
RONDO_API rondo_status rondo_pack(const rondo_pack_options *options, rondo_group *group);

#ifdef __cplusplus
}
#endif
#endif
