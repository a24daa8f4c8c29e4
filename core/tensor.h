/* Element types and shapes. Activations are dense NDHWC on every device. */
#ifndef CORE_TENSOR_H
#define CORE_TENSOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Of every tensor that rondo lays out: cuBLAS assumes it, and it covers any CPU vector. */
enum { TENSOR_ALIGNMENT = 256 };

enum dtype { DTYPE_F32, DTYPE_BF16, DTYPE_U8, DTYPE_I32, DTYPE_I64 };

struct shape {
    enum dtype type;
    int64_t n, d, h, w, c; /* an image has a depth of 1 */
};

/* The label of a sample that mixup or cutmix has made of two. */
struct mixed_label {
    int32_t first, second;
    float weight; /* of the first */
};

static inline int64_t dtype_bytes(enum dtype type)
{
    return type == DTYPE_U8 ? 1 : type == DTYPE_BF16 ? 2 : type == DTYPE_I64 ? 8 : 4;
}

/* Of `batch` samples. A volume's voxels count as pixels. */
static inline int64_t shape_pixels(struct shape shape, int64_t batch)
{
    return batch * shape.d * shape.h * shape.w;
}

static inline int64_t shape_sample_elements(struct shape shape)
{
    return shape_pixels(shape, 1) * shape.c;
}

static inline bool shape_same_extents(struct shape a, struct shape b)
{
    return a.d == b.d && a.h == b.h && a.w == b.w;
}

/* The same memory as an image, with a volume's planes one below the other. */
static inline struct shape shape_as_image(struct shape shape)
{
    return (struct shape){shape.type, shape.n, 1, shape.d * shape.h, shape.w, shape.c};
}

/* Windows count pixels in an int. */
static inline bool shape_is_possible(struct shape shape)
{
    return shape.d >= 1 && shape.h >= 1 && shape.w >= 1 && shape.c >= 1 &&
           shape.h <= INT32_MAX / shape.d && shape.w <= INT32_MAX;
}

static inline int64_t shape_bytes(struct shape shape)
{
    return shape.n * shape_sample_elements(shape) * dtype_bytes(shape.type);
}

static inline float bf16_to_float(uint16_t half)
{
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest, ties to even, and keeps a NaN a NaN. */
static inline uint16_t bf16_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

#endif
