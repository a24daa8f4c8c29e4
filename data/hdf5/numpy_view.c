#include "data/hdf5/numpy_view.h"

#include "data/hdf5/output/output.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* HDF5 would load any file that had a view's name, and none can begin with this. */
#define VIEW_PREFIX "/dev/null/"
#define ARRAY_ATTRIBUTE "rondo_numpy"

static hid_t integer_type(bool is_signed, int64_t bytes)
{
    if (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8)
        return H5I_INVALID_HID;
    const hid_t type = h5_hold(H5Tcopy(is_signed ? H5T_STD_I64LE : H5T_STD_U64LE));
    H5Tset_size(type, (size_t)bytes);
    return type;
}

static hid_t float_type(int64_t bytes)
{
    if (bytes != 2)
        return h5_hold(H5Tcopy(bytes == 4                     ? H5T_IEEE_F32LE
                               : bytes == 8                   ? H5T_IEEE_F64LE
                               : bytes == sizeof(long double) ? H5T_NATIVE_LDOUBLE
                                                              : H5I_INVALID_HID));
    const hid_t half = h5_hold(H5Tcopy(H5T_IEEE_F32LE));
    H5Tset_fields(half, 15, 10, 5, 0, 10);
    H5Tset_size(half, 2);
    H5Tset_ebias(half, 15);
    return half;
}

/* The type that h5py would give the array; invalid if rondo has no use for it. */
static hid_t hdf5_type(const struct numpy_array *array)
{
    const char kind = array->kind;
    hid_t type = H5I_INVALID_HID;
    if (kind == 'b' && array->item_bytes == 1) {
        type = h5_hold(H5Tenum_create(H5T_NATIVE_INT8));
        H5Tenum_insert(type, "FALSE", &(int8_t){0});
        H5Tenum_insert(type, "TRUE", &(int8_t){1});
    } else if ((kind == 'S' || kind == 'U') && array->item_bytes > 0) {
        type = h5_hold(H5Tcopy(H5T_C_S1));
        H5Tset_size(type, (size_t)array->item_bytes);
        H5Tset_strpad(type, H5T_STR_NULLPAD);
    } else if (kind == 'i' || kind == 'u' || kind == 'f') {
        type = kind == 'f' ? float_type(array->item_bytes)
                           : integer_type(kind == 'i', array->item_bytes);
        H5Tset_order(type, array->big_endian ? H5T_ORDER_BE : H5T_ORDER_LE);
    }
    return type;
}

static hid_t record_type(void)
{
    return h5_hold(H5Tcreate(H5T_OPAQUE, sizeof(struct numpy_array)));
}

/* One that cannot be read is a scalar, and fails only when it is opened. */
static rondo_status add_dataset(hid_t file, const char *key, const struct numpy_array *array,
                                const char *name)
{
    hsize_t dims[NUMPY_MAX_AXES];
    for (int axis = 0; axis < array->rank; axis++)
        dims[axis] = (hsize_t)array->dims[axis];
    const hid_t type = hdf5_type(array), links = h5_hold(H5Pcreate(H5P_LINK_CREATE));
    const hid_t space = h5_hold(H5Screate_simple(type < 0 ? 0 : array->rank, dims, NULL));
    H5Pset_create_intermediate_group(links, true);
    const hid_t dataset = h5_hold(H5Dcreate2(file, key, type < 0 ? H5T_NATIVE_INT8 : type, space,
                                             links, H5P_DEFAULT, H5P_DEFAULT));
    if (dataset < 0 || !h5_write_attribute(dataset, ARRAY_ATTRIBUTE, record_type(), array))
        return H5_FAIL(RONDO_ERROR_INPUT, "%s is damaged, or its key is there twice; save it again",
                       name);
    return RONDO_OK;
}

static rondo_status add_array(const char *key, const struct numpy_array *array,
                              struct numpy_stream *stream, void *file)
{
    return H5_SCOPE(add_dataset(*(hid_t *)file, key, array, stream->name));
}

