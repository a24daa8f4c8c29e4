/* One call of each Hopper wrapper. The kernels copy shared memory in and out as it lies, and know
 * nothing of layouts, so the test alone says what those are. */
#ifndef TESTS_GPU_HOPPER_KERNELS_H
#define TESTS_GPU_HOPPER_KERNELS_H

#include "core/cuda/tensor_map.h"
#include "core/cuda/wgmma.h"

#include <stdalign.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SHARED_VALUES = 20 << 10, GROUP = 128, MOST_COLUMNS = 256 };

struct hopper_operands {
    alignas(16) uint16_t shared[SHARED_VALUES];
    uint32_t a[GROUP][4];                /* for wgmma, or for the first warp's stmatrix */
    float sums[GROUP][MOST_COLUMNS / 2]; /* each thread's */
};

/* Moves one box between a tensor and the start of `shared`. */
struct tma_probe {
    CUtensorMap map;
    bool im2col, stores;
    int c, w, h, n, dw, dh;
    int bytes;
};
rondo_status launch_tma(struct device *device, const struct tma_probe *probe,
                        struct hopper_operands *operands);

/* Adds a product to the sums. The descriptors' addresses count from the start of `shared`. */
struct wgmma_probe {
    int n;
    enum { A_K_MAJOR, A_MN_MAJOR, A_IN_REGISTERS } a_form;
    enum major b_major;
    uint64_t a, b;
};
rondo_status launch_wgmma(struct device *device, struct wgmma_probe probe,
                          struct hopper_operands *operands);

/* Lane l stores to the 16 bytes at 16 x (31 - l). */
rondo_status launch_stmatrix(struct device *device, struct hopper_operands *operands);

/* A producer that has given up registers to two consumers hands their first warp the numbers 1 to
 * `count`, one at a time through one word. Its lanes count those that came in order. */
rondo_status launch_handover(struct device *device, int count, struct hopper_operands *operands);

#ifdef __cplusplus
}
#endif
#endif
