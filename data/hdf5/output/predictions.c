#include "data/hdf5/output/predictions.h"

#include "data/hdf5/output/output.h"
#include "util/file.h"
#include "util/numeric.h"

#include <stdlib.h>

static rondo_status check_holds_predictions(const char *path)
{
    hid_t file = H5I_INVALID_HID;
    H5G_info_t root;
    if (h5_open_file(path, &file) == RONDO_OK && H5Lexists(file, "predictions", H5P_DEFAULT) > 0 &&
        H5Gget_info(file, &root) >= 0 &&
        root.nlinks == 1U + (H5Lexists(file, "names", H5P_DEFAULT) > 0) +
                           (H5Lexists(file, "sizes", H5P_DEFAULT) > 0))
        return RONDO_OK;
    return REFUSE(
        "--out %s would replace something other than earlier predictions; choose another name",
        path);
}

rondo_status predictions_check_path(const char *path)
{
    struct stat existing;
    if (stat(path, &existing) == 0 && (existing.st_size > 0 || !S_ISREG(existing.st_mode)))
        TRY(H5_SCOPE(check_holds_predictions(path)));
    return file_check_writable(path);
}

rondo_status predictions_open(const char *path, struct predictions *predictions)
{
    TRY(predictions_check_path(path));
    return allocate_zeroed(&predictions->values, predictions->samples,
                           (size_t)max64(1, predictions->columns) * sizeof(float));
}

static rondo_status fill(hid_t file, const void *content)
{
    const struct predictions *p = content;
    const hsize_t dims[] = {(hsize_t)p->samples, (hsize_t)p->columns};
    if (h5_write_array(file, "predictions", p->columns ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT32,
                       p->columns ? 2 : 1, dims, p->values) < 0)
        return H5_FAIL(RONDO_ERROR_MEMORY, "cannot build the file of predictions in memory");
    return p->names.count == p->samples ? h5_write_texts(file, "names", &p->names) : RONDO_OK;
}

rondo_status predictions_write(const char *path, const struct predictions *predictions)
{
    int64_t bytes = 0;
    return h5_write_file(path, fill, predictions, &bytes);
}

void predictions_free(struct predictions *predictions)
{
    free(predictions->values);
    names_free(&predictions->names);
}
