/* Reading boxes of arrays that pread cannot reach. */
#include "data/hdf5/storage.h"

#include "data/hdf5/virtual.h"
#include "util/numeric.h"

#include <string.h>

static rondo_status read_with_library(const struct storage *storage, struct values *values,
                                      const struct hyperslab *box, uint8_t *out)
{
    hsize_t start[MAX_AXES], extent[MAX_AXES];
    for (int axis = 0; axis < storage->rank; axis++) {
        start[axis] = (hsize_t)box->start[axis];
        extent[axis] = (hsize_t)box->size[axis];
    }
    const struct number_type number = storage->number;
    const bool is_float32 = number.kind == NUMBER_FLOAT && number.bytes == 4 && !number.swapped;
    const hid_t type = is_float32 ? H5T_NATIVE_FLOAT : h5_hold(H5Dget_type(values->dataset));
    return values_read(values, type, start, extent, out);
}

static rondo_status fetch_chunk(hid_t dataset, const hsize_t *corner, int64_t whole_bytes,
                                uint32_t *skipped, struct chunk *chunk)
{
    hsize_t bytes = 0;
    if (H5Dget_chunk_storage_size(dataset, corner, &bytes) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "a chunk is missing");
    if (bytes == 0 || bytes > 2 * (hsize_t)whole_bytes + 1024)
        return REFUSE("a chunk has the wrong size");
    TRY(buffer_reserve(&chunk->data, (int64_t)bytes));
    chunk->bytes = (int64_t)bytes;
#if H5_VERSION_GE(2, 0, 0)
    size_t room = bytes;
    const herr_t read =
        H5Dread_chunk2(dataset, H5P_DEFAULT, corner, skipped, chunk->data.data, &room);
#else
    const herr_t read = H5Dread_chunk(dataset, H5P_DEFAULT, corner, skipped, chunk->data.data);
#endif
    return read < 0 ? H5_FAIL(RONDO_ERROR_INPUT, "a chunk cannot be read") : RONDO_OK;
}

/* A copy between two row-major arrays; steps are in bytes. */
struct copy {
    int rank;
    int64_t extent[MAX_AXES], from_step[MAX_AXES], to_step[MAX_AXES];
};

/* The last axis is one run of bytes in both; the others turn like an odometer's wheels. */
static void copy_runs(const struct copy *copy, const uint8_t *from, uint8_t *to)
{
    const int last = copy->rank - 1;
    const size_t run = (size_t)(copy->extent[last] * copy->to_step[last]);
    int64_t place[MAX_AXES] = {0}, from_at = 0, to_at = 0;
    for (;;) {
        memcpy(to + to_at, from + from_at, run);
        int axis = last - 1;
        for (; axis >= 0 && ++place[axis] == copy->extent[axis]; axis--) {
            place[axis] = 0;
            from_at -= (copy->extent[axis] - 1) * copy->from_step[axis];
            to_at -= (copy->extent[axis] - 1) * copy->to_step[axis];
        }
        if (axis < 0)
            return;
        from_at += copy->from_step[axis];
        to_at += copy->to_step[axis];
    }
}

/* Copies the part of a chunk that lies in the box. */
static void scatter_chunk(const struct storage *storage, const hsize_t *corner,
                          const struct hyperslab *box, const uint8_t *chunk, uint8_t *out)
{
    struct copy copy = {.rank = storage->rank};
    int64_t from_step = storage->number.bytes, to_step = storage->number.bytes;
    for (int axis = storage->rank - 1; axis >= 0; axis--) {
        const int64_t low = box->start[axis], high = low + box->size[axis];
        const int64_t at = (int64_t)corner[axis], begin = max64(at, low);
        copy.extent[axis] = min64(at + storage->chunk[axis], high) - begin;
        copy.from_step[axis] = from_step;
        copy.to_step[axis] = to_step;
        chunk += (begin - at) * from_step;
        out += (begin - low) * to_step;
        if (axis > 0 && axis == copy.rank - 1 && at == low &&
            storage->chunk[axis] == box->size[axis])
            copy.rank--; /* the axis is whole in both, so it joins the run of the one before */
        from_step *= storage->chunk[axis];
        to_step *= box->size[axis];
    }
    copy_runs(&copy, chunk, out);
}

