#include "data/hdf5/virtual.h"

#include "core/scoped.h"
#include "data/hdf5/numpy_view.h"
#include "data/hdf5/virtual_path.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { MAX_VIRTUAL_DEPTH = 4, MOST_OPEN_SOURCES = 128 };

struct mapping {
    char *file, *inside;         /* of its source, as the mapping spells them */
    hid_t given, taken;          /* selections in the virtual dataset, and in the source */
    hsize_t first_row, last_row; /* of `given` */
    struct values *source;       /* NULL while it is closed */
};

int64_t virtual_open_sources(void)
{
    return min64(MOST_OPEN_SOURCES, storage_file_allowance() / 2);
}

static rondo_status add_mapping(struct values *values, hid_t creation, size_t index)
{
    char file[PATH_MAX] = "", inside[PATH_MAX] = "";
    H5Pget_virtual_filename(creation, index, file, sizeof file - 1);
    H5Pget_virtual_dsetname(creation, index, inside, sizeof inside - 1);
    const hid_t given = h5_hold(H5Pget_virtual_vspace(creation, index));
    const hssize_t elements = H5Sget_select_npoints(given);
    if (elements < 0 || !virtual_unescape(file) || !virtual_unescape(inside))
        return REFUSE(
            "%s is virtual with an open-ended mapping, so rondo cannot tell whether it is "
            "complete; give the folder of its source files instead",
            values->name);
    if (elements == 0)
        return RONDO_OK;
    hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK] = {0};
    H5Sget_select_bounds(given, first, last);
    TRY(GROW(&values->mappings, values->mapping_count));
    struct mapping *mapping = &values->mappings[values->mapping_count++];
    *mapping = (struct mapping){.given = H5Scopy(given),
                                .taken = H5Pget_virtual_srcspace(creation, index),
                                .first_row = first[0],
                                .last_row = last[0]};
    TRY(format_text(&mapping->file, "%s", file));
    return format_text(&mapping->inside, "%s", inside);
}

rondo_status values_open(hid_t dataset, const char *name, struct values **result)
{
    TRY(ALLOCATE(result, 1));
    struct values *values = *result;
    values->dataset = H5I_INVALID_HID;
    TRY(numpy_values_open(&dataset, &values->numpy));
    values->dataset = dataset;
    H5Iinc_ref(dataset);
    TRY(format_text(&values->name, "%s", name));
    const hid_t creation = h5_hold(H5Dget_create_plist(dataset));
    values->is_virtual = H5Pget_layout(creation) == H5D_VIRTUAL;
    size_t count = 0;
    if (values->is_virtual && H5Pget_virtual_count(creation, &count) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "%s is damaged", name);
    for (size_t i = 0; i < count; i++)
        TRY(H5_SCOPE(add_mapping(values, creation, i)));
    return RONDO_OK;
}

static rondo_status stamp_file(const struct values *values, struct stamp *stamp)
{
    SCOPED char *file = NULL;
    TRY(h5_file_name(values->dataset, &file));
    TRY(io_stamp(-1, file, stamp));
    return values->latest && stamp->modified > values->latest ? io_fail_as_changed(file, false)
                                                              : RONDO_OK;
}

rondo_status values_check_unchanged(const struct values *values)
{
    return values->latest ? stamp_file(values, &(struct stamp){0}) : RONDO_OK;
}

/* NOLINTBEGIN(misc-no-recursion): a source may be virtual too, as deep as checking allows. */

void values_close(struct values *values)
{
    if (!values)
        return;
    for (int64_t i = 0; i < values->mapping_count; i++) {
        struct mapping *mapping = &values->mappings[i];
        values_close(mapping->source);
        H5Sclose(mapping->given);
        H5Sclose(mapping->taken);
        free(mapping->file);
        free(mapping->inside);
    }
    H5Idec_ref(values->dataset);
    numpy_values_close(values->numpy);
    free(values->mappings);
    free(values->name);
    free(values);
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

static rondo_status open_source(const struct values *values, const struct mapping *mapping,
                                struct values **source)
{
    char *own_file = NULL, path[PATH_MAX], name[MESSAGE_BYTES / 2];
    TRY(h5_file_name(values->dataset, &own_file));
    const bool found = virtual_find_source(own_file, mapping->file, path);
    free(own_file);
    if (!found)
        return REFUSE("its source file %s is missing; put that file beside it, or set "
                      "HDF5_VDS_PREFIX to its folder",
                      mapping->file);
    snprintf(name, sizeof name, "%.700s:%.300s", path, mapping->inside);
    hid_t file = H5I_INVALID_HID, dataset = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, mapping->inside, &dataset));
    if (!source_is_whole(dataset, mapping->taken, H5Sget_select_npoints(mapping->given)) ||
        H5Sextent_copy(mapping->taken, h5_hold(H5Dget_space(dataset))) < 0)
        return REFUSE("%s does not have the shape that is mapped from it", name);
    return values_open(dataset, name, source);
}

