#include "tests/sim/hopper/order.h"

#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>

bool hopper_in_use;
enum planted planted;

static struct warp_clock clocks[MAX_WARPS];

static enum planted read_planted(void)
{
    static const char *const names[PLANTED_COUNT] = {"",
                                                     "trap",
                                                     "hang",
                                                     "wrong-sums",
                                                     "early-release",
                                                     "no-proxy-fence",
                                                     "no-wgmma-fence",
                                                     "byte-count"};
    const char *name = getenv("RONDO_SIM_PLANT");
    for (int i = 0; i < PLANTED_COUNT; i++) {
        if (strcmp(names[i], name ? name : "") == 0)
            return (enum planted)i;
    }
    sim_fault("RONDO_SIM_PLANT is \"%s\", which names no mistake", name);
}

void hopper_require(const char *instruction)
{
    if (hopper_in_use)
        return;
    if (sim_capability() != 90)
        sim_fault("%s is not available on sm_%d", instruction, sim_capability());
    if (blockDim.x * blockDim.y * blockDim.z > MAX_WARPS * WARP_LANES)
        sim_fault("a block that uses %s has more than %d warps", instruction, MAX_WARPS);
    hopper_in_use = true;
    planted = read_planted();
    memset(clocks, 0, sizeof clocks);
    barriers_begin_block();
    proxy_begin_block();
    wgmma_begin_block();
    tma_begin_block();
}

void hopper_end_block(void)
{
    if (hopper_in_use)
        tma_end_block();
    hopper_in_use = false;
}

struct warp_clock *clock_of_warp(int warp)
{
    return &clocks[warp];
}

static void raise_to(uint32_t *restrict into, const uint32_t *restrict from, int count)
{
    for (int i = 0; i < count; i++)
        into[i] = into[i] > from[i] ? into[i] : from[i];
}

void warp_clock_merge(struct warp_clock *into, const struct warp_clock *from)
{
    raise_to(into->accesses, from->accesses, MAX_WARPS);
    raise_to(into->wgmmas, from->wgmmas, MAX_WARPS);
    raise_to(into->stores, from->stores, MAX_WARPS);
    raise_to(into->phases, from->phases, MAX_MBARRIERS);
}

void order_warps(uint32_t warps)
{
    struct warp_clock joined = {0};
    for (int warp = 0; warp < MAX_WARPS; warp++) {
        if (warps >> warp & 1) {
            shared_order_warp(warp);
            warp_clock_merge(&joined, &clocks[warp]);
        }
    }
    for (int warp = 0; warp < MAX_WARPS; warp++) {
        if (warps >> warp & 1)
            clocks[warp] = joined;
    }
}
