#include "data/hdf5/catalog.h"

#include "core/scoped.h"
#include "data/io.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OBJECTS = 10000, MAX_NESTING = 16 };

/* What makes two names one object. */
struct identity {
    unsigned long file;
    unsigned char address[16];
};

struct walk {
    struct catalog *catalog;
    struct identity *seen;
    int64_t seen_count;
};

static struct identity identify(hid_t object)
{
    struct identity identity = {0};
#if H5_VERSION_GE(1, 12, 0)
    H5O_info2_t info = {0};
    H5Oget_info3(object, &info, H5O_INFO_BASIC);
    memcpy(identity.address, &info.token, sizeof info.token);
#else
    H5O_info_t info = {0};
    H5Oget_info2(object, &info, H5O_INFO_BASIC);
    memcpy(identity.address, &info.addr, sizeof info.addr);
#endif
    identity.file = info.fileno;
    return identity;
}

static void describe_type(hid_t type, struct array *array)
{
    const H5T_class_t class = H5Tget_class(type);
    const size_t bits = 8 * H5Tget_size(type);
    array->kind = class == H5T_STRING ? ARRAY_TEXT : ARRAY_OTHER;
    const char *name = class == H5T_STRING     ? "text"
                       : class == H5T_COMPOUND ? "records"
                       : class == H5T_VLEN     ? "of varying length"
                       : class == H5T_ENUM     ? "enum"
                                               : "not numbers";
    snprintf(array->type, sizeof array->type, "%s", name);
    if (class == H5T_ENUM || class == H5T_INTEGER || class == H5T_FLOAT)
        array->kind = ARRAY_NUMBERS;
    if (class != H5T_INTEGER && class != H5T_FLOAT)
        return;
    name = class == H5T_FLOAT ? "float" : H5Tget_sign(type) == H5T_SGN_NONE ? "uint" : "int";
    snprintf(array->type, sizeof array->type, "%s%s%u",
             bits > 8 && H5Tget_order(type) == H5T_ORDER_BE ? "big-endian " : "", name,
             (unsigned)(bits & 0xffff));
}

static rondo_status add_array(struct catalog *catalog, hid_t dataset, const char *path)
{
    const hid_t space = h5_hold(H5Dget_space(dataset)), type = h5_hold(H5Dget_type(dataset));
    hsize_t dims[H5S_MAX_RANK];
    const int rank = type < 0 ? -1 : H5Sget_simple_extent_dims(space, dims, NULL);
    if (rank < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "%s:%s is damaged", catalog->file, path);
    TRY(GROW(&catalog->arrays, catalog->count));
    struct array *array = &catalog->arrays[catalog->count];
    TRY(format_text(&array->path, "%s", path));
    catalog->count++;
    describe_type(type, array);
    array->matlab = H5Aexists(dataset, "MATLAB_class") > 0;
    array->rank = rank < MAX_AXES ? rank : MAX_AXES;
    if (rank > MAX_AXES)
        array->kind = ARRAY_OTHER;
    for (int axis = 0; axis < array->rank; axis++)
        array->dims[axis] = dims[axis] < INT64_MAX ? (int64_t)dims[axis] : INT64_MAX;
    return RONDO_OK;
}

struct children {
    struct names *names;
    rondo_status status;
};

static herr_t keep_name(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    struct children *children = user;
    if (children->names->count > MAX_OBJECTS)
        return 1;
    /* MATLAB keeps the parts of cell arrays and objects in #refs# and #subsystem#. */
    if (name[0] != '#')
        children->status = names_add(children->names, "%s", name);
    return children->status != RONDO_OK;
}

static rondo_status visit(struct walk *walk, const char *path, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static rondo_status visit_children(struct walk *walk, hid_t group, const char *path, int depth)
{
    SCOPED_BY(names_free) struct names names = {0};
    struct children children = {&names, RONDO_OK};
    if (H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, keep_name, &children) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "%s:%s is damaged", walk->catalog->file, path);
    TRY(children.status);
    for (int64_t i = 0; i < names.count; i++) {
        SCOPED char *child = NULL;
        TRY(format_text(&child, "%s/%s", path[1] ? path : "", names.items[i]));
        TRY(H5_SCOPE(visit(walk, child, depth + 1)));
    }
    return RONDO_OK;
}

