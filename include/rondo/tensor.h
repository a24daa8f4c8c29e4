/* The caller's own arrays, as rondo sees them. */
#ifndef RONDO_TENSOR_H
#define RONDO_TENSOR_H

#include <rondo/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rondo_type {
    RONDO_TYPE_FP32 = 0,
    RONDO_TYPE_BF16 = 1,  /* only inside custom layers that ask for it */
    RONDO_TYPE_INT32 = 2, /* labels */
    RONDO_TYPE_FP64 = 3,  /* rounded to fp32 on the way into a network */
    RONDO_TYPE_VIEW = 4,  /* of a tensor from rondo_viewed, whose data is a rondo_view */
} rondo_type;

/* Of one sample. An image has a depth of 1, and a signal a height of 1 too. */
typedef struct rondo_shape {
    size_t size;
    int64_t depth, height, width, channels;
} rondo_shape;

/* clang-format off */
#define RONDO_SHAPE_INIT(depth, height, width, channels) \
    {sizeof(rondo_shape), (depth), (height), (width), (channels)}
/* clang-format on */

/* A dense array [batch][height][width][channels]. With a GPU, it may be in host or device memory.
 * A volume's planes lie one after the other, so `height` here is its depth x height. */
typedef struct rondo_tensor {
    void *data;
    rondo_type type;
    int64_t batch, height, width, channels;
} rondo_tensor;

/* rondo writes only to outputs and to the inputs' gradients; other data may really be const. */
static inline rondo_tensor rondo_floats(const float *data, int64_t batch, int64_t height,
                                        int64_t width, int64_t channels)
{
    const rondo_tensor tensor = {(void *)data, RONDO_TYPE_FP32, batch, height, width, channels};
    return tensor;
}

/* [batch][depth][height][width][channels]. */
static inline rondo_tensor rondo_shaped_floats(const float *data, int64_t batch,
                                               const rondo_shape *shape)
{
    return rondo_floats(data, batch, shape->depth * shape->height, shape->width, shape->channels);
}

static inline rondo_tensor rondo_labels(const int32_t *data, int64_t batch)
{
    const rondo_tensor tensor = {(void *)data, RONDO_TYPE_INT32, batch, 1, 1, 1};
    return tensor;
}

/* The numbers in one sample. */
static inline int64_t rondo_sample_size(const rondo_tensor *tensor)
{
    return tensor->height * tensor->width * tensor->channels;
}

/* In PyTorch's order. */
typedef enum rondo_axis {
    RONDO_AXIS_BATCH = 0,
    RONDO_AXIS_CHANNELS = 1,
    RONDO_AXIS_DEPTH = 2,
    RONDO_AXIS_HEIGHT = 3,
    RONDO_AXIS_WIDTH = 4,
} rondo_axis;

enum { RONDO_AXES = 5 };

/* An array in any layout: an element lies at `data` plus the sum of its index x stride on each
 * axis. Strides count elements, and may be negative, or 0 in an array that is only read. */
typedef struct rondo_view {
    size_t size;
    void *data;
    rondo_type type; /* FP32, FP64 or INT32 */
    int64_t sizes[RONDO_AXES], strides[RONDO_AXES];
} rondo_view;

/* Dense arrays: [batch][channels][depth][height][width], and the same with the channels last. */
RONDO_API rondo_view rondo_channels_first(const void *data, rondo_type type, int64_t batch,
                                          const rondo_shape *shape);
RONDO_API rondo_view rondo_channels_last(const void *data, rondo_type type, int64_t batch,
                                         const rondo_shape *shape);

/* As torch.narrow: `length` indices of one axis, from `start` on, such as those within a halo. A
 * range outside the axis gives a view that every call refuses. */
RONDO_API rondo_view rondo_narrow(rondo_view view, rondo_axis axis, int64_t start, int64_t length);

/* A tensor that stands for the view in a network's calls. It points to the view. */
static inline rondo_tensor rondo_viewed(const rondo_view *view)
{
    const rondo_tensor tensor = {(void *)view, RONDO_TYPE_VIEW, 0, 0, 0, 0};
    return tensor;
}

/* For the calls that take plain arrays. These copy a view of host memory to and from a dense one,
 * [batch][depth][height][width][channels] of float, or of int32_t for labels. */
RONDO_API rondo_status rondo_view_pack(const rondo_view *view, void *dense);
RONDO_API rondo_status rondo_view_unpack(const rondo_view *view, const void *dense);

#ifdef __cplusplus
}
#endif
#endif
