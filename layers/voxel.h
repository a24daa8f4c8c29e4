/* Between a pixel's index in a batch and its coordinates. */
#ifndef LAYERS_VOXEL_H
#define LAYERS_VOXEL_H

#include "core/random.h" /* for HOST_AND_DEVICE */
#include "core/tensor.h"

struct voxel {
    int64_t n, z, y, x;
};

static inline HOST_AND_DEVICE struct voxel voxel_at(struct shape shape, int64_t pixel)
{
    const int64_t row = pixel / shape.w, plane = row / shape.h;
    const struct voxel voxel = {plane / shape.d, plane % shape.d, row % shape.h, pixel % shape.w};
    return voxel;
}

static inline HOST_AND_DEVICE int64_t pixel_index(struct shape shape, int64_t n, int64_t z,
                                                  int64_t y, int64_t x)
{
    return ((n * shape.d + z) * shape.h + y) * shape.w + x;
}

/* Axes 0, 1 and 2 are the depth, height and width. */
static inline HOST_AND_DEVICE int64_t shape_extent(struct shape shape, int axis)
{
    return axis == 0 ? shape.d : axis == 1 ? shape.h : shape.w;
}

#endif
