/* Arrays in a caller's layout and type. Packing one gives rondo's: dense NDHWC, of fp32 or int32.
 */
#ifndef CORE_VIEW_H
#define CORE_VIEW_H

#include "core/device.h"

#include <rondo/tensor.h>

enum view_direction { VIEW_PACK, VIEW_UNPACK };

enum memory_owner { OWNER_HOST, OWNER_THIS_GPU, OWNER_OTHER_GPU };

/* A GPU's, under the name "view". */
struct view_kernels {
    rondo_status (*find_owner)(struct device *, const void *address, enum memory_owner *owner);
    /* As view_copy, on the compute stream, with both arrays in this GPU's memory. */
    rondo_status (*copy)(struct device *, const rondo_view *, void *dense, enum view_direction);
};

static inline int64_t view_element_bytes(const rondo_view *view)
{
    return view->type == RONDO_TYPE_FP64 ? 8 : 4;
}

/* Of all axes but the batch and the channels. */
static inline int64_t view_sample_pixels(const rondo_view *view)
{
    return view->sizes[RONDO_AXIS_DEPTH] * view->sizes[RONDO_AXIS_HEIGHT] *
           view->sizes[RONDO_AXIS_WIDTH];
}

/* Copies a caller's view, and checks it. The message of a failure begins with `name`. */
rondo_status view_adopt(const rondo_view *given, const char *name, enum view_direction direction,
                        rondo_view *view);

/* Whether packing would change no byte. */
bool view_is_packed(const rondo_view *view);

/* Whether the ranges of addresses that they span meet. */
bool views_overlap(const rondo_view *a, const rondo_view *b);

/* In host memory. */
void view_copy(const rondo_view *view, void *dense, enum view_direction direction, int threads);

#endif
