/* Races on shared memory between ordinary accesses and those of the async proxy, which are TMA's
 * and wgmma's. They are judged for each 128-byte line. */
#ifndef TESTS_SIM_HOPPER_PROXY_H
#define TESTS_SIM_HOPPER_PROXY_H

#include "tests/sim/hopper/order.h"

/* The 128-byte swizzle, which TMA and wgmma both apply to the whole shared address. */
static inline uint32_t swizzle(uint32_t address)
{
    return address ^ (address >> 7 & 7) << 4;
}

/* Each checks and notes an access of the running warp to the line that holds an address. */
void proxy_note_ordinary(uint32_t address, bool writes);
void proxy_note_load(uint32_t address, struct arrival arrival);
void proxy_note_store(uint32_t address, uint32_t group);
void proxy_note_wgmma(uint32_t address, uint32_t group);

/* Ordinary writes to the line must have been fenced, and then ordered before the running warp. */
void proxy_require_fenced(uint32_t address, const char *written);

#endif
