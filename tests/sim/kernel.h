/* What kernels call in the simulator, through prelude.h and the PTX emulations. */
#ifndef TESTS_SIM_KERNEL_H
#define TESTS_SIM_KERNEL_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WARP_LANES = 32, MAX_BLOCK_THREADS = 1024, MAX_SHARED_BYTES = 227 << 10 };

/* What every kernel claims to start with: a thread's share in a block of three warpgroups. */
enum { SIM_KERNEL_REGISTERS = 168 };

/* Queues a launch. Each thread calls `enter` with a copy of `closure`, which holds the arguments.
 */
cudaError_t sim_launch(const char *name, const cudaLaunchConfig_t *config, const void *kernel,
                       void (*enter)(const void *closure), const void *closure, size_t bytes);

/* Both count the threads whose vote is true. `line` tells one barrier from another. */
int sim_barrier(int line, bool vote);
uint32_t sim_ballot(uint32_t mask, bool vote);

void sim_sync_warp(uint32_t mask);
int sim_lane(void);
uint64_t sim_shuffle(uint32_t mask, uint64_t value, int source_lane);

/* Operands go by value, so that the caller's "registers" need no address and are not traced. */
struct sim_registers {
    uint32_t r[4];
};
struct sim_sums {
    float r[4];
};
struct sim_sums sim_mma(struct sim_sums sums, struct sim_registers a, uint32_t b0, uint32_t b1);
struct sim_registers sim_ldmatrix(const void *row, int matrices, bool transposed);
void sim_stmatrix(void *row, struct sim_registers matrices);
void sim_cp_async(void *shared, const void *global, int bytes, bool valid);
void sim_cp_async_commit(void);
void sim_cp_async_wait(int pending);

/* Checks an atomic operation's address. Atomics do not race with each other. */
void sim_atomic(const void *address, size_t bytes);

__attribute__((noreturn)) void sim_trap(void);

#ifdef __cplusplus
}
#endif
#endif
