#include "data/pack/writer.h"

#include "core/scoped.h"
#include "data/hdf5/output.h"
#include "data/shards/shard.h"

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

static rondo_status write_pixels(hid_t file, const struct shard_content *content)
{
    const struct image_shape shape = content->shape;
    const hsize_t dims[] = {(hsize_t)content->samples, (hsize_t)shape.height, (hsize_t)shape.width,
                            (hsize_t)shape.channels};
    const hid_t type = shape.type == RONDO_PIXEL_UINT8 ? H5T_NATIVE_UINT8 : H5T_NATIVE_FLOAT;
    const hid_t images = h5_write_array(file, "images", type, 4, dims, content->data);
    if (images < 0)
        return fail_to_build("images");
    if (content->masked &&
        !h5_write_attribute(images, "_FillValue", H5T_NATIVE_FLOAT, &(float){NAN}))
        return fail_to_build("_FillValue");
    return RONDO_OK;
}

static rondo_status write_targets(hid_t file, const struct shard_content *content)
{
    const hsize_t dims[] = {(hsize_t)content->samples, (hsize_t)content->targets.columns};
    if (h5_write_array(file, "targets", H5T_NATIVE_FLOAT, 2, dims, content->targets.values) < 0)
        return fail_to_build("targets");
    return write_attribute(file, "task", content->task);
}

struct named_shard {
    const struct shard_content *content;
    const struct names *class_names;
};

static rondo_status write_arrays(hid_t file, const void *shard)
{
    const struct shard_content *content = ((const struct named_shard *)shard)->content;
    const struct names *class_names = ((const struct named_shard *)shard)->class_names;
    TRY(write_attribute(file, "rondo_format", content->task ? 3 : content->needs_format_2 ? 2 : 1));
    TRY(content->task
            ? write_targets(file, content)
            : write_list(file, "labels", H5T_NATIVE_INT32, content->samples, content->labels));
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
    targets_free(&content->targets);
    names_free(&content->names);
}
