/* Laying buffers out in one arena, so that those which are never live together share memory. */
#ifndef CORE_PLANNER_H
#define CORE_PLANNER_H

#include "util/status.h"

struct arena_buffer {
    int64_t bytes;
    int first, last; /* the steps that use it, inclusive */
    int64_t offset;  /* set by plan_buffers, and aligned to TENSOR_ALIGNMENT */
};

/* Places the biggest buffers first, each in the tightest gap that its lifetime leaves. */
rondo_status plan_buffers(struct arena_buffer *buffers, int count, int64_t *arena_bytes);

#endif
