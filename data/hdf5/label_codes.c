#include "data/hdf5/label_codes.h"

#include "data/classes.h"
#include "data/hdf5/cf.h"
#include "data/hdf5/labels.h"
#include "data/hdf5/virtual.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct code {
    double value;
    const char *name;
};

struct codes {
    char source[MESSAGE_BYTES / 2]; /* FILE:/path */
    struct names names;
    double *values;      /* one for each name */
    struct code *sorted; /* by value, without those that mark a missing label */
    int64_t count;       /* of those */
};

static void codes_free(struct codes *codes)
{
    names_free(&codes->names);
    free(codes->values);
    free(codes->sorted);
}

static rondo_status add_member(hid_t type, unsigned member, struct codes *codes)
{
    const hid_t base = h5_hold(H5Tget_super(type));
    double *value = &codes->values[member]; /* converted in place */
    if (H5Tget_size(type) > sizeof *value || H5Tget_member_value(type, member, value) < 0 ||
        H5Tconvert(base, H5T_NATIVE_DOUBLE, 1, value, NULL, H5P_DEFAULT) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "%s has a damaged enum type", codes->source);
    char *name = H5Tget_member_name(type, member);
    const rondo_status status = names_add(&codes->names, "%s", name ? name : "");
    H5free_memory(name);
    return status;
}

/* h5py stores booleans as an enum of FALSE and TRUE, which name no classes. */
static rondo_status read_members(hid_t type, struct codes *codes)
{
    const int count = H5Tget_nmembers(type);
    if (count < 1 || (count == 2 && H5Tget_member_index(type, "FALSE") >= 0 &&
                      H5Tget_member_index(type, "TRUE") >= 0))
        return RONDO_OK;
    TRY(ALLOCATE(&codes->values, count));
    for (int i = 0; i < count; i++)
        TRY(H5_SCOPE(add_member(type, (unsigned)i, codes)));
    return RONDO_OK;
}

/* CF wants one string of words, but a list of strings is common too. */
static rondo_status read_meanings(hid_t dataset, struct names *names)
{
    SCOPED_BY(names_free) struct names texts = {0};
    TRY(text_attribute_read(dataset, "flag_meanings", &texts));
    for (int64_t i = 0; texts.count > 1 && i < texts.count; i++)
        TRY(names_add(names, "%s", texts.items[i]));
    char *rest = texts.count == 1 ? texts.items[0] : NULL;
    for (const char *word; rest && (word = strtok_r(rest, " \t\r\n", &rest));)
        TRY(names_add(names, "%s", word));
    return RONDO_OK;
}

/* With flag_masks, a label would be a set of bits and not one class. */
static rondo_status read_flags(hid_t dataset, struct codes *codes)
{
    if (H5Aexists(dataset, "flag_values") <= 0 || H5Aexists(dataset, "flag_meanings") <= 0 ||
        H5Aexists(dataset, "flag_masks") > 0)
        return RONDO_OK;
    TRY(read_meanings(dataset, &codes->names));
    TRY(ALLOCATE(&codes->values, codes->names.count));
    const hid_t values = h5_hold(H5Aopen(dataset, "flag_values", H5P_DEFAULT));
    if (H5Sget_simple_extent_npoints(h5_hold(H5Aget_space(values))) != codes->names.count ||
        H5Aread(values, H5T_NATIVE_DOUBLE, codes->values) < 0)
        return REFUSE("%s: its flag_values are not one number for each of its %" PRId64
                      " flag_meanings; correct them, or give --cf-attributes ignore",
                      codes->source, codes->names.count);
    return RONDO_OK;
}

static int compare_codes(const void *a, const void *b)
{
    const double x = ((const struct code *)a)->value, y = ((const struct code *)b)->value;
    return (x > y) - (x < y);
}

static rondo_status sort_codes(const struct cf *cf, struct codes *codes)
{
    TRY(ALLOCATE(&codes->sorted, codes->names.count));
    for (int64_t i = 0; i < codes->names.count; i++) {
        TRY(class_name_check(codes->names.items[i], codes->source));
        if (cf->is_unsigned || !isnan(unpack_number(&cf->packing, codes->values[i])))
            codes->sorted[codes->count++] = (struct code){codes->values[i], codes->names.items[i]};
    }
    qsort(codes->sorted, (size_t)codes->count, sizeof *codes->sorted, compare_codes);
    return RONDO_OK;
}

static rondo_status look_up(hid_t dataset, const struct codes *codes, int64_t samples,
                            int32_t *labels)
{
    SCOPED double *values = NULL;
    TRY(ALLOCATE(&values, samples));
    TRY(values_read_once(dataset, codes->source, H5T_NATIVE_DOUBLE, NULL, NULL, values));
    for (int64_t row = 0; row < samples; row++) {
        const struct code *code = bsearch(&(struct code){values[row], NULL}, codes->sorted,
                                          (size_t)codes->count, sizeof *code, compare_codes);
        if (!code || isnan(values[row]))
            return REFUSE("%s, row %" PRId64 ": the label %g is marked as missing, or is not among "
                          "the values that the array names; leave out the samples that have no "
                          "label, or give --cf-attributes ignore",
                          codes->source, row, values[row]);
        labels[row] = (int32_t)(code - codes->sorted);
    }
    return RONDO_OK;
}

rondo_status label_codes_read(const struct catalog *catalog, const struct array *array,
                              int64_t samples, int32_t *labels, struct names *names,
                              bool *renumbered)
{
    SCOPED_BY(codes_free) struct codes codes = {0};
    snprintf(codes.source, sizeof codes.source, "%s:%s", catalog->file, array->path);
    hid_t dataset = H5I_INVALID_HID;
    TRY(h5_open_object(catalog->root, catalog->file, array->path, &dataset));
    if (H5Sget_simple_extent_npoints(h5_hold(H5Dget_space(dataset))) != samples)
        return RONDO_OK;
    const hid_t type = h5_hold(H5Dget_type(dataset));
    TRY(H5Tget_class(type) == H5T_ENUM ? read_members(type, &codes) : read_flags(dataset, &codes));
    if (codes.names.count == 0)
        return RONDO_OK;
    struct storage storage;
    struct cf cf;
    TRY(storage_open(catalog, array, &dataset, &storage));
    TRY(cf_read(dataset, storage.number, codes.source, &cf));
    TRY(sort_codes(&cf, &codes));
    TRY(look_up(dataset, &codes, samples, labels));
    for (int64_t k = 0; k < codes.count; k++) {
        *renumbered |= codes.sorted[k].value != (double)k;
        TRY(names_add(names, "%s", codes.sorted[k].name));
    }
    return RONDO_OK;
}
