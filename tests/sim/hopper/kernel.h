/* What Hopper's emulations call. Shared addresses count from the start of dynamic shared memory. */
#ifndef TESTS_SIM_HOPPER_KERNEL_H
#define TESTS_SIM_HOPPER_KERNEL_H

#include "core/cuda/wgmma.h"
#include "tests/sim/kernel.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SIM_ELECTED_LANE = 5 }; /* not 0, which nothing promises */

void sim_named_barrier(int id, int threads);
void sim_setmaxnreg(int count, bool grows);

void sim_mbarrier_init(uint32_t barrier, int arrivals);
void sim_mbarrier_arrive(uint32_t barrier, int expected_bytes);
void sim_mbarrier_wait(uint32_t barrier, uint32_t parity);
void sim_fence_proxy_async(void);

struct sim_box {
    bool im2col;
    int c, w, h, n, dw, dh;
};
void sim_tma_load(uint32_t to, const CUtensorMap *encoded, uint32_t barrier, struct sim_box box);
void sim_tma_store(const CUtensorMap *encoded, uint32_t from, struct sim_box box);
void sim_tma_commit(void);
void sim_tma_wait_read(int pending);

struct sim_operand {
    uint64_t descriptor;
    enum major major;
};
void sim_wgmma_fence(void);
/* A is in `a_registers`, unless that is NULL. */
void sim_wgmma(float *sums, int n, const uint32_t *a_registers, struct sim_operand a,
               struct sim_operand b, bool accumulate);
void sim_wgmma_commit(void);
void sim_wgmma_wait(int pending);

#ifdef __cplusplus
}
#endif
#endif
