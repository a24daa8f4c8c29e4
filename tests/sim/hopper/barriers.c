/* What warps wait for: mbarriers, named barriers, and each other's registers. */
#include "tests/sim/hopper/order.h"
#include "tests/sim/hopper/proxy.h"
#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <string.h>

enum { MBARRIER_BYTES = 8, MAX_EXPECTED_BYTES = (1 << 20) - 1, NAMED_BARRIERS = 16 };
enum { BLOCK_REGISTERS = 64 << 10 };

static struct mbarrier {
    uint32_t address, phases; /* that have ended */
    int arrivals, pending, bytes;
    struct warp_clock gathered, released; /* from arrivals: so far, and at the last phase's end */
    struct thread *sleepers;
} mbarriers[MAX_MBARRIERS];
static int mbarrier_count;

static struct named {
    int arrived;
    uint32_t warps;
    struct thread *sleepers;
} named[NAMED_BARRIERS];

static struct {
    int spare, held[MAX_BLOCK_THREADS];
    struct thread *sleepers;
} registers;

void barriers_begin_block(void)
{
    mbarrier_count = 0;
    memset(named, 0, sizeof named);
    memset(&registers, 0, sizeof registers);
}

void sim_mbarrier_init(uint32_t barrier, int arrivals)
{
    hopper_require("mbarrier");
    require_aligned(shared_pointer(barrier), MBARRIER_BYTES, "mbarrier.init");
    if (mbarrier_count == MAX_MBARRIERS)
        sim_fault("a block has more than %d mbarriers", MAX_MBARRIERS);
    shared_write(shared_pointer(barrier), MBARRIER_BYTES);
    mbarriers[mbarrier_count++] =
        (struct mbarrier){.address = barrier, .arrivals = arrivals, .pending = arrivals};
}

static struct mbarrier *find(uint32_t address)
{
    hopper_require("mbarrier");
    shared_read(shared_pointer(address), MBARRIER_BYTES); /* its init must have come before */
    for (int i = mbarrier_count - 1; i >= 0; i--) {
        if (mbarriers[i].address == address)
            return &mbarriers[i];
    }
    sim_fault("no mbarrier was initialised at shared address %u", address);
}

static void try_to_end_phase(struct mbarrier *barrier)
{
    if (barrier->pending > 0 || barrier->bytes != 0)
        return;
    barrier->pending = barrier->arrivals;
    barrier->gathered.phases[barrier - mbarriers] = ++barrier->phases;
    barrier->released = barrier->gathered;
    threads_wake(&barrier->sleepers);
}

void sim_mbarrier_arrive(uint32_t barrier, int expected_bytes)
{
    struct mbarrier *found = find(barrier);
    if (found->pending == 0)
        sim_fault("wrong byte count or too many arrivals: an mbarrier's phase has all its "
                  "arrivals, and is off by %d bytes",
                  found->bytes);
    if (expected_bytes > MAX_EXPECTED_BYTES)
        sim_fault("an mbarrier cannot expect %d bytes", expected_bytes);
    if (planted == PLANTED_BYTE_COUNT && expected_bytes > 0)
        expected_bytes -= ROW_BYTES;
    warp_clock_merge(&found->gathered, clock_of_warp(my_warp()));
    found->pending--;
    found->bytes += expected_bytes;
    try_to_end_phase(found);
}

struct arrival mbarrier_next_arrival(uint32_t barrier)
{
    const struct mbarrier *found = find(barrier);
    proxy_require_fenced(barrier, "an mbarrier's init");
    return (struct arrival){(int)(found - mbarriers), found->phases + 1};
}

void mbarrier_deliver(uint32_t barrier, int bytes)
{
    struct mbarrier *found = find(barrier);
    found->bytes -= bytes;
    if (found->pending == 0 && found->bytes < 0)
        sim_fault("wrong byte count: TMA brought %d bytes more than an mbarrier expects",
                  -found->bytes);
    try_to_end_phase(found);
}

void sim_mbarrier_wait(uint32_t barrier, uint32_t parity)
{
    struct mbarrier *found = find(barrier);
    while (found->phases % 2 == parity)
        thread_sleep(&found->sleepers);
    struct warp_clock *mine = clock_of_warp(my_warp());
    if (mine->phases[found - mbarriers] < found->phases)
        warp_clock_merge(mine, &found->released);
}

void sim_named_barrier(int id, int threads)
{
    hopper_require("bar.sync");
    if (id < 1 || id >= NAMED_BARRIERS || threads % WARP_LANES != 0)
        sim_fault("there is no named barrier %d of %d threads", id, threads);
    struct named *barrier = &named[id];
    barrier->warps |= 1U << my_warp();
    if (++barrier->arrived < threads) {
        thread_sleep(&barrier->sleepers);
        return;
    }
    order_warps(barrier->warps);
    barrier->arrived = 0;
    barrier->warps = 0;
    threads_wake(&barrier->sleepers);
}

void sim_setmaxnreg(int count, bool grows)
{
    hopper_require("setmaxnreg");
    int *held = &registers.held[running_thread->index];
    const int at_launch = BLOCK_REGISTERS / (int)blockDim.x / 8 * 8;
    const int more = count - (*held ? *held : at_launch);
    if (count < 24 || count > 256 || count % 8 != 0 || (grows ? more < 0 : more > 0))
        sim_fault("setmaxnreg cannot %s to %d registers", grows ? "grow" : "shrink", count);
    while (more > registers.spare)
        thread_sleep(&registers.sleepers);
    registers.spare -= more;
    *held = count;
    if (!grows)
        threads_wake(&registers.sleepers);
}
