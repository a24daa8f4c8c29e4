/* Running one block of a kernel: a fiber for each thread, switched only where threads meet. */
#ifndef TESTS_SIM_BLOCK_H
#define TESTS_SIM_BLOCK_H

#include "tests/sim/fiber.h"
#include "tests/sim/kernel.h"

enum { MAX_ARGUMENT_BYTES = 4096 };

struct launch {
    uint3 grid, block;
    size_t shared_bytes;
    void (*enter)(const void *closure);
    size_t closure_bytes;
    unsigned char closure[];
};

struct thread;

/* Does a warp-wide operation for the lanes in `mask`, once all have brought their operands. */
typedef void warp_operation(struct thread *lanes, uint32_t mask);

struct thread {
    struct fiber fiber;
    int index; /* in the block */
    uint3 position;
    warp_operation *awaited;
    uint32_t awaited_mask;
    struct thread *next_sleeper;
    union { /* what it brings to a meeting, and takes away */
        struct {
            uint64_t offered, received;
            int source;
        } shuffle;
        struct {
            struct sim_sums sums;
            struct sim_registers a;
            uint32_t b[2];
        } mma;
        struct {
            uint16_t row[8];
            struct sim_registers loaded;
        } ldmatrix; /* and stmatrix */
        uint32_t vote;
    };
};

extern uint3 threadIdx, blockIdx, blockDim, gridDim;
extern struct thread *running_thread; /* NULL outside kernels */
extern const struct launch *running_launch;

void launch_run(const struct launch *launch);

/* Returns when `operation` is done for every lane of `mask` that has not exited. */
void warp_meet(warp_operation *operation, uint32_t mask);

/* The running thread joins a list, which starts as NULL, and returns once the list is woken. */
void thread_sleep(struct thread **sleepers);
void threads_wake(struct thread **sleepers);

#endif
