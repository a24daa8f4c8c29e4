#include "tests/data/arrays.h"

#include "data/hdf5/filters.h"
#include "tests/data/fixtures.h"

static hid_t open_for_writing(const char *path, bool user_block)
{
    h5_enter();
    if (file_exists(path))
        return h5_hold(H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT));
    write_text(path, "");
    const hid_t creation = h5_hold(H5Pcreate(H5P_FILE_CREATE));
    H5Pset_userblock(creation, user_block ? 512 : 0);
    return h5_hold(H5Fcreate(path, H5F_ACC_TRUNC, creation, H5P_DEFAULT));
}

static void finish(int64_t result)
{
    ck_ok(h5_leave(result < 0 ? H5_FAIL(RONDO_ERROR_IO, "cannot write a test's file") : RONDO_OK));
}

static hid_t with_groups(void)
{
    const hid_t creation = h5_hold(H5Pcreate(H5P_LINK_CREATE));
    H5Pset_create_intermediate_group(creation, true);
    return creation;
}

static hid_t short_float(size_t exponent_bits)
{
    const hid_t type = h5_hold(H5Tcopy(H5T_IEEE_F32LE));
    H5Tset_fields(type, 15, 15 - exponent_bits, exponent_bits, 0, 15 - exponent_bits);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1);
    return type;
}

static hid_t make_type(const char *name)
{
    if (strcmp(name, "bf16") == 0)
        return short_float(8);
    if (strcmp(name, "bool") == 0) {
        const hid_t type = h5_hold(H5Tenum_create(H5T_NATIVE_INT8));
        H5Tenum_insert(type, "FALSE", &(int8_t){0});
        H5Tenum_insert(type, "TRUE", &(int8_t){1});
        return type;
    }
    const char *code = name + strspn(name, "<>");
    const size_t bytes = (size_t)(code[1] - '0');
    hid_t type = H5I_INVALID_HID;
    if (code[0] == 'f') {
        type = bytes == 2 ? short_float(5)
                          : h5_hold(H5Tcopy(bytes == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE));
    } else {
        type = h5_hold(H5Tcopy(code[0] == 'u' ? H5T_STD_U8LE : H5T_STD_I8LE));
        H5Tset_precision(type, 8 * bytes);
    }
    H5Tset_order(type, name[0] == '>' ? H5T_ORDER_BE : H5T_ORDER_LE);
    return type;
}

static int widen(const int64_t *dims, hsize_t *wide)
{
    int rank = 0;
    for (; dims[rank]; rank++)
        wide[rank] = (hsize_t)dims[rank];
    return rank;
}

static hid_t make_creation(struct test_array array)
{
    const hid_t creation = h5_hold(H5Pcreate(H5P_DATASET_CREATE));
    hsize_t chunk[6];
    if (array.chunk[0])
        H5Pset_chunk(creation, widen(array.chunk, chunk), chunk);
    if (array.traits & COMPACT)
        H5Pset_layout(creation, H5D_COMPACT);
    if (array.traits & NETCDF_FILL)
        H5Pset_fill_value(creation, H5T_NATIVE_FLOAT, &(float){9.96921e36F});
    if (array.traits & SCALE_OFFSET)
        H5Pset_scaleoffset(creation, H5Z_SO_INT, H5Z_SO_INT_MINBITS_DEFAULT);
    if (array.traits & SHUFFLE)
        H5Pset_shuffle(creation);
    if (array.traits & GZIP)
        H5Pset_deflate(creation, 1);
    if (array.traits & (LZF | BLOSC))
        H5Pset_filter(creation, array.traits & LZF ? FILTER_LZF : 32001, H5Z_FLAG_OPTIONAL, 0,
                      NULL);
    if (array.traits & CHECKSUM)
        H5Pset_fletcher32(creation);
    return creation;
}

