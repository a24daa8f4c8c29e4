/* Device and pinned memory: what may touch them, and races between streams. */
#ifndef TESTS_SIM_MEMORY_H
#define TESTS_SIM_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fills memory that nothing has written: a NaN in fp32 and bf16, and -1 as an integer. */
enum { POISON = 0xff };

enum access { ACCESS_READ, ACCESS_WRITE };
enum place { PLACE_PAGEABLE, PLACE_PINNED, PLACE_DEVICE };

enum place memory_place(const void *address);

/* Whether a range lies within one allocation, or in pageable memory. */
bool memory_fits(const void *address, size_t bytes);

/* Unmaps the device memory that accesses have mapped, so that the host cannot touch it. */
void memory_hide(void);

/* Checks and notes an access by the running work. For kernels it must be to device memory; copies
 * may touch any. */
void memory_access(const void *address, size_t bytes, enum access access);
void memory_copy_access(const void *address, size_t bytes, enum access access);

/* The distinct bytes that each kernel has read, plus those that it has written, over all that have
 * run. A test finds it in the module with dlsym. */
__attribute__((visibility("default"))) int64_t sim_bytes_touched(void);

/* How often the GPU has written to the pinned allocation that holds this address. */
uint64_t memory_pinned_writes(const void *address);

#endif
