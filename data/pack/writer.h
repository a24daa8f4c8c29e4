/* One shard, gathered in memory and then written. docs/reference/formats.md defines the format. */
#ifndef DATA_PACK_WRITER_H
#define DATA_PACK_WRITER_H

#include "data/image/image.h"
#include "data/io.h"
#include "data/targets.h"

/* Zeros for images. */
struct packed_axes {
    bool signal;
    int64_t depth; /* of volumes */
};

struct shard_content {
    int64_t samples;
    struct image_shape shape; /* photos of differing sizes have height and width 0 */
    struct packed_axes axes;
    uint8_t *data;    /* pixels, or photos end to end */
    int64_t *offsets; /* [samples + 1] into the photos; NULL for pixels */
    int32_t *labels;
    rondo_task task;        /* AUTO for a classification */
    struct targets targets; /* rows in place of the labels; of a dense task, only their columns */
    void *dense;            /* as a source reads them; or beside photos, deflated and end to end */
    int64_t *mask_offsets;  /* [samples + 1] into those */
    int32_t *sizes;         /* [samples][2]: the height and width of photos with masks */
    struct names names;     /* of the samples' files; may be empty */
    bool masked;            /* NaN among the pixels marks a missing value */
    bool upright;           /* the photos' EXIF rotation is to be applied */
    bool needs_format_2;    /* a reader of format 1 would get some photo wrong */
    bool decoded;           /* some photo is stored so */
};

/* Sets *bytes to the file's size. `class_names` may be empty. */
rondo_status shard_write(const char *path, const struct shard_content *content,
                         const struct names *class_names, int64_t *bytes);

void shard_content_free(struct shard_content *content);

#endif
