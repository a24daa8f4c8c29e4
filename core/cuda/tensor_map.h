/* Tensor maps, which tell TMA how a bf16 tensor lies in memory and what box it moves at a time. A
 * box is 64 channels deep, and lands as the rows that core/cuda/wgmma.h describes. */
#ifndef CORE_CUDA_TENSOR_MAP_H
#define CORE_CUDA_TENSOR_MAP_H

#include "core/cuda/device.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What an im2col map can hold of a 4-D tensor. */
enum { IM2COL_MAX_CORNER = 127, IM2COL_MAX_STRIDE = 8 };

/* In values, from the innermost dimension outwards: C, W, H, N. */
struct tensor_view {
    const void *base;
    int64_t size[4];
    int64_t pitch[3]; /* of W, H and N: multiples of 8 */
};

/* The positions that an im2col map visits in each image, along W and then H. */
struct pixel_walk {
    int first[2], stride[2], count[2];
};

struct tensor_view dense_view(const void *base, int64_t n, int64_t h, int64_t w, int64_t c);

rondo_status tensor_map_tiled(struct tensor_view view, int box_w, int box_h, CUtensorMap *map);
rondo_status tensor_map_im2col(struct tensor_view view, struct pixel_walk walk, int box_pixels,
                               CUtensorMap *map);

#ifdef __cplusplus
}
#endif
#endif
