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

#ifdef __cplusplus
}
#endif
#endif