static hsize_t first_corner(const struct storage *storage, const struct hyperslab *box, int axis)
{
    return (hsize_t)(box->start[axis] - box->start[axis] % storage->chunk[axis]);
}

/* Returns false after the last chunk that the box touches. */
static bool next_corner(const struct storage *storage, const struct hyperslab *box, hsize_t *corner)
{
    for (int axis = storage->rank - 1; axis >= 0; axis--) {
        corner[axis] += (hsize_t)storage->chunk[axis];
        if ((int64_t)corner[axis] < box->start[axis] + box->size[axis])
            return true;
        corner[axis] = first_corner(storage, box, axis);
    }
    return false;
}

int64_t storage_chunk_count(const struct storage *storage)
{
    int64_t count = storage->access == ACCESS_CHUNKS;
    for (int axis = 0; count > 0 && axis < storage->rank; axis++)
        count *= ceil_div(storage->dims[axis], storage->chunk[axis]);
    return count;
}

static int64_t chunk_number(const struct storage *storage, const hsize_t *corner)
{
    int64_t number = 0;
    for (int axis = 0; axis < storage->rank; axis++)
        number = number * ceil_div(storage->dims[axis], storage->chunk[axis]) +
                 (int64_t)corner[axis] / storage->chunk[axis];
    return number;
}

static rondo_status find_chunk(const struct storage *storage, struct values *values,
                               const hsize_t *corner, const struct chunk_cache *cache,
                               struct chunk *scratch, const uint8_t **chunk)
{
    _Atomic(uint8_t *) *slot = cache ? &cache->slots[chunk_number(storage, corner)] : NULL;
    *chunk = slot ? *slot : NULL;
    if (*chunk)
        return RONDO_OK;
    const int64_t bytes = storage->chunk_bytes;
    uint32_t skipped = 0;
    TRY(H5_SCOPE(fetch_chunk(values->dataset, corner, bytes, &skipped, scratch)));
    TRY(pipeline_undo(&storage->pipeline, skipped, storage->number.bytes, bytes, scratch));
    *chunk = scratch->data.data;
    if (!slot || !allowance_spend(cache->bytes_left, bytes))
        return RONDO_OK;
    uint8_t *copy = NULL;
    TRY(ALLOCATE(&copy, bytes));
    memcpy(copy, *chunk, (size_t)bytes);
    if (!atomic_compare_exchange_strong(slot, &(uint8_t *){NULL},
                                        copy)) { /* another thread's won */
        free(copy);
        *cache->bytes_left += bytes;
    }
    return RONDO_OK;
}

rondo_status storage_read_box(const struct storage *storage, struct values *values,
                              const struct hyperslab *box, const struct chunk_cache *cache,
                              struct chunk *scratch, uint8_t *out)
{
    if (storage->access == ACCESS_LIBRARY)
        return H5_SCOPE(read_with_library(storage, values, box, out));
    hsize_t corner[MAX_AXES] = {0};
    for (int axis = 0; axis < storage->rank; axis++)
        corner[axis] = first_corner(storage, box, axis);
    do {
        const uint8_t *chunk = NULL;
        TRY(find_chunk(storage, values, corner, cache, scratch, &chunk));
        scatter_chunk(storage, corner, box, chunk, out);
    } while (next_corner(storage, box, corner));
    return RONDO_OK;
}

struct hyperslab storage_rows(const struct storage *storage, int64_t first, int64_t count)
{
    struct hyperslab rows = {.rank = storage->rank, .start = {first}};
    memcpy(rows.size, storage->dims, sizeof rows.size);
    rows.size[0] = count;
    return rows;
}
