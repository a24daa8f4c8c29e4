#include "tests/sim/block.h"

#include "tests/sim/hopper/order.h"
#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <string.h>

uint3 threadIdx, blockIdx, blockDim, gridDim;
struct thread *running_thread;
const struct launch *running_launch;

/* The running launch's closure, aligned as a tensor map in it must be. */
static _Alignas(128) unsigned char kernel_arguments[MAX_ARGUMENT_BYTES];

static struct fiber host;
static struct thread threads[MAX_BLOCK_THREADS];
static int thread_count, live_count;

static struct {
    uint32_t live, waiting;
} warps[MAX_BLOCK_THREADS / WARP_LANES];

static struct {
    int arrived, line, votes, result;
} barrier;

/* A stack, so that one warp runs as far ahead of the others as the barriers let it. */
static struct thread *ready[MAX_BLOCK_THREADS];
static int ready_count;

static struct fiber *take_next(void)
{
    running_thread = ready_count > 0 ? ready[--ready_count] : NULL;
    if (!running_thread)
        return &host;
    threadIdx = running_thread->position;
    return &running_thread->fiber;
}

static void give_way(void)
{
    struct fiber *mine = &running_thread->fiber, *next = take_next();
    if (next != mine)
        fiber_switch(mine, next);
}

/* Readies every live thread, in a new order of warps and of lanes. */
static void ready_all(void)
{
    const uint32_t warp_count = (uint32_t)ceil_div(thread_count, WARP_LANES);
    const uint32_t first = sim_random(warp_count), flip = sim_random(WARP_LANES);
    for (uint32_t i = 0; i < warp_count; i++) {
        const uint32_t warp = (first + i) % warp_count;
        for (uint32_t lane = 0; lane < WARP_LANES; lane++) {
            if (warps[warp].live >> (lane ^ flip) & 1)
                ready[ready_count++] = &threads[warp * WARP_LANES + (lane ^ flip)];
        }
    }
}

static void try_barrier(void)
{
    if (barrier.arrived == 0 || barrier.arrived < live_count)
        return;
    barrier.result = barrier.votes;
    barrier.arrived = barrier.votes = 0;
    shared_order_block();
    if (hopper_in_use)
        order_warps(UINT32_MAX);
    ready_all();
}

int sim_barrier(int line, bool vote)
{
    if (barrier.arrived++ > 0 && barrier.line != line)
        sim_fault("threads of one block are at different barriers, on lines %d and %d",
                  barrier.line, line);
    barrier.line = line;
    barrier.votes += vote;
    try_barrier();
    give_way();
    return barrier.result;
}

/* Holds the meeting that `waiter` is at, if all are there. */
static void try_meeting(const struct thread *waiter)
{
    const int warp = waiter->index / WARP_LANES;
    const uint32_t mask = waiter->awaited_mask & warps[warp].live;
    if (mask & ~warps[warp].waiting)
        return;
    struct thread *lanes = &threads[waiter->index - waiter->index % WARP_LANES];
    for (uint32_t rest = mask; rest; rest &= rest - 1) {
        const struct thread *lane = &lanes[__builtin_ctz(rest)];
        if (lane->awaited_mask != waiter->awaited_mask)
            return; /* it has another meeting first */
        if (lane->awaited != waiter->awaited)
            sim_fault("lanes of one warp are at different warp-wide operations");
    }
    waiter->awaited(lanes, mask);
    warps[warp].waiting &= ~mask;
    for (uint32_t rest = mask; rest; rest &= rest - 1)
        ready[ready_count++] = &lanes[__builtin_ctz(rest)];
}

int sim_lane(void)
{
    return running_thread->index % WARP_LANES;
}

void warp_meet(warp_operation *operation, uint32_t mask)
{
    struct thread *me = running_thread;
    const uint32_t bit = 1U << sim_lane();
    if (!(mask & bit))
        sim_fault("a lane is missing from its own mask, %#x", mask);
    me->awaited = operation;
    me->awaited_mask = mask;
    warps[me->index / WARP_LANES].waiting |= bit;
    try_meeting(me);
    give_way();
}

void thread_sleep(struct thread **sleepers)
{
    running_thread->next_sleeper = *sleepers;
    *sleepers = running_thread;
    give_way();
}

void threads_wake(struct thread **sleepers)
{
    for (; *sleepers; *sleepers = (*sleepers)->next_sleeper)
        ready[ready_count++] = *sleepers;
}

static void run_thread(void)
{
    running_launch->enter(kernel_arguments);

    /* Nobody waits for a thread that has exited. */
    struct thread *me = running_thread;
    const int warp = me->index / WARP_LANES;
    warps[warp].live &= ~(1U << sim_lane());
    live_count--;
    for (int lane = 0; warps[warp].waiting && lane < WARP_LANES; lane++) {
        if (warps[warp].waiting >> lane & 1)
            try_meeting(&threads[warp * WARP_LANES + lane]);
    }
    try_barrier();
    fiber_leave(&me->fiber, take_next());
}

static void run_block(void)
{
    for (int i = 0; i < thread_count; i++) {
        fiber_start(&threads[i].fiber, run_thread);
        warps[i / WARP_LANES].live |= 1U << i % WARP_LANES;
    }
    live_count = thread_count;
    shared_begin_block(thread_count);
    ready_all();
    fiber_switch(&host, take_next());
    if (live_count > 0)
        sim_fault("deadlock: %d threads wait at a barrier or a warp-wide operation that others "
                  "never reach, or for bytes or registers that never come",
                  live_count);
    hopper_end_block();
}

static uint3 position_of(uint64_t index, uint3 extent)
{
    return (uint3){(unsigned)(index % extent.x), (unsigned)(index / extent.x % extent.y),
                   (unsigned)(index / extent.x / extent.y)};
}

void launch_run(const struct launch *launch)
{
    running_launch = launch;
    memcpy(kernel_arguments, launch->closure, launch->closure_bytes);
    gridDim = launch->grid;
    blockDim = launch->block;
    thread_count = (int)(blockDim.x * blockDim.y * blockDim.z);
    for (int i = 0; i < thread_count; i++) {
        threads[i].index = i;
        threads[i].position = position_of((uint64_t)i, blockDim);
    }
    shared_begin_launch(launch->shared_bytes);

    /* Steps of a prime larger than any grid visit each block once, out of order. */
    const uint64_t blocks = (uint64_t)gridDim.x * gridDim.y * gridDim.z, prime = 4294967291U;
    uint64_t block = sim_random(UINT32_MAX);
    for (uint64_t i = 0; i < blocks; i++) {
        block = (block + prime) % blocks;
        blockIdx = position_of(block, gridDim);
        run_block();
    }
    running_launch = NULL;
}

void sim_trap(void)
{
    sim_fault("the kernel trapped");
}
