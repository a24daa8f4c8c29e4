#include "data/hdf5/labels.h"

#include "core/scoped.h"
#include "data/classes.h"
#include "data/hdf5/cf.h"
#include "data/hdf5/name_hints.h"
#include "data/hdf5/virtual.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

enum { BLOCK_VALUES = 1 << 20 };

/* Axes of length 1 aside, an array of labels is [N], [N,K] or [K,N]. */
struct label_shape {
    int sample_axis; /* -1 if no axis fits */
    int64_t width;   /* K, or 1 */
    bool transposed;
};

static struct label_shape label_shape(const struct array *array, int64_t samples)
{
    int axes[MAX_AXES], count = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->dims[axis] != 1 || (samples == 1 && axis == 0))
            axes[count++] = axis;
    }
    struct label_shape shape = {-1, 1, false};
    if (array->kind != ARRAY_NUMBERS || count < 1 || count > 2)
        return shape;
    const int first = axes[0], last = axes[count - 1];
    shape.transposed = count == 2 && array->dims[last] == samples &&
                       (array->matlab || array->dims[first] != samples);
    if (count == 2)
        shape.width = array->dims[shape.transposed ? first : last];
    if (shape.width > 0 && shape.width <= MAX_CLASSES &&
        (shape.transposed || array->dims[first] == samples))
        shape.sample_axis = shape.transposed ? last : first;
    return shape;
}

bool labels_fit(const struct array *array, int64_t samples)
{
    return label_shape(array, samples).sample_axis >= 0;
}

static rondo_status find_hot(const double *values, int64_t step, int64_t width, const char *name,
                             int64_t row, int32_t *label)
{
    int64_t ones = 0;
    for (int64_t k = 0; k < width; k++) {
        const double value = values[k * step];
        if (value != 0 && value != 1)
            return REFUSE("%s, row %" PRId64
                          ": %g is neither 0 nor 1, so these rows are not one-hot "
                          "labels; for regression, give --task regress, and if it marks an unknown "
                          "label, --ignore-label",
                          name, row, value);
        if (value == 1) {
            *label = (int32_t)k;
            ones++;
        }
    }
    if (ones != 1)
        return REFUSE("%s, row %" PRId64 ": %" PRId64
                      " classes are marked, as in multi-label data; "
                      "for that, give --task multi-label",
                      name, row, ones);
    return RONDO_OK;
}

struct label_reading {
    const struct array *array;
    struct label_shape shape;
    hid_t dataset;
    char name[MESSAGE_BYTES / 2];
    double *values;
    struct cf cf;
    int bytes; /* of a stored number */
};

static rondo_status unpack_label(const struct label_reading *r, int64_t row, double *value)
{
    const double stored = *value;
    if (r->cf.is_unsigned && stored < 0)
        *value += ldexp(1, 8 * r->bytes);
    if (r->cf.packs)
        *value = unpack_number(&r->cf.packing, *value);
    if (isnan(*value) && !isnan(stored))
        return REFUSE("%s, row %" PRId64
                      ": the file marks the label %g as missing; leave out the samples "
                      "that have no label, or if it is a class, give --cf-attributes ignore",
                      r->name, row, stored);
    return RONDO_OK;
}

static rondo_status read_block(const struct label_reading *r, int64_t first, int64_t count,
                               int32_t *labels)
{
    hsize_t start[MAX_AXES] = {0}, extent[MAX_AXES];
    for (int axis = 0; axis < r->array->rank; axis++)
        extent[axis] = (hsize_t)r->array->dims[axis];
    start[r->shape.sample_axis] = (hsize_t)first;
    extent[r->shape.sample_axis] = (hsize_t)count;
    TRY(values_read_once(r->dataset, r->name, H5T_NATIVE_DOUBLE, start, extent, r->values));
    const int64_t width = r->shape.width;
    for (int64_t i = 0, row = first; i < count; i++, row++) {
        if (width == 1) {
            TRY(unpack_label(r, row, &r->values[i]));
            labels[row] = -1;
            if (r->values[i] != -1)
                TRY(label_from_number(r->values[i], r->name, row, &labels[row]));
        } else if (r->shape.transposed) {
            TRY(find_hot(r->values + i, count, width, r->name, row, &labels[row]));
        } else {
            TRY(find_hot(r->values + i * width, 1, width, r->name, row, &labels[row]));
        }
    }
    return RONDO_OK;
}

