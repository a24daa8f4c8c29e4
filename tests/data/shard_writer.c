#include "tests/data/shard_writer.h"

#include "data/hdf5/h5.h"
#include "util/file.h"

#include <libgen.h>
#include <limits.h>

static rondo_status write_array(hid_t file, const char *name, hid_t type, int rank,
                                const hsize_t *dims, const void *values)
{
    const hid_t space = h5_hold(H5Screate_simple(rank, dims, NULL));
    const hid_t dataset =
        h5_hold(H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    if (dataset < 0 ||
        (dims[0] > 0 && H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0))
        return H5_FAIL(RONDO_ERROR_IO, "cannot write %s", name);
    return RONDO_OK;
}

static rondo_status write_file(const char *path, const struct test_shard *shard,
                               const float *targets, int64_t columns)
{
    const hid_t file = h5_hold(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    const hsize_t dims[] = {(hsize_t)shard->samples, (hsize_t)shard->height, (hsize_t)shard->width,
                            (hsize_t)shard->channels};
    const hid_t pixel =
        shard->pixel_type == RONDO_PIXEL_UINT8 ? H5T_NATIVE_UINT8 : H5T_NATIVE_FLOAT;
    TRY(write_array(file, "images", pixel, 4, dims, shard->images));
    TRY(targets ? write_array(file, "targets", H5T_NATIVE_FLOAT, 2,
                              (const hsize_t[]){dims[0], (hsize_t)columns}, targets)
                : write_array(file, "labels", H5T_NATIVE_INT32, 1, dims, shard->labels));
    if (!shard->class_names)
        return RONDO_OK;
    const hid_t text = h5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(text, H5T_VARIABLE);
    H5Tset_cset(text, H5T_CSET_UTF8);
    return write_array(file, "classes", text, 1, &(hsize_t){(hsize_t)shard->classes},
                       shard->class_names);
}

rondo_status test_shard_write(const char *path, const struct test_shard *shard)
{
    return test_shard_write_targets(path, shard, NULL, 0);
}

rondo_status test_shard_write_targets(const char *path, const struct test_shard *shard,
                                      const float *targets, int64_t columns)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    TRY(make_folders(dirname(folder)));
    return H5_SCOPE(write_file(path, shard, targets, columns));
}
