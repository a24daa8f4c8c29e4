#include "data/hdf5/virtual.h"

#include "core/memory.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_VIRTUAL_DEPTH = 4 };

struct check {
    hid_t dataset, creation;
    const char *name;
    char *file; /* that holds the virtual dataset */
    int depth;
    struct reach *reach;
    uint64_t previous_source; /* the hash of its path */
    double mapped;            /* elements */
};

static bool found_under(const char *folder, int length, const char *name, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", name) <
               PATH_MAX &&
           access(path, F_OK) == 0;
}

static bool found_under_prefixes(const char *origin, int origin_length, const char *name,
                                 char path[PATH_MAX])
{
    static const char marker[] = "${ORIGIN}";
    const char *prefixes = getenv("HDF5_VDS_PREFIX");
    if (prefixes && strncmp(prefixes, marker, strlen(marker)) == 0) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s./%s", origin_length, origin,
                 prefixes + strlen(marker));
        return found_under(folder, (int)strlen(folder), name, path);
    }
    for (const char *next = prefixes; next && *next; next += strspn(next, ":")) {
        const int length = (int)strcspn(next, ":");
        if (found_under(next, length, name, path))
            return true;
        next += length;
    }
    return false;
}

/* Looks where HDF5 does: at an absolute name as it is, and then by its last part, or by a relative
 * name, under HDF5_VDS_PREFIX, beside the virtual file, and in the working folder. */
static bool find_source(const char *file, const char *source, char path[PATH_MAX])
{
    if (strcmp(source, ".") == 0)
        return found_under("", 0, file, path);
    if (source[0] == '/' && found_under("", 0, source, path))
        return true;
    const char *name = source[0] == '/' ? io_base_name(source) : source;
    const int folder_length = (int)(io_base_name(file) - file);
    char real[PATH_MAX];
    return found_under_prefixes(file, folder_length, name, path) ||
           found_under(file, folder_length, name, path) || found_under("", 0, name, path) ||
           (realpath(file, real) &&
            found_under(real, (int)(io_base_name(real) - real), name, path));
}

/* Undoes the doubling of '%'. False for "%b", which stands for any number of files. */
static bool unescape(char *name)
{
    char *out = name;
    for (const char *in = name; *in; in++) {
        if (*in == '%' && *++in != '%')
            return false;
        *out++ = *in;
    }
    *out = '\0';
    return true;
}

/* A mapping of "all" of a source does not record that source's shape. */
static bool source_is_whole(hid_t source, hid_t wanted, hssize_t elements)
{
    const hid_t space = h5_hold(H5Dget_space(source));
    if (H5Sget_select_type(wanted) == H5S_SEL_ALL)
        return H5Sget_simple_extent_npoints(space) == elements;
    hsize_t dims[H5S_MAX_RANK], first[H5S_MAX_RANK], last[H5S_MAX_RANK];
    const int rank = H5Sget_simple_extent_dims(space, dims, NULL);
    if (rank != H5Sget_simple_extent_ndims(wanted) || H5Sget_select_bounds(wanted, first, last) < 0)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        if (last[axis] >= dims[axis])
            return false;
    }
    return true;
}

/* HDF5 opens a source when it is first read, and keeps it. It locks the file whatever the virtual
 * file was opened with, and takes a failure for a missing source; but it shares a file that is open
 * already. So each file is read from once while it is open here. */
static rondo_status attach_source(const struct check *check, size_t index)
{
    if (++check->reach->files > storage_file_allowance())
        return FAIL(RONDO_ERROR_INPUT,
                    "it is one more than the %" PRId64 " files that may be open together; raise "
                    "ulimit -n, or give the folder of the source files instead",
                    storage_file_allowance());
    const hid_t mapped = h5_hold(H5Pget_virtual_vspace(check->creation, index));
    hsize_t block[2 * H5S_MAX_RANK] = {0}, ones[H5S_MAX_RANK];
    if (H5Sget_select_type(mapped) == H5S_SEL_HYPERSLABS)
        H5Sget_select_hyper_blocklist(mapped, 0, 1, block);
    for (int axis = 0; axis < H5S_MAX_RANK; axis++)
        ones[axis] = 1;
    const hid_t space = h5_hold(H5Dget_space(check->dataset));
    const hid_t memory = h5_hold(H5Screate_simple(1, ones, NULL));
    double value = 0;
    if (H5Sselect_hyperslab(space, H5S_SELECT_SET, block, NULL, ones, NULL) < 0 ||
        H5Dread(check->dataset, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, &value) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "it cannot be read as numbers");
    return RONDO_OK;
}

