/* One file's part of a data set: all that a rank needs to read it without looking at it first. */
#ifndef DATA_SHARDS_SHARD_H
#define DATA_SHARDS_SHARD_H

#include "data/hdf5/cf.h"
#include "data/hdf5/storage.h"
#include "data/preprocessing.h"
#include "data/shards/variable.h"
#include "data/targets.h"

/* The newest layout of packed shards that this version reads; see docs/reference/formats.md. */
enum { SHARD_FORMAT = 5 };

/* No file may claim more; it keeps a damaged header from asking for all memory. */
#define SHARD_MAX_SAMPLES ((int64_t)1 << 31)

enum shard_text {
    SHARD_PATH,        /* as the user knows it */
    SHARD_PIXEL_FILE,  /* to open for pixels: perhaps a linked file, or a staged copy */
    SHARD_PIXEL_ARRAY, /* the images' path in SHARD_PATH */
    SHARD_LABELS,      /* FILE:/path */
    SHARD_READING,     /* what was inferred, in words */
    SHARD_LABEL_TEXTS, /* with `text_labels`, a JSON list of the different ones */
    SHARD_TEXTS
};

struct shard {
    int64_t samples;
    int64_t first;            /* its first sample's place in the data set */
    struct image_shape shape; /* photos of differing sizes have height and width 0 */
    rondo_layout layout;
    struct storage storage;
    struct cf cf;         /* zeros if its attributes were not asked for */
    struct stamp stamp;   /* of SHARD_PIXEL_FILE, when it was examined */
    bool examined_here;   /* by this rank, so the file that it reads is no copy */
    uint64_t class_names; /* a hash of them, or 0 if it has none */
    bool photos;          /* its samples are image files, end to end */
    bool packed;          /* by rondo */
    bool upright;         /* it was packed for its photos' EXIF rotation to be applied */
    bool named;           /* it has /names, with a file's name for each sample */
    bool standard;        /* laid out as rondo's own shards are, so nothing was inferred */
    bool one_hot, matlab; /* of its labels */
    bool text_labels;     /* its labels are places in SHARD_LABEL_TEXTS, until shards are joined */
    bool coded;           /* its labels were made classes from 0, so no --label-base applies */
    bool renumbered;      /* by an enum or flag_values, which format 1 did not read */
    bool self_contained;  /* a copy of SHARD_PIXEL_FILE holds all its pixels */
    bool file_per_sample; /* it stands for all of the index's `sample_files` */
    bool may_be_masks;    /* only the type of its targets made them a field */
    /* With inputs among its variables, it is read by region, and `storage` is the first one's. */
    int inputs, variable_count;
    rondo_task task;
    int64_t columns;         /* of `targets`, or of each pixel's */
    char *text[SHARD_TEXTS]; /* never NULL in a shard that was scanned */
    int32_t *labels;         /* [samples], as stored or LABEL_IGNORED; 0 beside targets */
    float *targets;          /* [samples][columns] if the task has rows, or NULL */
    int64_t *offsets;        /* [samples + 1] into the bytes of photos, or NULL */
    int64_t *mask_offsets;   /* the same for their masks */
    int32_t *sizes;          /* [samples][2]: each photo's height and width, if tiles need them */
    struct variable *variables; /* the inputs, and then any dense targets */
};

/* Of each sample. Empty for photos that differ. */
static inline struct region shard_region(const struct shard *shard)
{
    return shard->inputs > 0 ? axes_region(shard->variables->axes.letters, shard->variables->dims)
                             : region_sized(1, shard->shape.height, shard->shape.width);
}

static inline int64_t shard_spatial_dims(const struct shard *shard)
{
    return shard->inputs > 0 ? axes_spatial_dims(shard->variables->axes.letters) : 2;
}

/* A file or folder, and a group or dataset in it. */
struct location {
    char *file;
    char *inside;   /* "/" if none was named; several arrays have commas between them */
    bool in_folder; /* the file is one of several */
};

/* Splits FILE, FILE:/path or FILE:path. Fails if there is no such file. */
rondo_status location_parse(const char *text, struct location *location);
void location_free(struct location *location);

/* Examines one file, and reads its labels and class names. `labels` may be NULL. Free the shard
 * even after a failure. */
rondo_status shard_scan(struct location images, const struct location *labels,
                        const rondo_dataset_options *options, const struct preprocessing *followed,
                        struct shard *shard, struct names *class_names);

/* Adds the file names of a shard that is `named`. */
rondo_status shard_read_names(const struct shard *shard, struct names *names);

/* How a shard's stored rows become images. */
struct decoding {
    struct number_type number;
    const struct packing *packing; /* NULL for none */
    struct image_shape shape;
    bool bytes; /* it has uint8's values, even if as floats so that some can be NaN */
};
struct decoding shard_decoding(const struct shard *shard, bool cf_attributes);

void shard_free(struct shard *shard);

/* Adds the shards of a folder to `paths`, in name order. Fails if there are none, or if part of a
 * pack is missing. */
rondo_status shards_list(const char *folder, struct names *paths);

bool shard_has_hdf5_name(const char *name);

/* The name that packing gives shard `index` of `count`, and the reverse. */
struct shard_name {
    char text[64];
};
struct shard_name shard_name(int64_t index, int64_t count);
bool shard_name_parse(const char *name, int64_t *index, int64_t *count);

#endif
