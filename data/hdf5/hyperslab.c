#include "data/hdf5/hyperslab.h"

#include <string.h>

/* The system reads whole pages anyway, so runs with less between them share one call. */
enum { LONGEST_GAP = 4096, LONGEST_SPAN = 1 << 20 };

int64_t hyperslab_elements(const struct hyperslab *slab)
{
    int64_t count = 1;
    for (int axis = 0; axis < slab->rank; axis++)
        count *= slab->size[axis];
    return count;
}

struct runs hyperslab_runs(const struct hyperslab *slab, const int64_t *dims, int64_t element_bytes)
{
    struct runs runs = {.count = 1, .bytes = element_bytes};
    int64_t step = element_bytes;
    for (int axis = slab->rank - 1; axis >= 0; step *= dims[axis--]) {
        runs.first += slab->start[axis] * step;
        if (runs.bytes == step) {
            runs.bytes *= slab->size[axis];
        } else if (slab->size[axis] > 1) {
            runs.count *= slab->size[axis];
            runs.size[runs.rank] = slab->size[axis];
            runs.step[runs.rank++] = step;
        }
    }
    return runs;
}

int64_t run_offset(const struct runs *runs, int64_t index)
{
    int64_t offset = runs->first;
    for (int axis = 0; axis < runs->rank; index /= runs->size[axis++])
        offset += index % runs->size[axis] * runs->step[axis];
    return offset;
}

void hyperslab_copy(const struct hyperslab *slab, const int64_t *dims, int64_t element_bytes,
                    const void *array, void *out)
{
    const struct runs runs = hyperslab_runs(slab, dims, element_bytes);
    for (int64_t i = 0; i < runs.count; i++)
        memcpy((uint8_t *)out + i * runs.bytes, (const uint8_t *)array + run_offset(&runs, i),
               (size_t)runs.bytes);
}

rondo_status hyperslab_pread(const struct runs *runs, int descriptor, const char *path,
                             int64_t offset, struct buffer *scratch, uint8_t *out)
{
    for (int64_t first = 0, last = 1; first < runs->count; first = last++) {
        const int64_t begin = run_offset(runs, first);
        int64_t end = begin + runs->bytes;
        for (; last < runs->count; last++) {
            const int64_t next = run_offset(runs, last);
            if (next - end > LONGEST_GAP || next + runs->bytes - begin > LONGEST_SPAN)
                break;
            end = next + runs->bytes;
        }
        const bool alone = last == first + 1;
        if (!alone)
            TRY(buffer_reserve(scratch, end - begin));
        TRY(io_read(descriptor, path, alone ? out + first * runs->bytes : scratch->data,
                    end - begin, offset + begin));
        for (int64_t i = first; !alone && i < last; i++)
            memcpy(out + i * runs->bytes, scratch->data + (run_offset(runs, i) - begin),
                   (size_t)runs->bytes);
    }
    return RONDO_OK;
}