static rondo_status check_source(struct check *check, size_t index, const char *path,
                                 const char *inside, hssize_t elements)
{
    char name[MESSAGE_BYTES / 2];
    snprintf(name, sizeof name, "%.700s:%.300s", path, inside);
    hid_t file = H5I_INVALID_HID, source = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, inside, &source));
    if (!source_is_whole(source, h5_hold(H5Pget_virtual_srcspace(check->creation, index)),
                         elements))
        return FAIL(RONDO_ERROR_INPUT, "%s does not have the shape that is mapped from it", name);
    TRY(storage_check_readable(source, name, check->depth + 1, check->reach));
    if (hash_text(0, path) == check->previous_source)
        return RONDO_OK;
    check->previous_source = hash_text(0, path);
    const rondo_status status = attach_source(check, index);
    return status == RONDO_OK ? status : rondo_fail(status, "%s: %s", name, rondo_error_message());
}

static rondo_status check_mapping(struct check *check, size_t index)
{
    char source[PATH_MAX] = "", inside[PATH_MAX] = "", path[PATH_MAX];
    H5Pget_virtual_filename(check->creation, index, source, sizeof source - 1);
    H5Pget_virtual_dsetname(check->creation, index, inside, sizeof inside - 1);
    const hssize_t elements =
        H5Sget_select_npoints(h5_hold(H5Pget_virtual_vspace(check->creation, index)));
    if (elements < 0 || !unescape(source) || !unescape(inside))
        return FAIL(RONDO_ERROR_INPUT,
                    "%s is virtual with an open-ended mapping, so rondo cannot tell whether it is "
                    "complete; give the folder of its source files instead",
                    check->name);
    if (elements == 0)
        return RONDO_OK;
    if (!find_source(check->file, source, path))
        return FAIL(RONDO_ERROR_INPUT,
                    "%s is virtual, and its source file %s is missing; put that file beside it, or "
                    "set HDF5_VDS_PREFIX to its folder",
                    check->name, source);
    const rondo_status status = check_source(check, index, path, inside, elements);
    if (status != RONDO_OK)
        return rondo_fail(status, "%s is virtual, and a source is at fault: %s", check->name,
                          rondo_error_message());
    check->mapped += (double)elements;
    return RONDO_OK;
}

static rondo_status check_mappings(struct check *check)
{
    size_t count = 0;
    if (check->depth == MAX_VIRTUAL_DEPTH || H5Pget_virtual_count(check->creation, &count) < 0)
        return FAIL(RONDO_ERROR_INPUT, "%s is virtual, and nested too deeply", check->name);
    for (size_t i = 0; i < count; i++)
        TRY(H5_SCOPE(check_mapping(check, i)));
    if (check->mapped < (double)H5Sget_simple_extent_npoints(h5_hold(H5Dget_space(check->dataset))))
        return FAIL(RONDO_ERROR_INPUT,
                    "%s is virtual, and part of it has no source; map the rest, or shrink it",
                    check->name);
    return RONDO_OK;
}

rondo_status virtual_check_sources(hid_t dataset, hid_t creation, const char *name, int depth,
                                   struct reach *reach)
{
    struct check check = {
        .dataset = dataset, .creation = creation, .name = name, .depth = depth, .reach = reach};
    TRY(h5_file_name(dataset, &check.file));
    const rondo_status status = check_mappings(&check);
    free(check.file);
    return status;
}
