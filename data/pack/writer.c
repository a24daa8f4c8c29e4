/* HDF5 builds the file in memory, and rondo writes it: a full disk under HDF5 itself leaves a file
 * that cannot be closed, and a library that crashes at exit. */
#include "data/pack/writer.h"

#include "core/file.h"
#include "core/memory.h"
#include "core/numeric.h"
#include "data/shard.h"

#include <stdlib.h>
#include <string.h>

static rondo_status fail_to_build(const char *part)
{
    return H5_FAIL(RONDO_ERROR_MEMORY, "cannot build a shard's %s in memory", part);
}

static rondo_status write_attribute(hid_t object, const char *name, int64_t value)
{
    const hid_t space = h5_hold(H5Screate(H5S_SCALAR));
    const hid_t attribute =
        h5_hold(H5Acreate2(object, name, H5T_STD_I64LE, space, H5P_DEFAULT, H5P_DEFAULT));
    return H5Awrite(attribute, H5T_NATIVE_INT64, &value) < 0 ? fail_to_build(name) : RONDO_OK;
}

/* Without times, so that packing the same input gives the same bytes. The result is held. */
static hid_t write_array(hid_t file, const char *name, hid_t type, int rank, const hsize_t *dims,
                         const void *values)
{
    const hid_t creation = h5_hold(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_obj_track_times(creation, false);
    const hid_t space = h5_hold(H5Screate_simple(rank, dims, NULL));
    const hid_t dataset =
        h5_hold(H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    if (dims[0] > 0 && H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        return H5I_INVALID_HID;
    return dataset;
}

static rondo_status write_list(hid_t file, const char *name, hid_t type, int64_t count,
                               const void *values)
{
    const hsize_t length = (hsize_t)count;
    return write_array(file, name, type, 1, &length, values) < 0 ? fail_to_build(name) : RONDO_OK;
}

static rondo_status write_class_names(hid_t file, const struct names *names)
{
    size_t size = 1;
    for (int64_t i = 0; i < names->count; i++)
        size = (size_t)max64((int64_t)size, (int64_t)strlen(names->items[i]));
    char *texts = NULL;
    TRY(allocate_zeroed((void **)&texts, names->count, size));
    for (int64_t i = 0; i < names->count; i++)
        memcpy(texts + (size_t)i * size, names->items[i], strlen(names->items[i]));
    const hid_t type = h5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, size);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    H5Tset_cset(type, H5T_CSET_UTF8);
    const rondo_status status = write_list(file, "classes", type, names->count, texts);
    free(texts);
    return status;
}

static rondo_status write_photos(hid_t file, const struct shard_content *content)
{
    TRY(write_list(file, "offsets", H5T_NATIVE_INT64, content->samples + 1, content->offsets));
    const hsize_t bytes = (hsize_t)content->offsets[content->samples];
    const hid_t photos = write_array(file, "photos", H5T_NATIVE_UINT8, 1, &bytes, content->data);
    if (photos < 0)
        return fail_to_build("photos");
    TRY(write_attribute(photos, "height", content->shape.height));
    TRY(write_attribute(photos, "width", content->shape.width));
    return write_attribute(photos, "channels", content->shape.channels);
}

static rondo_status write_pixels(hid_t file, const struct shard_content *content)
{
    const struct image_shape shape = content->shape;
    const hsize_t dims[] = {(hsize_t)content->samples, (hsize_t)shape.height, (hsize_t)shape.width,
                            (hsize_t)shape.channels};
    const hid_t type = shape.type == RONDO_PIXEL_UINT8 ? H5T_NATIVE_UINT8 : H5T_NATIVE_FLOAT;
    return write_array(file, "images", type, 4, dims, content->data) < 0 ? fail_to_build("images")
                                                                         : RONDO_OK;
}

static rondo_status write_arrays(hid_t file, const struct shard_content *content,
                                 const struct names *class_names)
{
    TRY(write_attribute(file, "rondo_format", SHARD_FORMAT));
    TRY(write_list(file, "labels", H5T_NATIVE_INT32, content->samples, content->labels));
    if (class_names->count > 0)
        TRY(write_class_names(file, class_names));
    return content->offsets ? write_photos(file, content) : write_pixels(file, content);
}

static rondo_status build(const char *path, const struct shard_content *content,
                          const struct names *class_names, struct buffer *image)
{
    const hid_t access = h5_hold(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_fapl_core(access, 1 << 20, false);
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110); /* for any reader */
    const hid_t file = h5_hold(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    if (file < 0)
        return fail_to_build("file");
    TRY(H5_SCOPE(write_arrays(file, content, class_names)));
    const ssize_t bytes =
        H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ? -1 : H5Fget_file_image(file, NULL, 0);
    if (bytes < 0)
        return fail_to_build("file");
    TRY(buffer_reserve(image, bytes));
    return H5Fget_file_image(file, image->data, (size_t)bytes) < 0 ? fail_to_build("file")
                                                                   : RONDO_OK;
}

static rondo_status write_image(FILE *file, const void *content)
{
    const struct buffer *image = content;
    fwrite(image->data, 1, (size_t)image->capacity, file);
    return RONDO_OK;
}

rondo_status shard_write(const char *path, const struct shard_content *content,
                         const struct names *class_names, int64_t *bytes)
{
    struct buffer image = {0};
    rondo_status status = H5_SCOPE(build(path, content, class_names, &image));
    if (status == RONDO_OK)
        status = file_replace(path, write_image, &image);
    *bytes = image.capacity;
    free(image.data);
    return status;
}

void shard_content_free(struct shard_content *content)
{
    free(content->data);
    free(content->offsets);
    free(content->labels);
}