/* Takes the longest match within 300 bytes, or else one literal. */
static size_t lzf_compress(const uint8_t *in, int64_t bytes, uint8_t *out)
{
    size_t used = 0;
    for (int64_t at = 0; at < bytes;) {
        int64_t best = 0, distance = 0;
        for (int64_t back = 1; back <= min64(at, 300); back++) {
            int64_t length = 0;
            while (length < 264 && at + length < bytes && in[at + length] == in[at + length - back])
                length++;
            distance = length > best ? back : distance;
            best = max64(best, length);
        }
        if (best < 3) {
            out[used++] = 0;
            out[used++] = in[at++];
            continue;
        }
        out[used++] = (uint8_t)(min64(7, best - 2) << 5 | (distance - 1) >> 8);
        if (best - 2 >= 7)
            out[used++] = (uint8_t)(best - 9);
        out[used++] = (uint8_t)(distance - 1);
        at += best;
    }
    return used;
}

/* The second chunk is marked as stored raw, as h5py does with one that will not shrink. */
static herr_t write_lzf(hid_t dataset, struct test_array array, const uint8_t *values,
                        int64_t bytes)
{
    const int64_t chunks = array.dims[0] / array.chunk[0], chunk_bytes = bytes / chunks;
    uint8_t *packed = NULL;
    ck_ok(ALLOCATE(&packed, 2 * chunk_bytes));
    herr_t result = 0;
    for (int64_t i = 0; i < chunks && result >= 0; i++) {
        const hsize_t corner[6] = {(hsize_t)(i * array.chunk[0])};
        const uint8_t *raw = values + i * chunk_bytes;
        result = i == 1 ? H5Dwrite_chunk(dataset, H5P_DEFAULT, 1, corner, (size_t)chunk_bytes, raw)
                        : H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, corner,
                                         lzf_compress(raw, chunk_bytes, packed), packed);
    }
    free(packed);
    return result;
}

static herr_t write_values(hid_t dataset, hid_t type, struct test_array array)
{
    hsize_t dims[6], start[6] = {0};
    const int rank = widen(array.dims, dims);
    dims[0] /= array.traits & HALF_WRITTEN ? 2 : 1;
    const hid_t memory = h5_hold(H5Screate_simple(rank, dims, NULL));
    const hid_t space = h5_hold(H5Dget_space(dataset));
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, dims, NULL);
    const int64_t count = H5Sget_simple_extent_npoints(memory);
    double *values = NULL;
    ck_ok(ALLOCATE(&values, count));
    for (int64_t i = 0; i < count; i++)
        values[i] = array.values ? array.values[i] : (double)(i % 3);
    H5Tconvert(H5T_NATIVE_DOUBLE, H5Tget_class(type) == H5T_ENUM ? H5T_NATIVE_INT8 : type,
               (size_t)count, values, NULL, H5P_DEFAULT);
    const herr_t result =
        array.traits & LZF
            ? write_lzf(dataset, array, (uint8_t *)values, count * (int64_t)H5Tget_size(type))
            : H5Dwrite(dataset, type, memory, space, H5P_DEFAULT, values);
    free(values);
    return result;
}

static herr_t write_attribute(hid_t object, const char *name, hid_t type, const void *value)
{
    const hid_t space = h5_hold(H5Screate(H5S_SCALAR));
    return H5Awrite(h5_hold(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT)), type,
                    value);
}

static hid_t create_array(hid_t file, struct test_array array, hid_t type, hid_t creation)
{
    hsize_t dims[6];
    const hid_t space = h5_hold(H5Screate_simple(widen(array.dims, dims), dims, NULL));
    return h5_hold(H5Dcreate2(file, array.path, type, space, with_groups(), creation, H5P_DEFAULT));
}

void put_array(const char *file, struct test_array array)
{
    if (!is_writer())
        return;
    const hid_t root = open_for_writing(file, array.traits & MATLAB), type = make_type(array.type);
    const hid_t dataset = create_array(root, array, type, make_creation(array));
    if (array.traits & MATLAB)
        write_attribute(dataset, "MATLAB_class", H5T_C_S1, "d");
    finish(array.traits & UNWRITTEN ? dataset : write_values(dataset, type, array));
}

