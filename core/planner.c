#include "core/planner.h"

#include "core/tensor.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

static int64_t end_of(const struct arena_buffer *buffer)
{
    return buffer->offset + round_up(buffer->bytes, TENSOR_ALIGNMENT);
}

/* Ties go by position, so that the plan does not depend on qsort. */
static int biggest_first(const void *left, const void *right)
{
    const struct arena_buffer *a = *(struct arena_buffer *const *)left,
                              *b = *(struct arena_buffer *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a > b) - (a < b);
}

/* `placed` is in order of offset. */
static int64_t tightest_gap(struct arena_buffer *const *placed, int count,
                            const struct arena_buffer *buffer)
{
    int64_t free_from = 0, best = -1, best_room = INT64_MAX;
    for (int i = 0; i < count; i++) {
        if (placed[i]->last < buffer->first || placed[i]->first > buffer->last)
            continue;
        const int64_t room = placed[i]->offset - free_from;
        if (room >= buffer->bytes && room < best_room) {
            best = free_from;
            best_room = room;
        }
        free_from = max64(free_from, end_of(placed[i]));
    }
    return best >= 0 ? best : free_from;
}

rondo_status plan_buffers(struct arena_buffer *buffers, int count, int64_t *arena_bytes)
{
    struct arena_buffer **order = NULL;
    TRY(allocate_zeroed((void **)&order, count, sizeof(struct arena_buffer *)));
    for (int i = 0; i < count; i++)
        order[i] = &buffers[i];
    qsort(order, (size_t)count, sizeof(struct arena_buffer *), biggest_first);

    /* The front of `order` holds the placed buffers, kept in order of offset. */
    *arena_bytes = 0;
    for (int placed = 0; placed < count; placed++) {
        struct arena_buffer *buffer = order[placed];
        buffer->offset = tightest_gap(order, placed, buffer);
        *arena_bytes = max64(*arena_bytes, end_of(buffer));
        int at = placed;
        for (; at > 0 && order[at - 1]->offset > buffer->offset; at--)
            order[at] = order[at - 1];
        order[at] = buffer;
    }
    free(order);
    return RONDO_OK;
}