/* Beside any label but +1, a -1 marks a sample that has none. */
static rondo_status check_signs(const char *name, const int32_t *labels, int64_t samples)
{
    bool signs = true;
    for (int64_t row = 0; row < samples; row++)
        signs &= labels[row] == -1 || labels[row] == 1;
    for (int64_t row = 0; !signs && row < samples; row++) {
        if (labels[row] < 0)
            return label_from_number(-1, name, row, &(int32_t){0});
    }
    return RONDO_OK;
}

rondo_status labels_read(const struct catalog *catalog, const struct array *array, int64_t samples,
                         bool unpacks, int32_t *labels, bool *one_hot)
{
    struct label_reading reading = {.array = array, .shape = label_shape(array, samples)};
    snprintf(reading.name, sizeof reading.name, "%s:%s", catalog->file, array->path);
    *one_hot = reading.shape.width > 1;
    struct storage storage;
    TRY(storage_open(catalog, array, &reading.dataset, &storage));
    reading.bytes = storage.number.bytes;
    if (unpacks)
        TRY(cf_read(reading.dataset, storage.number, reading.name, &reading.cf));
    const int64_t block = min64(samples, max64(1, BLOCK_VALUES / reading.shape.width));
    SCOPED double *values = NULL;
    TRY(ALLOCATE(&values, block * reading.shape.width));
    reading.values = values;
    for (int64_t first = 0; first < samples; first += block)
        TRY(H5_SCOPE(read_block(&reading, first, min64(block, samples - first), labels)));
    return check_signs(reading.name, labels, samples);
}

rondo_status labels_read_floats(const struct catalog *catalog, const struct array *array,
                                int64_t samples, bool unpacks, struct targets *targets)
{
    const struct label_shape shape = label_shape(array, samples);
    char name[MESSAGE_BYTES / 2];
    snprintf(name, sizeof name, "%s:%s", catalog->file, array->path);
    hid_t dataset = H5I_INVALID_HID;
    struct storage storage;
    struct cf cf = {0};
    TRY(storage_open(catalog, array, &dataset, &storage));
    if (unpacks)
        TRY(cf_read(dataset, storage.number, name, &cf));
    SCOPED double *stored = NULL;
    TRY(ALLOCATE(&stored, samples * shape.width));
    TRY(values_read_once(dataset, name, H5T_NATIVE_DOUBLE, NULL, NULL, stored));
    *targets = (struct targets){.rows = samples, .columns = shape.width};
    TRY(ALLOCATE(&targets->values, samples * shape.width));
    for (int64_t i = 0; i < samples * shape.width; i++) {
        double value = stored[shape.transposed ? i % shape.width * samples + i / shape.width : i];
        if (cf.is_unsigned && value < 0)
            value += ldexp(1, 8 * storage.number.bytes);
        targets->values[i] = (float)(cf.packs ? unpack_number(&cf.packing, value) : value);
    }
    return RONDO_OK;
}

int64_t text_count(const struct array *array)
{
    const bool list = array->rank == 1 || (array->rank == 2 && array->dims[1] == 1);
    return array->kind == ARRAY_TEXT && list ? array->dims[0] : 0;
}

/* The nearest list that is named for classes. One with an entry for each sample lists something
 * else, unless it has the shards' own name; and two that are equally near name nothing. */
static const struct array *find_class_names(const struct catalog *catalog,
                                            const struct array *labels, int64_t samples)
{
    const struct array *best = NULL;
    int64_t best_score = 0;
    for (int64_t i = 0; i < catalog->count; i++) {
        const struct array *array = &catalog->arrays[i];
        const bool standard = path_ends_in(array->path, "classes");
        if (text_count(array) == 0 || text_count(array) > MAX_CLASSES ||
            !path_names_classes(array->path) || (text_count(array) == samples && !standard))
            continue;
        const int64_t depth = io_base_name(array->path) - array->path;
        const int64_t score =
            1 + standard + (path_is_around(array->path, labels->path) ? 2 * depth : 0);
        if (score >= best_score)
            best = score > best_score ? array : NULL;
        best_score = max64(best_score, score);
    }
    return best;
}