static rondo_status read_selection(struct values *values, hid_t type, hid_t memory, hid_t wanted,
                                   void *out);

static rondo_status read_mapping(struct values *values, struct mapping *mapping, hid_t type,
                                 hid_t memory, hid_t wanted, void *out)
{
    const hid_t to = h5_hold(H5Sselect_project_intersection(wanted, memory, mapping->given));
    if (H5Sget_select_npoints(to) == 0)
        return RONDO_OK;
    struct values *source = mapping->source;
    rondo_status status = source ? RONDO_OK : open_source(values, mapping, &source);
    if (status == RONDO_OK) {
        const hid_t from =
            h5_hold(H5Sselect_project_intersection(mapping->given, mapping->taken, wanted));
        source->latest = values->latest;
        status = read_selection(source, type, to, from, out);
    }
    if (status == RONDO_OK)
        status = values_check_unchanged(source);
    if (status == RONDO_OK && !mapping->source && values->open_sources < virtual_open_sources()) {
        mapping->source = source;
        values->open_sources++;
    }
    if (source != mapping->source)
        values_close(source);
    return status;
}

static rondo_status read_selection(struct values *values, hid_t type, hid_t memory, hid_t wanted,
                                   void *out)
{
    hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK] = {0};
    if (values->is_virtual ? H5Sget_select_bounds(wanted, first, last) < 0
                           : H5Dread(values->dataset, type, memory, wanted, H5P_DEFAULT, out) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "the values of %s cannot be read", values->name);
    for (int64_t i = 0; i < values->mapping_count; i++) {
        struct mapping *mapping = &values->mappings[i];
        if (mapping->first_row <= last[0] && mapping->last_row >= first[0])
            TRY(H5_SCOPE(read_mapping(values, mapping, type, memory, wanted, out)));
    }
    return RONDO_OK;
}

/* NOLINTEND(misc-no-recursion) */

static void close_scoped(struct values **values)
{
    values_close(*values);
}

rondo_status values_read(struct values *values, hid_t type, const hsize_t *start,
                         const hsize_t *extent, void *out)
{
    const hid_t wanted = h5_hold(H5Dget_space(values->dataset));
    const hid_t memory =
        h5_hold(start ? H5Screate_simple(H5Sget_simple_extent_ndims(wanted), extent, NULL)
                      : H5Scopy(wanted));
    if (start && H5Sselect_hyperslab(wanted, H5S_SELECT_SET, start, NULL, extent, NULL) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "the values of %s cannot be read", values->name);
    return read_selection(values, type, memory, wanted, out);
}

rondo_status values_read_once(hid_t dataset, const char *name, hid_t type, const hsize_t *start,
                              const hsize_t *extent, void *out)
{
    SCOPED_BY(close_scoped) struct values *values = NULL;
    TRY(values_open(dataset, name, &values));
    return values_read(values, type, start, extent, out);
}

static rondo_status check_source(const struct values *values, const struct mapping *mapping,
                                 int depth, struct reach *reach)
{
    SCOPED_BY(close_scoped) struct values *source = NULL;
    struct stamp stamp = {0};
    TRY(open_source(values, mapping, &source));
    TRY(storage_check_readable(source->dataset, source->name, depth + 1, reach));
    TRY(stamp_file(source, &stamp));
    reach->modified = max64(reach->modified, stamp.modified);
    reach->sources++;
    return RONDO_OK;
}

static rondo_status check_mappings(const struct values *values, int depth, struct reach *reach)
{
    if (depth == MAX_VIRTUAL_DEPTH)
        return REFUSE("%s is virtual over %d deep", values->name, depth);
    const hid_t rest = h5_hold(H5Dget_space(values->dataset));
    hsize_t start[H5S_MAX_RANK] = {0}, dims[H5S_MAX_RANK];
    H5Sget_simple_extent_dims(rest, dims, NULL);
    H5Sselect_hyperslab(rest, H5S_SELECT_SET, start, NULL, dims, NULL);
    for (int64_t i = 0; i < values->mapping_count; i++) {
        const hid_t given = values->mappings[i].given;
        const rondo_status status =
            H5_SCOPE(check_source(values, &values->mappings[i], depth, reach));
        if (status != RONDO_OK)
            return FAIL(status, "%s is virtual, and %s", values->name, rondo_error_message());
        /* Mappings may overlap, so their sizes would not tell whether they cover the whole. */
        if (H5Sget_select_type(given) == H5S_SEL_ALL)
            H5Sselect_none(rest);
        else
            H5Smodify_select(rest, H5S_SELECT_NOTB, given);
    }
    if (H5Sget_select_npoints(rest) != 0)
        return REFUSE("%s is virtual, and part of it has no source; map the rest, or shrink it",
                      values->name);
    return RONDO_OK;
}

rondo_status virtual_check_sources(hid_t dataset, const char *name, int depth, struct reach *reach)
{
    SCOPED_BY(close_scoped) struct values *values = NULL;
    TRY(values_open(dataset, name, &values));
    return check_mappings(values, depth, reach);
}
