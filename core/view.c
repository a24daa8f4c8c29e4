/* Making and checking views. */
#include "core/view.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const char *const axis_names[RONDO_AXES] = {"batch", "channels", "depth", "height", "width"};

/* From the axis whose neighbours are adjacent. */
static const rondo_axis channels_first[RONDO_AXES] = {
    RONDO_AXIS_WIDTH, RONDO_AXIS_HEIGHT, RONDO_AXIS_DEPTH, RONDO_AXIS_CHANNELS, RONDO_AXIS_BATCH};
static const rondo_axis channels_last[RONDO_AXES] = {
    RONDO_AXIS_CHANNELS, RONDO_AXIS_WIDTH, RONDO_AXIS_HEIGHT, RONDO_AXIS_DEPTH, RONDO_AXIS_BATCH};

/* More than any address space holds, and few enough that their bytes fit in an int64_t. */
static const double MAX_ELEMENTS = 0x1p56;

static rondo_view dense_view(const void *data, rondo_type type, int64_t batch,
                             const rondo_shape *shape, const rondo_axis *order)
{
    static const rondo_shape empty = RONDO_SHAPE_INIT(0, 0, 0, 0);
    if (!shape)
        shape = &empty;
    rondo_view view = {
        .size = sizeof view,
        .data = (void *)data,
        .type = type,
        .sizes = {batch, shape->channels, shape->depth, shape->height, shape->width}};
    uint64_t stride = 1; /* wraps for sizes that view_adopt refuses */
    for (int i = 0; i < RONDO_AXES; i++) {
        view.strides[order[i]] = (int64_t)stride;
        stride *= (uint64_t)view.sizes[order[i]];
    }
    return view;
}

rondo_view rondo_channels_first(const void *data, rondo_type type, int64_t batch,
                                const rondo_shape *shape)
{
    return dense_view(data, type, batch, shape, channels_first);
}

rondo_view rondo_channels_last(const void *data, rondo_type type, int64_t batch,
                               const rondo_shape *shape)
{
    return dense_view(data, type, batch, shape, channels_last);
}

rondo_view rondo_narrow(rondo_view view, rondo_axis axis, int64_t start, int64_t length)
{
    if ((unsigned)axis >= RONDO_AXES)
        view.sizes[RONDO_AXIS_BATCH] = 0;
    else if (start < 0 || length < 1 || view.sizes[axis] < length ||
             start > view.sizes[axis] - length)
        view.sizes[axis] = 0;
    else {
        view.sizes[axis] = length;
        if (view.data)
            view.data = (char *)view.data + start * view.strides[axis] * view_element_bytes(&view);
    }
    return view;
}

static rondo_status check_sizes(const rondo_view *view, const char *name)
{
    double elements = 1, span = 0;
    for (int axis = 0; axis < RONDO_AXES; axis++) {
        if (view->sizes[axis] < 1)
            return REFUSE("%s has the size %" PRId64
                          " in its %s; each size must be 1 or more, and a rondo_narrow must stay "
                          "within its axis",
                          name, view->sizes[axis], axis_names[axis]);
        elements *= (double)view->sizes[axis];
        span += fabs((double)view->strides[axis]) * (double)view->sizes[axis];
    }
    if (elements > MAX_ELEMENTS || span > MAX_ELEMENTS)
        return REFUSE("%s has sizes or strides that no memory could hold", name);
    return RONDO_OK;
}

/* Elements are apart if each axis steps over all that the axes of shorter strides span. */
static rondo_status check_elements_apart(const rondo_view *view, const char *name)
{
    for (int axis = 0; axis < RONDO_AXES; axis++) {
        const int64_t stride = llabs(view->strides[axis]);
        int64_t span = 0;
        for (int other = 0; other < RONDO_AXES; other++) {
            if (other != axis && llabs(view->strides[other]) <= stride)
                span += llabs(view->strides[other]) * (view->sizes[other] - 1);
        }
        if (view->sizes[axis] > 1 && stride <= span)
            return REFUSE("%s is written to, but the stride %" PRId64
                          " of its %s makes its elements overlap; strides count elements",
                          name, view->strides[axis], axis_names[axis]);
    }
    return RONDO_OK;
}

rondo_status view_adopt(const rondo_view *given, const char *name, enum view_direction direction,
                        rondo_view *view)
{
    if (given->size != sizeof *view)
        return REFUSE("%s is no rondo_view, or its `size` is not set; start it from "
                      "rondo_channels_first or rondo_channels_last",
                      name);
    *view = *given;
    if (!view->data)
        return RONDO_OK;
    if (view->type != RONDO_TYPE_FP32 && view->type != RONDO_TYPE_FP64 &&
        view->type != RONDO_TYPE_INT32)
        return REFUSE("%s has the type %d, which is none of FP32, FP64 and INT32", name,
                      view->type);
    TRY(check_sizes(view, name));
    if (!view_is_packed(view) && (uintptr_t)view->data % (uintptr_t)view_element_bytes(view) != 0)
        return REFUSE("%s is not aligned to its elements of %" PRId64 " bytes", name,
                      view_element_bytes(view));
    return direction == VIEW_UNPACK ? check_elements_apart(view, name) : RONDO_OK;
}

bool view_is_packed(const rondo_view *view)
{
    int64_t stride = 1;
    for (int i = 0; i < RONDO_AXES; i++) {
        const rondo_axis axis = channels_last[i];
        if (view->sizes[axis] > 1 && view->strides[axis] != stride)
            return false;
        stride *= view->sizes[axis];
    }
    return view->type != RONDO_TYPE_FP64;
}

/* The address of its lowest byte, or of the one after its highest. */
static uintptr_t view_bound(const rondo_view *view, bool upper)
{
    int64_t offset = upper;
    for (int axis = 0; axis < RONDO_AXES; axis++) {
        if ((view->strides[axis] > 0) == upper)
            offset += view->strides[axis] * (view->sizes[axis] - 1);
    }
    return (uintptr_t)view->data + (uintptr_t)(offset * view_element_bytes(view));
}

bool views_overlap(const rondo_view *a, const rondo_view *b)
{
    return a->data && b->data && view_bound(a, false) < view_bound(b, true) &&
           view_bound(b, false) < view_bound(a, true);
}

static rondo_status copy_checked(const rondo_view *given, void *dense,
                                 enum view_direction direction)
{
    rondo_view view;
    TRY(view_adopt(given, "the view", direction, &view));
    if (!view.data)
        return REFUSE("the view's data is NULL");
    view_copy(&view, dense, direction, 1);
    return RONDO_OK;
}

rondo_status rondo_view_pack(const rondo_view *view, void *dense)
{
    REQUIRE(view);
    REQUIRE(dense);
    return copy_checked(view, dense, VIEW_PACK);
}

rondo_status rondo_view_unpack(const rondo_view *view, const void *dense)
{
    REQUIRE(view);
    REQUIRE(dense);
    return copy_checked(view, (void *)dense, VIEW_UNPACK);
}