rondo_status numpy_view_open(const char *path, bool archive, hid_t *file)
{
    static int64_t views; /* open files need different names; HDF5's lock guards this */
    SCOPED char *name = NULL;
    TRY(format_text(&name, VIEW_PREFIX "%" PRId64 "/%s", views++, path));
    const hid_t access = h5_hold(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_fapl_core(access, 1 << 14, false);
    *file = h5_hold(H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    if (*file < 0)
        return H5_FAIL(RONDO_ERROR_MEMORY, "out of memory for the arrays of %s", path);
    return archive ? npz_visit(path, -1, add_array, file) : npy_visit(path, add_array, file);
}

const char *numpy_view_path(const char *name)
{
    const size_t length = strlen(VIEW_PREFIX);
    return strncmp(name, VIEW_PREFIX, length) == 0 ? strchr(name + length, '/') + 1 : name;
}

bool numpy_view_find(hid_t object, struct numpy_array *array)
{
    char start[sizeof VIEW_PREFIX] = "";
    H5Fget_name(object, start, sizeof start);
    return strcmp(start, VIEW_PREFIX) == 0 &&
           h5_read_attribute(object, ARRAY_ATTRIBUTE, record_type(), array);
}

rondo_status numpy_view_check(hid_t object, const char *file, const char *name)
{
    struct numpy_array array;
    if (!numpy_view_find(object, &array) || hdf5_type(&array) >= 0)
        return RONDO_OK;
    const char *why = "a type that rondo does not read; save it with .astype('float32')";
    if (array.kind == 'O')
        why = "pickled Python objects; save text with .astype(str), and arrays of one size with "
              "numpy.stack";
    else if (array.kind == 'c')
        why = "complex numbers; save them as two channels, with numpy.stack([x.real, x.imag], -1)";
    else if (array.kind == 'V')
        why = "records; save each field as an array of its own";
    return REFUSE("%s:%s holds %s", file, name, why);
}

struct numpy_values {
    LIST_ENTRY(numpy_values) link;
    char *path;
    struct stamp stamp;
    int64_t entry;
    int descriptor; /* of the file itself, or of the copy */
    int readers;
};

static LIST_HEAD(, numpy_values) open_values; /* HDF5's lock guards this */

static rondo_status share_values(const char *path, const struct numpy_array *array,
                                 struct numpy_values **result)
{
    struct stamp stamp = {0};
    TRY(io_stamp(-1, path, &stamp));
    for (*result = LIST_FIRST(&open_values); *result; *result = LIST_NEXT(*result, link)) {
        struct numpy_values *other = *result;
        if (other->entry == array->entry && memcmp(&other->stamp, &stamp, sizeof stamp) == 0 &&
            other->path && strcmp(other->path, path) == 0) {
            other->readers++;
            return RONDO_OK;
        }
    }
    TRY(ALLOCATE(result, 1));
    struct numpy_values *values = *result;
    *values = (struct numpy_values){
        .stamp = stamp, .entry = array->entry, .descriptor = -1, .readers = 1};
    LIST_INSERT_HEAD(&open_values, values, link);
    TRY(numpy_is_in_place(array) ? io_open(path, &values->descriptor, &(struct stat){0})
                                 : numpy_unpack(path, array, &values->descriptor));
    return format_text(&values->path, "%s", path); /* only now can others find it */
}

rondo_status numpy_values_open(hid_t *dataset, struct numpy_values **values)
{
    struct numpy_array array;
    if (!numpy_view_find(*dataset, &array) || array.bytes == 0)
        return RONDO_OK;
    SCOPED char *path = NULL;
    TRY(h5_file_name(*dataset, &path));
    TRY(share_values(path, &array, values));
    const hid_t creation = h5_hold(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_external(creation, format_short("/proc/self/fd/%d", (*values)->descriptor).text,
                    numpy_is_in_place(&array) ? array.offset : 0, (hsize_t)array.bytes);
    *dataset = h5_hold(H5Dcreate_anon(*dataset, hdf5_type(&array), h5_hold(H5Dget_space(*dataset)),
                                      creation, H5P_DEFAULT));
    return *dataset < 0 ? H5_FAIL(RONDO_ERROR_INPUT, "the values of %s cannot be read", path)
                        : RONDO_OK;
}

void numpy_values_close(struct numpy_values *values)
{
    if (!values || --values->readers > 0)
        return;
    LIST_REMOVE(values, link);
    if (values->descriptor >= 0)
        close(values->descriptor);
    free(values->path);
    free(values);
}
