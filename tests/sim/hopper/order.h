/* What is sure to precede what, in a block that uses Hopper's asynchronous instructions.
 *
 * Each warp has a vector clock, which barriers pass on. Asynchronous work is done as soon as it is
 * issued, but counts as unfinished for any warp whose clock does not show its end. So a mistake is
 * found in whatever order the warps ran. */
#ifndef TESTS_SIM_HOPPER_ORDER_H
#define TESTS_SIM_HOPPER_ORDER_H

#include "tests/sim/block.h"
#include "tests/sim/hopper/kernel.h"

enum { MAX_WARPS = 16, MAX_MBARRIERS = 64 };

struct warp_clock {
    uint32_t accesses[MAX_WARPS]; /* the shared_time() that a warp's ordinary ones came before */
    uint32_t wgmmas[MAX_WARPS];   /* a warp's groups that have finished */
    uint32_t stores[MAX_WARPS];   /* its groups of TMA stores that have read their source */
    uint32_t phases[MAX_MBARRIERS];
};

/* False until the block's first Hopper instruction, so that other kernels pay nothing. */
extern bool hopper_in_use;

/* Each instruction begins with this. */
void hopper_require(const char *instruction);

void hopper_end_block(void);

static inline int my_warp(void)
{
    return running_thread->index / WARP_LANES;
}

struct warp_clock *clock_of_warp(int warp);
void warp_clock_merge(struct warp_clock *into, const struct warp_clock *from);

/* The warps in a mask have met at a barrier. */
void order_warps(uint32_t warps);

/* The phase of an mbarrier in which a TMA load lands. */
struct arrival {
    int barrier;
    uint32_t phase; /* counted from 1 */
};
struct arrival mbarrier_next_arrival(uint32_t barrier);
void mbarrier_deliver(uint32_t barrier, int bytes);

/* The mistake that RONDO_SIM_PLANT has every Hopper kernel make. */
enum planted {
    PLANTED_NOTHING,
    PLANTED_TRAP,
    PLANTED_HANG,
    PLANTED_WRONG_SUMS,
    PLANTED_EARLY_RELEASE,
    PLANTED_NO_PROXY_FENCE,
    PLANTED_NO_WGMMA_FENCE,
    PLANTED_BYTE_COUNT,
    PLANTED_COUNT
};
extern enum planted planted;

/* Each part's start and end of a block. */
void barriers_begin_block(void);
void proxy_begin_block(void);
void wgmma_begin_block(void);
void tma_begin_block(void);
void tma_end_block(void);

#endif
