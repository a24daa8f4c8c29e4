/* Choosing among the instruction sets that the CPU kernels were compiled for. */
#ifndef ENGINE_CONTEXT_ISA_H
#define ENGINE_CONTEXT_ISA_H

#include "core/device.h"

/* The name of the best set that this processor runs; NULL if none has bf16 in hardware. */
const char *cpu_backend_best(bool bf16);

rondo_status cpu_backend_open(const char *isa, bool bf16, struct device **device);

#endif
