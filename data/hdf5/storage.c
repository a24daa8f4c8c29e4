#include "data/hdf5/storage.h"

#include "data/hdf5/numpy_view.h"
#include "data/hdf5/virtual.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#define MAX_CHUNK_BYTES ((int64_t)1 << 34)

int64_t storage_file_allowance(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return 256;
    return limit.rlim_cur / 4 < 8192 ? max64(1, (int64_t)limit.rlim_cur / 4) : 8192;
}

static bool is_ieee(hid_t type, size_t bytes)
{
    const size_t bits = 8 * bytes, exponent = bytes == 2 ? 5 : bytes == 4 ? 8 : 11;
    size_t sign_at = 0, exponent_at = 0, exponent_bits = 0, fraction_at = 0, fraction_bits = 0;
    H5Tget_fields(type, &sign_at, &exponent_at, &exponent_bits, &fraction_at, &fraction_bits);
    return bytes > 1 && sign_at == bits - 1 && exponent_bits == exponent && fraction_at == 0 &&
           fraction_bits == bits - 1 - exponent && exponent_at == fraction_bits &&
           H5Tget_ebias(type) == ((size_t)1 << (exponent - 1)) - 1;
}

/* Whether the type is one that convert.c knows. HDF5 turns the others into floats. */
static bool read_number_type(hid_t type, struct number_type *number)
{
    const H5T_class_t class = H5Tget_class(type);
    const H5T_order_t order = H5Tget_order(type);
    const size_t bytes = H5Tget_size(type);
    const bool plain = (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8) &&
                       (class == H5T_INTEGER || (class == H5T_FLOAT && is_ieee(type, bytes))) &&
                       H5Tget_precision(type) == 8 * bytes &&
                       (order == H5T_ORDER_LE || order == H5T_ORDER_BE);
    *number = (struct number_type){NUMBER_FLOAT, sizeof(float), false};
    if (!plain)
        return false;
    if (class == H5T_INTEGER)
        number->kind = H5Tget_sign(type) == H5T_SGN_NONE ? NUMBER_UNSIGNED : NUMBER_SIGNED;
    number->bytes = (int)bytes;
    number->swapped = bytes > 1 && (order == H5T_ORDER_BE) != HOST_IS_BIG_ENDIAN;
    return true;
}

static rondo_status check_chunks_written(hid_t dataset, hid_t creation, const char *name,
                                         struct reach *reach)
{
    const hid_t space = h5_hold(H5Dget_space(dataset));
    hsize_t dims[H5S_MAX_RANK], chunk[H5S_MAX_RANK], written = 0;
    const int rank = H5Sget_simple_extent_dims(space, dims, NULL);
    if (H5Pget_chunk(creation, H5S_MAX_RANK, chunk) != rank ||
        H5Dget_num_chunks(dataset, space, &written) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "%s is damaged; copy or download it again", name);
    reach->chunk_rows = max64(reach->chunk_rows, (int64_t)chunk[0]);
    double needed = 1;
    for (int axis = 0; axis < rank; axis++)
        needed *= (double)ceil_div((int64_t)dims[axis], max64(1, (int64_t)chunk[axis]));
    if ((double)written < needed)
        return REFUSE("%s is incomplete: only %" PRIu64 " of its %.0f chunks were ever written; "
                      "write the rest, or shrink the array to the rows that it has",
                      name, (uint64_t)written, needed);
    return RONDO_OK;
}

rondo_status storage_check_readable(hid_t dataset, const char *name, int depth, struct reach *reach)
{
    const hid_t creation = h5_hold(H5Dget_create_plist(dataset));
    const H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_LAYOUT_ERROR)
        return H5_FAIL(RONDO_ERROR_INPUT, "%s is damaged; copy or download it again", name);
    if (H5Sget_simple_extent_npoints(h5_hold(H5Dget_space(dataset))) == 0)
        return RONDO_OK;
    if (layout == H5D_VIRTUAL)
        return virtual_check_sources(dataset, name, depth, reach);
    if (H5Pget_external_count(creation) > 0)
        return REFUSE("%s keeps its values in raw files outside HDF5, where a gap would read as "
                      "zeros; bring them inside with h5repack -l CONTI",
                      name);
    struct pipeline pipeline;
    TRY(pipeline_read(creation, name, &pipeline));
    if (layout == H5D_CHUNKED)
        return check_chunks_written(dataset, creation, name, reach);
    if (H5Dget_storage_size(dataset) == 0)
        return REFUSE("%s was created but never written; write the file again", name);
    return RONDO_OK;
}

