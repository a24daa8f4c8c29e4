#include "data/shards/variable.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <stdio.h>

rondo_status variable_locate(const struct catalog *catalog, const struct array *array,
                             hid_t dataset, struct variable *variable)
{
    struct storage *storage = &variable->storage;
    char **file = &variable->file;
    TRY(format_text(&variable->path, "%s", array->path));
    TRY(h5_file_name(dataset, file));
    const bool plain = storage->access == ACCESS_PLAIN;
    variable->self_contained = plain || (!storage->is_virtual && strcmp(*file, catalog->file) == 0);
    variable->examined_here = true;
    TRY(io_stamp(-1, *file, &variable->stamp));
    if (!plain && strcmp(*file, catalog->file) != 0) { /* HDF5 follows the links again */
        storage->reach.modified = max64(storage->reach.modified, variable->stamp.modified);
        TRY(io_stamp(-1, catalog->file, &variable->stamp));
        free(*file);
        TRY(format_text(file, "%s", catalog->file));
    }
    if (plain && storage->offset + array->dims[0] * storage->row_bytes > variable->stamp.bytes)
        return REFUSE("%s is cut off or damaged; copy or download it again", *file);
    return RONDO_OK;
}

rondo_status variable_open(const struct catalog *catalog, const struct array *array,
                           bool applies_cf, struct variable *variable)
{
    char name[MESSAGE_BYTES / 2];
    snprintf(name, sizeof name, "%s:%s", catalog->file, array->path);
    if (array->kind != ARRAY_NUMBERS)
        return REFUSE("%s does not hold numbers", name);
    hid_t dataset = H5I_INVALID_HID;
    TRY(storage_open(catalog, array, &dataset, &variable->storage));
    memcpy(variable->dims, array->dims, sizeof variable->dims);
    variable->applies_cf = applies_cf;
    if (applies_cf)
        TRY(cf_read(dataset, variable->storage.number, name, &variable->cf));
    return variable_locate(catalog, array, dataset, variable);
}

static rondo_status open_like(const struct variable *first, const char *file,
                              struct variable *variable)
{
    SCOPED_BY(catalog_free) struct catalog catalog = {0};
    TRY(catalog_open(file, &catalog));
    TRY(catalog_add(&catalog, first->path));
    const struct array *array = catalog_find(&catalog, first->path);
    if (!array || array->rank != first->storage.rank ||
        memcmp(array->dims, first->dims, sizeof first->dims) != 0)
        return REFUSE("%s:%s is not of the shape that it has in %s; every file must hold one "
                      "sample of one size",
                      file, array ? array_text(array).text : first->path, first->file);
    TRY(variable_open(&catalog, array, first->applies_cf, variable));
    variable->axes = first->axes;
    /* These settle the scale, and whether values may be missing. */
    if (number_pixel_type(variable_number(variable)) != number_pixel_type(variable_number(first)) ||
        variable->cf.packs > first->cf.packs)
        return REFUSE("%s:%s differs from that of %s in its type or its CF attributes; store all "
                      "samples alike",
                      file, array_text(array).text, first->file);
    return RONDO_OK;
}

rondo_status variable_open_like(const struct variable *first, const char *file,
                                struct variable *variable)
{
    return H5_SCOPE(open_like(first, file, variable));
}

void variable_free(struct variable *variable)
{
    free(variable->file);
    free(variable->path);
    *variable = (struct variable){0};
}
