#include "data/hdf5/output/output.h"

#include "core/scoped.h"
#include "util/file.h"
#include "util/numeric.h"

#include <string.h>

hid_t h5_write_array(hid_t file, const char *name, hid_t type, int rank, const hsize_t *dims,
                     const void *values)
{
    const hid_t creation = h5_hold(H5Pcreate(H5P_DATASET_CREATE));
    const hid_t links = h5_hold(H5Pcreate(H5P_LINK_CREATE));
    H5Pset_create_intermediate_group(links, true);
    H5Pset_obj_track_times(creation, false);
    const hid_t space = h5_hold(H5Screate_simple(rank, dims, NULL));
    const hid_t dataset =
        h5_hold(H5Dcreate2(file, name, type, space, links, creation, H5P_DEFAULT));
    if ((rank == 0 || dims[0] > 0) &&
        H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        return H5I_INVALID_HID;
    return dataset;
}

bool h5_write_attribute(hid_t object, const char *name, hid_t type, const void *value)
{
    const hid_t space = h5_hold(H5Screate(H5S_SCALAR));
    const hid_t attribute =
        h5_hold(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    return H5Awrite(attribute, type, value) >= 0;
}

static rondo_status fail_to_build(const char *path)
{
    return H5_FAIL(RONDO_ERROR_MEMORY, "cannot build %s in memory", path);
}

rondo_status h5_image_begin(const char *path, hid_t *file)
{
    const hid_t access = h5_hold(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_fapl_core(access, 1 << 20, false);
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110); /* for any reader */
    *file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    return *file < 0 ? fail_to_build(path) : RONDO_OK;
}

rondo_status h5_create_file(const char *path, hid_t *file)
{
    const hid_t access = h5_file_access();
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110);
    *file = h5_hold(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    return *file < 0 ? H5_FAIL(RONDO_ERROR_IO, "cannot write %s", path) : RONDO_OK;
}

rondo_status h5_image_end(const char *path, hid_t file, rondo_status status, struct buffer *image)
{
    h5_hold(file);
    TRY(status);
    const ssize_t bytes =
        H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ? -1 : H5Fget_file_image(file, NULL, 0);
    if (bytes < 0)
        return fail_to_build(path);
    TRY(buffer_reserve(image, bytes));
    return H5Fget_file_image(file, image->data, (size_t)bytes) < 0 ? fail_to_build(path) : RONDO_OK;
}

static rondo_status build(const char *path, h5_filler *fill, const void *content,
                          struct buffer *image)
{
    hid_t file = H5I_INVALID_HID;
    TRY(h5_image_begin(path, &file));
    return h5_image_end(path, file, H5_SCOPE(fill(file, content)), image);
}

static rondo_status write_image(FILE *file, const void *content)
{
    const struct buffer *image = content;
    fwrite(image->data, 1, (size_t)image->capacity, file);
    return RONDO_OK;
}

rondo_status h5_write_file(const char *path, h5_filler *fill, const void *content, int64_t *bytes)
{
    SCOPED_BY(buffer_free) struct buffer image = {0};
    TRY(H5_SCOPE(build(path, fill, content, &image)));
    *bytes = image.capacity;
    return file_replace(path, write_image, &image);
}

rondo_status h5_write_texts(hid_t file, const char *name, const struct names *names)
{
    size_t size = 1;
    for (int64_t i = 0; i < names->count; i++)
        size = (size_t)max64((int64_t)size, (int64_t)strlen(names->items[i]));
    SCOPED char *texts = NULL;
    TRY(allocate_zeroed((void **)&texts, names->count, size));
    for (int64_t i = 0; i < names->count; i++)
        memcpy(texts + (size_t)i * size, names->items[i], strlen(names->items[i]));
    const hid_t type = h5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, size);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    H5Tset_cset(type, H5T_CSET_UTF8);
    if (h5_write_array(file, name, type, 1, &(hsize_t){(hsize_t)names->count}, texts) < 0)
        return H5_FAIL(RONDO_ERROR_MEMORY, "cannot build /%s in memory", name);
    return RONDO_OK;
}
