#include "data/pack/writer.h"

#include "core/scoped.h"
#include "data/hdf5/output/output.h"
#include "data/shards/shard.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

static rondo_status fail_to_build(const char *part)
{
    return H5_FAIL(RONDO_ERROR_MEMORY, "cannot build a shard's %s in memory", part);
}

static rondo_status write_attribute(hid_t object, const char *name, int64_t value)
{
    return h5_write_attribute(object, name, H5T_NATIVE_INT64, &value) ? RONDO_OK
                                                                      : fail_to_build(name);
}

static rondo_status write_list(hid_t file, const char *name, hid_t type, int64_t count,
                               const void *values)
{
    const hsize_t length = (hsize_t)count;
    return h5_write_array(file, name, type, 1, &length, values) < 0 ? fail_to_build(name)
                                                                    : RONDO_OK;
}

static rondo_status write_photos(hid_t file, const struct shard_content *content)
{
    TRY(write_list(file, "offsets", H5T_NATIVE_INT64, content->samples + 1, content->offsets));
    const hsize_t bytes = (hsize_t)content->offsets[content->samples];
    const hid_t photos = h5_write_array(file, "photos", H5T_NATIVE_UINT8, 1, &bytes, content->data);
    if (photos < 0)
        return fail_to_build("photos");
    TRY(write_attribute(photos, "height", content->shape.height));
    TRY(write_attribute(photos, "width", content->shape.width));
    TRY(write_attribute(photos, "deep", content->shape.type == RONDO_PIXEL_FLOAT));
    TRY(write_attribute(photos, "exif_rotation", content->upright));
    return write_attribute(photos, "channels", content->shape.channels);
}

/* Of an array with `channels` for each pixel, or with 0, no such axis. Returns the rank. */
static int pixel_dims(const struct shard_content *content, int64_t channels, hsize_t dims[5])
{
    int rank = 0;
    dims[rank++] = (hsize_t)content->samples;
    if (content->axes.depth)
        dims[rank++] = (hsize_t)content->axes.depth;
    if (!content->axes.signal)
        dims[rank++] = (hsize_t)(content->shape.height / max64(1, content->axes.depth));
    dims[rank++] = (hsize_t)content->shape.width;
    if (channels)
        dims[rank++] = (hsize_t)channels;
    return rank;
}

static rondo_status write_pixels(hid_t file, const struct shard_content *content)
{
    const struct image_shape shape = content->shape;
    hsize_t dims[5];
    const int rank = pixel_dims(content, shape.channels, dims);
    const hid_t type = shape.type == RONDO_PIXEL_UINT8 ? H5T_NATIVE_UINT8 : H5T_NATIVE_FLOAT;
    const hid_t images = h5_write_array(file, "images", type, rank, dims, content->data);
    if (images < 0)
        return fail_to_build("images");
    if (content->masked &&
        !h5_write_attribute(images, "_FillValue", H5T_NATIVE_FLOAT, &(float){NAN}))
        return fail_to_build("_FillValue");
    return RONDO_OK;
}

static rondo_status write_masks(hid_t file, const struct shard_content *content)
{
    const hsize_t bytes = (hsize_t)content->mask_offsets[content->samples];
    const hsize_t dims[] = {(hsize_t)content->samples, 2};
    const hid_t masks = h5_write_array(file, "masks", H5T_NATIVE_UINT8, 1, &bytes, content->dense);
    if (masks < 0 || h5_write_array(file, "sizes", H5T_NATIVE_INT32, 2, dims, content->sizes) < 0)
        return fail_to_build("masks");
    TRY(write_attribute(masks, "columns", content->targets.columns));
    return write_list(file, "mask_offsets", H5T_NATIVE_INT64, content->samples + 1,
                      content->mask_offsets);
}

/* As bytes where they fit. */
static rondo_status write_classes(hid_t file, const struct shard_content *content)
{
    const int32_t *values = content->dense;
    const int64_t count = content->samples * content->shape.height * content->shape.width;
    SCOPED uint8_t *bytes = NULL;
    TRY(ALLOCATE(&bytes, count));
    bool narrow = true, missing = false;
    for (int64_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)values[i];
        narrow &= bytes[i] == values[i];
        missing |= values[i] == LABEL_IGNORED;
    }
    hsize_t dims[5];
    const int rank = pixel_dims(content, 0, dims);
    const hid_t labels = narrow
                             ? h5_write_array(file, "labels", H5T_NATIVE_UINT8, rank, dims, bytes)
                             : h5_write_array(file, "labels", H5T_NATIVE_INT32, rank, dims, values);
    if (labels < 0 || (missing && !h5_write_attribute(labels, "_FillValue", H5T_NATIVE_INT32,
                                                      &(int32_t){LABEL_IGNORED})))
        return fail_to_build("labels");
    return RONDO_OK;
}

static rondo_status write_targets(hid_t file, const struct shard_content *content)
{
    if (!content->task)
        return write_list(file, "labels", H5T_NATIVE_INT32, content->samples, content->labels);
    TRY(write_attribute(file, "task", content->task));
    if (content->mask_offsets)
        return write_masks(file, content);
    if (content->task == RONDO_TASK_SEGMENT)
        return write_classes(file, content);
    const bool field = content->task == RONDO_TASK_FIELD;
    hsize_t dims[5] = {(hsize_t)content->samples, (hsize_t)content->targets.columns};
    const int rank = field ? pixel_dims(content, content->targets.columns, dims) : 2;
    if (h5_write_array(file, "targets", H5T_NATIVE_FLOAT, rank, dims,
                       field ? content->dense : content->targets.values) < 0)
        return fail_to_build("targets");
    return RONDO_OK;
}

/* The oldest that holds the content. */
static int shard_format(const struct shard_content *content)
{
    if (content->decoded)
        return 5;
    if (task_is_dense(content->task) || content->axes.signal || content->axes.depth)
        return 4;
    return content->task ? 3 : content->needs_format_2 ? 2 : 1;
}

struct named_shard {
    const struct shard_content *content;
    const struct names *class_names;
};

static rondo_status write_arrays(hid_t file, const void *shard)
{
    const struct shard_content *content = ((const struct named_shard *)shard)->content;
    const struct names *class_names = ((const struct named_shard *)shard)->class_names;
    TRY(write_attribute(file, "rondo_format", shard_format(content)));
    TRY(write_targets(file, content));
    if (class_names->count > 0)
        TRY(h5_write_texts(file, "classes", class_names));
    if (content->names.count > 0)
        TRY(h5_write_texts(file, "names", &content->names));
    return content->offsets ? write_photos(file, content) : write_pixels(file, content);
}

rondo_status shard_write(const char *path, const struct shard_content *content,
                         const struct names *class_names, int64_t *bytes)
{
    return h5_write_file(path, write_arrays, &(struct named_shard){content, class_names}, bytes);
}

void shard_content_free(struct shard_content *content)
{
    free(content->data);
    free(content->offsets);
    free(content->labels);
    free(content->dense);
    free(content->mask_offsets);
    free(content->sizes);
    targets_free(&content->targets);
    names_free(&content->names);
}