void put_texts(const char *file, const char *path, int64_t count, const char *const *texts)
{
    if (!is_writer())
        return;
    const hid_t root = open_for_writing(file, false), type = h5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, H5T_VARIABLE);
    const struct test_array array = {.path = path, .dims = {count}};
    finish(H5Dwrite(create_array(root, array, type, H5P_DEFAULT), type, H5S_ALL, H5S_ALL,
                    H5P_DEFAULT, texts));
}

void put_enum(const char *file, const char *path, int64_t count, const int16_t *values,
              const char *const *names)
{
    if (!is_writer())
        return;
    const hid_t root = open_for_writing(file, false),
                type = h5_hold(H5Tenum_create(H5T_NATIVE_INT16));
    for (int64_t i = 0; i < count; i++)
        H5Tenum_insert(type, names[i], &values[i]);
    const struct test_array array = {.path = path, .dims = {count}};
    finish(H5Dwrite(create_array(root, array, type, H5P_DEFAULT), type, H5S_ALL, H5S_ALL,
                    H5P_DEFAULT, values));
}

void put_external_link(const char *file, const char *path, const char *target_file,
                       const char *target)
{
    if (is_writer())
        finish(H5Lcreate_external(target_file, target, open_for_writing(file, false), path,
                                  H5P_DEFAULT, H5P_DEFAULT));
}

void put_soft_link(const char *file, const char *path, const char *target)
{
    if (is_writer())
        finish(
            H5Lcreate_soft(target, open_for_writing(file, false), path, H5P_DEFAULT, H5P_DEFAULT));
}

void put_attribute(const char *file, const char *path, const char *name, int64_t value)
{
    if (!is_writer())
        return;
    const hid_t object = h5_hold(H5Oopen(open_for_writing(file, false), path, H5P_DEFAULT));
    finish(write_attribute(object, name, H5T_NATIVE_INT64, &value));
}

void put_numbers_attribute(const char *file, const char *path, const char *name, const char *type,
                           int64_t count, const double *values)
{
    if (!is_writer())
        return;
    const hid_t object = h5_hold(H5Oopen(open_for_writing(file, false), path, H5P_DEFAULT));
    const hid_t space = h5_hold(H5Screate_simple(1, &(hsize_t){(hsize_t)count}, NULL));
    finish(H5Awrite(
        h5_hold(H5Acreate2(object, name, make_type(type), space, H5P_DEFAULT, H5P_DEFAULT)),
        H5T_NATIVE_DOUBLE, values));
}

void put_text_attribute(const char *file, const char *path, const char *name, const char *text)
{
    if (!is_writer())
        return;
    const hid_t object = h5_hold(H5Oopen(open_for_writing(file, false), path, H5P_DEFAULT));
    const hid_t type = h5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, strlen(text));
    finish(write_attribute(object, name, type, text));
}

void put_virtual(const char *file, struct test_array array, int64_t rows,
                 const char *const *sources)
{
    if (!is_writer())
        return;
    const hid_t root = open_for_writing(file, false);
    const hid_t creation = h5_hold(H5Pcreate(H5P_DATASET_CREATE));
    hsize_t dims[6], start[6] = {0};
    const int rank = widen(array.dims, dims);
    const hid_t whole = h5_hold(H5Screate_simple(rank, dims, NULL));
    dims[0] = (hsize_t)rows;
    const hid_t part = h5_hold(H5Screate_simple(rank, dims, NULL));
    for (; *sources; sources++, start[0] += dims[0]) {
        H5Sselect_hyperslab(whole, H5S_SELECT_SET, start, NULL, dims, NULL);
        H5Pset_virtual(creation, whole, *sources, "/part", part);
    }
    finish(create_array(root, array, make_type(array.type), creation));
}
