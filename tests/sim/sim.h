/* What all parts of the simulator share. docs/internals/simulator.md describes the whole. */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include "util/numeric.h"

#include <rondo/base.h>

/* Reports a fault that a GPU might have let pass, with the work that was running, and aborts. */
__attribute__((noreturn)) void sim_fault(const char *format, ...) RONDO_PRINTF(1);

static inline void require_aligned(const void *address, size_t bytes, const char *access)
{
    if ((uintptr_t)address % bytes != 0)
        sim_fault("misaligned address: %s of %zu bytes at %p", access, bytes, address);
}

/* The environment's RONDO_SIM_<name>, a whole number. */
int64_t sim_setting(const char *name, int64_t fallback);

/* From 0 to limit - 1, in a sequence that RONDO_SIM_SEED chooses. */
uint32_t sim_random(uint32_t limit);

/* Zeroed memory for the simulator's own use. */
void *sim_new(size_t bytes);

int sim_capability(void);
int sim_max_shared_bytes(void);

/* Tells the current GPU from every other of the job. */
int sim_gpu_identity(void);

#endif
