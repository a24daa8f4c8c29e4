#ifndef TESTS_SIM_HOPPER_WGMMA_H
#define TESTS_SIM_HOPPER_WGMMA_H

#include <stddef.h>

/* Checks and notes an access of the running thread to its own stack, where wgmma's registers are.
 */
void wgmma_note_register(const void *address, size_t bytes);

#endif
