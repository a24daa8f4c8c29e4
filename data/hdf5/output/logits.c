#include "data/hdf5/output/logits.h"

#include "core/os/quota.h"
#include "data/hdf5/output/output.h"
#include "util/file.h"
#include "util/memory.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { COPIES = 3 }; /* the caller's, HDF5's, and the file's image */

static rondo_status check_holds_logits(const char *path)
{
    hid_t file = H5I_INVALID_HID;
    H5G_info_t root;
    if (h5_open_file(path, &file) == RONDO_OK && H5Lexists(file, "logits", H5P_DEFAULT) > 0 &&
        H5Gget_info(file, &root) >= 0 && root.nlinks == 1)
        return RONDO_OK;
    return REFUSE(
        "--logits %s would replace something other than earlier logits; choose another name", path);
}

rondo_status logits_check(const char *path, int64_t samples, int64_t classes)
{
    const int64_t available = host_memory_share(1);
    if (samples > available / (COPIES * classes * (int64_t)sizeof(float)))
        return FAIL(RONDO_ERROR_MEMORY,
                    "%d copies of the logits of %" PRId64 " samples in %" PRId64
                    " classes do not fit in the free %s; predict part of the data at a time",
                    COPIES, samples, classes, format_bytes(available).text);
    struct stat existing;
    if (stat(path, &existing) == 0 && (existing.st_size > 0 || !S_ISREG(existing.st_mode)))
        TRY(H5_SCOPE(check_holds_logits(path)));
    return file_check_writable(path);
}

struct matrix {
    const float *values;
    hsize_t dims[2];
};

static rondo_status fill(hid_t file, const void *content)
{
    const struct matrix *logits = content;
    if (h5_write_array(file, "logits", H5T_NATIVE_FLOAT, 2, logits->dims, logits->values) < 0)
        return H5_FAIL(RONDO_ERROR_MEMORY, "cannot build the file of logits in memory");
    return RONDO_OK;
}

rondo_status logits_write(const char *path, const float *logits, int64_t samples, int64_t classes)
{
    const struct matrix matrix = {logits, {(hsize_t)samples, (hsize_t)classes}};
    int64_t bytes = 0;
    return h5_write_file(path, fill, &matrix, &bytes);
}