static rondo_status first_sight(struct walk *walk, hid_t object, bool *first)
{
    const struct identity identity = identify(object);
    *first = false;
    for (int64_t i = 0; i < walk->seen_count; i++) {
        if (memcmp(&walk->seen[i], &identity, sizeof identity) == 0)
            return RONDO_OK;
    }
    if (walk->seen_count == MAX_OBJECTS)
        return REFUSE("%s holds more than %d objects; rondo reads images that are stacked in one "
                      "array, so name that array as FILE:/path and its labels with --labels",
                      walk->catalog->file, MAX_OBJECTS);
    TRY(GROW(&walk->seen, walk->seen_count));
    walk->seen[walk->seen_count++] = identity;
    *first = true;
    return RONDO_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static rondo_status visit(struct walk *walk, const char *path, int depth)
{
    struct catalog *catalog = walk->catalog;
    hid_t object = H5I_INVALID_HID;
    const rondo_status opened = h5_open_object(catalog->root, catalog->file, path, &object);
    if (opened != RONDO_OK && depth > 0) /* it may have nothing to do with the data */
        return catalog->broken ? RONDO_OK
                               : format_text(&catalog->broken, "%s", rondo_error_message());
    TRY(opened);
    bool first = false;
    TRY(first_sight(walk, object, &first));
    const H5I_type_t type = H5Iget_type(object);
    if (first && type == H5I_DATASET && !catalog_find(catalog, path))
        return add_array(catalog, object, path);
    if (first && type == H5I_GROUP && depth < MAX_NESTING)
        return visit_children(walk, object, path, depth);
    return RONDO_OK;
}

rondo_status catalog_open(const char *file, struct catalog *catalog)
{
    *catalog = (struct catalog){.file = file};
    return h5_open_file(file, &catalog->root);
}

rondo_status catalog_add(struct catalog *catalog, const char *path)
{
    struct walk walk = {.catalog = catalog};
    const rondo_status status = H5_SCOPE(visit(&walk, path, 0));
    free(walk.seen);
    return status;
}

void catalog_free(struct catalog *catalog)
{
    for (int64_t i = 0; i < catalog->count; i++)
        free(catalog->arrays[i].path);
    free(catalog->arrays);
    free(catalog->broken);
}

const struct array *catalog_find(const struct catalog *catalog, const char *path)
{
    for (int64_t i = 0; i < catalog->count; i++) {
        if (strcmp(catalog->arrays[i].path, path) == 0)
            return &catalog->arrays[i];
    }
    return NULL;
}

struct array_text array_text(const struct array *array)
{
    char dims[MAX_AXES * 21] = "scalar";
    for (int axis = 0, used = 0; axis < array->rank; axis++)
        used += snprintf(dims + used, sizeof dims - (size_t)used, "%s%" PRId64, axis ? "x" : "",
                         array->dims[axis]);
    struct array_text result;
    snprintf(result.text, sizeof result.text, "%.200s (%s %s)", array->path, dims, array->type);
    return result;
}

rondo_status select_all(const struct catalog *catalog, struct selection *selection)
{
    TRY(allocate_zeroed((void **)&selection->items, catalog->count, sizeof(void *)));
    for (selection->count = 0; selection->count < catalog->count; selection->count++)
        selection->items[selection->count] = &catalog->arrays[selection->count];
    return RONDO_OK;
}

struct array_text selection_text(struct selection selection)
{
    struct array_text result = {"nothing"};
    char *end = result.text;
    const char *limit = result.text + sizeof result.text - sizeof ", and 10000 more";
    for (int64_t i = 0; i < selection.count; i++) {
        const struct array_text item = array_text(selection.items[i]);
        if ((int64_t)strlen(item.text) + 2 > limit - end) {
            snprintf(end, sizeof ", and 10000 more", ", and %d more",
                     (uint16_t)(selection.count - i));
            break;
        }
        end = stpcpy(stpcpy(end, i ? ", " : ""), item.text);
    }
    return result;
}

int64_t array_row_elements(const struct array *array)
{
    int64_t elements = 1;
    for (int axis = 1; axis < array->rank; axis++) {
        if (__builtin_mul_overflow(elements, array->dims[axis], &elements))
            return INT64_MAX;
    }
    return elements;
}
