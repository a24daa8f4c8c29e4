/* Reading whole rows of arrays that pread cannot reach. */
#include "data/hdf5/storage.h"

#include "data/hdf5/virtual.h"
#include "util/numeric.h"

#include <string.h>

static rondo_status read_with_library(const struct storage *storage, struct values *values,
                                      int64_t first, int64_t count, uint8_t *rows)
{
    hsize_t start[MAX_AXES] = {(hsize_t)first}, extent[MAX_AXES] = {(hsize_t)count};
    for (int axis = 1; axis < storage->rank; axis++)
        extent[axis] = (hsize_t)storage->dims[axis];
    const struct number_type number = storage->number;
    const bool as_floats = number.kind == NUMBER_FLOAT && number.bytes == 4 && !number.swapped;
    const hid_t type = as_floats ? H5T_NATIVE_FLOAT : h5_hold(H5Dget_type(values->dataset));
    return values_read(values, type, start, extent, rows);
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

/* Copies the part of a chunk that lies in the array and in the wanted rows. */
static void scatter_chunk(const struct storage *storage, const hsize_t *corner, int64_t first,
                          int64_t count, const uint8_t *chunk, uint8_t *rows)
{
    struct copy copy = {.rank = storage->rank};
    int64_t from_step = storage->number.bytes, to_step = storage->number.bytes;
    for (int axis = storage->rank - 1; axis >= 0; axis--) {
        const int64_t low = axis ? 0 : first, high = axis ? storage->dims[axis] : first + count;
        const int64_t at = (int64_t)corner[axis], begin = max64(at, low);
        copy.extent[axis] = min64(at + storage->chunk[axis], high) - begin;
        copy.from_step[axis] = from_step;
        copy.to_step[axis] = to_step;
        chunk += (begin - at) * from_step;
        rows += (begin - low) * to_step;
        if (axis > 0 && axis == copy.rank - 1 && storage->chunk[axis] == storage->dims[axis])
            copy.rank--; /* the axis is whole in both, so it joins the run of the one before */
        from_step *= storage->chunk[axis];
        to_step *= storage->dims[axis];
    }
    copy_runs(&copy, chunk, rows);
}

static void next_corner(const struct storage *storage, hsize_t *corner)
{
    for (int axis = storage->rank - 1; axis >= 0; axis--) {
        corner[axis] += (hsize_t)storage->chunk[axis];
        if (axis == 0 || corner[axis] < (hsize_t)storage->dims[axis])
            return;
        corner[axis] = 0;
    }
}

rondo_status storage_read(const struct storage *storage, struct values *values, int64_t first,
                          int64_t count, struct chunk *scratch, uint8_t *rows)
{
    if (storage->access == ACCESS_LIBRARY)
        return H5_SCOPE(read_with_library(storage, values, first, count, rows));
    const int64_t whole_bytes = storage->chunk_bytes;
    hsize_t corner[MAX_AXES] = {(hsize_t)(first - first % storage->chunk[0])};
    for (; (int64_t)corner[0] < first + count; next_corner(storage, corner)) {
        uint32_t skipped = 0;
        TRY(H5_SCOPE(fetch_chunk(values->dataset, corner, whole_bytes, &skipped, scratch)));
        TRY(pipeline_undo(&storage->pipeline, skipped, storage->number.bytes, whole_bytes,
                          scratch));
        scatter_chunk(storage, corner, first, count, scratch->data.data, rows);
    }
    return RONDO_OK;
}