static rondo_status inspect_chunks(hid_t creation, const char *name, bool plain_numbers,
                                   struct storage *storage)
{
    hsize_t chunk[H5S_MAX_RANK];
    unsigned options = 0;
    H5Pget_chunk(creation, H5S_MAX_RANK, chunk);
    H5Pget_chunk_opts(creation, &options);
    storage->chunk_bytes = storage->number.bytes;
    for (int axis = 0; axis < storage->rank; axis++) {
        if (chunk[axis] == 0 || chunk[axis] > (hsize_t)(MAX_CHUNK_BYTES / storage->chunk_bytes))
            return REFUSE("%s is damaged, or has chunks past the limit of %s", name,
                          format_bytes(MAX_CHUNK_BYTES).text);
        storage->chunk[axis] = (int64_t)chunk[axis];
        storage->chunk_bytes *= storage->chunk[axis];
    }
    TRY(pipeline_read(creation, name, &storage->pipeline));
    if (plain_numbers && pipeline_is_direct(&storage->pipeline) &&
        !(options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS))
        storage->access = ACCESS_CHUNKS;
    return RONDO_OK;
}

static rondo_status inspect(hid_t dataset, const struct array *array, const char *name,
                            struct storage *storage)
{
    *storage = (struct storage){.access = ACCESS_LIBRARY, .rank = array->rank};
    for (int axis = 0; axis < array->rank; axis++)
        storage->dims[axis] = array->dims[axis];
    const bool plain_numbers = read_number_type(h5_hold(H5Dget_type(dataset)), &storage->number);
    int64_t bytes = 0;
    if (__builtin_mul_overflow(array_row_elements(array), storage->number.bytes,
                               &storage->row_bytes) ||
        __builtin_mul_overflow(storage->row_bytes, array->dims[0], &bytes))
        return REFUSE("%s is damaged: no file can hold its shape", name);
    if (bytes == 0)
        return RONDO_OK;
    struct numpy_array numpy;
    if (numpy_view_find(dataset, &numpy)) {
        storage->is_unpacked = !numpy_is_in_place(&numpy);
        storage->access = plain_numbers && !storage->is_unpacked ? ACCESS_PLAIN : ACCESS_LIBRARY;
        storage->offset = numpy.offset;
        return RONDO_OK;
    }
    TRY(storage_check_readable(dataset, name, 0, &storage->reach));

    const hid_t creation = h5_hold(H5Dget_create_plist(dataset));
    const H5D_layout_t layout = H5Pget_layout(creation);
    storage->is_virtual = layout == H5D_VIRTUAL;
    if (layout == H5D_CHUNKED)
        return inspect_chunks(creation, name, plain_numbers, storage);
    if (layout == H5D_CONTIGUOUS && plain_numbers) {
        const haddr_t offset = H5Dget_offset(dataset);
        if (offset > (haddr_t)(INT64_MAX - bytes) || H5Dget_storage_size(dataset) != (hsize_t)bytes)
            return REFUSE("%s is damaged: its size and its shape disagree", name);
        storage->access = ACCESS_PLAIN;
        storage->offset = (int64_t)offset;
    }
    return RONDO_OK;
}

rondo_status storage_open(const struct catalog *catalog, const struct array *array, hid_t *dataset,
                          struct storage *storage)
{
    char name[MESSAGE_BYTES / 2];
    snprintf(name, sizeof name, "%s:%s", catalog->file, array->path);
    TRY(h5_open_object(catalog->root, catalog->file, array->path, dataset));
    return inspect(*dataset, array, name, storage);
}