/* Strings as they are read: pointers, or fixed lengths with room for a zero byte. */
struct text_type {
    hid_t id;
    bool by_pointer;
    size_t size;
};

static struct text_type text_type(hid_t stored)
{
    const hid_t type = h5_hold(H5Tcopy(stored));
    if (H5Tis_variable_str(type) > 0)
        return (struct text_type){type, true, sizeof(char *)};
    const size_t size = H5Tget_size(type) + 1;
    H5Tset_size(type, size);
    H5Tset_strpad(type, H5T_STR_NULLTERM);
    return (struct text_type){type, false, size};
}

/* Adds the strings if reading them gave no failure, and frees what HDF5 allocated in any case. */
static rondo_status take_texts(rondo_status status, char *texts, struct text_type type,
                               int64_t count, struct names *names)
{
    for (int64_t i = 0; i < count; i++) {
        char *text = type.by_pointer ? ((char **)texts)[i] : texts + (size_t)i * type.size;
        if (status == RONDO_OK)
            status = names_add(names, "%s", text ? text : "");
        if (type.by_pointer)
            H5free_memory(text);
    }
    return status;
}

rondo_status texts_read(const struct catalog *catalog, const struct array *array,
                        struct names *names)
{
    hid_t dataset = H5I_INVALID_HID;
    struct storage storage;
    TRY(storage_open(catalog, array, &dataset, &storage));
    const struct text_type type = text_type(dataset);
    const int64_t count = text_count(array);
    SCOPED char *texts = NULL;
    TRY(allocate_zeroed((void **)&texts, count, type.size));
    return take_texts(values_read_once(dataset, catalog->file, type.id, NULL, NULL, texts), texts,
                      type, count, names);
}

rondo_status text_attribute_read(hid_t object, const char *name, struct names *names)
{
    const hid_t attribute = h5_hold(H5Aopen(object, name, H5P_DEFAULT));
    const hid_t type = h5_hold(H5Aget_type(attribute));
    const int64_t count = H5Sget_simple_extent_npoints(h5_hold(H5Aget_space(attribute)));
    if (H5Tget_class(type) != H5T_STRING || count < 1)
        return RONDO_OK;
    const struct text_type in_memory = text_type(type);
    SCOPED char *texts = NULL;
    TRY(allocate_zeroed((void **)&texts, count, in_memory.size));
    const rondo_status status =
        H5Aread(attribute, in_memory.id, texts) < 0
            ? H5_FAIL(RONDO_ERROR_INPUT, "cannot read the attribute %s", name)
            : RONDO_OK;
    return take_texts(status, texts, in_memory, count, names);
}

rondo_status text_labels_read(const struct catalog *catalog, const struct array *array,
                              int32_t *labels, struct names *texts)
{
    SCOPED_BY(names_free) struct names rows = {0};
    TRY(texts_read(catalog, array, &rows));
    json_auto_t *places = json_object();
    for (int64_t row = 0; row < rows.count; row++) {
        const char *text = rows.items[row];
        const json_t *place = json_object_get(places, text);
        labels[row] = (int32_t)(place ? json_integer_value(place) : texts->count);
        if (place)
            continue;
        if (!text[0])
            return REFUSE("%s:%s, row %" PRId64
                          ": the label is empty; leave out the samples that have no label",
                          catalog->file, array->path, row);
        TRY(class_name_check(text, catalog->file));
        TRY(names_add(texts, "%s", text));
        if (json_object_set_new(places, text, json_integer(labels[row])) != 0)
            return FAIL(RONDO_ERROR_MEMORY, "out of memory for class names");
    }
    return RONDO_OK;
}

rondo_status class_names_read(const struct catalog *catalog, const struct array *labels,
                              int64_t samples, struct names *names)
{
    const struct array *array = find_class_names(catalog, labels, samples);
    if (array)
        TRY(texts_read(catalog, array, names));
    for (int64_t i = 0; i < names->count; i++)
        TRY(class_name_check(names->items[i], catalog->file));
    return RONDO_OK;
}
