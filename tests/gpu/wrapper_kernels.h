/* One warp's call of each wrapper, with its registers laid out in memory lane by lane. The kernels
 * know nothing of fragment layouts, so the test alone says what those are. */
#ifndef TESTS_GPU_WRAPPER_KERNELS_H
#define TESTS_GPU_WRAPPER_KERNELS_H

#include "core/cuda/device.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LANES = 32, SHUFFLE_WIDTH = 8, SHUFFLE_DISTANCE = 3 };

struct warp_operands {
    uint32_t a[LANES][4], b[LANES][2];
    float sums[LANES][4];

    uint16_t rows[LANES][8]; /* put in shared memory, where lane l points at rows[row_of[l]] */
    uint32_t row_of[LANES];
    uint32_t x4[LANES][4], x4_trans[LANES][4];

    /* rows[l] through two groups of cp.async, over ones. Odd lanes copy zeros. */
    uint16_t copied[2][LANES][8];

    /* The lane number, through each kind of shuffle. */
    uint32_t indexed[LANES], flipped[LANES], down[LANES], up[LANES];
};

rondo_status launch_wrappers(struct device *device, struct warp_operands *operands);

#ifdef __cplusplus
}
#endif
#endif
