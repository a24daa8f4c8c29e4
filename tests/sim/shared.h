/* Shared memory: its bounds, races on it, and asynchronous copies into it. */
#ifndef TESTS_SIM_SHARED_H
#define TESTS_SIM_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void shared_begin_launch(size_t dynamic_bytes);
void shared_begin_block(int threads);

/* Accesses so far happen before all later ones of the block, or of one warp. */
void shared_order_block(void);
void shared_order_warp(int warp);

/* Counts those orderings within the block. */
uint32_t shared_time(void);

bool shared_contains(const void *address);
void *shared_pointer(uint32_t dynamic_offset);

/* TMA has filled these bytes, and all that came before is known to be over. */
void shared_forget(const void *address, size_t bytes);

/* Check and note an access that the running thread is about to make. */
void shared_read(const void *address, size_t bytes);
void shared_write(const void *address, size_t bytes);
void shared_atomic(const void *address, size_t bytes);

#endif
